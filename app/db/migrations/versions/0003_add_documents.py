"""Keep the record of documents."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    texts = "id", "owner", "collection", "name", "sha256", "media_type", "kind", "status", "indexed", "embedded"
    op.create_table(
        "documents",
        *(sa.Column(name, sa.Text(), nullable=False) for name in texts),
        sa.Column("size", sa.Integer(), nullable=False),
        sa.Column("metadata", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("error", sa.Text(), nullable=True),
        sa.Column("passages", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.Float(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_documents"),
    )
    op.create_index("ix_documents_status", "documents", ["status"])
    op.create_index("ix_documents_name", "documents", ["owner", "collection", "name"])
