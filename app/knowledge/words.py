"""Splits prose and identifiers into words."""

import re
import unicodedata

from py_rust_stemmers import SnowballStemmer

UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"  # Thai, kana, Han and Hangul
WORD = re.compile(rf"[{UNSPACED}]+|[A-Z]+(?![a-z])|[^\W_{UNSPACED}][^\W_A-Z{UNSPACED}]*")
MARKS = "\u0300-\u036f\u0591-\u05c7\u064b-\u065f\u0900-\u0963\u0980-\u0dff"  # which `\w` leaves out
WHOLE_WORD = re.compile(rf"[{UNSPACED}]+|(?:[^\W_{UNSPACED}]|[{MARKS}])+")
CAMEL = re.compile("[a-z][A-Z]")
IS_UNSPACED = re.compile(f"[{UNSPACED}]")
FILLER = frozenset(
    """a about again also am an and any are as at be been but by can could d did do does for from give had has have
    help here how i if in is it its just like ll m may me might more my need no not now of ok okay on once or our
    please re s same shall should so some t tell thank thanks that the then there these this those to too try ve want
    was we were what which who will with would yes you your""".split()  # noqa: SIM905
)
_stemmer = SnowballStemmer("english")


def words_of(text: str) -> list[str]:
    return [word.lower() for word in WORD.findall(unicodedata.normalize("NFKC", text))]


def terms_of(text: str) -> list[str]:
    """The stems of the words that say something. A script with no spaces gives its pairs of letters."""
    terms = []
    for word in words_of(text):
        if IS_UNSPACED.match(word):
            terms += [word[start : start + 2] for start in range(max(len(word) - 1, 1))]
        elif word not in FILLER:
            terms.append(_stemmer.stem_word(word))
    return terms


def prose_terms(text: str) -> list[str]:
    """Whole words in any case, the parts of those in camel case, and the single letters of a script with no spaces."""
    terms = []
    for word in WHOLE_WORD.findall(unicodedata.normalize("NFKC", text)):
        if IS_UNSPACED.match(word):
            terms += [*word, *(terms_of(word) if word[1:] else ())]
        elif (whole := word.casefold()) not in FILLER:
            terms += [_stemmer.stem_word(whole), *(terms_of(word) if CAMEL.search(word) else ())]
    return terms


def ends_of(text: str, length: int) -> str:
    """Someone who pastes a long text asks their question before or after it."""
    return text if len(text) <= length else f"{text[: length // 2]} {text[-length // 2 :]}"
