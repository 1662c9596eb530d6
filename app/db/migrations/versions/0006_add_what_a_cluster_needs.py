"""Keep which worker holds a chat, and the orders on their way to it. On PostgreSQL, sort text by its bytes."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"

TABLES = """
chats messages runs events journal intents requests grants submissions outputs webhooks documents memories
retellings repositories keys audit spending rates schedules firings outbox credentials marks tenures orders
"""


def upgrade() -> None:
    op.create_table(
        "marks",
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("name", "value")),
        sa.PrimaryKeyConstraint("name", name="pk_marks"),
    )
    op.create_table(
        "tenures",
        sa.Column("chat", sa.Text(), nullable=False),
        sa.Column("attempt", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("chat", name="pk_tenures"),
    )
    op.create_table(
        "orders",
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("id", "owner", "chat", "body")),
        sa.Column("taken", sa.Boolean(), nullable=False),
        sa.Column("answer", sa.JSON(none_as_null=True), nullable=True),
        sa.Column("expires_at", sa.Float(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_orders"),
    )
    op.create_index("ix_orders_chat", "orders", ["chat"])

    if op.get_bind().dialect.name == "postgresql":
        # Ids and cursors are compared as SQLite compares them, whatever the server's language is.
        for table in TABLES.split():
            texts = [
                one["name"] for one in sa.inspect(op.get_bind()).get_columns(table) if isinstance(one["type"], sa.Text)
            ]
            op.execute(f"ALTER TABLE {table} " + ", ".join(f'ALTER "{name}" TYPE text COLLATE "C"' for name in texts))
