"""`bench`: the benchmark, and its leaderboard."""

from pathlib import Path
from typing import Annotated

import typer

from ghnorth.cli.options import JobsOption, ModelJobsOption, TokenPriceOption
from ghnorth.cli.run import print_outcome, run_with_progress

ControllersOption = Annotated[
    list[str] | None,
    typer.Option(
        "--controller",
        "-c",
        metavar="NAME",
        help="A controller to rank with the scripts; repeat the option for several.",
    ),
]
ModelsOption = Annotated[
    list[str] | None,
    typer.Option(
        "--model",
        metavar="NAME",
        help="A model to rank, as agent and as hybrid: an Ollama model's name, openai/NAME or "
        "gemini/NAME. Repeat the option for several.",
    ),
]


def bench(
    controllers: ControllersOption = None,
    models: ModelsOption = None,
    suite: Annotated[
        str,
        typer.Option(
            metavar="quick|full|FILE.toml",
            help="The set of scenarios: `quick` suits a laptop, and `full` a paper.",
        ),
    ] = "quick",
    seeds: Annotated[
        str | None,
        typer.Option(metavar="N|A-B", help="The seeds to run. Default: the suite's seeds."),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR", help="The results directory. Default: results/bench-SUITE-HASH."
        ),
    ] = None,
    jobs: JobsOption = None,
    model_jobs: ModelJobsOption = 1,
    token_price: TokenPriceOption = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Estimate the turns and tokens, and run nothing.")
    ] = False,
) -> None:
    """Run the benchmark, and rank every controller by its score."""
    from ghnorth.experiments.bench import build_benchmark
    from ghnorth.experiments.cost import format_cost_estimates
    from ghnorth.experiments.execution.scheduler import Parallelism
    from ghnorth.reports.terminal import create_console, print_text
    from ghnorth.specs.request import ExperimentRequest

    parallelism = Parallelism(jobs=jobs, model_jobs=model_jobs)
    experiment = build_benchmark(
        ExperimentRequest.from_options(
            command="bench", controllers=controllers, models=models, suite=suite, seeds=seeds
        )
    )
    console, specs = create_console(), list(experiment.iter_runs())
    print_text(
        console,
        f"Suite {experiment.request.suite} has {len(specs):,} runs: "
        f"{len(experiment.scenarios)} scenarios, {len(experiment.controllers)} controllers, "
        f"seeds {experiment.request.seeds}.",
    )
    if not (cost_estimates := format_cost_estimates(specs)):
        print_text(console, "No model will be called: 0 rounds, turns and tokens.")
    if dry_run:
        print_text(console, "\n".join([*cost_estimates, "Nothing was run."]))
    else:  # The progress display prints the cost of the remaining runs.
        print_outcome(run_with_progress(experiment, out, parallelism, token_price))
