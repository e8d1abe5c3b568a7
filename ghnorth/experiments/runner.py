"""Orchestration: executes an experiment's missing runs, and stores them in its directory."""

from collections.abc import Callable
from contextlib import ExitStack, closing
from pathlib import Path

from ghnorth.experiments.execution.scheduler import (
    Parallelism,
    is_io_bound,
    run_cpu_bound,
    run_io_bound,
)
from ghnorth.experiments.execution.workers import is_traced
from ghnorth.experiments.invalidation import backfill_metrics, invalidate_stale_runs
from ghnorth.results.results import Results
from ghnorth.results.storage.directory import (
    EXPERIMENT_FILE,
    ResultsWriter,
    lock_results_directory,
    open_writer,
)
from ghnorth.results.storage.journal import RunOutput
from ghnorth.results.storage.tables import write_tables
from ghnorth.specs.experiment import Experiment, RunSpec
from ghnorth.trace import Event


class ExperimentObserver:
    """Receives progress callbacks. This base class ignores them; subclasses display them."""

    shows_events = False  # True executes every run in this process and calls `on_event`

    def on_notice(self, text: str) -> None:
        """Handle a message about a change to the results directory."""

    def on_start(
        self, cpu_bound_count: int, io_bound: list[RunSpec], writer: ResultsWriter
    ) -> None:
        """Handle the start of execution.

        The `io_bound` runs wait for a model or for user input, and execute after the CPU-bound
        runs.
        """

    def on_event(self, spec: RunSpec, event: Event) -> None:
        """Handle a trace event as it occurs. Only I/O-bound runs report events."""

    def on_runs_finished(self, outputs: list[RunOutput]) -> None: ...

    def on_end(self) -> None: ...


def run_experiment(
    experiment: Experiment,
    output_directory: str | Path | None,
    parallelism: Parallelism,
    observer: ExperimentObserver,
    write_report: Callable[[Results, Path], object] | None = None,
) -> Results:
    """Execute the runs of `experiment` that are missing from `output_directory`.

    Returns all runs of `experiment`. The tables, the report and a leaderboard cover every run in
    the directory.
    """
    directory = experiment.get_output_directory(output_directory)
    trace_scripts = experiment.request.command not in ("sweep", "bench")
    with ExitStack() as stack:
        stack.enter_context(lock_results_directory(directory))
        if (directory / EXPERIMENT_FILE).exists():
            experiment = invalidate_stale_runs(
                experiment, directory, parallelism, observer.on_notice
            )
        writer = stack.enter_context(open_writer(directory, experiment))
        backfill_metrics(writer)
        cpu_bound: list[RunSpec] = []
        io_bound: list[RunSpec] = []
        for spec in experiment.iter_runs():
            if not writer.has_run(spec, is_traced(spec, trace_scripts)):
                (io_bound if observer.shows_events or is_io_bound(spec) else cpu_bound).append(spec)
        observer.on_start(len(cpu_bound), io_bound, writer)
        try:
            for output_batches in (
                run_cpu_bound(cpu_bound, parallelism, trace_scripts),
                run_io_bound(io_bound, parallelism, directory, observer.on_event),
            ):
                with closing(output_batches):
                    for outputs in output_batches:
                        writer.write_runs(outputs)
                        observer.on_runs_finished(outputs)
        finally:
            observer.on_end()

        all_results = Results(writer.experiment, writer.records, [directory])
        write_tables(all_results, directory)
        if write_report:
            write_report(all_results, directory)
    if len(writer.experiment.batches) == 1 or experiment.request.suite:
        return all_results
    return Results(experiment, writer.records, [directory])
