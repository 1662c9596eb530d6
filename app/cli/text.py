"""Text from elsewhere, made fit for a terminal. Each letter is judged alone, so it doesn't matter how it is split."""

import json
import re
from typing import Any

# Controls but for the tab and the newline, what reorders or breaks a line, and what UTF-8 can't carry.
ORDERS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
# Python calls these printable, but they leave no mark: fillers, joiners and variation selectors.
BLANKS = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")


def printable(text: str) -> str:
    """So that no name or answer can send the terminal an order."""
    return ORDERS.sub(" ", text.replace("\r", ""))


def one_line(text: str, most: int = 200) -> str:
    line = " ".join(printable(text[: most * 10]).split())
    return line if len(line) <= most else f"{line[: most - 1]}…"


def is_hidden(letter: str) -> bool:
    return not letter.isprintable() or bool(BLANKS.match(letter))


def visible(text: str) -> str:
    """Whatever can't be seen is written as its escape in JSON."""
    return "".join(json.dumps(letter)[1:-1] if is_hidden(letter) else letter for letter in text)


def exactly(value: Any) -> str:
    """JSON in which nothing is hidden."""
    return visible(json.dumps(value, ensure_ascii=False))


def parse_json(text: str) -> Any:
    """What a person typed. Python also reads NaN and lone surrogates, which no request can carry."""
    value = json.loads(text)
    json.dumps(value, allow_nan=False, ensure_ascii=False).encode()
    return value


def parse_object(text: str) -> dict[str, Any]:
    if not isinstance(value := parse_json(text), dict):
        raise ValueError("Give a JSON object.")
    return value
