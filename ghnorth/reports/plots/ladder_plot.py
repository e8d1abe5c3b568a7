"""The plot of score against turns and against tokens, with the Pareto front."""

from collections.abc import Iterator
from functools import partial
from math import isnan

import numpy as np
from matplotlib.axes import Axes

from ghnorth.reports.formatting import format_list
from ghnorth.reports.grid import find_pareto_front
from ghnorth.reports.plots.figure_factory import (
    MUTED_COLOUR,
    Chart,
    FigureFactory,
    Plot,
    describe_sample,
)
from ghnorth.reports.plots.line_styles import COLOURS, LineStyle
from ghnorth.reports.sections.metrics_table import estimate_tokens
from ghnorth.results.analysis.groups import RunGroup
from ghnorth.results.analysis.statistics import SCORE_MARGIN
from ghnorth.results.analysis.verdict import filter_contestants
from ghnorth.results.results import Results

TITLE = "What do turns and tokens buy?"
CAPTION = (
    "Mean score against the turns and the tokens of a run: upper left is better. Bars are 95 % "
    "intervals. The grey line joins the best trade-offs, so below it a controller is outscored "
    "by one that costs no more."
)


def build_ladder_charts(results: Results) -> Iterator[Chart]:
    if not any(group.sum_metric("turns") for group in results.groups):
        return
    contestants = filter_contestants(results.overall_groups)
    groups = [group for group in contestants if group.estimate_mean("turns").seeds]
    if not any(group.mean_turns for group in groups):
        return
    caption = CAPTION
    if len(results.groups_by_scenario) > 1:
        scope = "the later scenarios" if results.changes else "the scenarios"
        caption += f" Each point is a mean over {'the tiers' if results.leaderboard else scope}."
    if titles := format_list(g.controller.title for g in contestants if isnan(estimate_tokens(g))):
        caption += f" Unknown turns or tokens are not drawn: {titles}."
    seeds = results.leaderboard.common_seeds if results.leaderboard else []
    caption += describe_sample(results.groups, seeds)
    yield Chart("ladder", caption, partial(_draw_ladder, groups))


def _draw_ladder(groups: list[RunGroup], factory: FigureFactory) -> Plot:
    controllers = [group.controller for group in groups]
    by_family = len(groups) > len(COLOURS)
    get_style = factory.get_family_style if by_family else factory.get_style
    styles = {group: get_style(group.controller) for group in groups}
    legend = (
        factory.build_family_legend(controllers)
        if by_family
        else {group.controller.title: style for group, style in styles.items()}
    )
    plot, (turn_axes, token_axes) = factory.create_figure(TITLE, legend, [""], 19, column_count=2)
    _draw_panel(turn_axes, {group: group.mean_turns for group in groups}, styles)
    _draw_panel(token_axes, {group: estimate_tokens(group) / 1000 for group in groups}, styles)
    means = [group.estimate_mean("score").mean for group in groups]
    padding = max(0.15 * (max(means) - min(means)), SCORE_MARGIN)
    turn_axes.set(
        xlabel="turns", ylabel="score", ylim=(min(means) - padding, min(max(means) + padding, 100))
    )
    token_axes.set_xlabel("tokens (thousands)")
    for group in groups:
        score = group.estimate_mean("score")
        plot.record_data(
            controller=group.controller.title,
            turns=group.mean_turns,
            tokens=estimate_tokens(group),
            score=score.mean,
            low=score.low,
            high=score.high,
        )
    return plot


def _draw_panel(
    axes: Axes, costs: dict[RunGroup, float], styles: dict[RunGroup, LineStyle]
) -> None:
    scores = {group: group.estimate_mean("score") for group in costs if not isnan(costs[group])}
    x_max = 1.12 * max((costs[group] for group in scores), default=0) or 1
    axes.set_xlim(-0.1 * x_max, x_max)
    if front := find_pareto_front(list(scores), lambda group: (costs[group], -scores[group].mean)):
        points = [(costs[group], scores[group].mean) for group in front]
        points.append((x_max, points[-1][1]))
        axes.plot(*np.transpose(points), color=MUTED_COLOUR, lw=2, alpha=0.45)
    axes.vlines(
        [costs[group] for group in scores],
        [score.low for score in scores.values()],
        [score.high for score in scores.values()],
        colors=[styles[group].color for group in scores],
        lw=0.7,
        alpha=0.6,
    )
    for group, score in scores.items():
        style = styles[group]
        axes.plot(costs[group], score.mean, style.marker, color=style.color, clip_on=False)
