"""Event loops for async user code, also in a thread that already runs one, such as Jupyter's."""

import asyncio
from collections.abc import Awaitable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any


@contextmanager
def suspend_event_loop() -> Iterator[None]:
    """Unregister the thread's running event loop, so that user code can run a loop of its own.

    The caller's loop is blocked by this synchronous call in any case. Moving the user code to
    another thread instead would make it impossible to interrupt. The underscored functions are
    asyncio's exported hooks for third-party loops and tasks.
    """
    with ExitStack() as stack:
        if loop := asyncio._get_running_loop():
            if task := asyncio.current_task():
                asyncio._leave_task(loop, task)
                stack.callback(asyncio._enter_task, loop, task)
            for set_loop in (asyncio._set_running_loop, asyncio.set_event_loop):
                set_loop(None)
                stack.callback(set_loop, loop)
        yield


def run_awaitable(runner: asyncio.Runner, awaitable: Awaitable[Any]) -> Any:
    """Run `awaitable` on the loop of `runner`, and raise what synchronous code would raise."""
    try:
        # `Runner.run` turns Ctrl-C into a cancellation, which code that never awaits ignores.
        return runner.get_loop().run_until_complete(awaitable)
    except asyncio.CancelledError as error:  # a BaseException, which would abort all other runs
        raise RuntimeError("The controller's task was cancelled.") from error
    except BaseExceptionGroup as group:  # a TaskGroup also wraps RoundInterrupt and ServerError
        first_error: BaseException = group
        while isinstance(first_error, BaseExceptionGroup):
            first_error = first_error.exceptions[0]
        raise first_error from None
