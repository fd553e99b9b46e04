"""Retries with exponential backoff, for a bounded time."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable

INITIAL_DELAY_SECONDS = 0.2
MAX_DELAY_SECONDS = 30


class Backoff:
    def __init__(
        self,
        retry_timeout: float,
        max_delay: float = MAX_DELAY_SECONDS,
        initial_delay: float = INITIAL_DELAY_SECONDS,
    ) -> None:
        self._retry_timeout = retry_timeout
        self._max_delay = max_delay
        self._initial_delay = initial_delay
        self.reset_timer()

    def reset_timer(self) -> None:
        self._delay = self._initial_delay
        self._first_failure_at: float | None = None

    async def wait_before_retry(self, min_delay: float | None = None) -> bool:
        """Sleep before the next retry. Return False once `retry_timeout` has elapsed."""
        now = time.monotonic()
        self._first_failure_at = self._first_failure_at or now
        remaining = self._first_failure_at + self._retry_timeout - now
        if remaining <= 0 or (min_delay or 0) > remaining:
            return False
        delay = min(remaining, self._delay * random.uniform(0.5, 1))
        await asyncio.sleep(max(min_delay or 0, delay))
        self._delay = min(self._delay * 2, self._max_delay)
        return True

    async def retry_call[T](
        self, call: Callable[[], Awaitable[T]], is_retryable: Callable[[Exception], bool]
    ) -> T:
        """Repeat `call` until it succeeds, waiting at least an error's `retry_after`, if any."""
        while True:
            try:
                return await call()
            except Exception as error:
                retry_after = getattr(error, "retry_after", None)
                if not is_retryable(error) or not await self.wait_before_retry(retry_after):
                    raise
