"""Local and Dask process pools.

A new worker imports this module before it limits numpy's threads, so it must not import numpy.
"""

import gc
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor, Future
from contextlib import contextmanager
from dataclasses import dataclass
from multiprocessing.connection import Connection
from types import FrameType
from typing import Any

from ghnorth import GC_THRESHOLD, __version__
from ghnorth.errors import InputError, require_extra
from ghnorth.text import configure_utf8_output

CLUSTER_TIMEOUT_S = 10


@dataclass(frozen=True, slots=True)
class WorkerPool:
    submit_task: Callable[..., Future[Any]]  # takes a function and a tuple of its arguments
    size: int
    worker_crash_error: type[Exception]  # raised by the future of a task whose worker crashed
    check_health: Callable[[], None] = lambda: None  # raises if the pool cannot make progress


@contextmanager
def open_local_pool(jobs: int | None) -> Iterator[WorkerPool]:
    """Start worker processes on this machine.

    Pebble's pool replaces a crashed worker. It uses loky's process context, so a user's script
    needs no `__main__` guard.
    """
    from loky import cpu_count
    from loky.backend import get_context
    from pebble import ProcessExpired, ProcessPool

    jobs, context = jobs or cpu_count(), get_context("loky")
    worker_connection, parent_connection = context.Pipe(duplex=False)
    pool = ProcessPool(
        jobs, initializer=_initialize_worker, initargs=[worker_connection], context=context
    )
    with worker_connection, parent_connection:
        try:
            yield WorkerPool(pool.schedule, jobs, ProcessExpired)
        except BrokenExecutor as error:
            raise OSError(f"The worker pool failed ({error}). Try --jobs 1.") from None
        finally:
            pool.stop()
            pool.join()


def _initialize_worker(connection: Connection) -> None:
    exit_process = os._exit  # os._exit is patched while custom code runs

    def exit_with_parent() -> None:
        try:
            connection.recv()  # nothing is sent, so this blocks until the parent closes the pipe
        finally:
            exit_process(1)

    def handle_sigterm(signal_number: int, frame: FrameType | None) -> None:
        user_code = sys.modules.get("ghnorth.controllers.custom.user_code")
        if location := user_code and user_code.format_user_frame(traceback.extract_stack(frame)):
            print(f"A worker was stopped at {location}", file=sys.stderr, flush=True)
        exit_process(signal_number)

    os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1")
    configure_utf8_output()
    gc.set_threshold(GC_THRESHOLD)
    signal.signal(signal.SIGTERM, handle_sigterm)
    threading.Thread(target=exit_with_parent, daemon=True).start()


@contextmanager
def open_dask_pool(address: str) -> Iterator[WorkerPool]:
    require_extra("distributed", "dask")
    from distributed import Client, KilledWorker

    try:
        client = Client(address, timeout=CLUSTER_TIMEOUT_S, set_as_default=False)
    except (OSError, ValueError):
        raise InputError(
            f"No Dask scheduler responds at {address}. Start one with `dask scheduler`."
        ) from None

    def check_health() -> None:
        try:
            client.wait_for_workers(1, timeout=CLUSTER_TIMEOUT_S)
        except TimeoutError:
            raise InputError(
                f"The Dask cluster has had no worker for {CLUSTER_TIMEOUT_S} s. Start one with "
                f"`dask worker {address}`, then rerun the command to resume."
            ) from None

    # A nested function is pickled by value, so it also runs where ghnorth is not installed.
    def get_versions() -> list[object]:
        try:
            import ghnorth
            from ghnorth_sim import PHYSICS_VERSION, random_streams
        except ImportError:
            return []
        return [ghnorth.__version__, PHYSICS_VERSION, random_streams.compute_fingerprint()]

    with client:
        check_health()
        for process_address, remote_versions in {
            address: client.run_on_scheduler(get_versions),
            **client.run(get_versions),
        }.items():
            if remote_versions != get_versions():
                reason = (
                    "has another version of ghnorth or numpy"
                    if remote_versions
                    else "has no ghnorth"
                )
                raise InputError(
                    f"The Dask process at {process_address} {reason}. Install ghnorth "
                    f"{__version__} and the same numpy for the scheduler and every worker."
                )
        executor = client.get_executor(pure=False)
        yield WorkerPool(
            lambda function, arguments: executor.submit(function, *arguments),
            max(sum(client.nthreads().values()), 1),
            KilledWorker,  # Dask first retries a crashed worker's tasks on other workers
            check_health,
        )
