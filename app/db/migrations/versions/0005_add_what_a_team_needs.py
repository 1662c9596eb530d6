"""Keep keys, the audit record, spending, schedules, an outbox and credentials, and make chats searchable."""

import json
import unicodedata
from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def _columns(kind: Any, *names: str, nullable: bool = False) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=nullable) for name in names]


def _table(name: str, key: list[str], *parts: Any, **options: Any) -> None:
    op.create_table(name, *parts, sa.PrimaryKeyConstraint(*key, name=f"pk_{name}"), **options)


def upgrade() -> None:
    op.add_column("runs", sa.Column("trace", sa.Text(), nullable=True))
    op.add_column("runs", sa.Column("restored", sa.Boolean(), nullable=True))
    op.add_column("messages", sa.Column("words", sa.Text(), nullable=True))
    _fill_in_words()

    _table(
        "keys",
        ["id"],
        *_columns(sa.Text, "id", "hash", "kind", "owner", "role"),
        *_columns(sa.Text, "parent", nullable=True),
        *_columns(sa.Float, "created_at"),
        *_columns(sa.Float, "expires_at", "revoked_at", nullable=True),
    )
    op.create_index("ix_keys_hash", "keys", ["hash"], unique=True)
    _table(
        "audit",
        ["number"],
        sa.Column("number", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), autoincrement=False, nullable=False),
        *_columns(sa.Float, "at"),
        *_columns(sa.Text, "kind", "actor", "facts", "hash"),
    )
    _table(
        "spending",
        ["owner", "day", "agent", "model"],
        *_columns(sa.Text, "owner", "day", "agent", "model", "tenant"),
        *_columns(sa.BigInteger, "model_calls", "input_tokens", "output_tokens"),
        *_columns(sa.Float, "dollars", nullable=True),
        sqlite_with_rowid=False,
    )
    op.create_index("ix_spending_tenant", "spending", ["tenant", "day"])
    _table("rates", ["key"], *_columns(sa.Text, "key"), *_columns(sa.Float, "free_at"), sqlite_with_rowid=False)
    _table(
        "schedules",
        ["id"],
        *_columns(sa.Text, "id", "owner", "name", "source", "cron", "timezone", "agent", "query", "missed"),
        *_columns(sa.Boolean, "paused"),
        *_columns(sa.Float, "next_at", nullable=True),
        *_columns(sa.Float, "created_at"),
    )
    op.create_index("ix_schedules_owner", "schedules", ["owner"])
    op.create_index("ix_schedules_next_at", "schedules", ["next_at"])
    _table(
        "firings",
        ["schedule_id", "due_at"],
        *_columns(sa.Text, "schedule_id", "owner", "status"),
        *_columns(sa.Float, "due_at"),
        *_columns(sa.Text, "run_id", "chat_id", "detail", nullable=True),
        sa.ForeignKeyConstraint(["schedule_id"], ["schedules.id"], "fk_firings_schedule_id", ondelete="CASCADE"),
    )
    _table(
        "outbox",
        ["id"],
        *_columns(sa.Text, "id", "owner", "hook"),
        *_columns(sa.JSON(none_as_null=True), "news"),
        *_columns(sa.Integer, "tries"),
        *_columns(sa.Float, "due_at"),
    )
    op.create_index("ix_outbox_due_at", "outbox", ["due_at"])
    _table(
        "credentials",
        ["owner", "server"],
        *_columns(sa.Text, "owner", "server", "sealed"),
        *_columns(sa.Float, "updated_at"),
    )


def _fill_in_words() -> None:
    connection, after = op.get_bind(), ""
    read = sa.text(
        "SELECT key, body FROM messages WHERE role IN ('user', 'assistant') AND key > :after ORDER BY key LIMIT 100"
    )
    write = sa.text("UPDATE messages SET words = :words WHERE key = :key")
    while rows := connection.execute(read, {"after": after}).all():
        connection.execute(write, [{"key": key, "words": _words_of(body)} for key, body in rows])
        after = rows[-1].key


def _words_of(body: str) -> str:
    said = [part["content"] for part in json.loads(body)["parts"] if part["part_kind"] in ("user-prompt", "text")]
    items = (item for content in said for item in (content if isinstance(content, list) else [content]))
    text = " ".join(item for item in items if isinstance(item, str))[:100_000]
    return unicodedata.normalize("NFKC", text).casefold().replace("\0", " ")
