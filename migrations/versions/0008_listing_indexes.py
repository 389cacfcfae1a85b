"""Lists count and skip rows in indexes, as the rows themselves are wide."""

from alembic import op

revision = "0008"
down_revision = "0007"


def upgrade() -> None:
    op.create_index("ix_jobs_id", "jobs", ["id"])
    op.create_index("ix_checkpoints_id", "checkpoints", ["id", "name", "model_id"])
    op.create_index("ix_evaluations_id", "evaluations", ["id"])
    op.create_index("ix_evaluations_status", "evaluations", ["status"])
