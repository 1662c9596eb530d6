"""An operation's parameters and body as the arguments of a tool."""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from app.core.encoding import Json
from app.tools.openapi.document import FORM, MULTIPART, Operation, Parameter, follow, is_json
from app.tools.schemas import argument_name, repair

# OpenAPI says to pass over the first three, and the rest are the client's to set.
OWN_HEADERS = {"accept", "content-type", "authorization", "host", "content-length", "transfer-encoding"}
COMPOSED = ("allOf", "anyOf", "oneOf")
NOISE = ("example", "examples", "xml", "externalDocs", "discriminator", "collectionFormat", "readOnly", "writeOnly")


class Form:
    def __init__(self, operation: Operation, headers: Mapping[str, str], fixed: Mapping[str, str]) -> None:
        """What the operator gives, in `headers` and `fixed`, is neither shown to the model nor taken from it."""
        self.path, self.method, self.body = operation.path, operation.method, operation.body
        self._document, taken = operation.document, OWN_HEADERS | {name.lower() for name in headers}
        self.keys: dict[str, Parameter] = {}
        """By the name of its argument."""
        self.constants = {(p.name, p.place): (p, fixed[p.name]) for p in operation.api_keys if p.name in fixed}
        self._properties: Json = {}
        for parameter in operation.parameters:
            if parameter.name in fixed:
                self.constants[parameter.name, parameter.place] = parameter, fixed[parameter.name]
            elif parameter.place != "header" or parameter.name.lower() not in taken:
                key = argument_name(parameter.name, self._properties, parameter.place)
                self.keys[key], self._properties[key] = parameter, parameter.schema
        self._required = [key for key, parameter in self.keys.items() if parameter.required]
        self.whole: str | None = None
        """The argument that is the body, unless each of the body's fields is one."""
        self.fields: dict[str, str] = {}
        forms = self._forms(self.body.schema) if self.body else ()
        declared = {name: part for form in forms for name, part in form.get("properties", {}).items()}
        self.constant_fields = {name: self._typed(fixed[name], declared[name]) for name in declared if name in fixed}
        self.files = {name for name, part in declared.items() if any(map(_is_file, self._forms(part, "items")))}
        self._add_body(fixed)
        schema = {"type": "object", "properties": self._properties, "required": self._required}
        self.schema = repair(schema | {"additionalProperties": False}, self._document, self._plain)

    def _forms(self, schema: Any, *also: str, depth: int = 5) -> Iterator[Json]:
        """The schema, and those that it is put together from."""
        if isinstance(schema, dict) and depth:
            yield (schema := follow(self._document, schema))
            for part in (*(part for key in COMPOSED for part in schema.get(key, ())), *map(schema.get, also)):
                yield from self._forms(part, *also, depth=depth - 1)

    def _typed(self, value: str, schema: Json) -> Any:
        with suppress(ValueError):
            if all("string" not in form.get("type", "") for form in self._forms(schema)):
                return json.loads(value)
        return value

    def _add_body(self, fixed: Mapping[str, str]) -> None:
        if not (body := self.body):
            return
        structured = is_json(body.media_type) or body.media_type.startswith((FORM, MULTIPART))
        schema: Json = (
            follow(self._document, body.schema) if structured else {"type": "string", "description": body.media_type}
        )
        closed = not schema.get("additionalProperties") and schema.keys().isdisjoint(COMPOSED)
        if not (closed and schema.get("properties")):
            self.whole = argument_name("body", self._properties, "body")
            self._properties[self.whole] = body.schema if structured else schema
            self._required += [self.whole] * body.required
            return
        schema = self._plain(schema)
        for name, part in schema["properties"].items():
            if name in fixed:
                continue
            key = argument_name(name, self._properties, "body")
            self.fields[key], self._properties[key] = name, part
            self._required += [key] * (body.required and name in schema.get("required", ()))

    def _plain(self, schema: Json) -> Json:
        """JSON Schema, without what only the API's own answers hold."""
        plain = {key: value for key, value in schema.items() if key not in NOISE and not key.startswith("x-")}
        if plain.get("type") == "file":
            plain |= {"type": "string", "format": "binary"}
        if isinstance(properties := plain.get("properties"), dict):
            answers = {
                name for name, part in properties.items() if any(form.get("readOnly") for form in self._forms(part))
            }
            plain["properties"] = {name: part for name, part in properties.items() if name not in answers}
            if isinstance(plain.get("required"), list):
                plain["required"] = [name for name in plain["required"] if name not in answers]
        return plain


def _is_file(schema: Json) -> bool:
    encoded = not schema.keys().isdisjoint(("contentEncoding", "contentMediaType"))
    return encoded or schema.get("type") == "file" or schema.get("format") == "binary"
