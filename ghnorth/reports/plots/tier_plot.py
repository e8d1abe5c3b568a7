"""The plot of score by tier, with the gain from reading notes."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.axes import Axes

from ghnorth.reports.plots.figure_factory import (
    Chart,
    FigureFactory,
    Plot,
    describe_sample,
)
from ghnorth.results.analysis.leaderboard import Leaderboard
from ghnorth.results.analysis.statistics import SCORE_MARGIN
from ghnorth.results.results import Results

MAX_ENTRIES = 24
MIN_AXIS_SCORE = 40  # a wider range would hide the few points between the scripts
GAIN_COLOUR = "#fbe9c6"
TITLE = "Where is a script enough, and where does reading pay?"
CAPTION = (
    "Each controller's score in each tier, with its 95 % interval. The shaded band runs from the "
    "best script that reads no text to informed, which is given the facts in the notes: it is "
    f"what reading can gain. A score under {MIN_AXIS_SCORE} is drawn on the axis."
)


def build_tier_charts(results: Results) -> Iterator[Chart]:
    if (board := results.leaderboard) and board.ranked_entries:
        caption = CAPTION + describe_sample(results.groups, board.common_seeds)
        yield Chart("tiers", caption, partial(_draw_tiers, board.paired))


def _draw_tiers(board: Leaderboard, factory: FigureFactory) -> Plot:
    entries = [entry for entry in board.entries if entry.is_complete][:MAX_ENTRIES]
    styles = [factory.get_style(entry.controller) for entry in entries]
    legend = {entry.controller.title: style for entry, style in zip(entries, styles, strict=True)}
    plot, (axes,) = factory.create_figure(TITLE, legend, [""], 20)
    scores = [[e.get_tier_group(t).estimate_mean("score") for t in board.tiers] for e in entries]
    y_min = max(min(score.mean for row in scores for score in row) - 3, MIN_AXIS_SCORE)
    columns = np.arange(len(board.tiers))
    offsets = np.linspace(-0.4, 0.4, len(entries) + 2)[1:-1]
    for entry, style, row, offset in zip(entries, styles, scores, offsets, strict=True):
        mean, low, high = np.transpose([(score.mean, score.low, score.high) for score in row])
        xs = columns + offset
        axes.vlines(xs, low, high, color=style.color, lw=0.7, alpha=0.6)
        axes.plot(xs, np.maximum(mean, y_min), style.marker, color=style.color, clip_on=False)
        plot.record_data(
            controller=entry.name, tier=list(board.tiers), score=mean, low=low, high=high
        )
    labels = [t + _shade_reading_gain(axes, board, t, x) for x, t in enumerate(board.tiers)]
    axes.set_xticks(columns, labels)
    axes.tick_params(axis="x", length=0)
    axes.set(ylabel="score", ylim=(y_min, 101), xlim=(-0.5, len(columns) - 0.5))
    return plot


def _shade_reading_gain(axes: Axes, board: Leaderboard, tier: str, column: int) -> str:
    """Shade what `informed` gains over the best non-reader, and return the tick label's suffix."""
    if not (verdict := board.compare_informed(tier)):
        return ""
    start, end = (group.estimate_mean("score").mean for group in (verdict.against, verdict.group))
    if end - start < SCORE_MARGIN:
        return "\nreading gains\nnothing"
    axes.fill_between([column - 0.43, column + 0.43], start, end, color=GAIN_COLOUR, lw=0, zorder=0)
    return f"\nreading gains\n{end - start:.0f} points"
