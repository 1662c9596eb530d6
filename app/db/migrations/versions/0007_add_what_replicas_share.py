"""Keep documents' files and parsed code in the database, and number the changes that replicas must catch up with."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"

TEXT = sa.Text().with_variant(sa.Text(collation="C"), "postgresql")


def upgrade() -> None:
    op.create_table(
        "files",
        *(sa.Column(name, TEXT, nullable=False) for name in ("document", "name")),
        sa.Column("part", sa.Integer(), nullable=False),
        sa.Column("owner", TEXT, nullable=False),
        sa.Column("data", sa.LargeBinary(), nullable=False),
        sa.ForeignKeyConstraint(["document"], ["documents.id"], name="fk_files_document", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("document", "name", "part", name="pk_files"),
    )
    op.create_table(
        "revisions",
        *(sa.Column(name, TEXT, nullable=False) for name in ("topic", "key", "replica")),
        sa.Column("number", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("topic", "key", name="pk_revisions"),
    )
    op.create_index("ix_revisions_number", "revisions", ["number"])
    op.add_column("repositories", sa.Column("facts", TEXT, nullable=True))
