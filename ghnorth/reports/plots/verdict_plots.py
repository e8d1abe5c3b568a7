"""Plots of verdicts across a sweep: the score against the best script, and the winners."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import partial

import numpy as np
from matplotlib.colors import to_rgba

from ghnorth.reports.grid import (
    GridValue,
    describe_omitted,
    get_grid_axes,
    get_grid_point,
    group_by_controller,
    sort_values,
)
from ghnorth.reports.plots.cell_grid import CellGrid, describe_unlabelled_rows, draw_cells
from ghnorth.reports.plots.figure_factory import (
    MUTED_COLOUR,
    TEXT_COLOUR,
    Chart,
    FigureFactory,
    Plot,
    describe_sample,
)
from ghnorth.reports.plots.line_styles import LineStyle, format_family_title
from ghnorth.results.analysis.ranking import WINNER_RULE, Ranking
from ghnorth.results.analysis.statistics import SCORE_MARGIN
from ghnorth.results.analysis.verdict import (
    Verdict,
    filter_contestants,
    find_best_script,
)
from ghnorth.results.results import Results

MAX_CONTROLLERS = 8
ADVANTAGE_LABEL = "score less the best script's"
OUTCOME_STYLES = {
    "better": LineStyle("#146c43", "^", (0, 1)),
    "worse": LineStyle("#a8321a", "v", (0, 1)),
    "no practical difference": LineStyle(MUTED_COLOUR, "s", (0, 1)),
    "cannot tell": LineStyle(MUTED_COLOUR, "x", (0, 1)),
}
OUTCOME_SYMBOLS = {"better": "▲", "worse": "▼", "no practical difference": "=", "cannot tell": "?"}


@dataclass(frozen=True)
class CellLayout:
    """Groups as grid cells: `key` determines the column, and the other differences the row."""

    key: str
    columns: list[GridValue]
    rows: list[str]
    cells: list[tuple[int, int]]  # each group's row and column

    @classmethod
    def from_points(
        cls, points: list[dict[str, GridValue]], names: list[str], key: str
    ) -> "CellLayout":
        """Lay out `points`, the values of the varied keys. `names` are their scenario names."""
        keys = dict.fromkeys(k for point in points for k in point if k != key)
        differing = [k for k in keys if len({point.get(k) for point in points}) > 1]
        labels = []
        for point, name in zip(points, names, strict=True):
            parts = [name] if len(set(names)) > 1 else []
            parts += [f"{k.rpartition('.')[2]}={point[k]}" for k in differing if k in point]
            labels.append(", ".join(parts) or name)
        values = [point.get(key, "not varied") for point in points]
        rows = {label: row for row, label in enumerate(dict.fromkeys(labels))}
        columns = {value: column for column, value in enumerate(sort_values(values))}
        cells = [(rows[label], columns[value]) for label, value in zip(labels, values, strict=True)]
        return cls(key, list(columns), list(rows), cells)


def build_advantage_charts(results: Results) -> Iterator[Chart]:
    """Yield a chart of each agent and custom controller against the best script.

    If there is none, yield one for each varied script.
    """
    scripts = {
        groups[0].scenario.digest: find_best_script(groups) for groups in results.groups_by_scenario
    }
    verdicts = {
        group: Verdict(group, script)
        for group in filter_contestants(results.groups)
        if group.has_score and (script := scripts[group.scenario.digest])
    }
    subjects = [group for group in verdicts if not group.controller.capabilities.is_baseline]
    subjects = subjects or [group for group in verdicts if group.controller.varied]
    subjects = [group for group in subjects if verdicts[group].score.seeds]
    families = [family for family in group_by_controller(subjects) if len(family) > 1]
    titles = [format_family_title([group.controller for group in family]) for family in families]
    note = describe_omitted("controllers", titles[MAX_CONTROLLERS:])
    for family, name in zip(families[:MAX_CONTROLLERS], titles, strict=False):
        family_verdicts, title = (
            [verdicts[group] for group in family],
            f"{name} against the best script",
        )
        baselines = ", ".join(
            dict.fromkeys(verdict.against.controller.label for verdict in family_verdicts)
        )
        caption = (
            f"The score of {name}, less that of the best script in each scenario ({baselines})."
        )
        points, names = list(map(get_grid_point, family)), [group.scenario.name for group in family]
        layout = CellLayout.from_points(points, names, _select_column_key(get_grid_axes(family)))
        if len(layout.rows) > 1 and len(layout.columns) > 1:
            caption += " Blue is ahead, and red is behind. Where there is room, a sign gives the "
            caption += (
                f"verdict: {', '.join(f'{s} {outcome}' for outcome, s in OUTCOME_SYMBOLS.items())}."
            )
            draw = partial(_draw_advantage_grid, family_verdicts, layout, title)
        else:
            caption += " Bars are 95 % intervals, and the grey band is the margin of 1 point."
            if any(isinstance(value, str) for value in layout.columns):
                layout = CellLayout.from_points(points, names, "")
            draw = partial(_draw_advantage_bars, family_verdicts, layout, title)
        caption += describe_sample(family)
        caption += describe_unlabelled_rows(len(layout.rows)) + note
        yield Chart("advantage", caption, draw, is_in_report=not results.leaderboard)


def build_winner_charts(rankings: list[Ranking]) -> Iterator[Chart]:
    scenarios = [ranking.leader.scenario for ranking in rankings]
    values = get_grid_axes(ranking.leader for ranking in rankings)
    values = {k: v for k, v in values.items() if any(k in spec.varied for spec in scenarios)}
    if values:
        points = [
            {k: v for k, v in get_grid_point(ranking.leader).items() if k in values}
            for ranking in rankings
        ]
        layout = CellLayout.from_points(
            points, [spec.name for spec in scenarios], _select_column_key(values)
        )
        yield Chart(
            "winners",
            f"Who wins where. {WINNER_RULE} A strong cell with a filled marker shows a winner, "
            "and a pale one with a hollow marker shows a leader that does not win."
            + describe_sample([ranking.leader for ranking in rankings])
            + describe_unlabelled_rows(len(layout.rows)),
            partial(_draw_winners, rankings, layout),
        )


def _select_column_key(values: dict[str, list[GridValue]]) -> str:
    """Return the key with most values, preferring numeric keys for their shorter labels."""
    return max(
        values, key=lambda key: (str not in map(type, values[key]), len(values[key])), default=""
    )


def _draw_advantage_bars(
    verdicts: list[Verdict], layout: CellLayout, title: str, factory: FigureFactory
) -> Plot:
    """Draw intervals as bars: vertical for a numeric `layout.key`, otherwise horizontal."""
    outcomes: list[str] = [verdict.outcome for verdict in verdicts]
    legend: dict[str, LineStyle] = {
        outcome: style for outcome, style in OUTCOME_STYLES.items() if outcome in outcomes
    }
    mean, low, high = np.transpose([(v.score.mean, v.score.low, v.score.high) for v in verdicts])
    if layout.key:
        plot, (axes,) = factory.create_figure(title, legend, [""], 20)
        xs, ys = np.array([layout.columns[column] for _, column in layout.cells]), mean
        axes.axhspan(-SCORE_MARGIN, SCORE_MARGIN, color=MUTED_COLOUR, alpha=0.15, lw=0)
        axes.axhline(0, color=TEXT_COLOUR, lw=0.6)
        axes.vlines(xs, low, high, color=MUTED_COLOUR, alpha=0.6)
        axes.plot(np.sort(xs), ys[xs.argsort()], color=MUTED_COLOUR, lw=0.7)
        axes.set(xlabel=factory.wrap_text(layout.key, 0.75), ylabel=ADVANTAGE_LABEL)
    else:
        grid = CellGrid(factory, title, legend, layout.rows, ADVANTAGE_LABEL)
        plot, (axes,) = grid.plot, grid.panels
        xs, ys = mean, np.array([row for row, _ in layout.cells])
        axes.axvspan(-SCORE_MARGIN, SCORE_MARGIN, color=MUTED_COLOUR, alpha=0.15, lw=0)
        axes.axvline(0, color=TEXT_COLOUR, lw=0.6)
        axes.hlines(ys, low, high, color=MUTED_COLOUR, alpha=0.6)
    for outcome, style in legend.items():
        mask = np.array(outcomes) == outcome
        axes.plot(xs[mask], ys[mask], style.marker, color=style.color, ms=0.75 * factory.font_pt)
    _record_verdicts(plot, verdicts)
    return plot


def _draw_advantage_grid(
    verdicts: list[Verdict], layout: CellLayout, title: str, factory: FigureFactory
) -> Plot:
    grid = CellGrid(factory, title, {}, layout.rows, layout.key, layout.columns)
    means = np.full((len(layout.rows), len(layout.columns)), np.nan)
    for verdict, cell in zip(verdicts, layout.cells, strict=True):
        means[cell] = verdict.score.mean
    # The colour range is capped at 20 points, so that one outlier does not flatten the rest.
    limit = float(np.clip(np.nanmax(abs(means)), 2 * SCORE_MARGIN, 20))
    symbols = [OUTCOME_SYMBOLS[verdict.outcome] for verdict in verdicts]
    labels = [f"{v.score.mean:+z.1f} {symbol}" for v, symbol in zip(verdicts, symbols, strict=True)]
    texts = next((texts for texts in (labels, symbols) if grid.fits_in_cell(texts)), [])
    cell_labels = zip(layout.cells, texts, strict=False)
    mesh = draw_cells(grid.panels[0], means, cell_labels, cmap="RdBu", vmin=-limit, vmax=limit)
    grid.add_colour_bar(mesh, ADVANTAGE_LABEL, extend="both")
    _record_verdicts(grid.plot, verdicts)
    return grid.plot


def _draw_winners(rankings: list[Ranking], layout: CellLayout, factory: FigureFactory) -> Plot:
    legend = factory.build_family_legend([ranking.leader.controller for ranking in rankings])
    grid = CellGrid(factory, "Who wins where", legend, layout.rows, layout.key, layout.columns)
    plot, (axes,) = grid.plot, grid.panels
    rows, columns = len(layout.rows), len(layout.columns)
    cells, points_by_marker = np.zeros((rows, columns, 4)), defaultdict(list)
    for ranking, (row, column) in zip(rankings, layout.cells, strict=True):
        group, has_winner = ranking.leader, bool(ranking.winner)
        style = factory.get_family_style(group.controller)
        cells[row, column] = to_rgba(style.color, 0.7 if has_winner else 0.25)
        points_by_marker[style.marker, TEXT_COLOUR if has_winner else "none"].append((column, row))
        plot.record_data(
            scenario=group.scenario.title, leader=group.controller.title, wins=has_winner
        )
    size = min(6, 20 * factory.width_in / columns, 30 * plot.get_figheight() / rows)
    draw_cells(axes, cells, [])
    for (marker, fill_colour), points in points_by_marker.items():
        axes.plot(
            *np.transpose(points), marker, mec=TEXT_COLOUR, mfc=fill_colour, ms=size, mew=size / 9
        )
    return plot


def _record_verdicts(plot: Plot, verdicts: list[Verdict]) -> None:
    for verdict in verdicts:
        group = verdict.group
        names = {"scenario": group.scenario.name, "controller": group.controller.title}
        names["against"] = verdict.against.controller.title
        plot.record_data(
            **names | get_grid_point(group) | asdict(verdict.score), verdict=verdict.outcome
        )
