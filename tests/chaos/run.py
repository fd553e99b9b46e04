"""One chaos run, from the first question until recovery is complete."""

import asyncio
import time
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from random import Random

from tests.chaos import plan
from tests.chaos.check import check_observations
from tests.chaos.observations import Observations
from tests.chaos.replicas import ReplicaSet
from tests.chaos.services import Services
from tests.chaos.traffic import ThreadDriver
from tests.support.deployment import Deployment

LEASE_SECONDS = 5
MAX_CONCURRENT_THREADS = 40
MIN_RESTART_COUNT = 6  # Traffic is paced to span this many restarts, even on a slow machine.
TOKEN_EXPIRY_INTERVAL_SECONDS = 7
RECOVERY_TIMEOUT_SECONDS = 60  # For all turns to finish after the last fault.
TRAFFIC_TIMEOUT_SECONDS = 240  # Plus one second per question.


@dataclass
class ChaosResult:
    observations: Observations
    fault_counts: Counter
    logs: dict  # Log lines by replica, for debugging. The checker does not read them.


async def run_chaos(
    directory, question_count, seed, *, use_postgres, slack_kind, disabled_recovery=None
):
    conversations = plan.plan_conversations(question_count, Random(seed))
    questions = [question for conversation in conversations for question in conversation.questions]
    async with Deployment(directory) as deployment:
        deployment.settings["lease_seconds"] = LEASE_SECONDS
        if use_postgres:
            await deployment.use_postgres()
        services = Services(deployment, questions, Random(f"faults {seed}"))
        for kind in (slack_kind, "teams"):
            await services.add_chat(kind)
        threads = await _create_threads(services, conversations)

        async with ReplicaSet(services, Random(f"signals {seed}"), disabled_recovery) as replicas:

            def collect_observations():
                simulators = [*services.chats.values(), *services.agents.values()]
                return Observations(
                    questions,
                    [post for name in services.chats for post in services.list_posts(name)],
                    {name: agent.runs for name, agent in services.agents.items()},
                    services.agent_requests,
                    replicas.exits,
                    [
                        violation
                        for source in (*simulators, replicas)
                        for violation in source.violations
                    ],
                )

            async with asyncio.timeout(RECOVERY_TIMEOUT_SECONDS):
                await replicas.start_missing()
            try:
                async with asyncio.timeout(TRAFFIC_TIMEOUT_SECONDS + question_count):
                    await _send_traffic_with_faults(services, replicas, threads)
            except TimeoutError:
                replicas.violations.append("sending the questions exceeded the traffic timeout")
            services.faults_paused = True
            await _wait_for_recovery(collect_observations, replicas)
            await replicas.stop_all()
            logs = {name: replica.log for name, replica in replicas.by_name.items()}
            return ChaosResult(collect_observations(), services.fault_counts, logs)


async def _create_threads(services, conversations):
    """Give each conversation a user and an address at which only its agent is allowed."""
    threads, channels = [], {}
    allowlists = {agent: [] for agent in plan.AGENTS}
    for agent in allowlists:
        for name, chat in services.chats.items():
            channels[agent, name] = chat.create_channel()
            allowlists[agent].append(channels[agent, name].channel)
    for conversation in conversations:
        first_question = conversation.questions[0]
        chat = services.chats[first_question.chat]
        user, address = chat.create_user(), channels[first_question.agent, first_question.chat]
        if conversation.private:
            address = chat.get_private_chat(user)
            allowlists[first_question.agent].append(user)
        threads.append(ThreadDriver(services, conversation, user, address))
    for agent, ids in allowlists.items():
        await services.add_agent(agent, ids)
    return threads


async def _send_traffic_with_faults(services, replicas, threads):
    """Send all questions, with bounded concurrency to avoid overloading a slow machine."""
    traffic_finished, pending_threads = asyncio.Event(), enumerate(threads)

    async def drive_threads():
        for index, thread in pending_threads:
            while replicas.restart_count < index * MIN_RESTART_COUNT // len(threads):  # noqa: ASYNC110
                await asyncio.sleep(0.1)
            await thread.send_questions()

    async def expire_tokens_periodically():
        while True:
            await asyncio.sleep(TOKEN_EXPIRY_INTERVAL_SECONDS)
            services.expire_tokens()

    services.faults_paused = False
    async with asyncio.TaskGroup() as group:
        group.create_task(replicas.inject_signals(stop_event=traffic_finished))
        expiry_task = group.create_task(expire_tokens_periodically())
        concurrency = min(MAX_CONCURRENT_THREADS, 1 + len(threads) // 3)
        await asyncio.wait([group.create_task(drive_threads()) for _ in range(concurrency)])
        traffic_finished.set()
        expiry_task.cancel()


async def _wait_for_recovery(collect_observations, replicas):
    """Wait for the check to pass, and for the last takeover, which could still repeat a post."""
    with suppress(TimeoutError):
        async with asyncio.timeout(RECOVERY_TIMEOUT_SECONDS):
            last_exit_at = max((exit.timestamp for exit in replicas.exits), default=0)
            await asyncio.sleep(last_exit_at + LEASE_SECONDS + 2 - time.time())
            while check_observations(collect_observations()).problems:  # noqa: ASYNC110
                await asyncio.sleep(1)
