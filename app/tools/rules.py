"""The operator's rules on which tools need a person."""

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import Annotated, Literal

from pydantic import BaseModel, BeforeValidator

from app.tools.search import words_of
from app.tools.tool import Tool

ONE_OR_MANY = BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
Globs = Annotated[list[str], ONE_OR_MANY]

READING = {"get", "list", "search", "read", "find", "describe", "show", "view", "lookup", "count", "inspect"}
WRITING = re.compile(
    "add|apply|book|buy|cancel|clear|click|create|delete|download|edit|exec|execute|install|mark|move|pay|post|put|"
    "query|remove|replace|reset|run|save|send|set|start|stop|update|upload|write|"
    "env|key|password|secret|token|url"  # these read, but can carry a secret in or out
)


class Rule(BaseModel, extra="forbid", frozen=True):
    tools: Globs
    rule: Literal["allow", "ask", "deny", "read_only"]
    idempotent: bool = False

    @property
    def repeatable(self) -> bool:
        return self.idempotent or self.rule == "read_only"


ASK = Rule(tools=["*"], rule="ask")
READ_ONLY = Rule(tools=["*"], rule="read_only")


def matches(names: Iterable[str], globs: Sequence[str]) -> bool:
    return any(fnmatchcase(name, glob) for name in names for glob in globs)


def rule_for(tool: Tool, rules: Sequence[Rule]) -> Rule:
    """The first rule that matches. With none, a tool asks unless it is marked read-only."""
    return next((rule for rule in rules if matches(tool.names, rule.tools)), READ_ONLY if tool.read_only else ASK)


def seems_read_only(tool: Tool) -> bool:
    """A guess from the name, for a person to check. It is never acted on."""
    words = words_of(tool.own_name)
    return not READING.isdisjoint(words) and not any(WRITING.fullmatch(word) for word in words)
