"""Terminal observers that display the progress of an experiment."""

from collections import Counter

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from ghnorth.experiments.cost import format_cost_estimates
from ghnorth.experiments.runner import ExperimentObserver
from ghnorth.reports.terminal import TracePrinter, create_console, print_tables, print_text
from ghnorth.results.results import Results
from ghnorth.results.storage.directory import ResultsWriter
from ghnorth.results.storage.journal import RunOutput
from ghnorth.specs.experiment import RunSpec
from ghnorth.text import format_count
from ghnorth.trace import Event, RoundEnded


class ProgressBars(ExperimentObserver):
    """Progress bars for runs and model rounds, with an interim table after each seed."""

    def __init__(self, console: Console, show_tables: bool) -> None:
        self._console, self._show_tables = console, show_tables
        self._progress = Progress(
            TextColumn("{task.description}"),
            BarColumn(),
            TaskProgressColumn(),
            TimeRemainingColumn(),
            TextColumn("remaining"),
            console=console if console.is_terminal else create_console(stderr=True),
            transient=True,
            speed_estimate_period=3600,  # one round of a real model can take minutes
            refresh_per_second=4,
        )

    def on_notice(self, text: str) -> None:
        print_text(self._console, text)

    def on_start(
        self, cpu_bound_count: int, io_bound: list[RunSpec], writer: ResultsWriter
    ) -> None:
        self._writer, self._remaining_cpu_runs = writer, cpu_bound_count
        self._remaining_by_seed = Counter(spec.seed for spec in io_bound)
        round_count = sum(
            len(spec.controller.options.compute_round_minutes(spec.scenario.scenario))
            for spec in io_bound
        )
        self._runs_task = self._progress.add_task(
            f"{cpu_bound_count:,} runs", total=cpu_bound_count, visible=cpu_bound_count > 0
        )
        self._rounds_task = self._progress.add_task(
            f"{round_count:,} model rounds", total=round_count, visible=round_count > 0
        )
        if writer.records:
            remaining = format_count(cpu_bound_count + len(io_bound), "run")
            print_text(self._console, f"Resuming {writer.directory}, with {remaining} remaining.")
        for line in format_cost_estimates(io_bound):
            print_text(self._console, line)
        if self._progress.console.is_terminal and not any(spec.needs_person for spec in io_bound):
            self._progress.start()

    def on_event(self, spec: RunSpec, event: Event) -> None:
        if isinstance(event, RoundEnded):
            self._progress.advance(self._rounds_task)

    def on_runs_finished(self, runs: list[RunOutput]) -> None:
        if self._remaining_cpu_runs:
            self._remaining_cpu_runs -= len(runs)
            self._progress.advance(self._runs_task, len(runs))
            return
        self._remaining_by_seed -= Counter(run.record.key.seed for run in runs)
        if (
            self._show_tables
            and self._remaining_by_seed
            and runs[0].record.key.seed not in self._remaining_by_seed
        ):
            writer = self._writer
            records = {
                k: r for k, r in writer.records.items() if k.seed not in self._remaining_by_seed
            }
            print_text(
                self._console,
                f"\nSo far, with {format_count(len(self._remaining_by_seed), 'seed')} remaining:",
            )
            print_tables(self._console, Results(writer.experiment, records, [writer.directory]))

    def on_end(self) -> None:
        if self._progress.live.is_started:
            self._progress.stop()


class LiveTrace(ExperimentObserver):
    shows_events = True

    def __init__(self, console: Console) -> None:
        self._console, self._print_event = console, TracePrinter(console)
        self.has_received_events = False

    def on_notice(self, text: str) -> None:
        print_text(self._console, text)

    def on_event(self, spec: RunSpec, event: Event) -> None:
        self.has_received_events = True
        # An interactive controller already prints its calls, and its user must not see faults.
        if not spec.controller.capabilities.needs_terminal:
            self._print_event(event)
