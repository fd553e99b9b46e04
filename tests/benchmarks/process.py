"""Runs a bot under the launcher and measures its resource usage."""

import asyncio
import json
import os
import re
import socket
import sys
import time
from collections import deque
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

SERVE_COMMAND = ("threadcite_app.cli", "serve")
DEMO_COMMAND = (
    "threadcite_app.cli",
    "demo",
    "--config=threadcite.toml",
    "--port=0",
    "--no-browser",
)
BASELINE_COMMAND = ("tests.benchmarks.baseline",)

ROOT = Path(__file__).parents[2]
READY_URL_PATTERN = re.compile(r"http://127\.0\.0\.1:\d+")  # Printed by a bot when it is ready.


@dataclass
class Usage:
    """In seconds, over one block of a benchmark."""

    wall: float = 0
    cpu: float = 0
    stall: float = 0
    stall_cpu: float = 0
    simulators_cpu: float = 0


class BotProcess:
    def __init__(self, pid, replies, requests):
        self._process = psutil.Process(pid)
        self._replies, self._requests = replies, requests

    async def send_request(self, name):
        self._requests.write(f"{name}\n".encode())
        async with asyncio.timeout(30):
            return json.loads(await self._replies.readline())

    async def get_cpu_seconds(self):
        """User and system time of all its threads, and of its children, running or exited."""
        cpu_times = self._process.cpu_times()
        children = (sum(child.cpu_times()[:4]) for child in self._process.children(recursive=True))
        return (
            await self.send_request("cpu")
            + cpu_times.children_user
            + cpu_times.children_system
            + sum(children)
        )

    def get_resident_memory(self):
        """Resident bytes, children included."""
        return self._read_status_bytes("VmRSS")

    def get_peak_memory(self):
        """The kernel's high-water mark since the process started."""
        return self._read_status_bytes("VmHWM")

    @asynccontextmanager
    async def measure_usage(self):
        """The `Usage` is filled in when the block ends."""
        usage, initial_cpu = Usage(), await self.get_cpu_seconds()
        await self.send_request("stalls")
        started_at, initial_simulators_cpu = time.monotonic(), time.process_time()
        yield usage
        usage.wall, usage.simulators_cpu = (
            time.monotonic() - started_at,
            time.process_time() - initial_simulators_cpu,
        )
        usage.cpu = await self.get_cpu_seconds() - initial_cpu
        usage.stall, usage.stall_cpu = await self.send_request("stalls")

    def _read_status_bytes(self, field):
        processes = (self._process, *self._process.children(recursive=True))
        text = "".join(Path(f"/proc/{process.pid}/status").read_text() for process in processes)
        return 1024 * sum(map(int, re.findall(rf"{field}:\s+(\d+)", text)))


@asynccontextmanager
async def launch_bot(deployment, command=SERVE_COMMAND):
    """Start a bot with the deployment's settings and route the chats' events to it."""
    deployment.write_settings()
    parent_socket, child_socket = socket.socketpair()
    with child_socket:
        process = await asyncio.create_subprocess_exec(
            *(
                sys.executable,
                "-m",
                "tests.benchmarks.launcher",
                str(child_socket.fileno()),
                *command,
            ),
            cwd=deployment.directory,
            env={"PATH": os.environ["PATH"], "PYTHONPATH": str(ROOT), **deployment.secrets},
            pass_fds=[child_socket.fileno()],
            stdin=asyncio.subprocess.DEVNULL,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.STDOUT,
            limit=2**20,
        )
    replies, requests = await asyncio.open_connection(sock=parent_socket, limit=2**28)
    log, ready = deque(maxlen=8), asyncio.get_running_loop().create_future()
    reader = asyncio.create_task(_read_output(process.stdout, log, ready))
    try:
        url = await ready
        for chat in deployment.chats:
            chat.bot_urls[:] = [url]
        yield BotProcess(process.pid, replies, requests)
    except BaseException as error:
        error.add_note(f"The bot's last output:\n{''.join(log)}")
        raise
    finally:
        for chat in deployment.chats:
            chat.bot_urls.clear()
        requests.close()
        await asyncio.wait([reader], timeout=10)
        with suppress(ProcessLookupError):
            process.kill()
        await process.wait()


async def _read_output(output, log, ready):
    async for line in output:
        log.append(line.decode())
        if not ready.done() and (match := READY_URL_PATTERN.search(log[-1])):
            ready.set_result(match[0])
    if not ready.done():
        ready.set_exception(AssertionError("the bot exited before it was ready"))
