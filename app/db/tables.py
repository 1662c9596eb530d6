"""The schema. A change here needs a migration; `alembic check` says when one is missing."""

from typing import Any

from sqlalchemy import (
    JSON,
    BigInteger,
    Boolean,
    Column,
    Float,
    ForeignKey,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
)

metadata = MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "ix": "ix_%(column_0_label)s",
    }
)
Document = JSON(none_as_null=True)


def required(name: str, kind: Any = Text, **options: Any) -> Column[Any]:
    return Column(name, kind, nullable=False, **options)


def of_chat(nullable: bool = False) -> Column[str]:
    return Column("chat_key", Text, ForeignKey("chats.key", ondelete="CASCADE"), nullable=nullable, index=True)


def of_run(**options: Any) -> Column[str]:
    return Column("run_id", Text, ForeignKey("runs.id", ondelete="CASCADE"), nullable=False, **options)


chats = Table(
    "chats",
    metadata,
    required("key", primary_key=True),
    required("owner"),
    required("id"),
    required("title"),
    Column("head", Text),
    Column("summarised_at", Float),
    required("created_at", Float),
    required("updated_at", Float),
    Index("ix_chats_id", "owner", "id", unique=True),
    Index("ix_chats_recent", "owner", "updated_at", "key"),
    sqlite_with_rowid=False,
)

messages = Table(
    "messages",
    metadata,
    required("key", primary_key=True),
    required("owner"),
    of_chat(),
    required("id"),
    required("run_id"),
    Column("parent", Text),
    required("placed", Boolean),  # false while the message waits for its turn
    required("role"),
    required("body"),
    Column("words", Text),  # what a person or an agent said, folded for search
)

runs = Table(
    "runs",
    metadata,
    required("id", primary_key=True),
    required("owner"),
    of_chat(),
    required("chat_id"),
    required("agent"),
    required("status", index=True),
    required("attempt", Integer),
    required("stalls", Integer),  # crash resumes in a row that added nothing
    Column("specs", Text),  # pinned until the run ends
    Column("frontend", Document),
    Column("output", Document),
    Column("error", Document),
    required("usage", Document),
    required("created_at", Float),
    required("updated_at", Float, server_default="0"),
    Column("label", Text),  # by which a client that holds no ids finds the run again
    Column("feedback", Document),
    Column("outline", Document),  # its plan and calls, once its events are pruned
    Column("owed", Boolean),  # whether that client was shown a pause, and not yet the ending
    Column("trace", Text),  # the W3C traceparent that its spans hang from
    Column("restored", Boolean),  # it came out of a backup, so it may have gone further than its journal says
)
_labelled = runs.c.label.is_not(None)
Index("ix_runs_label", runs.c.label, runs.c.id, sqlite_where=_labelled, postgresql_where=_labelled)

# One row holds the events of one commit, a line each, and `last` numbers its last line.
events = Table(
    "events",
    metadata,
    of_run(primary_key=True),
    required("attempt", Integer, primary_key=True),
    required("last", Integer, primary_key=True),
    required("owner"),
    required("lines"),
)

journal = Table(
    "journal",
    metadata,
    of_run(primary_key=True),
    required("path", primary_key=True),
    required("owner"),
    required("input"),  # a hash
    required("value", JSON),
)

# A row lives from just before a side effect until its outcome is known, which may be never.
intents = Table(
    "intents",
    metadata,
    of_run(primary_key=True),
    required("path", primary_key=True),
    required("owner"),
    of_chat(),
    required("tool"),
    required("arguments"),  # a hash
    sqlite_with_rowid=False,
)

requests = Table(
    "requests",
    metadata,
    required("id", primary_key=True),
    required("owner"),
    of_run(index=True),
    required("chat_id"),
    required("path"),
    required("position"),  # of its approval_required event
    required("kind"),
    Column("tool_call_id", Text, index=True),
    required("question", Document),
    required("in_flight", Boolean),
    required("open", Boolean),
    Column("decision", Document),
    required("created_at", Float),
    Column("expires_at", Float),
    Index("ix_requests_open", "open", "owner", "id"),
    Index("ix_requests_expiry", "open", "expires_at"),
)

grants = Table(
    "grants",
    metadata,
    required("id", primary_key=True),
    required("owner"),
    of_chat(nullable=True),
    Column("chat_id", Text),
    required("tool"),
    required("fingerprint"),
    required("created_at", Float),
    Column("expires_at", Float),
    Index("ix_grants_tool", "owner", "tool"),
)

submissions = Table(
    "submissions",
    metadata,
    required("owner", primary_key=True),
    required("key", primary_key=True),  # a hash of the client's idempotency key
    required("request"),  # a hash
    of_run(index=True),
    required("position"),
    sqlite_with_rowid=False,
)

outputs = Table(
    "outputs",
    metadata,
    required("id", primary_key=True),
    required("owner"),
    of_chat(),
    required("text"),
)

webhooks = Table(
    "webhooks",
    metadata,
    of_run(primary_key=True),
    required("id", primary_key=True),
    required("owner"),
    required("config", Document),
    Column("told", Text, index=True),  # the position of the last event that it has heard of; null after the ending
)

