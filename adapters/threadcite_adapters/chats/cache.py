"""A size-bounded cache with a TTL, for lookups of users and channels."""

import asyncio
import time
from collections import OrderedDict
from collections.abc import Callable, Coroutine, Hashable
from functools import partial
from typing import Any


class AsyncTTLCache[T]:
    """Concurrent callers with the same key share one request. Failures are not cached."""

    def __init__(self, ttl_seconds: float = 300, max_size: int = 10_000) -> None:
        self._ttl_seconds = ttl_seconds
        self._max_size = max_size
        self._entries: OrderedDict[Hashable, tuple[float, T]] = OrderedDict()
        self._requests: dict[Hashable, asyncio.Task[T]] = {}

    async def get(
        self, key: Hashable, fetch: Callable[[], Coroutine[Any, Any, T]], *, fresh: bool = False
    ) -> T:
        """`fresh` ignores the cached value."""
        now = time.monotonic()
        if not fresh and (entry := self._entries.get(key)) and now <= entry[0]:
            return entry[1]
        if key not in self._requests:
            self._requests[key] = asyncio.create_task(fetch())
            self._requests[key].add_done_callback(
                partial(self._finish_request, key, now + self._ttl_seconds)
            )
        value = await asyncio.shield(self._requests[key])
        # `put` may have stored a newer value while the request was in flight.
        return self._entries[key][1] if key in self._entries else value

    def put(self, key: Hashable, value: T) -> None:
        """Overrides the cached value for `key`, and the result of a request in flight."""
        self._requests.pop(key, None)
        self._store_entry(key, time.monotonic() + self._ttl_seconds, value)

    def _finish_request(self, key: Hashable, expires_at: float, request: asyncio.Task[T]) -> None:
        has_succeeded = not request.cancelled() and request.exception() is None
        if self._requests.get(key) is not request:
            return
        del self._requests[key]
        if has_succeeded:
            self._store_entry(key, expires_at, request.result())
        else:
            self._entries.pop(key, None)

    def _store_entry(self, key: Hashable, expires_at: float, value: T) -> None:
        self._entries[key] = (expires_at, value)
        self._entries.move_to_end(key)
        if len(self._entries) > self._max_size:
            self._entries.popitem(last=False)
