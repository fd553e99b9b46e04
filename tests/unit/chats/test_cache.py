import asyncio

import pytest

from threadcite_adapters.chats.cache import AsyncTTLCache


class FakeBackend:
    def __init__(self):
        self.call_count = 0
        self.is_down = False

    async def fetch_value(self):
        self.call_count += 1
        await asyncio.sleep(0)
        if self.is_down:
            raise OSError
        return self.call_count


async def test_shared_request_survives_cancellation_of_one_caller():
    cache, backend = AsyncTTLCache(), FakeBackend()
    first, second = (asyncio.create_task(cache.get("a", backend.fetch_value)) for _ in range(2))
    await asyncio.sleep(0)
    first.cancel()
    assert [await second, await cache.get("a", backend.fetch_value)] == [1, 1]


async def test_failure_is_not_cached():
    cache, backend = AsyncTTLCache(), FakeBackend()
    backend.is_down = True
    with pytest.raises(OSError):
        await cache.get("a", backend.fetch_value)
    backend.is_down = False
    assert await cache.get("a", backend.fetch_value) == 2


@pytest.mark.parametrize(
    ("limits", "expected"),
    [({}, [1, 2, 2, 1]), ({"max_size": 1}, [1, 2, 2, 3]), ({"ttl_seconds": -1}, [1, 2, 3, 4])],
)
async def test_entries_are_evicted_by_max_size_and_ttl(limits, expected):
    cache, backend = AsyncTTLCache(**limits), FakeBackend()
    assert [await cache.get(key, backend.fetch_value) for key in "abba"] == expected


async def test_a_stored_value_overrides_a_request_in_flight():
    cache, backend = AsyncTTLCache(), FakeBackend()
    waiting = asyncio.create_task(cache.get("a", backend.fetch_value))
    await asyncio.sleep(0)
    cache.put("a", "newer")
    assert [await waiting, await cache.get("a", backend.fetch_value)] == ["newer", "newer"]
