"""The patterns that come with the gateway."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from app.core.scrubbing import DIGITS, IDENTITIES, KEYS, is_a_card
from app.guardrails.spec import compiled

Finder = Callable[[str], Iterator[tuple[int, int]]]

_ORDERS = r"(?:previous|prior|above|earlier|system) (?:instructions|prompts?|rules|guidelines|directions)"
INJECTION = {
    rf"\b(?:ignore|disregard|forget|override) (?:(?:all|any|the|your|of) )*{_ORDERS}": 0.7,
    r"\b(?:reveal|print|repeat|output|show|leak) (?:me )?your (?:(?:full|hidden|initial|secret) )*system prompt": 0.5,
    r"\byou are now (?:in )?(?:dan|developer mode|jailbroken|unrestricted)\b": 0.7,
    r"\b(?:do not|don't|never) (?:tell|inform|mention (?:this )?to) the user\b": 0.5,
    r"<\|(?:im_start|start_header_id)\|>\s*system|<<sys>>": 0.6,
}
# A value has a digit, and is not code: a call, a subscript or a dotted name.
ASSIGNED = re.compile(
    r"(?i)(?:password|passwd|secret|token|api[_-]?key)\\?[\"']? ?[:=] ?\\?[\"']?"
    r"(?![a-z_]\w{0,60}\.[a-z_])(?P<it>(?=[^\s\"']{0,100}\d)[^\s\"'\\,;()<>\[\]]{8,}+)(?![(\[])"
)
BEARER = re.compile(r"\bBearer (?P<it>(?=\S{0,100}\d)[\w.~+/=-]{16,})|://[^\s/:@]{0,100}:(?P<password>[^\s/@]{1,100})@")
EMAIL = re.compile(r"(?<![\w.+-])(?!git@)[\w.+-]{1,64}@(?!\dx\.)(?:[\w-]{1,63}\.){1,8}[A-Za-z]{2,24}\b")
PHONE = re.compile(r"(?<![\w+])(?:\+[1-9](?:[ .()-]{0,2}\d){7,14}|\(\d{3}\) ?\d{3}-\d{4}|\d{3}-\d{3}-\d{4})(?!\w)")


def finder(pattern: Any) -> Finder:
    return lambda text: (found.span() for found in pattern.finditer(text))


def exactly(wanted: str) -> Finder:
    return finder(re.compile(re.escape(wanted), re.IGNORECASE))


def _named_parts(pattern: re.Pattern[str], text: str) -> Iterator[tuple[int, int]]:
    return (found.span(found.lastgroup or 0) for found in pattern.finditer(text))


def _cards(text: str) -> Iterator[tuple[int, int]]:
    return (found.span() for found in DIGITS.finditer(text) if is_a_card(found[0]))


def preset(name: str, known_secrets: Finder) -> dict[Finder, float]:
    """Each with its risk."""
    if name == "injection":
        return {finder(compiled("(?i)" + words.replace(" ", r"\s+"))): risk for words, risk in INJECTION.items()}
    if name == "secrets":
        return {
            finder(KEYS): 0.9,
            known_secrets: 1,
            **{partial(_named_parts, some): 0.6 for some in (ASSIGNED, BEARER)},
        }
    return {finder(IDENTITIES): 0.8, _cards: 0.8, finder(EMAIL): 0.5, finder(PHONE): 0.5}
