"""A model keeps the checkpoint that was chosen for its next run to start from."""

import sqlalchemy as sa
from alembic import op

revision = "0012"
down_revision = "0011"


def upgrade() -> None:
    op.add_column("models", sa.Column("start", sa.JSON()))
