"""A name keeps its history, a checkpoint its threshold and settings, and a dataset its parent."""

import sqlalchemy as sa
from alembic import op

revision = "0013"
down_revision = "0012"


def upgrade() -> None:
    op.add_column("datasets", sa.Column("parent_id", sa.Integer()))
    op.add_column("checkpoints", sa.Column("threshold", sa.Float()))
    op.add_column("checkpoints", sa.Column("settings", sa.JSON()))
    op.create_table(
        "name_history",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("checkpoint_id", sa.Integer(), nullable=False),
        sa.Column("since", sa.String(), nullable=False),
        sa.Column("until", sa.String()),
        sa.PrimaryKeyConstraint("id", name="pk_name_history"),
    )
    op.create_index("ix_name_history_name", "name_history", ["name"])
    op.create_index("ix_name_history_checkpoint_id", "name_history", ["checkpoint_id"])
    # When a name was given is not known, so its first entry starts with its checkpoint.
    op.execute(
        "INSERT INTO name_history (name, checkpoint_id, since) "
        "SELECT name, id, created_at FROM checkpoints WHERE name IS NOT NULL ORDER BY id"
    )
