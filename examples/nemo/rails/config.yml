# These two rails need no model. Any others of NeMo's can be listed in their place.
rails:
  config:
    regex_detection:
      input: {patterns: ['\bsalar(y|ies)\b'], case_insensitive: true}
      output: {patterns: ['\bguaranteed returns\b'], case_insensitive: true}
  input: {flows: [regex check input]}
  output: {flows: [regex check output]}
