"""The operator's rules on which tools need a person."""

import re
from collections.abc import Sequence
from typing import Literal

from pydantic import BaseModel, model_validator

from app.core.globs import matches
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
    approver: Literal["anyone", "other"] = "anyone"

    @model_validator(mode="after")
    def _asks_its_approver(self) -> "Rule":
        if self.approver == "other" and self.rule != "ask":
            raise ValueError("`approver: other` needs `rule: ask`")
        return self

    def covers(self, tool: Tool) -> bool:
        return matches(tool.names, self.tools)

    @property
    def repeatable(self) -> bool:
        return self.idempotent or self.rule == "read_only"


class Beyond(Rule, frozen=True):
    """It covers whatever a server offers under any other name than these."""

    def covers(self, tool: Tool) -> bool:
        return bool(tool.server) and not super().covers(tool)


ASK = Rule(tools=["*"], rule="ask")
READ_ONLY = Rule(tools=["*"], rule="read_only")


def rule_for(tool: Tool, rules: Sequence[Rule]) -> Rule:
    """The first rule that matches. With none, a tool asks unless it is marked read-only."""
    return next((rule for rule in rules if rule.covers(tool)), READ_ONLY if tool.read_only else ASK)


def seems_read_only(tool: Tool) -> bool:
    """A guess from the name, for a person to check. It is never acted on."""
    words = words_of(tool.own_name)
    return not READING.isdisjoint(words) and not any(WRITING.fullmatch(word) for word in words)
