"""Evaluations are queued and kept."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    op.create_table(
        "evaluations",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("checkpoint_id", sa.Integer(), index=True),
        sa.Column("model_id", sa.Integer(), nullable=False, index=True),
        sa.Column("job_id", sa.Integer(), index=True),
        sa.Column("epoch", sa.Integer()),
        sa.Column("dataset_id", sa.Integer(), nullable=False, index=True),
        sa.Column("split", sa.String()),
        sa.Column("batch_size", sa.Integer()),
        sa.Column("threshold", sa.Float()),
        sa.Column("status", sa.String(), nullable=False),
        sa.Column("progress", sa.Float(), nullable=False),
        sa.Column("error", sa.String()),
        sa.Column("rows", sa.Integer(), nullable=False),
        sa.Column("heads", sa.JSON(), nullable=False),
        sa.Column("metrics", sa.JSON()),
        sa.Column("baseline", sa.JSON()),
        sa.Column("warnings", sa.JSON(), nullable=False),
        sa.Column("recipe", sa.JSON(), nullable=False),
        sa.Column("created_at", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_evaluations"),
        _of_a("checkpoint", "SET NULL"),
        _of_a("model", "CASCADE"),
        _of_a("job", "SET NULL"),
        _of_a("dataset", None),
        sqlite_autoincrement=True,
    )


def _of_a(owner: str, ondelete: str | None) -> sa.ForeignKeyConstraint:
    return sa.ForeignKeyConstraint(
        [f"{owner}_id"], [f"{owner}s.id"], name=f"fk_evaluations_{owner}_id", ondelete=ondelete
    )
