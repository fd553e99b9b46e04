"""1,000 and 2,000 runs open at once: memory, loop stalls, and CPU against that at 200.

Questions arrive at 100 a second, each from a new user in a new channel. At every size a run is
blocked for 20 s, so that it gets the same progress edits, and none ends before all are open. They
end at their arrival rate. One warm process runs the sizes in ascending order.

Memory is the kernel's peak for the process. Stalls are measured inside it, from the first arrival
to the last closing edit. What the idle bot uses in the same time is subtracted from the CPU, as it
would otherwise be spread over fewer answers at 200 and understate the ratio.
"""

import asyncio

from tests.benchmarks.load_generator import (
    RESPONSE_TIMEOUT_SECONDS,
    disable_gc,
    start_bot_with_load_generator,
)
from tests.benchmarks.results import MB, Measurement

QUESTIONS_PER_SECOND = 100


async def measure_open_runs(bot, generator, count, seconds):
    questions = [generator.create_question(release_event=asyncio.Event()) for _ in range(count)]
    runs, initial_run_count = generator.agent.runs, len(generator.agent.runs)

    async def apply_at_arrival_rate(action):
        loop = asyncio.get_running_loop()
        started_at = loop.time()
        for index, question in enumerate(questions):
            await asyncio.sleep(started_at + index / QUESTIONS_PER_SECOND - loop.time())
            action(question)

    with disable_gc():
        async with bot.measure_usage() as usage:
            async with asyncio.TaskGroup() as tasks:
                hold_timer = tasks.create_task(asyncio.sleep(seconds))
                await apply_at_arrival_rate(
                    lambda question: tasks.create_task(generator.ask_question(question))
                )
                await generator.agent.wait_until(
                    lambda: len(runs) >= initial_run_count + count, RESPONSE_TIMEOUT_SECONDS
                )
                await hold_timer
                assert sum(run.state == "running" for run in runs) == count
                await apply_at_arrival_rate(lambda question: question.script.release_event.set())
            await generator.wait_until_idle()
    return usage


async def run_benchmark(options):
    small_count, medium_count, large_count = (20, 100, 200) if options.quick else (200, 1000, 2000)
    async with start_bot_with_load_generator() as (bot, generator):
        async with bot.measure_usage() as idle:
            await asyncio.sleep(2)
        idle_cpu_fraction = idle.cpu / idle.wall
        yield Measurement(
            "Idle: CPU, the stall probe's included", 100 * idle_cpu_fraction, "% of a core"
        )

        async def measure_cpu_per_answer(count):
            usage = await measure_open_runs(
                bot, generator, count, large_count / QUESTIONS_PER_SECOND
            )
            return usage, 1000 * (usage.cpu - usage.wall * idle_cpu_fraction) / count

        _, reference_cpu = await measure_cpu_per_answer(small_count)
        for count, max_memory, max_stall, max_ratio in (
            (medium_count, 250, 100, None),
            (large_count, None, None, 1.5),
        ):
            name, (usage, cpu) = f"{count:,} runs open", await measure_cpu_per_answer(count)
            simulators_cpu = 1000 * usage.simulators_cpu / count
            yield Measurement(f"{name}: peak memory", bot.get_peak_memory() / MB, "MB", max_memory)
            yield Measurement(f"{name}: worst loop stall", 1000 * usage.stall, "ms", max_stall)
            yield Measurement(f"{name}: most CPU in one stall", 1000 * usage.stall_cpu, "ms")
            yield Measurement(
                f"{name}: CPU per answer",
                cpu,
                "ms",
                None,
                reference_cpu,
                f"{small_count} open",
                max_ratio,
            )
            yield Measurement(f"{name}: simulators' CPU per answer", simulators_cpu, "ms")
