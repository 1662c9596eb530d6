"""A request as the protocols put it to a person: in words, with a link, or as a form."""

from textwrap import indent

from app.core.encoding import Json, dumps
from app.runtime.requests import Request, link_to

LONGEST = 2000
FIELD_TYPES = ("string", "number", "integer", "boolean")


def wording(request: Request) -> str:
    asked = request.question
    return f"{asked.message}\n{dumps(asked.arguments)}" if asked.kind == "tool" else asked.message


def invitation(base_url: str, request: Request) -> str:
    """In Markdown. What a model or a server wrote goes in a code block, where it can't become a link or an image."""
    text = wording(request)
    shown = text if len(text) <= LONGEST else f"{text[:LONGEST]}..."
    action = "Approve or deny" if request.question.kind == "tool" else "Answer"
    return f"\n\nWaiting for you:\n\n{indent(shown, '    ')}\n\n{action} it at {link_to(base_url, request.id)}\n\n"


def flat_form(request: Request) -> Json | None:
    """The question's schema, if MCP and ACP allow it in a form: only plain fields and lists of choices."""
    schema = request.question.schema or {}
    fields = schema.get("properties", {})
    if schema.get("type", "object") != "object" or not all(map(_is_plain, fields.values())):
        return None
    return {"type": "object", "properties": fields, "required": schema.get("required", [])}


def _is_plain(field: object) -> bool:
    if not isinstance(field, dict):
        return False
    choices = isinstance(items := field.get("items"), dict) and bool(items.keys() & {"enum", "anyOf"})
    return field.get("type") in FIELD_TYPES or (field.get("type") == "array" and choices)
