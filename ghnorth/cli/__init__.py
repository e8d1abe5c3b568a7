"""The command line. Commands import their dependencies lazily, so that `--help` is fast."""

import gc
import sys
from typing import Annotated

import typer

from ghnorth import GC_THRESHOLD, __version__
from ghnorth.cli import bench, doctor, export, grading, replay, report, run, scenarios, serve, tune
from ghnorth.errors import InputError, ServerError
from ghnorth.text import configure_utf8_output, replace_unprintable

app = typer.Typer(
    help="Should this greenhouse be run by an agent or by a script? Start with `ghnorth compare`.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for command in (
    run.compare,
    run.run,
    run.sweep,
    bench.bench,
    tune.tune,
    report.report,
    replay.replay,
    export.export,
    *grading.COMMANDS,
    scenarios.scenarios,
    doctor.doctor,
    *serve.COMMANDS,
):
    app.command()(command)


@app.callback(invoke_without_command=True)
def _print_version(
    version: Annotated[bool, typer.Option("--version", help="Show ghnorth's version.")] = False,
) -> None:
    if version:
        print(f"ghnorth {__version__}")
        raise typer.Exit


def main() -> None:
    gc.set_threshold(GC_THRESHOLD)
    configure_utf8_output()
    try:
        app()
    except (InputError, ServerError, OSError) as error:
        print(f"Error: {replace_unprintable(str(error))}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
