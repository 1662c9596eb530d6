"""Takes out the characters that a person can't see and did not mean."""

import re

# Tag characters spell out words that only a model can read. In the flags of England, Scotland and Wales they belong.
TAGS = "(?P<kept>\U0001f3f4[\U000e0061-\U000e007a]{5}\U000e007f)|[\U000e0000-\U000e007f]+"
ESCAPES = r"\x1b\[[0-?]{0,40}[ -/]{0,4}[@-~]|\x1b\][^\x07\x1b\n]{0,2000}(?:\x07|\x1b\\)"
# Joiners, direction marks and isolates stay, since Persian, Hebrew and emoji are written with them.
CONTROLS = "[\x00-\x08\x0e-\x1f\x7f-\x84\x86-\x9f\u202d\u202e\ufeff]"
HIDDEN = re.compile(TAGS)
UNMEANT = re.compile(f"{TAGS}|{ESCAPES}|(?P<break>[\x0b\x0c\x85])|(?P<gap>[\x1c-\x1f])|{CONTROLS}")
SUSPECT = re.compile(f"[\x0b\x0c\x85\U000e0000-\U000e007f{CONTROLS[1:]}")


def cleaned(text: str) -> str:
    """For what a person typed or pasted. What parted two words still does."""
    if not SUSPECT.search(text):
        return text
    return UNMEANT.sub(lambda found: found["kept"] or ("\n" if found["break"] else " " if found["gap"] else ""), text)


def unhidden(text: str) -> str:
    """For a tool's result, which may be a file whose every other character matters."""
    return text if text.isascii() else HIDDEN.sub(r"\g<kept>", text)
