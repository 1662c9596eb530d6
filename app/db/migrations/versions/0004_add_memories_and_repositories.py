"""Keep memories, feedback on runs, and the folders whose code is indexed."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.add_column("runs", sa.Column("feedback", sa.JSON(none_as_null=True), nullable=True))
    op.add_column("runs", sa.Column("outline", sa.JSON(none_as_null=True), nullable=True))
    op.add_column("chats", sa.Column("summarised_at", sa.Float(), nullable=True))

    texts = "id", "owner", "holder", "scope", "kind", "text", "subject", "line"
    op.create_table(
        "memories",
        *(sa.Column(name, sa.Text(), nullable=False) for name in texts),
        *(sa.Column(name, sa.Text(), nullable=True) for name in ("chat_id", "superseded_by", "embedder")),
        *(sa.Column(name, sa.Float(), nullable=False) for name in ("importance", "created_at", "updated_at")),
        *(sa.Column(name, sa.Boolean(), nullable=False) for name in ("pinned", "asked")),
        sa.Column("entities", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("vector", sa.LargeBinary(), nullable=True),
        sa.PrimaryKeyConstraint("id", name="pk_memories"),
    )
    op.create_index("ix_memories_line", "memories", ["line"])
    op.create_index("ix_memories_holder", "memories", ["holder", "id"])
    op.create_index("ix_memories_chat", "memories", ["owner", "chat_id"])

    op.create_table(
        "retellings",
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("memory_id", "owner", "chat_id")),
        sa.ForeignKeyConstraint(["memory_id"], ["memories.id"], "fk_retellings_memory_id", ondelete="CASCADE"),
    )
    op.create_index("ix_retellings_memory_id", "retellings", ["memory_id"])
    op.create_index("ix_retellings_chat_id", "retellings", ["chat_id"])

    op.create_table(
        "repositories",
        *(sa.Column(name, sa.Text(), nullable=False) for name in ("owner", "name", "path")),
        sa.PrimaryKeyConstraint("owner", "name", name="pk_repositories"),
    )
