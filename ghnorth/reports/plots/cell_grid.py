"""Panels with categorical axes, whose height grows with the number of labelled rows."""

from collections.abc import Iterable, Sequence
from math import ceil
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import QuadMesh

from ghnorth.reports.grid import GridValue
from ghnorth.reports.plots.figure_factory import TEXT_COLOUR, FigureFactory, Plot
from ghnorth.reports.plots.line_styles import LineStyle

MAX_LABELLED_ROWS = 60
COLOUR_BAR_EM = 6


class CellGrid:
    """Panels in which the cell (column, row) has those coordinates, with row 0 at the top."""

    def __init__(
        self,
        factory: FigureFactory,
        title: str,
        legend: dict[str, LineStyle],
        rows: Sequence[str],
        x_label: str,
        columns: Sequence[GridValue] = (),
        panel_titles: Sequence[str] = ("",),
    ) -> None:
        indices = range(0, len(rows), ceil(len(rows) / MAX_LABELLED_ROWS))
        labels = [factory.wrap_text(rows[index], 0.42, 4) for index in indices]
        row_em = 1.7 + 1.05 * max(label.count("\n") for label in labels)
        height_em = max(len(labels), 2) * row_em + 5
        self.plot, self.panels = factory.create_figure(title, legend, panel_titles, height_em)
        width_in = factory.width_in - max(map(factory.measure_text_in, labels)) - 0.25
        self._factory = factory
        self._cell_in = width_in / max(len(columns), 1) if indices.step == 1 else 0
        for axes in self.panels:
            axes.grid(False)
            axes.spines[:].set_visible(False)
            axes.set_yticks(indices, labels)
            axes.set(ylim=(len(rows) - 0.5, -0.5), xlabel=factory.wrap_text(x_label, 0.55, 2))
            if columns:
                set_category_ticks(factory, self.plot, axes, columns, width_in)

    def fits_in_cell(self, texts: Sequence[str]) -> bool:
        return self._factory.measure_text_in(max(texts, key=len)) <= self._cell_in

    def add_colour_bar(self, mesh: QuadMesh, label: str, extend: str = "neither") -> None:
        height_in = self.plot.get_figheight() + COLOUR_BAR_EM * self._factory.em_in
        self.plot.set_figheight(height_in)
        self.plot.colorbar(
            mesh,
            ax=self.panels,
            location="bottom",
            pad=0.15 / height_in,
            label=label,
            extend=extend,
        ).ax.locator_params(nbins=4)


def draw_cells(
    axes: Axes, values: np.ndarray, labels: Iterable[tuple[tuple[int, int], str]], **options: Any
) -> QuadMesh:
    """Colour the cells by `values`, and draw each label at its (row, column)."""
    edges = (np.arange(count + 1) - 0.5 for count in (values.shape[1], values.shape[0]))
    mesh = axes.pcolormesh(*edges, values, ec="white", lw=min(8 / max(values.shape), 1), **options)
    for (row, column), text in labels:
        is_dark = np.mean(mesh.to_rgba(values[row, column])[:3]) < 0.55
        colour = "white" if is_dark else TEXT_COLOUR
        axes.text(column, row, text, c=colour, ha="center", va="center", size="small", clip_on=True)
    return mesh


def describe_unlabelled_rows(row_count: int) -> str:
    step = ceil(row_count / MAX_LABELLED_ROWS)
    return f" Of the {row_count:,} rows, one in {step} is named." if step > 1 else ""


def set_category_ticks(
    factory: FigureFactory, plot: Plot, axes: Axes, values: Sequence[GridValue], width_in: float
) -> None:
    """Label x positions 0, 1, ... Beyond `width_in`, rotate strings and subsample numbers."""
    labels = [factory.wrap_text(str(value), 0.38) for value in values]
    label_in = max(map(factory.measure_text_in, labels)) + 0.06
    is_rotated = label_in * len(labels) > width_in and any(isinstance(v, str) for v in values)
    step = ceil((1.3 * factory.em_in if is_rotated else label_in) * len(labels) / width_in)
    axes.set_xticks(range(0, len(labels), step), labels[::step], rotation=90 * is_rotated)
    axes.set_xlim(-0.5, len(labels) - 0.5)
    plot.set_figheight(plot.get_figheight() + label_in * is_rotated)
