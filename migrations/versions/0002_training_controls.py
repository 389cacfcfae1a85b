"""Jobs gain a schedule, clipping, early stopping and `freeze`. Earlier ones had none of them."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("jobs", sa.Column("stopped_early", sa.Boolean(), nullable=False, server_default=sa.false()))
    op.execute(
        "UPDATE jobs SET spec = json_insert(spec, "
        "'$.schedule', NULL, '$.clipping', NULL, '$.early_stopping', NULL, '$.freeze', json_array())"
    )
