"""Sweeps and their trials."""

import sqlalchemy as sa
from alembic import op

revision = "0009"
down_revision = "0008"


def upgrade() -> None:
    op.create_table(
        "sweeps",
        sa.Column("id", sa.Integer(), primary_key=True),
        sa.Column("name", sa.String(), nullable=False),
        sa.Column("model_id", sa.Integer(), nullable=False, index=True),
        sa.Column("model_version", sa.Integer(), nullable=False),
        sa.Column("dataset_id", sa.Integer(), sa.ForeignKey("datasets.id"), nullable=False),
        sa.Column("init_checkpoint_id", sa.Integer(), index=True),
        sa.Column("job", sa.JSON(), nullable=False),
        sa.Column("space", sa.JSON(), nullable=False),
        sa.Column("own_values", sa.JSON(), nullable=False),
        sa.Column("trials", sa.Integer(), nullable=False),
        sa.Column("sampler", sa.String(), nullable=False),
        sa.Column("stop_poor_trials", sa.Boolean(), nullable=False),
        sa.Column("seed", sa.Integer(), nullable=False),
        sa.Column("max_parameters", sa.Integer()),
        sa.Column("max_multiply_adds", sa.Integer()),
        sa.Column("parallel", sa.Integer()),
        sa.Column("metric", sa.String(), nullable=False),
        sa.Column("higher_is_better", sa.Boolean(), nullable=False),
        sa.Column("status", sa.String(), nullable=False, index=True),
        sa.Column("error", sa.String()),
        sa.Column("resumed_at", sa.Integer(), nullable=False),
        sa.Column("created_at", sa.String(), nullable=False),
        sa.ForeignKeyConstraint(
            ["model_id", "model_version"], ["model_versions.model_id", "model_versions.version"]
        ),
        sqlite_autoincrement=True,
    )
    op.create_table(
        "trials",
        sa.Column("sweep_id", sa.Integer(), sa.ForeignKey("sweeps.id", ondelete="CASCADE"), primary_key=True),
        sa.Column("number", sa.Integer(), primary_key=True),
        sa.Column("values", sa.JSON(), nullable=False),
        sa.Column("job_id", sa.Integer(), sa.ForeignKey("jobs.id", ondelete="SET NULL"), index=True),
        sa.Column("skipped", sa.String()),
        sa.Column("parameter_count", sa.Integer()),
        sa.Column("multiply_adds", sa.Integer()),
        sa.Column("epoch", sa.Integer(), nullable=False),
        sa.Column("epochs", sa.Integer()),
        sa.Column("score", sa.Float()),
        sa.Column("stopped_at", sa.Integer()),
        sa.Column("verdict", sa.String()),
        sa.Column("is_held", sa.Boolean(), nullable=False),
        sa.Column("curve", sa.JSON(), nullable=False),
    )
    op.add_column("jobs", sa.Column("sweep_id", sa.Integer()))
    op.create_index("ix_jobs_sweep_id", "jobs", ["sweep_id"])
