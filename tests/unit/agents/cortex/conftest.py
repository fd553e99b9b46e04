import json
from contextlib import AsyncExitStack, aclosing
from dataclasses import dataclass, field

import pytest

from tests.simulators.cortex import CortexSimulator
from threadcite.protocols.agent import AgentError, Checkpoint, Finished, Step
from threadcite.report.model import Prose
from threadcite_adapters.agents import cortex
from threadcite_adapters.sdk.settings import Secrets


@dataclass
class RunOutcome:
    """The state that the core would store from a stream of events."""

    run: object = None
    conversation: object = None
    steps: list = field(default_factory=list)
    report: object = None
    error: AgentError | None = None

    @property
    def prose(self):
        assert self.error is None, self.error.text
        return [part.markdown for part in self.report.parts if isinstance(part, Prose)]


class CortexHarness:
    def __init__(self, simulator, stack):
        self.simulator, self._stack = simulator, stack

    async def open_agent(self, identity="service", renewing=False, secrets=None, **keys):
        keys = self.simulator.get_settings(identity, renewing) | keys
        secrets = self.simulator.get_secrets(identity, renewing) if secrets is None else secrets
        connection = cortex.open_adapter(
            cortex.Settings(allow=["everyone"], **keys), Secrets(secrets)
        )
        self.agent = await self._stack.enter_async_context(connection)
        return self.agent

    async def ask_question(
        self, question, script=None, after=None, token_provider=None, until=None
    ):
        if script:
            self.simulator.script = lambda question, principal: script
        conversation = after and after.conversation
        events = self.agent.start_run(
            question, conversation, token_provider or self.agent.service_identity
        )
        return await self._collect_events(events, until)

    async def resume_run(self, turn, until=None):
        return await self._collect_events(
            self.agent.resume_run(turn.run, self.agent.service_identity), until
        )

    async def _collect_events(self, events, until):
        turn = RunOutcome()
        try:
            async with aclosing(events):
                async for event in events:
                    if isinstance(event, Step):
                        turn.steps.append(event)
                    else:
                        turn.conversation = json.loads(json.dumps(event.conversation))
                    if isinstance(event, Checkpoint):
                        turn.run = json.loads(json.dumps(event.run))
                    if isinstance(event, Finished):
                        turn.report = event.report
                    if until and until(turn):
                        break
        except AgentError as error:
            turn.error = error
        return turn


@pytest.fixture
def transport():
    return "rest"


@pytest.fixture
async def harness(transport):
    async with CortexSimulator(transport) as simulator, AsyncExitStack() as stack:
        harness = CortexHarness(simulator, stack)
        await harness.open_agent(poll_seconds=0.005)
        yield harness
        assert simulator.violations == []


@pytest.fixture
def simulator(harness):
    return harness.simulator
