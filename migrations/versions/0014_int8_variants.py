"""A checkpoint may have an int8 variant."""

import sqlalchemy as sa
from alembic import op

revision = "0014"
down_revision = "0013"


def upgrade() -> None:
    op.create_table(
        "variants",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("checkpoint_id", sa.Integer(), nullable=False),
        sa.Column("dataset_id", sa.Integer(), nullable=False),
        sa.Column("split", sa.String()),
        sa.Column("threshold", sa.Float()),
        sa.Column("status", sa.String(), nullable=False),
        sa.Column("progress", sa.Float(), nullable=False),
        sa.Column("error", sa.String()),
        sa.Column("comparison", sa.JSON()),
        sa.PrimaryKeyConstraint("id", name="pk_variants"),
        sa.UniqueConstraint("checkpoint_id", name="uq_variants_checkpoint_id"),
        sa.ForeignKeyConstraint(
            ["checkpoint_id"], ["checkpoints.id"], name="fk_variants_checkpoint_id", ondelete="CASCADE"
        ),
        sqlite_autoincrement=True,
    )
