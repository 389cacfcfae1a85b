"""A job remembers the `Idempotency-Key` that it was submitted with."""

import sqlalchemy as sa
from alembic import op

revision = "0007"
down_revision = "0006"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("idempotency_key", sa.String()))
    op.add_column("jobs", sa.Column("request_hash", sa.String()))
    op.create_index("ix_jobs_idempotency_key", "jobs", ["idempotency_key"], unique=True)
