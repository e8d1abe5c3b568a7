"""The Python interface: `run`, `compare`, `sweep`, `bench` and `load`."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import fields
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ghnorth.controllers.resolver import ModelSelector
from ghnorth.controllers.selector import ControllerSelector
from ghnorth.errors import InputError, suggest_name
from ghnorth.experiments.bench import build_benchmark
from ghnorth.experiments.builder import build_experiment
from ghnorth.experiments.execution.replay import load_trace
from ghnorth.experiments.execution.scheduler import Parallelism
from ghnorth.experiments.runner import ExperimentObserver, run_experiment
from ghnorth.inputs.suites import DEFAULT_SUITE
from ghnorth.results.analysis.verdict import Verdict
from ghnorth.results.joining import load_results
from ghnorth.results.results import Results, validate_token_price
from ghnorth.results.storage import tables
from ghnorth.results.storage.directory import (
    ARCHIVE_DIRECTORY,
    EXPERIMENT_FILE,
    get_inputs_directory,
)
from ghnorth.results.storage.report_directory import lock_report_directory
from ghnorth.specs.request import ControllerArgument, ExperimentRequest, RequestOptions
from ghnorth.trace import Event

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from pandas import DataFrame


class RunFailed(RuntimeError):
    """Every run of a controller failed. The message names the failing line of your code."""


class Comparison:
    """The results of a call, as tables, figures and a report.

    The tables are DataFrames with the columns of the CSV files.
    """

    def __init__(self, results: Results, token_price: float | None = None) -> None:
        self._results = results
        results.token_price = token_price

    @property
    def folder(self) -> Path:
        """The directory that contains these runs.

        If your code has changed since they ran, this is their archive directory under `earlier/`.
        """
        directory = self._results.directories[0]
        input_directories = [
            get_inputs_directory(c) for c in self._results.experiment.controllers if c.files
        ]
        archived_paths = (
            path
            for inputs in input_directories
            for path in directory.glob(f"{ARCHIVE_DIRECTORY}/*/{inputs}")
        )
        return next((path.parents[1] for path in archived_paths), directory)

    @cached_property
    def metrics(self) -> "DataFrame":
        """A row for each run, with its score and every other metric."""
        return self._build_frame(tables.iter_metrics_rows)

    @cached_property
    def days(self) -> "DataFrame":
        """A row for each run, day and zone, with the weather and the water."""
        return self._build_frame(tables.iter_days_rows)

    @cached_property
    def summary(self) -> "DataFrame":
        """A row for each controller and metric, with the mean and its 95 % interval."""
        return self._build_frame(tables.iter_summary_rows)

    @cached_property
    def differences(self) -> "DataFrame":
        """The paired differences between controllers, with their intervals and verdicts."""
        return self._build_frame(tables.iter_differences_rows)

    @cached_property
    def leaderboard(self) -> "DataFrame":
        """The benchmark's leaderboard. It has no rows unless the results come from `bench`."""
        frame = self._build_frame(tables.iter_leaderboard_rows)
        return frame.astype({"gain_pct": float, "reading_accuracy_pct": float})  # may be all None

    @property
    def conclusion(self) -> str:
        """The report's opening statement, such as whether the agent beats the best script."""
        return self._results.conclusion

    @property
    def verdicts(self) -> list[Verdict]:
        return self._results.verdicts

    @property
    def plots(self) -> list[str]:
        """The names of the plots that `plot` can draw for these results."""
        from ghnorth.reports.report import build_figure_functions

        return list(build_figure_functions(self._results))

    def plot(self, name: str | None = None) -> "Figure":
        """Return the plot called `name`, by default the first, as a matplotlib figure."""
        from ghnorth.reports.report import build_figure_functions

        figure_functions = build_figure_functions(self._results)
        if not figure_functions:
            raise InputError("There is nothing to plot: no run finished.")
        if name is not None and name not in figure_functions:
            raise InputError(f"There is no plot '{name}'. {suggest_name(name, figure_functions)}")
        return figure_functions[name or next(iter(figure_functions))]()

    def trace(self, controller: str | None = None, seed: int | None = None) -> list[Event]:
        """Return the events of the first run that matches `controller` and `seed`."""
        for group in self._results.groups:
            if controller in (None, group.controller.label, group.controller.title):
                for record in group.records:
                    if seed in (None, record.key.seed):
                        return load_trace(self._results, group.get_run_spec(record))
        raise InputError(f"No finished run matches controller={controller!r}, seed={seed!r}.")

    def report(self, out: str | Path | None = None) -> Path:
        """Write the tables, the report and its plots, and return the path of `report.html`."""
        from ghnorth.reports.report import write_tables_and_report

        requested = None if out is None else Path(out)
        with lock_report_directory(self._results.directories, requested) as directory:
            # A results directory's report covers all of its runs, not only the requested ones.
            has_results = (directory / EXPERIMENT_FILE).exists()
            results = Results.from_directory(directory) if has_results else self._results
            results.token_price = self._results.token_price
            write_tables_and_report(results, directory)
        return directory / "report.html"

    def __repr__(self) -> str:
        from ghnorth.reports.terminal import format_results

        return format_results(self._results)

    def _repr_html_(self) -> str:
        from ghnorth.reports.report import render_summary_html

        return render_summary_html(self._results)

    def _build_frame(self, iter_rows: Callable[[Results], tables.CsvRows]) -> "DataFrame":
        from pandas import DataFrame

        header, *body = iter_rows(self._results)
        return DataFrame(body, columns=header)


