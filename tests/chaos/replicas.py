"""Three `serve` processes, which are killed, terminated and restarted."""

import asyncio
import itertools
import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

import tomli_w

from tests.chaos.observations import ReplicaExit
from tests.support.deployment import THREADCITE, Process

REPLICA_COUNT = 3
SHUTDOWN_TIMEOUT_SECONDS = 20  # For SIGTERM to take effect.
DEREGISTRATION_DELAY_SECONDS = 0.5  # Simulates a load balancer's health check delay.
WITHOUT_RECOVERY_SCRIPT = Path(__file__).with_name("without_recovery.py")


class ReplicaSet:
    def __init__(self, services, random, disabled_recovery=None):
        self.exits = []
        self.violations = []
        self.by_name = {}  # Includes replicas that have exited.
        self.restart_count = 0
        self._running = set()
        self._services = services
        self._random = random
        self._command = (
            [sys.executable, WITHOUT_RECOVERY_SCRIPT, disabled_recovery]
            if disabled_recovery
            else [THREADCITE]
        )
        self._names = (f"replica-{number}" for number in itertools.count(1))

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        await asyncio.gather(*(replica.terminate_process() for replica in self.by_name.values()))

    async def start_missing(self):
        await asyncio.gather(
            *(self._start_replica() for _ in range(REPLICA_COUNT - len(self._running)))
        )

    async def inject_signals(self, stop_event):
        """Signal and restart replicas, in shuffled `signal_plans` order, until `stop_event`."""
        signal_plans = [
            *(
                (signal.SIGKILL, trigger)
                for trigger in ("post", "post", "post", "ask", "any", "all")
            ),
            *((signal.SIGTERM, trigger) for trigger in ("post", "ask")),
        ]
        while not stop_event.is_set():
            for signal_number, trigger in self._random.sample(signal_plans, len(signal_plans)):
                await asyncio.sleep(self._random.uniform(0.5, 2.5))
                if stop_event.is_set():
                    break
                names = await self._signal_on_trigger(signal_number, trigger)
                await asyncio.gather(*(self._reap_replica(name, signal_number) for name in names))
                await self.start_missing()
                self.restart_count += 1

    async def stop_all(self):
        names = [self._send_signal(name, signal.SIGTERM) for name in sorted(self._running)]
        await asyncio.gather(*(self._reap_replica(name, signal.SIGTERM) for name in names))

    async def _start_replica(self):
        name, deployment = next(self._names), self._services.deployment
        path = deployment.directory / f"{name}.toml"
        path.write_text(tomli_w.dumps(await self._services.build_replica_settings(name)))
        process = await asyncio.create_subprocess_exec(
            *self._command,
            *("serve", "--config", path),
            cwd=deployment.directory,
            env={"PATH": os.environ["PATH"], **deployment.secrets},
            stdin=asyncio.subprocess.DEVNULL,
            stderr=asyncio.subprocess.PIPE,
            limit=2**20,
        )
        replica = self.by_name[name] = Process(process)
        await replica.wait_until_ready()
        self._running.add(name)
        for chat in deployment.chats:
            chat.bot_urls.append(replica.url)

    async def _signal_on_trigger(self, signal_number, trigger):
        """For `trigger` "post" or "ask", signal the sender between its request and the response."""
        signalled_replica = asyncio.get_running_loop().create_future()

        def handle_request(call, sender):
            if call == trigger and sender in self._running and not signalled_replica.done():
                signalled_replica.set_result(self._send_signal(sender, signal_number))

        if trigger in ("post", "ask"):
            self._services.on_request = handle_request
            await asyncio.wait([signalled_replica], timeout=2)
        if signalled_replica.done():
            names = [signalled_replica.result()]
        else:
            signalled_replica.cancel()
            targets = self._random.sample(
                sorted(self._running), REPLICA_COUNT if trigger == "all" else 1
            )
            names = [self._send_signal(name, signal_number) for name in targets]
        self._services.fault_counts[f"replicas: {signal_number.name}"] += len(names)
        return names

    def _send_signal(self, name, signal_number):
        self._running.remove(name)
        with suppress(ProcessLookupError):  # Already exited; `_reap_replica` reports it.
            self.by_name[name].process.send_signal(signal_number)
        self.exits.append(ReplicaExit(name, time.time(), signal_number == signal.SIGKILL))
        return name

    async def _reap_replica(self, name, signal_number):
        replica = self.by_name[name]
        await asyncio.sleep(DEREGISTRATION_DELAY_SECONDS)
        for chat in self._services.deployment.chats:
            chat.bot_urls.remove(replica.url)
        with suppress(TimeoutError):
            await asyncio.wait_for(replica.process.wait(), SHUTDOWN_TIMEOUT_SECONDS)
        if (status := await replica.terminate_process()) != (
            0 if signal_number == signal.SIGTERM else -signal_number
        ):
            self.violations.append(f"{name} exited with status {status} after {signal_number.name}")
