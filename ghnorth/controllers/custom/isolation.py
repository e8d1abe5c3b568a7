"""Isolates a run of the user's code from the global state of its process."""

import os
import random
import sys
import threading
from collections.abc import Iterable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from ghnorth.controllers.custom.event_loop import suspend_event_loop
from ghnorth.controllers.custom.user_code import UserCode, filter_user_modules
from ghnorth.messages import Completion
from ghnorth.models.interface import Backend, Request

_GLOBAL_STATE_LOCK = threading.RLock()


class Isolation:
    """Context manager that gives a run private global random generators and user modules.

    All threads share that state, so only one run at a time may hold it. A run releases it while it
    waits for a model server, so that another run can proceed. The caller's event loop, if there is
    one, stays suspended for the whole run.
    """

    def __init__(self, code: Iterable[UserCode], seed: int) -> None:
        self._directories = [part.directory for part in code]
        self._generator_states: tuple[Any, Any] = (
            random.Random(seed).getstate(),
            np.random.RandomState(seed).get_state(),
        )
        self._modules: dict[str, ModuleType] = {}

    def __enter__(self) -> None:
        with ExitStack() as stack:
            stack.enter_context(suspend_event_loop())
            self._acquire_globals()
            stack.callback(self._release_globals)
            self._cleanup = stack.pop_all()

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def _acquire_globals(self) -> None:
        _GLOBAL_STATE_LOCK.acquire()
        self._thread = threading.current_thread()
        self._swap_generators()
        self._outer_modules = sys.modules.copy()
        sys.modules.update(self._modules)
        self._outer_exit = os._exit
        vars(os)["_exit"] = partial(_raise_system_exit, os.getpid(), os._exit)

    def _release_globals(self) -> None:
        try:
            vars(os)["_exit"] = self._outer_exit
            outer = self._outer_modules
            imported = {
                name: m for name, m in sys.modules.copy().items() if m is not outer.get(name)
            }
            self._modules = filter_user_modules(imported, [Path.cwd(), *self._directories])
            for name in self._modules:
                del sys.modules[name]
            sys.modules.update({name: outer[name] for name in self._modules if name in outer})
            self._swap_generators()
        finally:
            _GLOBAL_STATE_LOCK.release()

    def call_backend_unlocked(self, backend: Backend, request: Request) -> Completion:
        if threading.current_thread() is not self._thread:  # the user's code may still be running
            return backend(request)
        self._release_globals()
        try:
            return backend(request)
        finally:
            self._acquire_globals()

    def _swap_generators(self) -> None:
        python_state, numpy_state = self._generator_states
        self._generator_states = random.getstate(), np.random.get_state(legacy=False)
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def _raise_system_exit(pid: int, original_exit: Any, status: int) -> None:
    """Replacement for `os._exit` that fails the run instead of terminating the process.

    In a process that the user's code forked, it calls `original_exit`.
    """
    if os.getpid() != pid:
        original_exit(status)
    raise SystemExit(f"it called os._exit({status})")
