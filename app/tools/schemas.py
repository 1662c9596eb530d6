"""Repairs the JSON Schemas of real servers into ones that providers accept."""

import re
from collections.abc import Callable, Container
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

from app.core.encoding import Json, digest

ONE = ("items", "additionalProperties", "not", "contains", "propertyNames", "if", "then", "else")
MANY = ("anyOf", "oneOf", "allOf", "prefixItems")
NAMED = ("properties", "patternProperties")
DROPPED = ("$schema", "$id", "$defs", "definitions", "$ref")


class BadSchema(Exception):
    pass


def repair(schema: Any, document: Json | None = None, adapt: Callable[[Json], Json] = dict) -> Json:
    """An object schema whose references all lead into its own `$defs`.

    They may have led into a `document` that it is part of. `adapt` translates each part from that one's dialect.
    """
    if schema in (None, True):
        schema = {}
    if not isinstance(schema, dict):
        raise BadSchema("its input schema is not an object")
    walk = _Walk(document or schema, adapt)
    try:
        root = _flatten(walk.repair(walk.inline(schema)), walk.definitions)
    except (AttributeError, TypeError, RecursionError):
        raise BadSchema("its input schema is malformed") from None
    kind = root.get("type", "object")
    if "object" not in (kind if isinstance(kind, list) else [kind]):
        raise BadSchema(f"its arguments are of type {kind}, not an object")
    return {"properties": {}, **root, "type": "object"} | ({"$defs": walk.definitions} if walk.definitions else {})


class _Walk:
    def __init__(self, root: Json, adapt: Callable[[Json], Json]) -> None:
        self._root, self._adapt = root, adapt
        self.definitions: dict[str, Json] = {}

    def inline(self, schema: Json) -> Json:
        siblings = {key: value for key, value in schema.items() if key != "$ref"}
        return {**resolve(self._root, schema["$ref"]), **siblings} if "$ref" in schema else schema

    def repair(self, schema: Any) -> Json:
        if isinstance(schema, bool):
            return {} if schema else {"not": {}}
        fixed = {key: value for key, value in self._adapt(schema).items() if key not in DROPPED}
        if isinstance(fixed.get("items"), list):  # a tuple, before 2020-12
            fixed["prefixItems"] = fixed.pop("items")
        if not isinstance(fixed.get("required", []), list):  # draft 3 put a boolean on the property
            del fixed["required"]
        for flag, bound in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum")):  # draft 4
            if isinstance(fixed.get(flag), bool) and fixed.pop(flag) and bound in fixed:
                fixed[flag] = fixed.pop(bound)
        for key, value in fixed.items():
            if key in ONE and not (key == "additionalProperties" and isinstance(value, bool)):
                fixed[key] = self.repair(value)
            elif key in MANY:
                fixed[key] = [self.repair(option) for option in value]
            elif key in NAMED:
                fixed[key] = {name: self.repair(part) for name, part in (value or {}).items()}
        if "array" in fixed.get("type", ""):
            fixed.setdefault("items", {})
        if "$ref" in schema:
            fixed["$ref"] = self._define(schema["$ref"])
        return _or_null(fixed) if fixed.pop("nullable", False) is True else fixed  # OpenAPI 3.0

    def _define(self, reference: str) -> str:
        last = reference.removeprefix("#/$defs/")
        name = last if last.isidentifier() else f"part_{digest(reference)[:8]}"
        if name not in self.definitions:
            self.definitions[name] = {}  # first, since it may refer to itself
            self.definitions[name] = self.repair(resolve(self._root, reference))
        return f"#/$defs/{name}"


def _or_null(schema: Json) -> Json:
    if isinstance(schema.get("type"), str) and schema.keys().isdisjoint(("enum", "$ref", *MANY)):
        return schema | {"type": [schema["type"], "null"]}
    return {"anyOf": [schema, {"type": "null"}]}


def resolve(root: Json, reference: str) -> Any:
    start, *path = unquote(reference).split("/")
    found: Any = root
    if start == "#":
        with suppress(LookupError, ValueError):
            for key in path:
                found = found[int(key) if isinstance(found, list) else key.replace("~1", "/").replace("~0", "~")]
            return found
    raise BadSchema(f"it refers to {reference}, which is not in the same document")


def _flatten(root: Json, definitions: dict[str, Json]) -> Json:
    """Providers refuse a choice at the top level, so offer every option's properties. The server still checks."""
    forms: dict[str, list[Json]] = {}
    for key in ("allOf", "anyOf", "oneOf"):
        for option in root.pop(key, []):
            option = definitions.get(option.get("$ref", "").removeprefix("#/$defs/"), option)
            for name, form in option.get("properties", {}).items():
                forms[name] = [*(known for known in forms.get(name, ()) if known != form), form]
            if key == "allOf":
                root["required"] = list(dict.fromkeys(root.get("required", []) + option.get("required", [])))
    if forms:
        merged = {name: {"anyOf": some} if some[1:] else some[0] for name, some in forms.items()}
        root["properties"] = merged | root.get("properties", {})
    return root


def argument_name(name: str, taken: Container[str], suffix: str) -> str:
    """Anthropic takes only these letters in one."""
    key = re.sub(r"[^a-zA-Z0-9_.-]", "_", name)
    key = name if key == name and 0 < len(name) <= 64 else key.strip("_")[:48] or suffix
    while key in taken:
        key += f"_{suffix}"
    return key
