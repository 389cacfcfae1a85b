"""A job has a precision, augmentation, a baseline, a log, each step's loss and its layers' health."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.execute("UPDATE jobs SET spec = json_insert(spec, '$.precision', 'fp32', '$.augmentation', NULL)")
    op.add_column("jobs", sa.Column("baseline", sa.JSON()))
    op.add_column("jobs", sa.Column("monitors", sa.JSON(), nullable=False, server_default="[]"))
    op.create_table(
        "losses",
        sa.Column("job_id", sa.Integer(), nullable=False),
        sa.Column("last_step", sa.Integer(), nullable=False),
        sa.Column("losses", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("job_id", "last_step", name="pk_losses"),
        _of_a_job("losses"),
    )
    op.create_table(
        "log",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("job_id", sa.Integer(), nullable=False, index=True),
        sa.Column("time", sa.String(), nullable=False),
        sa.Column("level", sa.String(), nullable=False),
        sa.Column("message", sa.String(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_log"),
        _of_a_job("log"),
    )
    op.create_table(
        "health",
        sa.Column("job_id", sa.Integer(), nullable=False),
        sa.Column("step", sa.Integer(), nullable=False),
        sa.Column("layers", sa.JSON(), nullable=False),
        sa.PrimaryKeyConstraint("job_id", name="pk_health"),
        _of_a_job("health"),
    )


def _of_a_job(table: str) -> sa.ForeignKeyConstraint:
    return sa.ForeignKeyConstraint(["job_id"], ["jobs.id"], name=f"fk_{table}_job_id", ondelete="CASCADE")
