"""Columns for retention."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("turns", sa.Column("stores_transcript", sa.Boolean()))
    op.add_column(
        "turns", sa.Column("redacted", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    op.create_index("turns_redaction", "turns", ["redacted", "created_at"])
