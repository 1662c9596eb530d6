"""Find runs by label and by their last change, and keep webhooks."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    # Not in a batch, which may drop and remake the table, and so delete all that refers to a run.
    op.add_column("runs", sa.Column("updated_at", sa.Float(), server_default="0", nullable=False))
    op.add_column("runs", sa.Column("label", sa.Text(), nullable=True))
    op.add_column("runs", sa.Column("owed", sa.Boolean(), nullable=True))
    op.execute("UPDATE runs SET updated_at = created_at")
    labelled = sa.text("label IS NOT NULL")
    op.create_index("ix_runs_label", "runs", ["label", "id"], sqlite_where=labelled, postgresql_where=labelled)

    op.create_table(
        "webhooks",
        sa.Column("run_id", sa.Text(), nullable=False),
        sa.Column("id", sa.Text(), nullable=False),
        sa.Column("owner", sa.Text(), nullable=False),
        sa.Column("config", sa.JSON(none_as_null=True), nullable=False),
        sa.Column("told", sa.Text(), nullable=True),
        sa.ForeignKeyConstraint(["run_id"], ["runs.id"], name="fk_webhooks_run_id", ondelete="CASCADE"),
        sa.PrimaryKeyConstraint("run_id", "id", name="pk_webhooks"),
    )
    op.create_index("ix_webhooks_told", "webhooks", ["told"])
