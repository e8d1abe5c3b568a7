"""Plots of means along the keys that a sweep varies: curves and heat maps."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import partial
from itertools import combinations, product
from math import isnan
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import Normalize

from ghnorth.inputs.digests import format_varied_title
from ghnorth.reports.formatting import format_metric_label
from ghnorth.reports.grid import (
    GridValue,
    describe_omitted,
    get_grid_axes,
    get_grid_point,
    group_by_controller,
    slice_grid,
    sort_values,
)
from ghnorth.reports.plots.cell_grid import (
    CellGrid,
    describe_unlabelled_rows,
    draw_cells,
    set_category_ticks,
)
from ghnorth.reports.plots.figure_factory import Chart, FigureFactory, Plot, describe_sample
from ghnorth.reports.plots.line_styles import format_family_title
from ghnorth.results.analysis.groups import RunGroup
from ghnorth.results.analysis.verdict import KEY_METRICS
from ghnorth.results.metrics.definitions import METRICS
from ghnorth.results.results import Results

MAX_SCENARIOS, MAX_PANELS, MAX_LINES, MAX_KEYS = 6, 6, 12, 4
AXIS_LABELS = {name: format_metric_label(name, "{} ({})") for name in KEY_METRICS}
CONSTANT_LINE_NOTE = "A controller that the setting does not touch is a level line with one marker."


def build_sweep_charts(results: Results) -> Iterator[Chart]:
    """For each scenario, yield heat maps of two crossed keys, and curves of the other keys."""
    by_name = defaultdict(list)
    for group in results.groups:
        if group.records:
            by_name[group.scenario.name].append(group)
    for name, groups in list(by_name.items())[:MAX_SCENARIOS]:
        values = get_grid_axes(groups)
        keys = sorted(values, key=lambda key: -len(values[key]))
        note = describe_omitted("scenarios", list(by_name)[MAX_SCENARIOS:])
        note += describe_omitted("keys", keys[MAX_KEYS:])
        keys = keys[:MAX_KEYS]
        crossed = next((pair for pair in combinations(keys, 2) if _are_crossed(groups, *pair)), ())
        key_sets: list[tuple[str, ...]] = [crossed, *((key,) for key in keys if key not in crossed)]
        for plot_keys in filter(None, key_sets):
            selected, fixed_values = slice_grid(groups, *plot_keys)
            if not get_grid_axes(selected):  # the keys are collinear, as in joined directories
                continue
            subtitle = f"by {' and '.join(plot_keys)}, in {format_varied_title(name, fixed_values)}"
            if len(plot_keys) > 1:
                yield from _build_heat_map_charts(selected, plot_keys, subtitle, note)
                continue
            lines = group_by_controller(selected)
            caption = f"Means with 95 % intervals {subtitle}. {CONSTANT_LINE_NOTE}"
            caption += describe_sample(selected) + note
            caption += _describe_omitted_controllers(lines[MAX_LINES:])
            draw = partial(
                _draw_curves, lines[:MAX_LINES], plot_keys[0], values, f"Means {subtitle}"
            )
            yield Chart("curves", caption, draw)


def _build_heat_map_charts(
    groups: list[RunGroup], keys: Sequence[str], subtitle: str, note: str
) -> Iterator[Chart]:
    groups = [group for group in groups if get_grid_point(group).keys() & set(keys)]
    values = [sort_values(get_grid_axes(groups)[key]) for key in keys]
    for metric in _select_metrics(groups):
        families = [
            family for family in group_by_controller(groups) if metric in _select_metrics(family)
        ]
        families.sort(key=lambda family: -len(family))
        title = f"Mean {AXIS_LABELS[metric]} {subtitle}"
        caption = f"{title}. Darker is more, and the panels share one scale."
        caption += describe_sample(groups) + note
        caption += describe_unlabelled_rows(len(values[1])) + _describe_omitted_controllers(
            families[MAX_PANELS:]
        )
        draw = partial(_draw_heat_maps, families[:MAX_PANELS], keys, values, metric, title)
        yield Chart("heatmap", caption, draw)


def _describe_omitted_controllers(families: list[list[RunGroup]]) -> str:
    return describe_omitted("controllers", [family[0].controller.label for family in families])


def _draw_curves(
    lines: list[list[RunGroup]],
    key: str,
    varied: dict[str, list[GridValue]],
    title: str,
    factory: FigureFactory,
) -> Plot:
    groups, values = [group for line in lines for group in line], sort_values(varied[key])
    is_numeric = not any(isinstance(value, str) for value in values)
    positions = {value: value if is_numeric else index for index, value in enumerate(values)}
    legend, metrics = (
        factory.build_family_legend([group.controller for group in groups]),
        _select_metrics(groups),
    )
    plot, panels = factory.create_figure(title, legend, [""] * len(metrics), 14)
    for index, line in enumerate(lines):
        group_by_cell = _index_by_cell(line, [key], [values])
        xs, style = (
            [positions[value] for (value,) in group_by_cell],
            factory.get_family_style(line[0].controller),
        )
        if not group_by_cell:  # in joined directories, a variant may lack `key`
            continue
        marker_step = 1 + len(xs) // 15 if key in get_grid_point(line[0]) else [index % len(xs)]
        for axes, metric in zip(panels, metrics, strict=True):
            estimates = [group.estimate_mean(metric) for group in group_by_cell.values()]
            mean, low, high = np.transpose([(e.mean, e.low, e.high) for e in estimates])
            axes.plot(xs, mean, **style._asdict(), markevery=marker_step)
            if is_numeric and len(xs) > 1:
                axes.fill_between(xs, low, high, color=style.color, alpha=0.11, lw=0)
            else:
                axes.vlines(xs, low, high, color=style.color, alpha=0.3, lw=4)
        for group in line:
            record_means(plot, group, *metrics)
    for axes, metric in zip(panels, metrics, strict=True):
        axes.set_ylabel(AXIS_LABELS[metric])
        axes.set_xlabel(factory.wrap_text(key, 0.75))
        if metric in ("stress_pct", "turns"):
            start_y_axis_at_zero(axes)
        if not is_numeric:
            set_category_ticks(factory, plot, axes, values, 0.78 * factory.width_in)
        elif len(values) <= 6 and np.diff(np.array(values)).min() > np.ptp(np.array(values)) / 9:
            axes.set_xticks(np.array(values))
    return plot


def _draw_heat_maps(
    families: list[list[RunGroup]],
    keys: Sequence[str],
    values: list[list[GridValue]],
    metric: str,
    title: str,
    factory: FigureFactory,
) -> Plot:
    xs, ys = values
    means = {group: group.estimate_mean(metric).mean for family in families for group in family}
    finite_means = [mean for mean in means.values() if not isnan(mean)]
    norm = Normalize(min(finite_means), max(*finite_means, min(finite_means) + 1))
    format_spec = f"z,.{METRICS[metric].decimals}f"
    titles = [format_family_title([group.controller for group in family]) for family in families]
    rows = [f"{keys[1].rpartition('.')[2]}={y}" for y in ys]
    grid = CellGrid(factory, title, {}, rows, keys[0], xs, titles)
    has_labels = grid.fits_in_cell([format(mean, format_spec) for mean in finite_means])
    for axes, family in zip(grid.panels, families, strict=True):
        group_by_cell = _index_by_cell(family, keys, values)
        cells = np.array(
            [
                [means[group_by_cell[x, y]] if (x, y) in group_by_cell else np.nan for x in xs]
                for y in ys
            ]
        )
        labels = [
            ((r, c), format(cells[r, c], format_spec)) for r, c in np.argwhere(~np.isnan(cells))
        ]
        mesh = draw_cells(axes, cells, labels if has_labels else [], cmap="Blues", norm=norm)
        for group in family:
            record_means(grid.plot, group, metric)
    if factory.for_paper or not has_labels:  # a figure for a paper has no title to name the metric
        grid.add_colour_bar(mesh, f"mean {AXIS_LABELS[metric]}")
    return grid.plot


def _are_crossed(groups: list[RunGroup], *keys: str) -> bool:
    """Whether some controller was run on a two-dimensional grid of `keys`."""
    for family in group_by_controller(slice_grid(groups, *keys)[0]):
        values = get_grid_axes(family)
        if all(key in values for key in keys) and len(family) > max(map(len, values.values())):
            return True
    return False


def _index_by_cell(
    family: list[RunGroup], keys: Sequence[str], values: list[list[GridValue]]
) -> dict[tuple[GridValue, ...], RunGroup]:
    """Return the group at each cell, in the order of `values`.

    A group to which a key does not apply fills the cells at all of that key's values.
    """
    applies = [any(key in get_grid_point(group) for group in family) for key in keys]
    by_point = {tuple(map(get_grid_point(group).get, keys)): group for group in family}
    return {
        cell: group
        for cell in product(*values)
        if (
            group := by_point.get(
                tuple(v if t else None for v, t in zip(cell, applies, strict=True))
            )
        )
    }


def _select_metrics(groups: list[RunGroup]) -> list[str]:
    return [
        m
        for m in AXIS_LABELS
        if m not in ("score", "turns") or any(g.sum_metric(m) for g in groups)
    ]


def record_means(plot: Plot, group: RunGroup, *metrics: str) -> None:
    names: dict[str, Any] = {"scenario": group.scenario.name, "controller": group.controller.title}
    for metric in metrics:
        estimate = asdict(group.estimate_mean(metric))
        plot.record_data(**names | get_grid_point(group) | {"metric": metric} | estimate)


def start_y_axis_at_zero(axes: Axes) -> None:
    """Set the y range to at least [0, 1], so that a negligible difference is not magnified."""
    top = max(axes.get_ylim()[1], 1)
    axes.set_ylim(-0.05 * top, top)
