"""Reads `narthex.yaml` and the Python files that it names."""

import importlib.util
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml
from pydantic import BaseModel, ValidationError

from app.catalog.specs import AgentSpec, Config, FixerRule
from app.core.encoding import digest
from app.core.errors import ConfigError, describe, nearest
from app.core.run import Limits
from app.sandbox.spec import SandboxSpec
from app.tools.openapi.spec import ApiSpec
from app.tools.rules import Rule
from app.tools.web import WebSpec

SECTIONS: dict[object, type[BaseModel]] = {
    "agents": AgentSpec,
    "approvals": Rule,
    "limits": Limits,
    "fixers": FixerRule,
    "openapi": ApiSpec,
    "sandbox": SandboxSpec,
    "web": WebSpec,
}


class _StrictLoader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> Any:
        """A second `approvals:` would silently replace the first, deny rules and all."""
        seen = set()
        for key, _ in node.value:
            if isinstance(key, yaml.ScalarNode) and key.value in seen:
                raise yaml.MarkedYAMLError(problem=f"'{key.value}' is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return super().construct_mapping(node, deep)


# No key takes a date, and one in a description or a schema's enum is text.
_StrictLoader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def read_config(path: Path) -> Config:
    if not path.exists() and path.with_suffix(".yml").exists():
        raise ConfigError(f"Rename {path.stem}.yml to {path.name}, or its rules would not apply.")
    try:
        return Config.model_validate(yaml.load(path.read_bytes(), _StrictLoader) if path.exists() else None)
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
        model = SECTIONS[place[0]] if len(place) > 1 else Config
        return {**problem, "msg": f"unknown key. {nearest(str(place[-1]), model.model_fields)}"}
    if isinstance(problem["input"], str) and ":\N{NO-BREAK SPACE}" in problem["input"]:
        return {**problem, "msg": "a no-break space follows a colon. Type an ordinary space"}
    if problem["type"] == "literal_error":
        choices = re.findall(r"'(\w+)'", problem["ctx"]["expected"])
        return {**problem, "msg": f"'{problem['input']}' is not valid. {nearest(str(problem['input']), choices)}"}
    return problem


def load_object(folder: Path, reference: str, key: str) -> Any:
    """Load `file.py:name` by path, so that a user's own `app` package can't clash with ours."""
    file, _, name = reference.rpartition(":")
    path = folder / file
    try:
        source = path.read_bytes()
        module_name = f"narthex_user_{digest(str(path), source.hex())}"
        if not (module := sys.modules.get(module_name)):
            spec = importlib.util.spec_from_file_location(module_name, path)
            assert spec
            if str(path.parent) not in sys.path:
                sys.path.append(str(path.parent))  # last, so that it can import its neighbours and shadow nothing
            module = sys.modules[module_name] = importlib.util.module_from_spec(spec)
            try:
                exec(compile(source, path, "exec"), vars(module))
            except BaseException:
                del sys.modules[module_name]
                raise
    except (Exception, SystemExit) as error:
        raise ConfigError(f"narthex.yaml: {key}: {file} failed to load: {type(error).__name__}: {error}") from None
    if not hasattr(module, name):
        public = [known for known in vars(module) if not known.startswith("_")]
        raise ConfigError(f"narthex.yaml: {key}: {file} has no '{name}'. {nearest(name, public)}")
    return getattr(module, name)
