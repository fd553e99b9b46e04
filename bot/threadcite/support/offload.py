"""Keeps CPU-bound work on large inputs off the event loop."""

import asyncio
from collections.abc import Callable

MAX_INLINE_CHARACTERS = 20_000


async def offload_if_large[**P, T](
    size: int, function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs
) -> T:
    """Call `function`, in a thread if its input has over `MAX_INLINE_CHARACTERS` characters."""
    if size <= MAX_INLINE_CHARACTERS:
        return function(*args, **kwargs)
    return await asyncio.to_thread(function, *args, **kwargs)
