# Install nemoguardrails beside Narthex, and serve this folder.
agents:
  nemo: {python: "guard.py:nemo"}
guardrails:
  rules:
    - {step: nemo, at: [input, output]}
