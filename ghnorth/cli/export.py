"""`export`: stored runs as conversations for fine-tuning."""

from math import isnan
from pathlib import Path
from typing import Annotated

import typer

from ghnorth.errors import InputError
from ghnorth.text import format_count


def export(
    directories: Annotated[
        list[Path], typer.Argument(metavar="DIR...", help="Results directories.")
    ],
    out: Annotated[Path, typer.Option(metavar="FILE.jsonl", help="The file to write.")],
    controllers: Annotated[
        list[str] | None,
        typer.Option(
            "--controller",
            "-c",
            metavar="NAME",
            help="A controller to export; repeat the option for several. "
            "Default: all that have a model.",
        ),
    ] = None,
    min_score: Annotated[
        float | None, typer.Option(metavar="X", help="Keep only runs with at least this score.")
    ] = None,
    native: Annotated[
        bool,
        typer.Option("--native", help="Write demonstrations as tool calls, not as JSON actions."),
    ] = False,
    notes: Annotated[
        bool, typer.Option("--notes", help="Write the runs' notes with their true readings.")
    ] = False,
) -> None:
    """Write conversations for fine-tuning, in OpenAI's chat format.

    If you name a script, as in `-c informed`, its rounds are written as demonstrations: agent
    conversations that make the script's calls.
    """
    from ghnorth.experiments.export import writer
    from ghnorth.reports.terminal import create_console, print_text
    from ghnorth.results.joining import load_results

    if min_score is not None and isnan(min_score):
        raise InputError("--min-score must be a number, got nan.")
    if notes and (controllers or min_score is not None or native):
        raise InputError("--notes depends on no controller: remove -c, --min-score and --native.")
    results = load_results(directories)
    if notes:
        summary = writer.export_notes(results, out)
    else:
        summary = writer.export_conversations(results, out, controllers or [], min_score, native)
    console = create_console()
    for warning in summary.warnings:
        print_text(console, warning, "yellow")
    print_text(
        console,
        f"Wrote {format_count(summary.conversation_count, 'conversation')} "
        f"from {format_count(summary.run_count, 'run')} to {out}",
    )
