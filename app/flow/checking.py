"""Follows the types through a flow, and finds the first place where they can't fit."""

from collections.abc import Callable
from dataclasses import dataclass
from graphlib import TopologicalSorter
from typing import Any, NamedTuple

from app.core.encoding import Json
from app.core.errors import nearest
from app.core.run import Step
from app.flow.data import keys_of, paths_in
from app.flow.flow import Flow, Place, label_of
from app.flow.leaves import Code, Named, Typed
from app.flow.operators import INPUT, ends_of
from app.flow.schemas import ANY, TEXT, allows, either, inlined, is_closed, list_of, misfit, object_of, options

HAS_PARTS: Json = {"type": ["object", "array"]}


class Signature(NamedTuple):
    takes: Json = ANY
    gives: Json = ANY


@dataclass
class Misfit(Exception):
    place: Place
    reason: str


@dataclass
class Checker:
    """Both functions raise a ValueError for a name that they don't know."""

    named: Callable[[Any], Signature]
    tool: Callable[[str], Json]

    def signature(self, step: Step, place: Place) -> Signature:
        gives = self.gives(step, inlined(step.input or ANY) if isinstance(step, Flow) else ANY, place)
        return Signature(self.takes(step), gives)

    def takes(self, step: Step) -> Json:
        if not isinstance(step, Flow):
            return self._leaf(step).takes
        match "declared" if step.input else step.operator.name:
            case "declared":
                return dict(inlined(step.input))
            case "each":
                return list_of(self.takes(step.first))
            case "chain":
                return next((self.takes(part) for part in step.first if not _passes_on(part)), ANY)
            case "step" | "ask" | "loop":
                return self.takes(step.first)
            case "branch" | "parallel" | "add" | "graph":
                later = step.written.get("after", {})
                return _strictest([self.takes(part) for at, part in step.parts() if not later.get(at[-1])])
            case "fill" if any(map(keys_of, paths_in(step.first))):
                return HAS_PARTS
            case "tool":  # any input can be its one argument
                schema, fixed = inlined(self.tool(step.first)), step.written["arguments"] or ()
                fields = {name: part for name, part in schema.get("properties", {}).items() if name not in fixed}
                needed = [name for name in schema.get("required", ()) if name not in fixed]
                return {"type": "object", "properties": fields, "required": needed} if needed[1:] else ANY
            case "pick" if isinstance(step.first, dict) or keys_of(step.first):
                return HAS_PARTS
        return ANY

    def gives(self, step: Step, given: Json, place: Place) -> Json:
        try:
            if not isinstance(step, Flow):
                signature = self._leaf(step)
                _fit(step, given, signature.takes)
                return signature.gives
            _fit(step, given, declared := inlined(step.input or ANY))
            gives = self._through(step, declared or given, place)
            if reason := misfit(gives, promised := inlined(step.output or ANY)):
                raise Misfit((*place, "output"), f"it {reason}")
        except ValueError as error:
            raise Misfit(place, str(error)) from None
        return dict(promised or gives)

    def _leaf(self, step: Step) -> Signature:
        if isinstance(step, Code):
            return Signature(step.takes.schema, step.gives.schema)
        return self.named(step.reference) if isinstance(step, Named) else Signature()

    def _through(self, flow: Flow, given: Json, place: Place) -> Json:
        kind, written = flow.operator.name, flow.written

        def through(given: Json, key: str = kind, *inner: str | int) -> Json:
            part = written[key][inner[0]] if inner else written[key]
            return self.gives(part, given, (*place, key, *inner))

        def all_of(key: str, given: Json) -> dict[Any, Json]:
            return {at[-1]: through(given, *at) for at, _ in flow.parts() if at[0] == key}  # type: ignore[arg-type]

        match kind:
            case "chain":
                for position in range(len(flow.first)):
                    given = through(given, kind, position)
                return given
            case "parallel":
                outputs = all_of(kind, given)
                return object_of(outputs) if isinstance(flow.first, dict) else list_of(either([*outputs.values()]))
            case "add":
                return _with_fields(given, all_of(kind, given))
            case "each":
                _fit(flow, given, list_of(ANY))
                return list_of(through(given.get("items", ANY)))
            case "branch":
                through(given)
                return either([*all_of("cases", given).values(), *all_of("otherwise", given).values()])
            case "loop":
                through(gives := through(given), "until")
                return either([through(gives), *all_of("otherwise", gives).values()])
            case "graph":
                return self._graph(flow, given, place)
            case "gate":
                return either([given, *all_of("otherwise", object_of({INPUT: given, "feedback": ANY})).values()])
            case "step":
                return either([through(given), *all_of("fallbacks", given).values()])
            case "ask":
                all_of("delegates", ANY)
                gives = through(given)
                return dict(inlined(written["output_schema"] or gives))
            case "tool":
                known = self.tool(flow.first).get("properties", {})
                for name in (written["arguments"] or {}).keys() - known.keys() if known else ():
                    raise ValueError(f"'{flow.first}' has no argument '{name}'. {nearest(name, known)}")
                _fit(flow, given, self.takes(flow))
                return ANY
            case "pick" if isinstance(flow.first, dict):
                return object_of({key: _at(given, path) for key, path in flow.first.items()})
            case "pick":
                return _at(given, flow.first)
            case "fill":
                for path in paths_in(flow.first):
                    _at(given, path)
                return TEXT
        for at, part in flow.parts():  # a pattern's steps get what its code gives them
            self.gives(part, ANY, (*place, *at))
        return Typed(flow.operator.function.__annotations__.get("return", Any)).schema

    def _graph(self, flow: Flow, given: Json, place: Place) -> Json:
        after, gives = flow.written["after"], dict[str, Json]()
        for name in TopologicalSorter({name: after.get(name, ()) for name in flow.first}).static_order():
            earlier = {other: gives[other] for other in after.get(name, ())}
            gets = object_of({INPUT: given, **earlier}) if earlier else given
            gives[name] = self.gives(flow.first[name], gets, (*place, "graph", name))
        ends = ends_of(flow.first, after)
        return object_of({name: gives[name] for name in ends}) if ends[1:] else gives[ends[0]]


def _passes_on(step: Step) -> bool:
    return isinstance(step, Flow) and step.operator.name == "gate"


def _strictest(schemas: list[Json]) -> Json:
    return next((schema for schema in schemas if not allows(schema, "string")), schemas[0])


def _fit(step: Step, given: Json, wanted: Json) -> None:
    if reason := misfit(given, wanted):
        hint = ". An agent gives text unless it has an `output_schema`" * reason.endswith("given text")
        raise ValueError(f"'{label_of(step)}' {reason}{hint}")


def _with_fields(given: Json, added: Json) -> Json:
    if all(option["type"] not in (None, "object") for option in options(given)):
        return object_of({INPUT: given} | added)
    return object_of(given.get("properties", {}) | added) | {"additionalProperties": not is_closed(given)}


def _at(schema: Json, path: str) -> Json:
    for key in keys_of(path):
        if schema.get("type") == "array" and key.lstrip("-").isdecimal():
            schema = schema.get("items", ANY)
        elif misfit(schema, {"type": "object"}) and not key.lstrip("-").isdecimal():
            raise ValueError(f"'{path}' can't be found, as '{key}' would be a field of something that is no object")
        elif is_closed(schema) and key not in schema["properties"]:
            raise ValueError(f"the input has no '{path}'. {nearest(key, schema['properties'])}")
        else:
            schema = schema.get("properties", {}).get(key, ANY)
        schema = schema if isinstance(schema, dict) else ANY
    return schema
