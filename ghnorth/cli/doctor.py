"""`doctor`: what is installed, what is reachable, and how long a comparison will take."""

import platform
from importlib.util import find_spec
from time import perf_counter
from typing import Annotated

import typer

from ghnorth import __version__
from ghnorth.cli.options import RECOMMENDED_MODEL

MODULE_BY_EXTRA = {
    "openai": "openai",
    "web": "fastapi",
    "mcp": "mcp",
    "dask": "distributed",
    "gym": "gymnasium",
    "inspect": "inspect_ai",
}


def doctor(
    model: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help=f"The model to time. Default: {RECOMMENDED_MODEL}, or else Ollama's first.",
        ),
    ] = None,
) -> None:
    """List the reachable servers and models, and time a model."""
    from ghnorth.models.backends.servers import probe_servers
    from ghnorth.reports.terminal import create_console, print_text

    console = create_console()
    print_text(console, f"ghnorth {__version__} on Python {platform.python_version()}", "bold")
    missing_extras = [
        extra for extra, module in MODULE_BY_EXTRA.items() if find_spec(module) is None
    ]
    print_text(console, f"Extras not installed: {', '.join(missing_extras) or 'none'}")
    print_text(console, "The stand-in needs no server. It is not a language model.")

    local_models = []
    for status in probe_servers():
        print_text(console, f"\n{status.server}: {status.error_message or 'reachable'}", "bold")
        for info in status.models:
            if info.name.startswith(("openai/", "gemini/")):  # tool support is unknown
                print_text(console, f"  {info.name}")
            else:
                local_models.append(info.name)
                tool_support = (
                    "has native tool calls" if info.native_tools else "has JSON actions only"
                )
                print_text(console, f"  {info.name:30} {tool_support}")

    if model := model or (
        RECOMMENDED_MODEL if RECOMMENDED_MODEL in local_models else next(iter(local_models), None)
    ):
        print_text(console, f"\nTiming two rounds of {model}...")
        print_text(console, _time_model(model))


def _time_model(model: str) -> str:
    from ghnorth.experiments.builder import REAL_MODEL_DAYS, REAL_MODEL_SEEDS, build_experiment
    from ghnorth.experiments.execution.episode_runner import EpisodeRunner
    from ghnorth.specs.request import ExperimentRequest

    spec = next(
        build_experiment(
            ExperimentRequest.from_options(controllers=["agent"], model=model, days=2)
        ).iter_runs()
    )
    # The second round overwrites the first, which includes the time to load the model.
    event_times: dict[str, float] = {}
    EpisodeRunner(
        spec, on_event=lambda e: event_times.update({e.event: perf_counter()})
    ).run_to_end()
    round_duration_s = event_times["end"] - event_times["round"]
    round_count = REAL_MODEL_DAYS * REAL_MODEL_SEEDS
    return (
        f"A round took {round_duration_s:.1f} s on the "
        f"{spec.controller.settings['protocol']} protocol, so "
        f"the {round_count} rounds of `ghnorth compare --model {model}` will take about "
        f"{round_count * round_duration_s / 60:.1f} minutes."
    )
