"""Executing one run, and serialising its result for storage."""

from functools import partial
from time import perf_counter

from pydantic_core import to_json

from ghnorth.controllers.custom.isolation import Isolation
from ghnorth.controllers.custom.user_code import format_user_error
from ghnorth.environment.run import Run, RunResult
from ghnorth.experiments.execution.episode_runner import (
    EpisodeRunner,
    EventCallback,
    compute_sampling_seed,
    create_run_backend,
)
from ghnorth.models.interface import Backend
from ghnorth.models.reply_log import ReplyLog
from ghnorth.results.metrics.definitions import compute_metrics
from ghnorth.results.metrics.series import build_series
from ghnorth.results.storage.journal import RunOutput, RunRecord
from ghnorth.specs.experiment import RunSpec
from ghnorth.text import replace_unprintable
from ghnorth.trace import to_json_lines


def is_traced(spec: RunSpec, trace_scripts: bool) -> bool:
    """Return whether the trace of `spec` must be stored.

    A built-in script's trace can be omitted, unless it contains manual reviews.
    """
    return trace_scripts or not spec.controller.is_built_in_script or spec.needs_reviewer


def build_run_output(spec: RunSpec, result: RunResult, traced: bool = True) -> RunOutput:
    record = RunRecord(
        spec.key, "ok", compute_metrics(result, spec.controller.capabilities), traced=traced
    )
    if not traced:
        return RunOutput(record)
    return RunOutput(record, spec.name, to_json_lines(result.trace), to_json(build_series(result)))


def build_failure_output(spec: RunSpec, error_message: str) -> RunOutput:
    return RunOutput(RunRecord(spec.key, "error", error=replace_unprintable(error_message)[:2000]))


def execute_run(
    spec: RunSpec,
    trace_scripts: bool,
    reply_log: ReplyLog | None = None,
    on_event: EventCallback | None = None,
) -> RunOutput:
    """Execute `spec`. An exception becomes a failure record, so that other runs continue."""
    traced = is_traced(spec, trace_scripts)
    try:
        if spec.controller.code:
            result = _execute_isolated(spec, reply_log, on_event)
        else:
            result = EpisodeRunner(spec, reply_log, on_event, outline=not traced).run_to_end()
        return build_run_output(spec, result, traced)
    except (Exception, SystemExit) as error:
        return build_failure_output(spec, format_user_error(error))


def _execute_isolated(
    spec: RunSpec, reply_log: ReplyLog | None, on_event: EventCallback | None
) -> RunResult:
    isolation = Isolation(spec.controller.code.values(), compute_sampling_seed(spec))

    def create_backend(run: Run) -> Backend:
        return partial(isolation.call_backend_unlocked, create_run_backend(spec, run))

    backend = create_backend if spec.controller.model_source == "server" else None
    with isolation:
        return EpisodeRunner(spec, reply_log, on_event, backend).run_to_end()


def execute_batch(specs: list[RunSpec], trace_scripts: bool) -> tuple[list[RunOutput], float]:
    start_time = perf_counter()
    return [execute_run(spec, trace_scripts) for spec in specs], perf_counter() - start_time
