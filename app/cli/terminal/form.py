"""A question's schema, asked field by field. The gateway checks the whole."""

from functools import partial
from typing import Any

from app.cli.terminal.keyboard import Keyboard
from app.cli.text import exactly, one_line, parse_json, visible
from app.core.encoding import Json, well_formed

YES_OR_NO = {"y": True, "yes": True, "true": True, "n": False, "no": False, "false": False}
HINTS = {"string": "", "boolean": "y or n", "integer": "a whole number", "number": "a number"}


async def fill(keyboard: Keyboard, schema: Json, earlier: Json) -> Json:
    """`earlier` has the answers that were refused, to be mended."""
    content = {}
    for name, given in schema.get("properties", {}).items():
        field = given if isinstance(given, dict) else {}
        required, choices = name in schema.get("required", ()), _choices(field)
        if field.get("description"):
            keyboard.screen.note(field["description"])
        for number, (_, title) in enumerate(choices, 1):
            keyboard.screen.note(f"  {number}. {visible(title)}", "")
        default = earlier.get(name, field.get("default"))
        hints = [
            _hint(field),
            "" if required else "optional",
            "" if default is None else f"Enter for {exactly(default)}",
        ]
        hint = ", ".join(filter(None, hints))
        label = f"{one_line(field.get('title') or name)}{f' ({hint})' if hint else ''}:"
        if (value := await keyboard.ask(label, partial(_answer, field, required, default))) is not None:
            content[name] = value
    return content


def _kind(field: Json) -> str:
    kind = field.get("type", "")
    return str(next((one for one in kind if one != "null"), "") if isinstance(kind, list) else kind)


def _choices(field: Json) -> list[tuple[Any, str]]:
    """Values with their titles."""
    if isinstance(items := field.get("items"), dict):
        return _choices(items)
    if values := field.get("enum"):
        return list(zip(values, map(str, field.get("enumNames") or values), strict=False))
    options = [one for one in field.get("oneOf") or field.get("anyOf") or () if isinstance(one, dict)]
    return [(one["const"], str(one.get("title", one["const"]))) for one in options if "const" in one]


def _hint(field: Json) -> str:
    if _choices(field):
        return "any of these, with commas" if _kind(field) == "array" else "one of these"
    return str(field.get("format") or HINTS.get(_kind(field), "JSON"))


def _answer(field: Json, required: bool, default: Any, typed: str) -> Any:
    if not (text := well_formed(typed).strip()):
        if required and default is None:
            raise ValueError("This one is needed.")
        return default
    kind = _kind(field)
    if choices := _choices(field):
        return (
            [_chosen(choices, part.strip()) for part in text.split(",")] if kind == "array" else _chosen(choices, text)
        )
    try:
        match kind:
            case "string":
                return text
            case "boolean":
                return YES_OR_NO[text.lower()]
            case "integer":
                return int(text)
            case "number":
                return parse_json(str(float(text)))
        return parse_json(text)
    except (KeyError, ValueError):
        raise ValueError(f"Give {_hint(field)}.") from None


def _chosen(choices: list[tuple[Any, str]], text: str) -> Any:
    named = [value for value, title in choices if text.lower() in (title.lower(), str(value).lower())]
    numbered = [value for number, (value, _) in enumerate(choices, 1) if text == str(number)]
    if not named + numbered:
        raise ValueError(f"Give a name from the list, or a number from 1 to {len(choices)}.")
    return (named + numbered)[0]  # a name wins, since the values may be numbers too
