"""`compare`, `run` and `sweep`: the commands that execute runs into a results directory."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from ghnorth.cli.options import (
    RECOMMENDED_MODEL,
    JobsOption,
    ModelJobsOption,
    OutputOption,
    TokenPriceOption,
    add_request_options,
)
from ghnorth.text import format_count

if TYPE_CHECKING:
    from pathlib import Path

    from ghnorth.experiments.execution.scheduler import Parallelism
    from ghnorth.experiments.runner import ExperimentObserver
    from ghnorth.results.results import Results
    from ghnorth.specs.experiment import Experiment
    from ghnorth.specs.request import ExperimentRequest

REAL_MODEL_HINT = (
    "To run a real model yourself, install Ollama, then:\n"
    f"  ollama pull {RECOMMENDED_MODEL}\n"  # Windows PowerShell has no `&&`
    f"  ghnorth compare --model {RECOMMENDED_MODEL}"
)


@add_request_options("compare", "scenario", "controllers", "model", "seeds", "against", "repeats")
def compare(
    request: "ExperimentRequest",
    out: OutputOption = None,
    jobs: JobsOption = None,
    model_jobs: ModelJobsOption = 1,
    token_price: TokenPriceOption = None,
) -> None:
    """Compare controllers on the same seeds, and print a verdict."""
    from ghnorth.experiments.builder import build_experiment
    from ghnorth.experiments.execution.scheduler import Parallelism

    parallelism = Parallelism(jobs=jobs, model_jobs=model_jobs)
    print_outcome(run_with_progress(build_experiment(request), out, parallelism, token_price))


@add_request_options("run", "scenario", "controller", "model", "seed")
def run(
    request: "ExperimentRequest", out: OutputOption = None, token_price: TokenPriceOption = None
) -> None:
    """Execute one run, and print each step as it happens."""
    from ghnorth.experiments.builder import build_experiment
    from ghnorth.experiments.execution.scheduler import Parallelism
    from ghnorth.reports.progress import LiveTrace
    from ghnorth.reports.terminal import create_console, print_text

    experiment = build_experiment(request)
    spec, console = next(experiment.iter_runs()), create_console()
    print_text(console, spec.title, "bold")
    live_trace = LiveTrace(console)
    results = run_with_progress(experiment, out, Parallelism(), token_price, live_trace)
    if not live_trace.has_received_events and not results.has_failed_runs:
        for event in results.read_trace(spec):
            live_trace.on_event(spec, event)
        print_text(
            console, "\nThis run was already in its directory, so its stored trace was printed."
        )
    print_outcome(results)


@add_request_options(
    "sweep", "scenarios", "controllers", "vary", "model", "seeds", "against", "repeats"
)
def sweep(
    request: "ExperimentRequest",
    out: OutputOption = None,
    jobs: JobsOption = None,
    model_jobs: ModelJobsOption = 1,
    token_price: TokenPriceOption = None,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask cluster.")
    ] = None,
    dry_run: Annotated[
        bool,
        typer.Option(
            "--dry-run", help="Check the sweep and count its runs and turns, but run nothing."
        ),
    ] = False,
) -> None:
    """Run every combination of scenarios, controllers and settings.

    You can name one sweep file instead of the scenarios.
    """
    from ghnorth.experiments.builder import build_experiment, compute_total_max_turns
    from ghnorth.experiments.execution.scheduler import Parallelism

    parallelism = Parallelism(jobs=jobs, model_jobs=model_jobs, scheduler=scheduler)
    experiment = build_experiment(request)
    if not dry_run:
        print_outcome(run_with_progress(experiment, out, parallelism, token_price))
        return
    run_count_text = format_count(sum(1 for _ in experiment.iter_runs()), "run")
    print(
        f"{run_count_text}: {format_count(len(experiment.scenarios), 'scenario')}, "
        f"{format_count(len(experiment.controllers), 'controller')}, "
        f"seeds {experiment.request.seeds}.\n"
        f"At most {compute_total_max_turns(experiment)} model turns. Nothing was run."
    )


def run_with_progress(
    experiment: "Experiment",
    output_directory: "Path | None",
    parallelism: "Parallelism",
    token_price: float | None = None,
    observer: "ExperimentObserver | None" = None,
) -> "Results":
    from ghnorth.experiments.runner import run_experiment
    from ghnorth.reports.progress import ProgressBars
    from ghnorth.reports.report import write_report
    from ghnorth.reports.terminal import create_console

    def write_priced_report(results: "Results", directory: "Path") -> None:
        results.token_price = token_price
        write_report(results, directory)

    observer = observer or ProgressBars(
        create_console(), show_tables=len(experiment.scenarios) == 1
    )
    try:
        results = run_experiment(
            experiment, output_directory, parallelism, observer, write_priced_report
        )
    except (KeyboardInterrupt, OSError):
        print("\nStopped. Finished runs are saved; rerun the command to resume.", file=sys.stderr)
        raise
    results.token_price = token_price
    return results


def print_outcome(results: "Results") -> None:
    from ghnorth.reports.terminal import create_console, print_results, print_text

    console = create_console()
    print_results(console, results)
    if any(c.model_source in ("mock", "recording") for c in results.experiment.controllers):
        print_text(console, REAL_MODEL_HINT)
    print_text(console, f"Report: {results.directories[0] / 'report.html'}", "bold")
    if results.has_failed_runs:
        raise typer.Exit(1)
