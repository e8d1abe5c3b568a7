"""`serve` and `mcp`: the greenhouse for a browser, and for an MCP client."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from ghnorth.cli.options import OutputOption, add_request_options
from ghnorth.errors import InputError, require_extra

if TYPE_CHECKING:
    from ghnorth.specs.request import ExperimentRequest


@add_request_options("serve", "scenario", "controller", "model", "seed")
def serve(
    request: "ExperimentRequest",
    out: OutputOption = None,
    port: Annotated[
        int,
        Option(
            metavar="N", min=0, max=65535, help="The port on 127.0.0.1. Use 0 for any free port."
        ),
    ] = 8000,
    stored: Annotated[
        list[Path] | None,
        Option(metavar="DIR", help="A results directory whose runs the page can replay."),
    ] = None,
) -> None:
    """Watch a run in the browser turn by turn, and intervene in it."""
    require_extra("fastapi", "web")
    require_extra("uvicorn", "web")
    from ghnorth.web.app import create_app, serve_on_loopback
    from ghnorth.web.run_options import RunOptions

    serve_on_loopback(create_app(RunOptions(request), out, stored or ()), port)


@add_request_options("mcp", "scenario", "seed", "label", "tools", scenario=None, seed=None)
def mcp(
    request: "ExperimentRequest",
    suite: Annotated[
        str | None,
        Option(metavar="quick|full", help="Serve this benchmark suite, one run after another."),
    ] = None,
    tier: Annotated[
        str | None, Option(metavar="NAME", help="Serve only this tier of the suite.")
    ] = None,
    seeds: Annotated[
        str | None,
        Option(
            metavar="N|A-B",
            help="Serve a run on each of these seeds. Default: the suite's seeds, or else 0.",
        ),
    ] = None,
    out: OutputOption = None,
) -> None:
    """Let an MCP client run the greenhouse.

    The server communicates over stdio. The client can run one scenario, or a whole suite.
    """
    require_extra("mcp", "mcp")
    from ghnorth.experiments.bench import build_benchmark
    from ghnorth.experiments.builder import build_experiment
    from ghnorth.mcp_server import McpRunServer, serve_stdio

    if seeds and request.seeds:
        raise InputError("Pass --seed or --seeds, not both.")
    if suite and (request.scenarios or request.overrides):
        raise InputError("A suite fixes its scenarios. Remove --suite or the scenario's options.")
    request = request.with_options(suite=suite, seeds=seeds or request.seeds)
    if suite:
        experiment = build_benchmark(request)
    else:
        experiment = build_experiment(request.with_options(seeds=request.seeds or [0]))
    serve_stdio(McpRunServer(experiment, out, tier))


COMMANDS = (serve, mcp)
