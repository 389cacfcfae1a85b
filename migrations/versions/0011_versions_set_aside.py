"""A version that lost a conflict is marked, so that it can be found and is never thinned out."""

import sqlalchemy as sa
from alembic import op

revision = "0011"
down_revision = "0010"


def upgrade() -> None:
    op.add_column(
        "model_versions", sa.Column("set_aside", sa.Boolean(), nullable=False, server_default=sa.false())
    )
