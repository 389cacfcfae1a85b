"""A dataset has a row while it is imported, and after that has failed. Earlier ones were all ready."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("datasets", sa.Column("status", sa.String(), nullable=False, server_default="ready"))
    op.add_column("datasets", sa.Column("progress", sa.Float(), nullable=False, server_default="1"))
    op.add_column("datasets", sa.Column("error", sa.String()))
    op.add_column("datasets", sa.Column("reading", sa.JSON()))
