"""The report's files: report.html, report.md, the plots, and figures for a paper."""

import csv
from collections import Counter
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TextIO

import numpy as np
from matplotlib.figure import Figure

from ghnorth.reports.document import Image, render_template
from ghnorth.reports.plots.figure_factory import Chart, FigureFactory, Plot
from ghnorth.reports.plots.grid_plots import build_sweep_charts
from ghnorth.reports.plots.ladder_plot import build_ladder_charts
from ghnorth.reports.plots.tier_plot import build_tier_charts
from ghnorth.reports.plots.time_plots import build_time_charts
from ghnorth.reports.plots.tradeoff_plot import build_tradeoff_charts
from ghnorth.reports.plots.verdict_plots import build_advantage_charts, build_winner_charts
from ghnorth.reports.sections.report_sections import ReportBuilder
from ghnorth.results.results import Results
from ghnorth.results.storage.outputs import open_output, read_manifest, remove_outputs, write_output
from ghnorth.results.storage.tables import write_tables
from ghnorth.text import escape_spreadsheet_cell, replace_unprintable

PLOTS_DIRECTORY, PAPER_DIRECTORY = "plots", "paper"
MAIN_CHARTS = ("tiers", "advantage", "winners", "ladder")  # shown with the conclusion
PAPER_SUFFIXES = ("pdf", "svg", "txt", "csv")


def write_tables_and_report(results: Results, directory: Path, paper: bool = False) -> None:
    """Write all files derived from `results` together, so that they are consistent."""
    write_tables(results, directory)
    write_report(results, directory, paper=paper)


def write_report(
    results: Results, directory: Path, title_prefix: str = "", paper: bool = False
) -> None:
    """Write the HTML and Markdown reports, and their plots.

    Also write figures for a paper if `paper` is true, or if `directory` already has some.
    """
    builder, factory = ReportBuilder(results), FigureFactory(results.experiment.controllers)
    main_images: list[Image] = []
    other_images: list[Image] = []
    for name, chart in _build_charts(builder).items():
        if chart.is_in_report:
            png = chart.create_plot(factory).encode_image()
            image = Image(f"{PLOTS_DIRECTORY}/{name}.png", chart.caption, png)
            (main_images if name in MAIN_CHARTS else other_images).append(image)
    images = main_images + other_images
    title = (
        f"{replace_unprintable(title_prefix)}: {builder.title}" if title_prefix else builder.title
    )
    blocks = builder.build_report(main_images, other_images)
    for image in images:
        write_output(directory, image.path, image.png)
    for name in ("report.html", "report.md"):
        write_output(directory, name, render_template(name, title=title, blocks=blocks))
    remove_outputs(directory, f"{PLOTS_DIRECTORY}/*", keep=[image.path for image in images])
    if paper or _has_paper_figures(directory):
        write_paper_figures(results, directory)


def build_figure_functions(results: Results) -> dict[str, Callable[[], Figure]]:
    """Return a function that draws each plot applicable to `results`, keyed by plot name."""
    factory = FigureFactory(results.experiment.controllers)
    return {
        name: partial(chart.create_plot, factory)
        for name, chart in _build_charts(ReportBuilder(results)).items()
    }


def write_paper_figures(results: Results, directory: Path) -> Path:
    """Write each plot as PDF and SVG, with its data and caption, and return their directory."""
    factory = FigureFactory(results.experiment.controllers, for_paper=True)
    charts = _build_charts(ReportBuilder(results))
    for name, chart in charts.items():
        plot = chart.create_plot(factory)
        for suffix in ("pdf", "svg"):
            write_output(directory, f"{PAPER_DIRECTORY}/{name}.{suffix}", plot.encode_image(suffix))
        write_output(
            directory, f"{PAPER_DIRECTORY}/{name}.txt", f"{replace_unprintable(chart.caption)}\n"
        )
        with open_output(directory, f"{PAPER_DIRECTORY}/{name}.csv") as file:
            _write_plot_data(plot, file)
    current_files = [
        f"{PAPER_DIRECTORY}/{name}.{suffix}" for name in charts for suffix in PAPER_SUFFIXES
    ]
    remove_outputs(directory, f"{PAPER_DIRECTORY}/*", keep=current_files)
    return directory / PAPER_DIRECTORY


def render_summary_html(results: Results) -> str:
    """Render the verdict, scores and caveats as an HTML fragment for a notebook."""
    return render_template("summary.html", blocks=ReportBuilder(results).build_summary())


def _build_charts(builder: ReportBuilder) -> dict[str, Chart]:
    """Return the charts by name. A second plot of a kind is numbered, as in `moisture-2`."""
    time_charts = [
        chart
        for selection in builder.selections
        for chart in build_time_charts(selection, len(builder.selections) == 1)
    ]
    charts = [
        *build_tier_charts(builder.results),
        *build_advantage_charts(builder.results),
        *build_winner_charts(builder.results.rankings),
        *build_ladder_charts(builder.results),
        *build_sweep_charts(builder.results),
        *(chart for chart in time_charts if chart.name != "turns"),
        *build_tradeoff_charts(builder.results),
        *(chart for chart in time_charts if chart.name == "turns"),
    ]
    counts: Counter[str] = Counter()
    by_name = {}
    for chart in charts:
        counts[chart.name] += 1
        number = counts[chart.name]
        by_name[f"{chart.name}-{number}" if number > 1 else chart.name] = chart
    return by_name


def _has_paper_figures(directory: Path) -> bool:
    """Return whether `directory` has a paper figure in its manifest, or one with all suffixes."""
    recorded = read_manifest(directory)
    return any(
        f"{PAPER_DIRECTORY}/{path.name}" in recorded
        or all(path.with_suffix(f".{suffix}").exists() for suffix in PAPER_SUFFIXES)
        for path in directory.glob(f"{PAPER_DIRECTORY}/*.*")
    )


def _write_plot_data(plot: Plot, file: TextIO) -> None:
    def format_cell(value: Any) -> Any:
        return (
            escape_spreadsheet_cell(value)
            if isinstance(value, str)
            else value
            if value == value
            else ""
        )

    names = list(dict.fromkeys(name for columns in plot.data for name in columns))
    writer = csv.writer(file, lineterminator="\n")
    writer.writerow(map(format_cell, names))
    for columns in plot.data:
        arrays = np.broadcast_arrays(*(np.atleast_1d(columns.get(name, "")) for name in names))
        writer.writerows(
            map(format_cell, row) for row in zip(*(a.tolist() for a in arrays), strict=True)
        )
