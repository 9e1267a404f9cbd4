"""Starts and cancels the gateways' asyncio tasks, so that none outlives the sockets that it uses."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from typing import TypeVar

Result = TypeVar("Result")
Work = Coroutine[object, None, Result]


def start_tracked(running: set[asyncio.Task[Result]], work: Work[Result]) -> asyncio.Task[Result]:
    """The task is in `running` until it ends."""
    task = asyncio.create_task(work)
    running.add(task)
    task.add_done_callback(running.discard)
    return task


async def cancel_and_wait(*tasks: asyncio.Task[object]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.gather(*tasks, return_exceptions=True)


@asynccontextmanager
async def in_background(work: Work[Result]) -> AsyncIterator[asyncio.Task[Result]]:
    """The task is over when the block is."""
    task = asyncio.create_task(work)
    try:
        yield task
    finally:
        await cancel_and_wait(task)
