"""Runs a coroutine from synchronous code."""

import asyncio
import sys
from collections.abc import Coroutine
from typing import Any

lazy import uvloop

from threadcite_adapters.http.session import get_tls_context
from threadcite_app import logs


def run_coroutine[T](coroutine: Coroutine[Any, Any, T], *, log_level: str = "error") -> T:
    logs.configure_logs(log_level)
    loop_factory = asyncio.new_event_loop if sys.platform == "win32" else uvloop.new_event_loop
    with asyncio.Runner(loop_factory=loop_factory) as runner:
        try:
            get_tls_context()  # Loading certificates blocks, so cache them before the loop starts.
        except Exception:
            coroutine.close()
            raise
        return runner.run(coroutine)
