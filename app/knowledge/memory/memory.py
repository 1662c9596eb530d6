"""A memory, and who holds it."""

import re
import time
import unicodedata
from typing import Annotated, Literal, NamedTuple

from pydantic import BaseModel, Field, StringConstraints

from app.core.encoding import digest
from app.core.errors import Forbidden
from app.core.identity import DEFAULT_TENANT, tenant_of
from app.knowledge.graph.schema import EVERYONE
from app.knowledge.words import FILLER

Scope = Literal["chat", "owner", "team"]
Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=1000)]
Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=100)]
Importance = Annotated[float, Field(ge=0, le=1)]

DAY = 86_400
NAMED = re.compile(r"`([^`\n]{2,100})`|\b(\w+_\w+|[A-ZÀ-Þ]\w+(?: [A-ZÀ-Þ]\w+){0,3})\b")


class Entity(BaseModel, extra="forbid", frozen=True, defer_build=True):
    name: Name
    type: Literal["person", "organisation", "place", "symbol", "concept"] = "concept"
    also: tuple[Name, ...] = ()
    """Its other names."""


class Note(BaseModel, extra="forbid", defer_build=True):
    """What is to be remembered."""

    text: Text
    scope: Scope = "owner"
    subject: Annotated[str, StringConstraints(strip_whitespace=True, max_length=100)] = ""
    replaces: str | None = None
    entities: list[Entity] = Field([], max_length=20)
    importance: Importance = 0.5
    pinned: bool = False
    asked: bool = True


class Memory(BaseModel, from_attributes=True, defer_build=True):
    id: str
    text: str
    scope: Scope
    kind: Literal["fact", "summary", "lesson"]
    subject: str
    entities: list[Entity]
    importance: float
    pinned: bool
    asked: bool
    chat_id: str | None
    superseded_by: str | None = None
    created_at: float
    updated_at: float
    owner: str = Field(exclude=True)
    holder: str = Field(exclude=True)
    line: str = Field(exclude=True)


class Viewer(NamedTuple):
    owner: str
    person: str = ""
    """One of the many who may share the owner's key."""
    chat_id: str | None = None
    is_admin: bool = False

    def may_change(self, memory: Memory) -> bool:
        return self.is_admin or memory.owner == self.owner

    def check(self, memory: Memory) -> Memory:
        """Of one that they can see."""
        if not self.may_change(memory):
            raise Forbidden("Only its author or an admin can change a team's memory.")
        return memory

    def holder(self, scope: Scope | Literal["lessons"]) -> str:
        if scope == "team":
            return EVERYONE if (tenant := tenant_of(self.owner)) == DEFAULT_TENANT else f"team of {tenant}"
        return digest(scope, self.owner, self.person, self.chat_id if scope == "chat" else scope)[:16]

    @property
    def holders(self) -> list[str]:
        """Of facts and summaries."""
        return [self.holder("chat"), self.holder("owner"), self.holder("team")]


def strength(importance: float, updated_at: float, half_life_days: float) -> float:
    return float(importance * 0.5 ** (max(time.time() - updated_at, 0) / DAY / half_life_days))


def folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".")


def concepts_in(text: str) -> list[Entity]:
    """With no model, what is written like a name or like code."""
    found = (code or name for code, name in NAMED.findall(text[:2000]))
    names = (" ".join(word for word in name.split() if word.lower() not in FILLER) for name in found)
    return [Entity(name=name[:100]) for name in dict.fromkeys(names) if name][:10]
