"""`report`: rebuild the report from stored results."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from ghnorth.cli.options import TokenPriceOption


class ReportStyle(StrEnum):
    SCREEN = "screen"
    PAPER = "paper"


def report(
    directories: Annotated[
        list[Path], typer.Argument(metavar="DIR...", help="Results directories.")
    ],
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="Where to write the report. Default: the results directory, or "
            "results/joined-HASH if you name several.",
        ),
    ] = None,
    style: Annotated[
        ReportStyle, typer.Option(help="`paper` adds PDF and SVG figures with their data.")
    ] = ReportStyle.SCREEN,
    against: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The controller that the others are compared with."),
    ] = None,
    token_price: TokenPriceOption = None,
) -> None:
    """Rebuild the report from stored results.

    If you name several directories, their runs are joined. If they contain different versions of a
    controller or a scenario, those versions are compared.
    """
    from ghnorth.reports.report import PAPER_DIRECTORY, write_tables_and_report
    from ghnorth.reports.terminal import create_console, print_results, print_text
    from ghnorth.results.joining import load_results
    from ghnorth.results.storage.report_directory import lock_report_directory, store_against

    with lock_report_directory(directories, out) as output_directory:
        results = load_results(directories, against)
        results.token_price = token_price
        if against and output_directory.resolve() == directories[0].resolve():
            store_against(output_directory, against)
        write_tables_and_report(results, output_directory, paper=style is ReportStyle.PAPER)
    console = create_console()
    print_results(console, results)
    if style is ReportStyle.PAPER:
        print_text(console, f"Figures: {output_directory / PAPER_DIRECTORY}", "bold")
    print_text(console, f"Report: {output_directory / 'report.html'}", "bold")
