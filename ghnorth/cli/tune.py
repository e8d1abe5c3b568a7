"""`tune`: fit a script's settings, then evaluate it on held-out seeds."""

from typing import TYPE_CHECKING, Annotated

import typer

from ghnorth.cli import run
from ghnorth.cli.options import JobsOption, OutputOption, add_request_options
from ghnorth.text import format_command

if TYPE_CHECKING:
    from ghnorth.specs.request import ExperimentRequest


@add_request_options("sweep", "scenarios", "controller", controller="threshold")
def tune(
    request: "ExperimentRequest",
    max_stress: Annotated[
        float,
        typer.Option(
            min=0,
            max=100,
            metavar="PCT",
            help="Accept only settings whose mean stress is at most this.",
        ),
    ] = 100,
    fit: Annotated[
        list[str] | None,
        typer.Option(
            metavar="KEY=LOW..HIGH",
            help="A setting to tune, and its range. Built-in scripts have defaults.",
        ),
    ] = None,
    training_seeds: Annotated[
        int,
        typer.Option(min=1, max=10_000, metavar="N", help="How many training seeds to tune on."),
    ] = 20,
    seeds: Annotated[
        str,
        typer.Option(metavar="N|A-B", help="The seeds on which the tuned script is then tested."),
    ] = "30",
    out: OutputOption = None,
    jobs: JobsOption = None,
) -> None:
    """Find the settings with which a script scores highest.

    The search uses training seeds. The tuned script is then compared with the untuned one, on
    other seeds.
    """
    from ghnorth.controllers.selector import ControllerSelector
    from ghnorth.experiments import tuning
    from ghnorth.experiments.builder import build_experiment
    from ghnorth.experiments.execution.scheduler import Parallelism
    from ghnorth.inputs.value_parsing import parse_pairs, parse_range
    from ghnorth.reports.terminal import create_console, print_text

    ranges = {key: parse_range(text) for key, text in parse_pairs(fit or [], "--fit").items()}
    request = request.with_options(seeds=seeds)
    console, untuned = create_console(), ControllerSelector.from_any(request.controllers[0])
    parallelism = Parallelism(jobs=jobs)

    def print_progress(best: tuning.TuningResult) -> None:
        print_text(
            console,
            f"Best on {training_seeds} training seeds so far: {best.selector.typed} "
            f"(score {best.score:.1f}, stress {best.stress_pct:.2f} %)",
        )

    best = tuning.tune_controller(
        request, untuned, ranges, max_stress, training_seeds, parallelism, print_progress
    )
    print_text(console, "\nThe tuned script is now tested on other seeds.")
    test_experiment = build_experiment(
        request.with_options(controllers=[untuned, best.selector], against=untuned.names[0])
    )
    run.print_outcome(run.run_with_progress(test_experiment, out, parallelism))
    if best.excess_stress_pct:
        print_text(console, f"No setting keeps stress within {max_stress:g} %.", "red")
        raise typer.Exit(1)
    print_text(console, f"\nTuned: {format_command(['-c', best.selector.typed])}", "bold")
