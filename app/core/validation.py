"""Checks a value against a JSON Schema."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match
from jsonschema.validators import extend
from referencing import Registry

from app.core.encoding import Json

KEYWORDS: Json = Draft202012Validator.VALIDATORS
# A server's patterns are JavaScript's, and in Python one may mean something else or take for ever. With those left
# out, a keyword that needs a mismatch would be wrong. `uniqueItems` is quadratic.
UNCHECKED = ("pattern", "patternProperties", "not", "if", "unevaluatedProperties", "uniqueItems")


def _additional(validator: Any, allowed: Any, value: Any, schema: Json) -> Any:
    return (
        None if "patternProperties" in schema else KEYWORDS["additionalProperties"](validator, allowed, value, schema)
    )


Lenient = extend(  # type: ignore[no-untyped-call]
    Draft202012Validator,
    dict.fromkeys(UNCHECKED, lambda *_: None) | {"oneOf": KEYWORDS["anyOf"], "additionalProperties": _additional},
)
"""Refuses only what a tool's own server would be sure to."""


def mismatch(schema: Json, value: Any, validator: Any = Draft202012Validator) -> str | None:
    """Why `value` doesn't fit, as `.field: reason`, or None if it does."""
    error = best_match(_errors(schema, value, validator))
    return error and f"{error.json_path[1:]}: {error.message[:300]}"


def _errors(schema: Json, value: Any, validator: Any) -> Iterator[Any]:
    # The empty registry keeps a schema from making us fetch a URL. One too broken to apply refuses nothing.
    with suppress(Exception):
        yield from validator(schema, registry=Registry()).iter_errors(value)
