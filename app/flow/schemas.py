"""The JSON Schemas of what steps take and give, and whether one fits another."""

from collections.abc import Iterator
from typing import Any

from app.core.encoding import Json

ANY: Json = {}
TEXT: Json = {"type": "string"}
TYPES = {str: "string", bool: "boolean", int: "integer", float: "number", list: "array", dict: "object"}
IN_WORDS = {"string": "text", "array": "a list", "object": "an object", "boolean": "true or false", "null": "nothing"}


def list_of(item: Json) -> Json:
    return {"type": "array", "items": item}


def object_of(fields: Json) -> Json:
    return {"type": "object", "properties": fields, "required": list(fields)}


def either(schemas: list[Json]) -> Json:
    return schemas[0] if all(schema == schemas[0] for schema in schemas) else {"anyOf": schemas}


def inlined(schema: Any, definitions: Json | None = None) -> Any:
    """With no references. One that leads back into itself allows anything."""
    if not isinstance(schema, dict):
        return [inlined(part, definitions) for part in schema] if isinstance(schema, list) else schema
    definitions = schema.get("$defs", {}) if definitions is None else definitions
    if isinstance(reference := schema.get("$ref"), str):
        name = reference.rpartition("/")[2]
        return inlined(definitions.get(name, ANY), definitions | {name: ANY})
    return {key: inlined(part, definitions) for key, part in schema.items() if key != "$defs"}


def options(schema: Any) -> Iterator[Json]:
    """Its alternatives, each with one `type` or none."""
    if not isinstance(schema, dict):
        yield ANY
    elif alternatives := schema.get("anyOf") or schema.get("oneOf"):
        for alternative in alternatives:
            yield from options(alternative)
    else:
        types = schema.get("type") or [TYPES.get(type(value), "null") for value in schema.get("enum", ())]
        yield from (schema | {"type": name} for name in ([types] if isinstance(types, str) else types or [None]))


def allows(schema: Json, kind: str) -> bool:
    return any(option["type"] in (None, kind) for option in options(schema))


def is_closed(schema: Json) -> bool:
    """Whether the fields that it names are all that can be counted on."""
    return "properties" in schema and not schema.get("additionalProperties")


def misfit(given: Json, wanted: Json) -> str | None:
    """Why no value of the first schema could be one of the second. What might fit is left to be checked in the run."""
    reasons = [_misfit(one, other) for one in options(given) for other in options(wanted)]
    return reasons[0] if all(reasons) else None


def _misfit(given: Json, wanted: Json) -> str | None:
    kinds = given.get("type"), wanted.get("type")
    if all(kinds) and kinds[0] != kinds[1] and set(kinds) != {"integer", "number"}:
        got, needed = (IN_WORDS.get(str(kind), "a number") for kind in kinds)
        return f"takes {needed} but is given {got}"
    if reason := "items" in given and misfit(given["items"], wanted.get("items", ANY)):
        return f"takes a list in which each item {reason}"
    fields = given.get("properties", {})
    for name in wanted.get("required", ()) if is_closed(given) else ():
        if name not in fields:
            return f"needs the field '{name}' but is given only {', '.join(fields) or 'an empty object'}"
    for name, field in wanted.get("properties", {}).items():
        if reason := name in fields and misfit(fields[name], field):
            return f"has the field '{name}', which {reason}"
    return None
