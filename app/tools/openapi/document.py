"""Parses an OpenAPI or Swagger document, and reads its operations in one form."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml

from app.core.encoding import Json, plain
from app.tools.schemas import resolve

METHODS = ("get", "head", "options", "post", "put", "patch", "delete")
JSON, FORM, MULTIPART = "application/json", "application/x-www-form-urlencoded", "multipart/form-data"
STYLES = {"ssv": "spaceDelimited", "tsv": "tabDelimited", "pipes": "pipeDelimited"}
NOT_SCHEMA = ("name", "in", "required", "collectionFormat", "allowEmptyValue")


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """OpenAPI is YAML 1.2, in which `NO`, `on`, `12:30` and a date are text."""

    yaml_implicit_resolvers: Json = {}


for _tag, _form in {
    "null": "~|null|Null|NULL|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": "[-+]?(0|[1-9][0-9]*)",
    "float": r"[-+]?([0-9]*\.[0-9]+([eE][-+]?[0-9]+)?|[0-9]+[eE][-+]?[0-9]+)",
    "merge": "<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"(?:{_form})$"), None)


def parse(data: bytes) -> Json:
    try:
        as_json = data.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith(b"{")
        document = plain(json.loads(data) if as_json else yaml.load(data, _Loader))
    except (ValueError, yaml.YAMLError) as error:
        raise ValueError(f"it is not valid {'JSON' if as_json else 'YAML'}: {' '.join(str(error).split())}") from None
    version = str(document.get("openapi") or document.get("swagger")) if isinstance(document, dict) else ""
    if not version.startswith(("2", "3")) or not isinstance(document.get("paths"), dict):
        raise ValueError("it is not OpenAPI 3 or Swagger 2.0 with `paths`")
    return dict(document)


@dataclass(frozen=True)
class Parameter:
    name: str
    place: str
    schema: Json
    required: bool
    style: str
    explode: bool
    as_json: bool = False


@dataclass
class Body:
    media_type: str
    schema: Any
    required: bool
    joined: dict[str, Parameter] = field(default_factory=dict)
    """The fields of a form that say how a list is to be written."""


@dataclass
class Operation:
    document: Json
    path: str
    method: str
    shared: Json
    """What is said of its path."""

    @property
    def written(self) -> Json:
        return dict(self.shared[self.method])

    @property
    def route(self) -> str:
        return f"{self.method.upper()} {self.path}"

    @property
    def name(self) -> str:
        given = self.written.get("operationId") or f"{self.method} {self.path}"
        return re.sub(r"[^a-zA-Z0-9_-]+", "_", str(given)).strip("_") or self.method

    @property
    def description(self) -> str:
        said = dict.fromkeys(str(self.written.get(key) or "").strip() for key in ("summary", "description"))
        return "\n".join(filter(None, said))

    @property
    def server(self) -> str:
        """It may be relative to where the document is."""
        document = self.document
        if "swagger" in document:
            schemes = self.written.get("schemes") or document.get("schemes") or ["https"]
            origin = (
                f"{'https' if 'https' in schemes else schemes[0]}://{document['host']}" if "host" in document else ""
            )
            return f"{origin}{document.get('basePath', '/')}"
        first = (self.written.get("servers") or self.shared.get("servers") or document.get("servers") or [{}])[0]
        return re.sub(r"\{(.+?)\}", lambda m: str(first["variables"][m[1]]["default"]), first.get("url", "/"))

    def _declared(self, *places: str) -> Iterator[Json]:
        written = [*(self.shared.get("parameters") or ()), *(self.written.get("parameters") or ())]
        latest = {(item["name"], item["in"]): item for item in (follow(self.document, item) for item in written)}
        return (item for item in latest.values() if item["in"] in places)

    @property
    def parameters(self) -> list[Parameter]:
        return [self._parameter(item) for item in self._declared("path", "query", "header", "cookie")]

    @property
    def api_keys(self) -> list[Parameter]:
        schemes = self.document.get("securityDefinitions") or self.document.get("components", {}).get("securitySchemes")
        found = (follow(self.document, scheme) for scheme in (schemes or {}).values())
        return [Parameter(s["name"], s["in"], {}, False, "form", False) for s in found if s.get("type") == "apiKey"]

    def _parameter(self, item: Json) -> Parameter:
        place, content = item["in"], item.get("content")
        style = item.get("style", "simple" if place in ("path", "header") else "form")
        explode = item.get("explode", style == "form")
        schema = next(iter(content.values())).get("schema", {}) if content else item.get("schema", {})
        if "swagger" in self.document:
            schema = schema or {key: value for key, value in item.items() if key not in NOT_SCHEMA}
            style, explode = (
                STYLES.get(item.get("collectionFormat", ""), style),
                item.get("collectionFormat") == "multi",
            )
        schema = {**schema, "description": item["description"]} if item.get("description") else schema
        return Parameter(
            item["name"], place, schema, place == "path" or item.get("required") is True, style, explode, bool(content)
        )

    @property
    def body(self) -> Body | None:
        if "swagger" in self.document:
            return self._swagger_body()
        written = follow(self.document, self.written.get("requestBody") or {})
        if not (content := written.get("content")):
            return None
        media_type = min(content, key=_preference)
        encodings = (content[media_type] or {}).get("encoding", {})
        joined = {
            name: self._parameter({**how, "name": name, "in": "query"})
            for name, how in encodings.items()
            if how.keys() & {"style", "explode"}
        }
        return Body(media_type, (content[media_type] or {}).get("schema", {}), written.get("required") is True, joined)

    def _swagger_body(self) -> Body | None:
        consumes = self.written.get("consumes") or self.document.get("consumes") or [JSON]
        for item in self._declared("body"):
            return Body(min(consumes, key=_preference), item.get("schema", {}), item.get("required") is True)
        if not (fields := {item["name"]: self._parameter(item) for item in self._declared("formData")}):
            return None
        has_file = any(part.schema.get("type") == "file" for part in fields.values())
        required = [name for name, part in fields.items() if part.required]
        schema = {"type": "object", "properties": {n: part.schema for n, part in fields.items()}, "required": required}
        multipart = has_file or (MULTIPART in consumes and FORM not in consumes)
        return Body(MULTIPART if multipart else FORM, schema, bool(required), fields)


def operations(document: Json, path: str) -> list[Operation]:
    shared = follow(document, document["paths"][path] or {})
    return [Operation(document, path, method, shared) for method in METHODS if method in shared]


def follow(document: Json, item: Json) -> Json:
    for _ in range(20):
        if "$ref" not in item:
            break
        item = {**resolve(document, item["$ref"]), **{key: value for key, value in item.items() if key != "$ref"}}
    return item


def is_json(media_type: str) -> bool:
    return bool(re.match(r"[^;]*[/+]json\b|\*/\*", media_type))


def _preference(media_type: str) -> int:
    kinds = [
        media_type == JSON,
        is_json(media_type),
        media_type.startswith(FORM),
        media_type.startswith(MULTIPART),
        True,
    ]
    return kinds.index(True)
