"""Writes a call's arguments as an HTTP request, in the styles that OpenAPI defines."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

import httpx2
from pydantic_ai import ToolFailed

from app.core.encoding import Json, as_text, dumps
from app.tools.openapi.document import FORM, JSON, MULTIPART, Body, Parameter, is_json
from app.tools.openapi.form import Form

SEPARATORS = {"spaceDelimited": "%20", "tabDelimited": "%09", "pipeDelimited": "%7C"}
Pairs = Iterator[tuple[str, str]]


def request_for(form: Form, base_url: str, headers: dict[str, str], arguments: Json) -> httpx2.Request:
    given = [(form.keys[key], value) for key, value in arguments.items() if key in form.keys and value is not None]
    in_path, query, cookies, sent = {}, list[str](), list[str](), httpx2.Headers()
    for parameter, value in (*given, *form.constants.values()):
        if isinstance(value, dict) and parameter.explode:  # each of its keys becomes a parameter
            value = {key: item for key, item in value.items() if (key, parameter.place) not in form.constants}
        value = dumps(value) if parameter.as_json else value
        match parameter.place:
            case "path":
                in_path[parameter.name] = _segment(parameter, value)
            case "header":
                sent[parameter.name] = _header(parameter, value)
            case place:
                (query if place == "query" else cookies).extend(map("=".join, _pairs(parameter, value)))
    sent.update({"cookie": "; ".join(cookies)} if cookies else {})
    content = _content(form, form.body, arguments, sent) if form.body else {}
    sent.update(headers)
    template, _, written = form.path.partition("#")[0].partition("?")
    path = re.sub(r"\{(.+?)\}", lambda name: in_path.get(name[1], name[0]), template)
    if "{" in path or {".", ".."} & set(path.split("/")):
        raise ToolFailed(f"It was not run, as the arguments don't make a path of {form.path}.")
    url = "?".join(filter(None, [base_url.rstrip("/") + path, "&".join(filter(None, [written, *query]))]))
    return httpx2.Request(form.method.upper(), url, headers=sent, **content)


def _escaped(value: Any) -> str:
    return quote(_text(value), safe="")


def _text(value: Any) -> str:
    return as_text(int(value) if isinstance(value, float) and value.is_integer() else value)


def _items(value: Any, explode: bool, write: Any = _escaped) -> list[str]:
    if isinstance(value, dict):
        return [("=" if explode else ",").join(map(write, item)) for item in value.items()]
    return [write(item) for item in (value if isinstance(value, list) else [value])]


def _segment(parameter: Parameter, value: Any) -> str:
    if parameter.style == "matrix":
        return "".join(f";{name}={text}" for name, text in _pairs(parameter, value))
    label = parameter.style == "label"
    separator = "." if label and parameter.explode else SEPARATORS.get(parameter.style, ",")
    if not (text := separator.join(_items(value, parameter.explode))):  # or the call would reach another route
        raise ToolFailed(f"It was not run, as {parameter.name} is empty.")
    return "." * label + text


def _header(parameter: Parameter, value: Any) -> str:
    text = ",".join(_items(value, parameter.explode, _text)).strip()
    if not (text.isascii() and text.isprintable()):
        raise ToolFailed(f"It was not run, as the header {parameter.name} can only hold printable ASCII.")
    return text


def _pairs(parameter: Parameter, value: Any) -> Pairs:
    if parameter.style == "deepObject":
        yield from _deep(parameter.name, value)
    elif parameter.explode and isinstance(value, dict):
        yield from ((_escaped(key), _escaped(item)) for key, item in value.items())
    elif parameter.explode:
        yield from ((_escaped(parameter.name), item) for item in _items(value, True))
    else:
        yield _escaped(parameter.name), SEPARATORS.get(parameter.style, ",").join(_items(value, False))


def _deep(name: str, value: Any) -> Pairs:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _deep(f"{name}[{key}]", item)
    else:
        yield _escaped(name), _escaped(value)


def _content(form: Form, body: Body, arguments: Json, headers: httpx2.Headers) -> Json:
    fields = {name: arguments[key] for key, name in form.fields.items() if key in arguments}
    value = arguments.get(form.whole) if form.whole else fields if fields or body.required else None
    if form.constant_fields and isinstance(value or {}, dict):
        value = (value or {}) | form.constant_fields
    if value is None:
        return {}
    if body.media_type.startswith(MULTIPART):
        return {"files": list(_parts(form, value))}
    headers["content-type"] = JSON if "*" in body.media_type else body.media_type
    if not body.media_type.startswith(FORM) or not isinstance(value, dict):
        return {"content": dumps(value) if is_json(body.media_type) else as_text(value)}
    pairs = (
        pair
        for name, item in value.items()
        if item is not None
        for pair in (_pairs(body.joined[name], item) if name in body.joined else _plain_pairs(name, item))
    )
    return {"content": "&".join(map("=".join, pairs))}


def _plain_pairs(name: str, value: Any) -> Pairs:
    """A list is a field for each item, and an object is JSON."""
    return ((_escaped(name), _escaped(item)) for item in (value if isinstance(value, list) else [value]))


def _parts(form: Form, fields: Json) -> Iterator[tuple[str, tuple[str | None, str, str | None]]]:
    for name, value in fields.items():
        for item in value if isinstance(value, list) else [value]:
            if item is not None:
                file_name = name if name in form.files else None
                yield name, (file_name, _text(item), JSON if isinstance(item, dict) else None)
