"""Standard table and column names, agent preferences, and `is_command`."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

RENAMED_COLUMNS = {
    "turns": {
        "person": "user_key",
        "stop": "stop_requested",
        "begun": "run_started",
        "resets": "resets_conversation",
        "forgotten": "vendor_conversation_deleted",
        "deaths": "crash_count",
        "spoke_at": "last_post_at",
        "memory": "vendor_conversation",
    },
    "thread_participants": {"person": "user_key", "at": "posted_at"},
    "expiring_tokens": {"person": "user_key"},
    "credentials": {"person": "user_key", "sealed": "ciphertext"},
    "schedules": {"person": "user_key"},
}
# `use NAME` stored the key of the private chat's top level in `reply_thread`.
IS_PREFERENCE = (
    "kind = 'message' AND conversation IS NULL AND agent IS NOT NULL AND reply_thread IS NOT NULL"
)


def upgrade() -> None:
    op.rename_table("voices", "thread_participants")
    op.rename_table("tickets", "expiring_tokens")
    for index in ("turns_person", "tickets_age", "schedules_person"):
        op.drop_index(index)
    for table, columns in RENAMED_COLUMNS.items():
        for old_name, new_name in columns.items():
            op.alter_column(table, old_name, new_column_name=new_name)
    op.create_index("turns_user", "turns", ["user_key", "phase"])
    op.create_index("turns_age", "turns", ["created_at"])
    op.create_index("expiring_tokens_age", "expiring_tokens", ["expires_at"])
    op.create_index("schedules_user", "schedules", ["user_key"])

    op.add_column(
        "turns", sa.Column("is_command", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    op.execute(
        "UPDATE turns SET is_command = TRUE"
        " WHERE kind = 'message' AND conversation IS NULL AND outcome = 'answered'"
    )

    op.create_table(
        "agent_preferences",
        sa.Column("channel", sa.Text(), primary_key=True),
        sa.Column("user_key", sa.Text(), nullable=False),
        sa.Column("agent", sa.Text(), nullable=False),
    )
    op.execute(
        "INSERT INTO agent_preferences (channel, user_key, agent)"
        " SELECT reply_thread, user_key, agent FROM turns"
        f" WHERE id IN (SELECT max(id) FROM turns WHERE {IS_PREFERENCE} GROUP BY reply_thread)"
    )
