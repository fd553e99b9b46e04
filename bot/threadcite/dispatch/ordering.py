"""Admits the turns of a thread in the order in which they were accepted."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from threadcite.dispatch.lease import Lease
from threadcite.domain.keys import make_thread_key
from threadcite.domain.turn import Phase, Turn
from threadcite_storage.errors import StoreUnavailableError
from threadcite_storage.queries import threads, turns
from threadcite_storage.store import Store

POLL_SECONDS = 0.05


class AdmissionOrder:
    """A turn waits for its predecessor alone, so N turns in one thread cost O(N) queries."""

    def __init__(self, store: Store) -> None:
        self._store = store
        # By thread and kind, then by turn id: set when this process has admitted the turn.
        self._local: dict[tuple[str, str], dict[int, asyncio.Event]] = {}
        self._remote: dict[int, asyncio.Event] = {}  # Turns that other processes hold.
        self._poller: asyncio.Task[None] | None = None

    @contextmanager
    def track_admission(self, turn: Turn) -> Iterator[None]:
        """Later turns of the same thread and kind wait until this block ends."""
        key, admitted = _get_key(turn), asyncio.Event()
        pending = self._local.setdefault(key, {})
        pending[turn.id] = admitted
        try:
            yield
        finally:
            admitted.set()
            if pending.get(turn.id) is admitted:
                del pending[turn.id]
                if not pending:
                    del self._local[key]

    async def wait_for_predecessors(self, lease: Lease) -> list[threads.HistoryEntry]:
        """Returns the first page of the thread's history, as read after the wait."""
        turn = lease.turn
        key = thread, kind = _get_key(turn)
        kinds = threads.QUESTION_KINDS if turn.is_question else (kind,)
        while True:
            pending = self._local.get(key, {})
            if earlier_id := max((id for id in pending if id < turn.id), default=0):
                await pending[earlier_id].wait()
                continue
            entries = await lease.run(threads.list_history, thread, turn.id, kinds)
            accepted = [e.id for e in entries if e.phase == Phase.ACCEPTED and e.kind == kind]
            if not accepted:
                return entries
            admitted = self._remote.setdefault(accepted[0], asyncio.Event())
            if self._poller is None or self._poller.done():
                self._poller = asyncio.create_task(self._poll_remote_turns())
            await admitted.wait()

    async def stop_polling(self) -> None:
        if self._poller:
            self._poller.cancel()
            await asyncio.wait([self._poller])

    async def _poll_remote_turns(self) -> None:
        """One query serves every waiting turn."""
        while self._remote:
            await asyncio.sleep(POLL_SECONDS)
            ids = set(self._remote)
            with suppress(StoreUnavailableError):
                for id in ids - await self._store.run(turns.filter_accepted, ids):
                    self._remote.pop(id).set()


def _get_key(turn: Turn) -> tuple[str, str]:
    return make_thread_key(turn.request.address), turn.request.kind
