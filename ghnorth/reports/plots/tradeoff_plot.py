"""The plot of net water against stress."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.axes import Axes
from matplotlib.transforms import Bbox

from ghnorth.inputs.digests import format_varied_title
from ghnorth.reports.grid import find_pareto_front
from ghnorth.reports.plots.figure_factory import (
    MUTED_COLOUR,
    Chart,
    FigureFactory,
    Plot,
    describe_sample,
)
from ghnorth.reports.plots.grid_plots import AXIS_LABELS, record_means, start_y_axis_at_zero
from ghnorth.reports.plots.line_styles import COLOURS
from ghnorth.results.analysis.groups import RunGroup
from ghnorth.results.results import Results

MAX_PANELS, MAX_POINTS_WITH_BARS, MAX_SEED_DOTS = 4, 60, 600


def build_tradeoff_charts(results: Results) -> Iterator[Chart]:
    scored = [[group for group in groups if group.records] for groups in results.groups_by_scenario]
    scored = [groups for groups in scored if groups]
    indices = np.linspace(0, len(scored) - 1, min(MAX_PANELS, len(scored))).round()
    if selected := [scored[int(index)] for index in indices]:
        caption = (
            "Net water against stress: lower left is better. Markers are means; where there is "
            "room, bars are 95 % intervals and dots are single seeds. The grey line is the front, "
            "which joins the contestants that no other beats on both means."
        )
        if len(selected) < len(scored):
            caption += f" These are {len(selected)} of {len(scored):,} scenarios."
        caption += describe_sample([group for groups in selected for group in groups])
        draw = partial(_draw_tradeoff, selected)
        yield Chart("tradeoff", caption, draw, is_in_report=not results.leaderboard)


def _draw_tradeoff(scenarios: list[list[RunGroup]], factory: FigureFactory) -> Plot:
    controllers = [group.controller for groups in scenarios for group in groups]
    legend = {controller.title: factory.get_style(controller) for controller in controllers}
    by_family = len(legend) > len(COLOURS)
    legend = factory.build_family_legend(controllers) if by_family else legend
    height_em = 22 if len(scenarios) == 1 else 16
    titles = [groups[0].scenario.title for groups in scenarios]
    plot, panels = factory.create_figure("Water against stress", legend, titles, height_em)
    for axes, groups in zip(panels, scenarios, strict=True):
        means, points_by_style = {}, defaultdict(list)
        for group in groups:
            water, stress = group.estimate_mean("net_water_l"), group.estimate_mean("stress_pct")
            means[group] = water.mean, stress.mean
            style = (factory.get_family_style if by_family else factory.get_style)(group.controller)
            points_by_style[style].append(means[group])
            if len(groups) <= MAX_POINTS_WITH_BARS:
                bars_x = [water.low, water.high, np.nan, water.mean, water.mean]
                bars_y = [stress.mean, stress.mean, np.nan, stress.low, stress.high]
                axes.plot(bars_x, bars_y, color=style.color, lw=0.7, alpha=0.7)
            if len(groups) <= 8 and len(groups) * stress.seeds <= MAX_SEED_DOTS:
                seeds = [
                    list(group.get_values_by_seed(m).values())
                    for m in ("net_water_l", "stress_pct")
                ]
                axes.plot(*seeds, ".", color=style.color, alpha=0.4, mew=0, ms=6, zorder=1)
            record_means(plot, group, "net_water_l", "stress_pct")
        for index, (style, points) in enumerate(points_by_style.items()):
            # Hollow, and each larger than the last, so that ties stay visible.
            size = (7 + 1.6 * (index % 5)) * (0.65 if factory.for_paper else 1)
            xs, ys = np.transpose(points)
            axes.plot(
                xs, ys, style.marker, color=style.color, mfc="none", ms=size, mew=size**0.5 / 2
            )
        if front_points := [means[g] for g in find_pareto_front(groups, means.__getitem__)]:
            axes.plot(*np.transpose(front_points), color=MUTED_COLOUR, lw=2, alpha=0.45)
        axes.set(xlabel=AXIS_LABELS["net_water_l"], ylabel=AXIS_LABELS["stress_pct"])
        start_y_axis_at_zero(axes)
        if by_family and len(groups) <= MAX_POINTS_WITH_BARS:
            _label_variants(axes, means, factory)
    return plot


def _label_variants(
    axes: Axes, means: dict[RunGroup, tuple[float, float]], factory: FigureFactory
) -> None:
    """Label each variant, unless its label would overlap an earlier one."""
    axes.autoscale_view()
    boxes: list[Bbox] = []
    for group, point in means.items():
        if group.controller.varied:
            text = factory.wrap_text(
                format_varied_title("", group.controller.varied).strip(" []"), 0.38
            )
            side, align = (1, "left") if point[0] < np.mean(axes.get_xlim()) else (-1, "right")
            label = axes.annotate(
                text, point, (4 * side, 5), textcoords="offset points", ha=align, size="small"
            )
            if (box := label.get_window_extent().padded(4)).count_overlaps(boxes):
                label.remove()
            else:
                boxes.append(box)