# Each version of a file has a row, and a folder of the same id that holds its text.
documents = Table(
    "documents",
    metadata,
    required("id", primary_key=True),
    required("owner"),
    required("collection"),
    required("name"),
    required("sha256"),
    required("media_type"),
    required("kind"),
    required("size", Integer),
    required("metadata", Document),
    required("status", index=True),  # pending, ready, failed, or deleted until no index holds it
    Column("error", Text),
    required("passages", Integer),
    required("indexed"),  # the index that has its words, and the space that has its vectors, or ""
    required("embedded"),
    required("created_at", Float),
    Index("ix_documents_name", "owner", "collection", "name"),
)

memories = Table(
    "memories",
    metadata,
    required("id", primary_key=True),
    required("owner"),
    required("holder"),  # a key for all who may recall it
    required("scope"),
    required("kind"),
    required("text"),
    required("subject"),
    required("entities", Document),
    required("importance", Float),
    required("pinned", Boolean),
    required("asked", Boolean),
    Column("chat_id", Text),  # where it was learnt
    required("line", index=True),  # the id of the first memory that it, or one before it, superseded
    Column("superseded_by", Text),
    Column("vector", LargeBinary),
    Column("embedder", Text),
    required("created_at", Float),
    required("updated_at", Float),
    Index("ix_memories_holder", "holder", "id"),
    Index("ix_memories_chat", "owner", "chat_id"),
)

# The other chats in which a memory was learnt.
retellings = Table(
    "retellings",
    metadata,
    Column("memory_id", Text, ForeignKey("memories.id", ondelete="CASCADE"), nullable=False, index=True),
    required("owner"),
    required("chat_id", index=True),
)

repositories = Table(
    "repositories",
    metadata,
    required("owner", primary_key=True),
    required("name", primary_key=True),
    required("path"),
    Column("facts", Text),  # in a cluster, what was parsed, since not every replica need see the folder
)

# Keys, and the sessions and sign-in codes whose `parent` is the credential that they were made from.
keys = Table(
    "keys",
    metadata,
    required("id", primary_key=True),
    required("hash", index=True, unique=True),
    required("kind"),
    required("owner"),
    required("role"),
    Column("parent", Text),
    required("created_at", Float),
    Column("expires_at", Float),
    Column("revoked_at", Float),
)

audit = Table(
    "audit",
    metadata,
    required("number", BigInteger().with_variant(Integer(), "sqlite"), primary_key=True, autoincrement=False),
    required("at", Float),
    required("kind"),
    required("actor"),
    required("facts"),  # JSON, kept as text since it is hashed as it is
    required("hash"),
)

spending = Table(
    "spending",
    metadata,
    *(required(name, primary_key=True) for name in ("owner", "day", "agent", "model")),
    required("tenant"),
    *(required(name, BigInteger) for name in ("model_calls", "input_tokens", "output_tokens")),
    Column("dollars", Float),
    Index("ix_spending_tenant", "tenant", "day"),
    sqlite_with_rowid=False,
)

rates = Table("rates", metadata, required("key", primary_key=True), required("free_at", Float), sqlite_with_rowid=False)

schedules = Table(
    "schedules",
    metadata,
    required("id", primary_key=True),
    required("owner", index=True),
    *(required(name) for name in ("name", "source", "cron", "timezone", "agent", "query", "missed")),
    required("paused", Boolean),
    Column("next_at", Float, index=True),  # null while it is paused
    required("created_at", Float),
)

firings = Table(
    "firings",
    metadata,
    Column("schedule_id", Text, ForeignKey("schedules.id", ondelete="CASCADE"), primary_key=True),
    required("due_at", Float, primary_key=True),
    required("owner"),
    required("status"),
    *(Column(name, Text) for name in ("run_id", "chat_id", "detail")),
)

# What the operator's webhooks have yet to be told.
outbox = Table(
    "outbox",
    metadata,
    required("id", primary_key=True),
    required("owner"),
    required("hook"),  # a hash of its address
    required("news", Document),
    required("tries", Integer),
    required("due_at", Float, index=True),
)

# What an owner, or the gateway itself, signs in to an MCP server with.
credentials = Table(
    "credentials",
    metadata,
    required("owner", primary_key=True),
    required("server", primary_key=True),
    required("sealed"),
    required("updated_at", Float),
)

marks = Table("marks", metadata, required("name", primary_key=True), required("value"))

# In a cluster: the attempt, of Temporal's, that alone may commit for a chat. The chat is named by a hash.
tenures = Table("tenures", metadata, required("chat", primary_key=True), required("attempt", BigInteger))

# In a cluster: a change to a chat on its way to the worker that has it, and then that worker's answer.
orders = Table(
    "orders",
    metadata,
    required("id", primary_key=True),
    required("owner"),
    required("chat", index=True),
    required("body"),
    required("taken", Boolean),  # from then on its sender can't take it back
    Column("answer", Document),
    required("expires_at", Float),
)

# On PostgreSQL: what would be in a document's folder.
files = Table(
    "files",
    metadata,
    Column("document", Text, ForeignKey("documents.id", ondelete="CASCADE"), primary_key=True),
    required("name", primary_key=True),
    required("part", Integer, primary_key=True),
    required("owner"),
    required("data", LargeBinary),
)

# In a cluster: the last change to each thing that replicas keep in memory, numbered in the order of the commits.
revisions = Table(
    "revisions",
    metadata,
    required("topic", primary_key=True),
    required("key", primary_key=True),
    required("replica"),
    required("number", BigInteger, index=True),
)
