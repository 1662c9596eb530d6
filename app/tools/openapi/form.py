"""An operation's parameters and body as the arguments of a tool."""

from collections.abc import Mapping

from app.core.encoding import Json
from app.tools.openapi.document import FORM, MULTIPART, Operation, Parameter, follow, is_json
from app.tools.schemas import repair

# OpenAPI says to pass over the first three, and the rest are the client's to set.
OWN_HEADERS = {"accept", "content-type", "authorization", "host", "content-length", "transfer-encoding"}
NOISE = ("example", "examples", "xml", "externalDocs", "discriminator", "collectionFormat", "readOnly", "writeOnly")


class Form:
    def __init__(self, operation: Operation, headers: Mapping[str, str], fixed: Mapping[str, str]) -> None:
        """What the operator gives, in `headers` and `fixed`, is neither shown to the model nor taken from it."""
        self.path, self.method, self.body = operation.path, operation.method, operation.body
        self._document, taken = operation.document, OWN_HEADERS | {name.lower() for name in headers}
        self.keys: dict[str, Parameter] = {}
        """By the name of its argument."""
        self.constants = {(p.name, p.place): (p, fixed[p.name]) for p in operation.api_keys if p.name in fixed}
        for parameter in operation.parameters:
            if parameter.name in fixed:
                self.constants[parameter.name, parameter.place] = parameter, fixed[parameter.name]
            elif parameter.place != "header" or parameter.name.lower() not in taken:
                self.keys[self._key_for(parameter.name, parameter.place)] = parameter
        self._properties = {key: parameter.schema for key, parameter in self.keys.items()}
        self._required = [key for key, parameter in self.keys.items() if parameter.required]
        self.whole: str | None = None
        """The argument that is the body, unless each of the body's fields is one."""
        self.fields: dict[str, str] = {}
        self.constant_fields: Json = {}
        self._add_body(fixed)
        schema = {"type": "object", "properties": self._properties, "required": self._required}
        self.schema = repair(schema | {"additionalProperties": False}, self._document, self._plain)

    def _key_for(self, name: str, place: str) -> str:
        """Anthropic takes only these letters in an argument's name."""
        key = "".join(c if c.isascii() and (c.isalnum() or c in "_.-") else "_" for c in name).strip("_")[:56] or place
        while key in self.keys or key in getattr(self, "_properties", ()):
            key += f"_{place}"
        return key

    def _add_body(self, fixed: Mapping[str, str]) -> None:
        if not (body := self.body):
            return
        structured = is_json(body.media_type) or body.media_type.startswith((FORM, MULTIPART))
        schema: Json = (
            follow(self._document, body.schema) if structured else {"type": "string", "description": body.media_type}
        )
        closed = not schema.get("additionalProperties") and schema.keys().isdisjoint(("allOf", "anyOf", "oneOf"))
        if not (closed and schema.get("properties")):
            self.whole = self._key_for("body", "body")
            self._properties[self.whole] = body.schema if structured else schema
            self._required += [self.whole] * body.required
            return
        schema = self._plain(schema)
        for name, part in schema["properties"].items():
            if name in fixed:
                self.constant_fields[name] = fixed[name]
                continue
            key = self._key_for(name, "body")
            self.fields[key], self._properties[key] = name, part
            self._required += [key] * (body.required and name in schema.get("required", ()))

    def _plain(self, schema: Json) -> Json:
        """JSON Schema, without what only the API's own answers hold."""
        plain = {key: value for key, value in schema.items() if key not in NOISE and not key.startswith("x-")}
        if plain.get("type") == "file":
            plain |= {"type": "string", "format": "binary"}
        if isinstance(properties := plain.get("properties"), dict):
            answers = {name for name, part in properties.items() if isinstance(part, dict) and part.get("readOnly")}
            plain["properties"] = {name: part for name, part in properties.items() if name not in answers}
            if isinstance(plain.get("required"), list):
                plain["required"] = [name for name in plain["required"] if name not in answers]
        return plain

    def is_file(self, name: str) -> bool:
        properties = follow(self._document, self.body.schema).get("properties", {}) if self.body else {}
        part = properties.get(name, {})
        return part.get("type") == "file" or part.get("format") == "binary" or "contentEncoding" in part
