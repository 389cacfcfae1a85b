"""A model that is made from a trial keeps the trial's training settings."""

import sqlalchemy as sa
from alembic import op

revision = "0010"
down_revision = "0009"


def upgrade() -> None:
    op.add_column("models", sa.Column("job", sa.JSON()))
