"""Reads `narthex.yaml`, and the files of plugins."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, get_args, get_origin

import yaml
from pydantic import BaseModel, ValidationError

from app.catalog.specs import SHELVED, Config, Shared
from app.core.errors import ConfigError, describe, nearest
from app.core.spec import YamlLoader

M = TypeVar("M", bound=BaseModel)


class _StrictLoader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        """A second `approvals:` would silently replace the first, deny rules and all."""
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value in seen:
                raise yaml.MarkedYAMLError(problem=f"'{key.value}' is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
            key.tag = key.tag.replace(":bool", ":str")  # `no` may be a case's name
        return super().construct_mapping(node, deep)


# No key takes a date, and one in a description or a schema's enum is text.
_StrictLoader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def read_config(path: Path) -> Config:
    if not path.exists() and path.with_suffix(".yml").exists():
        raise ConfigError(f"Rename {path.stem}.yml to {path.name}, or its rules would not apply.")
    return _read(path, Config, _StrictLoader) if path.exists() else Config()


def config_from(written: Any) -> Config:
    try:
        return Config.model_validate(written)
    except ValidationError as error:
        raise ConfigError(f"config: {describe(map(_with_hint, error.errors()))}") from None


def read_shared(path: Path) -> Shared:
    return _read(path, Shared, YamlLoader)


def _read(path: Path, model: type[M], loader: Any) -> M:
    try:
        return model.model_validate(yaml.load(path.read_bytes(), loader))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else "?"
        hint = " Put a glob that starts with * in quotes." * ("alias" in f"{error.context} {error.problem}")
        raise ConfigError(f"{path.name}, line {line}: {error.problem}.{hint}") from None
    except ValidationError as error:
        raise ConfigError(f"{path.name}: {describe(map(_with_hint, error.errors()))}") from None
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise ConfigError(f"{path.name} can't be read as YAML in UTF-8: {error}") from None


def _with_hint(problem: Mapping[str, Any]) -> Mapping[str, Any]:
    place = problem["loc"]
    if problem["type"] == "extra_forbidden":
        return {**problem, "msg": f"unknown key. {nearest(str(place[-1]), _keys_at(Config, place[:-1]))}"}
    if isinstance(problem["input"], str) and ":\N{NO-BREAK SPACE}" in problem["input"]:
        return {**problem, "msg": "a no-break space follows a colon. Type an ordinary space"}
    if problem["type"] == "literal_error":
        choices = re.findall(r"'(\w+)'", problem["ctx"]["expected"])
        return {**problem, "msg": f"'{problem['input']}' is not valid. {nearest(str(problem['input']), choices)}"}
    return problem


def _keys_at(kind: Any, place: Sequence[str | int]) -> list[str]:
    """The keys that the part of the config at this place may have."""
    if isinstance(kind, type) and issubclass(kind, BaseModel):
        field = kind.model_fields.get(str(place[0])) if place else None
        return _keys_at(field.annotation, place[1:]) if field else list(kind.model_fields)
    inside = place[1:] if get_origin(kind) in (list, dict) else place
    return [key for part in get_args(kind) for key in _keys_at(part, inside)]


def misplaced(path: Path, place: Sequence[str | int], reason: str) -> ConfigError:
    """For a fault that is found after the file was read."""
    reason += "." * (reason[-1] not in ".?")
    if not place or place[0] == SHELVED:
        return ConfigError(f"The flow '{place[1]}' can't be used: {reason}" if place else reason)
    line = ""
    with suppress(OSError, yaml.YAMLError, LookupError, TypeError, ValueError, AttributeError):
        # As far as the file goes, since the place may be inside a flow in Python.
        node: Any = yaml.compose(path.read_bytes(), YamlLoader)
        for key in place:
            if isinstance(node, yaml.SequenceNode):
                named = node = node.value[int(key)]
            else:
                named, node = {name.value: (name, value) for name, value in node.value}[str(key)]
            line = f", line {named.start_mark.line + 1}"
    return ConfigError(f"{path.name}{line}: {'.'.join(map(str, place))}: {reason}")
