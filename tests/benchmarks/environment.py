"""The simulators and settings that a benchmark's bot runs against."""

from contextlib import asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.simulators.web import WebSimulator
from tests.support.deployment import Deployment

LATENCY_SECONDS = 0.05
UNLIMITED = 100_000
IDLE_TIMEOUT_SECONDS = 600  # A blocked run emits no events, for minutes on a slow machine.


@asynccontextmanager
async def open_environment(chat="slack", agent="genie", *, latency=LATENCY_SECONDS):
    """Yield (deployment, chat, agent). `chat` is as for `Deployment.add_chat`, or "page"."""
    with TemporaryDirectory(prefix="threadcite-bench-") as directory:
        async with Deployment(Path(directory)) as deployment:
            if chat == "page":
                chat = await deployment.enter_async_context(WebSimulator())
                deployment.chats.append(chat)
            else:
                chat = await deployment.add_chat(chat)
            agent = await deployment.add_agent(
                agent, concurrency=UNLIMITED, idle_seconds=IDLE_TIMEOUT_SECONDS
            )
            deployment.settings["waiting_total"] = UNLIMITED
            chat.latency = agent.latency = latency
            yield deployment, chat, agent
            # A measurement is invalid if the bot violated a service's protocol.
            assert not chat.violations + agent.violations, chat.violations + agent.violations
