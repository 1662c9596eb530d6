"""Takes secrets, and card and identity numbers, out of a text that is to be kept."""

import re

REMOVED = "[removed]"
SHAPES = re.compile(
    "|".join(
        [
            r"-----BEGIN [A-Z ]*PRIVATE KEY-----[^-]*(?:-----END [A-Z ]*-----)?",
            r"\b(?:sk|pk|rk|gh[pousr]|github_pat|glpat|xox[abprs]|hf|npm)[-_](?=[\w-]{0,200}\d)[\w-]{16,}",
            r"\b(?:AKIA|ASIA)[A-Z0-9]{16}\b|\bAIza[\w-]{35}|\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]+",
            r"\b\d{3}-\d{2}-\d{4}\b",  # a US social security number
            r"\b[A-Z]{2} ?\d{2} ?\d{2} ?\d{2} ?[A-D]\b",  # a UK national insurance number
            r"\b[A-Z]{2}\d{2}(?: ?[A-Z0-9]{4}){3,7}(?: ?[A-Z0-9]{1,3})?\b",  # an IBAN
        ]
    )
)
_IS = r"(?: (?:for|of|to|at|on)(?: [\w.@'-]+){1,4}?)?(?: (?:is|was):? | ?[:=] ?)"
_SECRETS = r"pass(?:word|phrase|code)|pwd|(?:api|access|secret|private|auth)[ _-]?(?:key|token)"
_NUMBERS = r"pin|cvv|cvc|ssn|token|secret|passport|social security|(?:national|tax) id|id(?:entity)? card|licen[cs]e"
SECRET = re.compile(rf"(?i)((?:\b|_)(?:{_SECRETS}){_IS}|\bbearer (?=\S{{16}}))(?:\"[^\"\n]*\"|'[^'\n]*'|\S+)")
NUMBER = re.compile(
    rf"(?i)(\b(?:{_NUMBERS})(?: (?:number|no\.?|code))?(?:{_IS}| ))(?=[\w-]{{0,60}}\d\d)[\w-]{{3,}}(?: \d+)*"
)
DIGITS = re.compile(r"\b\d(?:[ -]?\d){12,}\b")


def scrubbed(text: str) -> str:
    """It goes by shape and by the words before a value, so a secret that has neither stays."""
    text = DIGITS.sub(_unless_innocent, SHAPES.sub(REMOVED, text))
    return NUMBER.sub(rf"\1{REMOVED}", SECRET.sub(rf"\1{REMOVED}", text))


def _unless_innocent(found: re.Match[str]) -> str:
    """A card's number may have its expiry or its code after it."""
    groups = re.findall(r"\d+", found[0])[:20]
    starts = ("".join(groups[:count]) for count in range(1, len(groups) + 1))
    return REMOVED if any(13 <= len(start) <= 19 and _passes_luhn(start) for start in starts) else found[0]


def _passes_luhn(digits: str) -> bool:
    doubled = (int(digit) * (1 + position % 2) for position, digit in enumerate(reversed(digits)))
    return sum(value // 10 + value % 10 for value in doubled) % 10 == 0
