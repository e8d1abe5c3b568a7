"""Scheduling runs: CPU-bound ones on processes, and those that wait for input on threads."""

import threading
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, as_completed, wait
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from time import perf_counter

from ghnorth.errors import InputError
from ghnorth.experiments.execution.pools import WorkerPool, open_dask_pool, open_local_pool
from ghnorth.experiments.execution.workers import build_failure_output, execute_batch, execute_run
from ghnorth.models.reply_log import ReplyLog
from ghnorth.results.storage.directory import prepare_replies_path
from ghnorth.results.storage.journal import RunOutput
from ghnorth.specs.experiment import RunSpec
from ghnorth.trace import Event

BATCH_DURATION_S = 0.2  # amortises IPC overhead, and limits the work lost on interruption
HEALTH_CHECK_INTERVAL_S = 5
POOL_THRESHOLD_S = 3.0  # minimum remaining time to start a pool, which takes over 1 s
MIN_TIMING_SAMPLE_S = 0.1


@dataclass(frozen=True, kw_only=True)
class Parallelism:
    """The processes, threads or cluster that execute runs. Results do not depend on it."""

    jobs: int | None = None  # None: every core
    model_jobs: int = 1
    scheduler: str | None = None

    def __post_init__(self) -> None:
        for option, count in {"--jobs": self.jobs, "--model-jobs": self.model_jobs}.items():
            if count is not None and count < 1:
                raise InputError(f"{option} must be at least 1, got {count}.")


def is_io_bound(spec: RunSpec) -> bool:
    return spec.controller.has_live_model or spec.needs_person


def run_cpu_bound(
    specs: list[RunSpec], parallelism: Parallelism, trace_scripts: bool
) -> Generator[list[RunOutput], None, None]:
    """Execute `specs` in this process, until their timing shows that a pool would be faster."""
    remaining: Iterator[RunSpec] = iter(specs)
    if parallelism.scheduler and specs:
        with open_dask_pool(parallelism.scheduler) as pool:
            yield from _run_on_pool(remaining, pool, trace_scripts)
        return
    start_time = 0.0
    for index, spec in enumerate(remaining):
        yield [execute_run(spec, trace_scripts)]
        start_time = start_time or perf_counter()  # the first run also loads the kernel
        elapsed_s = perf_counter() - start_time
        remaining_s = elapsed_s / max(index, 1) * (len(specs) - index - 1)
        if (
            parallelism.jobs != 1
            and elapsed_s >= MIN_TIMING_SAMPLE_S
            and remaining_s > POOL_THRESHOLD_S
        ):
            with open_local_pool(parallelism.jobs) as pool:
                yield from _run_on_pool(remaining, pool, trace_scripts)


def run_io_bound(
    specs: list[RunSpec],
    parallelism: Parallelism,
    directory: Path,
    on_event: Callable[[RunSpec, Event], None] = lambda spec, event: None,
) -> Generator[list[RunOutput], None, None]:
    """Execute `specs` in this process, and log each reply in `directory` as it arrives."""
    stop_event = threading.Event()

    def execute_logged_run(spec: RunSpec) -> list[RunOutput]:
        def forward_event(event: Event) -> None:
            if stop_event.is_set():
                raise KeyboardInterrupt
            on_event(spec, event)

        reply_log = (
            ReplyLog.resume(prepare_replies_path(directory, spec))
            if _uses_reply_log(spec)
            else None
        )
        return [execute_run(spec, True, reply_log, forward_event)]

    if parallelism.model_jobs == 1 or any(spec.needs_person for spec in specs):
        yield from map(execute_logged_run, specs)
        return
    executor = ThreadPoolExecutor(parallelism.model_jobs)
    try:
        for future in as_completed([executor.submit(execute_logged_run, spec) for spec in specs]):
            yield future.result()
    finally:
        stop_event.set()  # each thread still logs the reply that it is waiting for
        executor.shutdown(cancel_futures=True)


def _uses_reply_log(spec: RunSpec) -> bool:
    """Return whether the replies and reviews of `spec` are logged, to be reused on resume.

    A custom model function is always called again. Reviews of custom code are also requested again,
    because the code may make different calls.
    """
    if spec.controller.code:
        return spec.controller.model_source == "server" and not spec.needs_person
    return is_io_bound(spec)


def _run_on_pool(
    specs: Iterator[RunSpec], pool: WorkerPool, trace_scripts: bool
) -> Iterator[list[RunOutput]]:
    """Execute `specs` on `pool`, and yield each batch's outputs as it finishes.

    A run that crashes its worker is recorded as failed.
    """
    pending: dict[Future[tuple[list[RunOutput], float]], list[RunSpec]] = {}
    retry_queue: deque[RunSpec] = deque()  # runs of a crashed batch, retried one at a time
    batch_size = 1
    while True:
        while len(pending) <= 2 * pool.size:
            if not (
                batch := [retry_queue.popleft()] if retry_queue else list(islice(specs, batch_size))
            ):
                break
            pending[pool.submit_task(execute_batch, (batch, trace_scripts))] = batch
        if not pending:
            return
        if not (done := wait(pending, HEALTH_CHECK_INTERVAL_S, FIRST_COMPLETED).done):
            pool.check_health()
        for future in done:
            batch = pending.pop(future)
            if not isinstance(future.exception(), pool.worker_crash_error):
                outputs, duration_s = future.result()
                batch_size = max(
                    min(int(BATCH_DURATION_S * len(outputs) / duration_s), 2 * batch_size, 500), 1
                )
                yield outputs
            elif len(batch) > 1:
                retry_queue += batch
            else:
                yield [build_failure_output(batch[0], "The run killed the process that it ran in.")]
