"""20,000 consecutive questions: whether memory stays flat.

The runs take no time, and 100 questions are in flight at any moment. Each is from a new user in
a new channel, so state retained per user, channel or thread shows. Resident memory is read
with the bot idle, half-way and at the end: the first half fills the look-up caches, which hold
10,000 entries each. "Flat" is at most 5% more, so a leak of under 1 KB a question is detected.
"""

import asyncio

from tests.benchmarks.load_generator import start_bot_with_load_generator
from tests.benchmarks.results import MB, Measurement

CONCURRENCY = 100


async def ask_questions(generator, count):
    remaining = iter(range(count))

    async def run_worker():
        for _ in remaining:
            await generator.ask_question(generator.create_question())

    await asyncio.gather(*(run_worker() for _ in range(CONCURRENCY)))
    await generator.wait_until_idle()


async def run_benchmark(options):
    batch_size, memory_samples = 200 if options.quick else 10_000, []
    async with start_bot_with_load_generator() as (bot, generator), bot.measure_usage() as usage:
        for _ in range(2):
            await ask_questions(generator, batch_size)
            memory_samples.append(bot.get_resident_memory() / MB)
    name, count = f"{2 * batch_size:,} questions in a row", 2 * batch_size
    yield Measurement(
        f"{name}: memory",
        memory_samples[1],
        "MB",
        None,
        memory_samples[0],
        f"after {batch_size:,}",
        1.05,
    )
    yield Measurement(f"{name}: answers a second", count / usage.wall, "")
    yield Measurement(f"{name}: CPU per answer", 1000 * usage.cpu / count, "ms")
    yield Measurement(
        f"{name}: simulators' CPU per answer", 1000 * usage.simulators_cpu / count, "ms"
    )
