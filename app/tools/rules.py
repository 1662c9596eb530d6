"""The operator's rules on which tools need a person."""

import re
from collections.abc import Iterable, Sequence
from fnmatch import translate
from functools import lru_cache
from typing import Literal

from pydantic import BaseModel

from app.core.spec import Texts
from app.knowledge.words import words_of
from app.tools.tool import Tool

READING = {"get", "list", "search", "read", "find", "describe", "show", "view", "lookup", "count", "inspect"}
WRITING = re.compile(
    "add|apply|book|buy|cancel|clear|click|create|delete|download|edit|exec|execute|install|mark|move|pay|post|put|"
    "query|remove|replace|reset|run|save|send|set|start|stop|update|upload|write|"
    "env|key|password|secret|token|url"  # these read, but can carry a secret in or out
)


class Rule(BaseModel, extra="forbid", frozen=True):
    tools: Texts
    rule: Literal["allow", "ask", "deny", "read_only"]
    idempotent: bool = False

    @property
    def repeatable(self) -> bool:
        return self.idempotent or self.rule == "read_only"


ASK = Rule(tools=["*"], rule="ask")
READ_ONLY = Rule(tools=["*"], rule="read_only")


def matches(names: Iterable[str], globs: Sequence[str]) -> bool:
    return bool(globs) and any(map(_pattern(*globs).match, names))


@lru_cache(1024)
def _pattern(*globs: str) -> re.Pattern[str]:
    return re.compile("|".join(map(translate, globs)))


def rule_for(tool: Tool, rules: Sequence[Rule]) -> Rule:
    """The first rule that matches. With none, a tool asks unless it is marked read-only."""
    return next((rule for rule in rules if matches(tool.names, rule.tools)), READ_ONLY if tool.read_only else ASK)


def seems_read_only(tool: Tool) -> bool:
    """A guess from the name, for a person to check. It is never acted on."""
    words = words_of(tool.own_name)
    return not READING.isdisjoint(words) and not any(WRITING.fullmatch(word) for word in words)
