"""For actions that need the report behind their button."""

from collections.abc import Awaitable, Callable

from threadcite.messages import answers as messages
from threadcite.pipeline.feature import ActionContext
from threadcite.protocols.chat import EphemeralReply, Reply
from threadcite.repositories.reports import StoredReport, load_report
from threadcite_storage.store import Store


class ReportLoader:
    def __init__(self, store: Store, retention_days: float) -> None:
        self.expired_text = messages.format_expired(retention_days)
        self._store = store

    def wrap_action(
        self, handle: Callable[[ActionContext, StoredReport], Awaitable[Reply]]
    ) -> Callable[[ActionContext], Awaitable[Reply]]:
        """Pass the report to `handle`, or reply that it has expired."""

        async def handle_action(context: ActionContext) -> Reply:
            stored = await load_report(self._store, context.turn.report_id)
            return await handle(context, stored) if stored else EphemeralReply(self.expired_text)

        return handle_action