def controller(target: str | Callable[..., Any], /, **settings: Any) -> ControllerSelector:
    """Select a controller whose settings are Python objects.

    For example: `controller("agent", model=my_model, tools=[my_tool])`.
    """
    return ControllerSelector.from_target(target, settings)


def run(
    controller: ControllerArgument = "agent",
    scenario: str | Path = "baseline",
    *,
    seed: int = 0,
    **options: Any,
) -> Comparison:
    """Run one controller in one scenario with one seed. `options` are those of the CLI."""
    return _run_command(
        "run", scenarios=[scenario], controllers=[controller], seeds=[seed], **options
    )


def compare(
    controllers: Sequence[ControllerArgument] = (),
    scenario: str | Path = "baseline",
    **options: Any,
) -> Comparison:
    """Run several controllers on the same seeds. `options` are those of the CLI."""
    return _run_command("compare", scenarios=[scenario], controllers=controllers, **options)


def sweep(
    controllers: Sequence[ControllerArgument] = (),
    scenarios: str | Path | Sequence[str | Path] = "baseline",
    **options: Any,
) -> Comparison:
    """Run every combination of scenario, controller, seed and value in `vary={key: values}`."""
    return _run_command("sweep", scenarios=scenarios, controllers=controllers, **options)


def bench(
    controllers: Sequence[ControllerArgument] = (),
    *,
    model: ModelSelector | Sequence[ModelSelector] = (),
    suite: str = DEFAULT_SUITE,
    seeds: int | str | Iterable[int] | None = None,
    out: str | Path | None = None,
    token_price: float | None = None,
    **parallelism_options: Any,
) -> Comparison:
    """Run the benchmark with the baseline scripts, `controllers`, and each `model`."""
    request = ExperimentRequest.from_options(
        command="bench", controllers=controllers, models=model, suite=suite, seeds=seeds
    )
    parallelism = Parallelism(**parallelism_options)
    refresh_report = partial(_refresh_report, validate_token_price(token_price))
    results = run_experiment(
        build_benchmark(request), out, parallelism, ExperimentObserver(), refresh_report
    )
    return Comparison(results, token_price)


def load(*directories: str | Path, token_price: float | None = None) -> Comparison:
    """Load the results in `directories`. The runs of several directories are merged."""
    if not directories:
        raise InputError("load() requires at least one results directory.")
    return Comparison(load_results(list(map(Path, directories))), validate_token_price(token_price))


def _refresh_report(token_price: float | None, results: Results, directory: Path) -> None:
    """Rewrite the report in `directory`, if there is one, so that it includes the new runs."""
    if (directory / "report.html").exists():
        from ghnorth.reports.report import write_report

        results.token_price = token_price
        write_report(results, directory)


def _run_command(
    command: str, /, out: str | Path | None = None, token_price: float | None = None, **options: Any
) -> Comparison:
    refresh_report = partial(_refresh_report, validate_token_price(token_price))
    parallelism_names = [field.name for field in fields(Parallelism)]
    valid_names = [*RequestOptions.model_fields, *parallelism_names, "out", "token_price"]
    if command != "sweep":
        valid_names.remove("vary")
    for name in options.keys() - valid_names:
        raise TypeError(f"Unknown argument '{name}'. {suggest_name(name, valid_names)}")
    parallelism = Parallelism(
        **{name: options.pop(name) for name in parallelism_names if name in options}
    )
    experiment = build_experiment(ExperimentRequest.from_options(command=command, **options))
    results = run_experiment(experiment, out, parallelism, ExperimentObserver(), refresh_report)
    for group in results.groups:
        if not group.records and command != "sweep":
            raise RunFailed(f"{group.controller.label}: {group.failed_records[0].error}")
    return Comparison(results, token_price)
