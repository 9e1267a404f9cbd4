"""Lets asyncio wait for a call that blocks, and cancel it."""

import os
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

_T = TypeVar("_T")


class CancelledError(Exception):
    """Seen only by the call's own thread."""


async def in_thread(call: Callable[[int | None], _T]) -> _T:
    """`call` is given a descriptor that becomes readable if it is to give up. It is waited for even then."""
    import asyncio
    from concurrent.futures import Future

    future: Future[_T] = Future()
    cancelled, cancel = os.pipe()

    def work() -> None:
        try:
            future.set_result(call(cancelled))
        except BaseException as error:
            future.set_exception(error)
        finally:
            os.close(cancelled)

    # Not the loop's executor, whose few threads would make commands wait for each other.
    threading.Thread(target=work, name="fumehood", daemon=True).start()
    outcome = asyncio.wrap_future(future)
    outcome.add_done_callback(lambda done: done.cancelled() or done.exception())
    try:
        return await asyncio.shield(outcome)
    except asyncio.CancelledError:
        with suppress(OSError):
            os.write(cancel, b".")
        await asyncio.wait([outcome])
        raise
    finally:
        os.close(cancel)
