"""A job keeps where its steps' time goes."""

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    op.create_table(
        "timings",
        sa.Column("job_id", sa.Integer(), nullable=False),
        sa.Column("steps", sa.Integer(), nullable=False),
        sa.Column("layers", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("job_id", name="pk_timings"),
        sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name="fk_timings_job_id", ondelete="CASCADE"),
    )
