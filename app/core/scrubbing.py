"""Takes secrets, and card and identity numbers, out of a text that is to be kept."""

import re
from itertools import combinations

REMOVED = "[removed]"
KEYS = re.compile(
    "|".join(
        [
            r"-----BEGIN [A-Z ]*PRIVATE KEY-----(?:(?!-----)[\s\S])*(?:-----END [A-Z ]*-----)?",
            r"\b(?:sk|pk|rk|gh[pousr]|github_pat|glpat|xox[abprs]|hf|npm)[-_](?=[\w-]{0,200}\d)[\w-]{16,}",
            r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b|\bAIza[\w-]{35}|\beyJ[\w-]{8,}\.[\w-]{8,}[\w.-]*\w",
        ]
    )
)
IDENTITIES = re.compile(
    "|".join(
        [
            r"\b\d{3}-\d{2}-\d{4}\b",  # a US social security number
            r"\b[A-Z]{2} ?\d{2} ?\d{2} ?\d{2} ?[A-D]\b",  # a UK national insurance number
            r"\b[A-Z]{2}\d{2}(?: ?[A-Z0-9]{4}){3,7}(?: ?[A-Z0-9]{1,3})?\b",  # an IBAN
        ]
    )
)
_IS = r"[\"']?(?: (?:for|of|to|at|on)(?: [\w.@'-]+){1,4}?)?(?: (?:is|was):? | ?[:=] ?)"
_SECRETS = r"pass(?:word|phrase|code)|pwd|(?:api|access|secret|private|auth)[ _-]?(?:key|token)|(?<=_)(?:token|secret)"
_NUMBERS = r"pin|cvv|cvc|ssn|token|secret|passport|social security|(?:national|tax) id|id(?:entity)? card|licen[cs]e"
# What is quoted, or the word after an equals sign, or the rest of the clause.
_VALUE = r"\"[^\"\n]*\"|'[^'\n]*'|(?<==)\S+|\S+(?:(?<![.,;]) +\S+)*"
SECRET = re.compile(rf"(?i)((?:\b|_)(?:{_SECRETS})(?:{_IS}| to ))(?:{_VALUE})|(\bbearer )\S{{16,}}")
NUMBER = re.compile(
    rf"(?i)(\b(?:{_NUMBERS})(?: (?:number|no\.?|code))?(?:{_IS}| ))(?=[\w-]{{0,60}}\d\d)[\w-]{{3,}}(?: \d+)*"
)
DIGITS = re.compile(r"\b\d(?:[ -]?\d){12,}\b")


def scrubbed(text: str) -> str:
    """It goes by shape and by the words before a value, so a secret that has neither stays."""
    text = IDENTITIES.sub(REMOVED, KEYS.sub(REMOVED, text))
    text = DIGITS.sub(lambda found: REMOVED if is_a_card(found[0]) else found[0], text)
    return NUMBER.sub(rf"\1{REMOVED}", SECRET.sub(rf"\1\2{REMOVED}", text))


def is_a_card(digits: str) -> bool:
    """A card's number may have its expiry or its code beside it."""
    groups = re.findall(r"\d+", digits)[:20]
    spans = ("".join(groups[start:end]) for start, end in combinations(range(len(groups) + 1), 2))
    return any(13 <= len(span) <= 19 and _passes_luhn(span) for span in spans)


def _passes_luhn(digits: str) -> bool:
    doubled = (int(digit) * (1 + position % 2) for position, digit in enumerate(reversed(digits)))
    return sum(value // 10 + value % 10 for value in doubled) % 10 == 0
