"""Figure creation and styling. Matplotlib's constrained layout positions every element."""

import textwrap
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import lru_cache
from io import BytesIO
from itertools import islice
from math import ceil
from typing import Any

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.lines import Line2D
from matplotlib.textpath import text_to_path

from ghnorth.controllers.spec import ControllerSpec
from ghnorth.inputs.seeds import format_seeds
from ghnorth.reports.formatting import format_list, truncate_line
from ghnorth.reports.plots.line_styles import (
    LineStyle,
    assign_line_styles,
    format_family_title,
    get_line_style,
    group_by_label,
)
from ghnorth.results.analysis.groups import RunGroup

TEXT_COLOUR, MUTED_COLOUR, GRID_COLOUR = "#1f2a24", "#5c6862", "#e4e8e5"
# Width in inches and font size in points. The screen size is legible at a phone's width, so one
# image serves every device. The paper size is one column of a two-column page.
SCREEN_SIZE, PAPER_SIZE = (4.0, 9.0), (3.4, 7.0)
PNG_DPI = 160
MAX_LEGEND_ENTRIES = 24
MOCK_FOOTNOTE = "The stand-in is fixed rules, not a language model."
STYLE: dict[Any, Any] = {
    "text.parse_math": False,
    "text.usetex": False,
    "text.hinting": "no_hinting",  # faster, and the text has its measured width
    "text.color": TEXT_COLOUR,
    "axes.edgecolor": MUTED_COLOUR,
    "axes.labelcolor": MUTED_COLOUR,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.grid.axis": "y",
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "axes.titlelocation": "left",
    "axes.titlesize": "medium",
    "axes.titley": 1.0,  # a fixed position avoids measuring every tick
    "axes.titlepad": 4,
    "figure.constrained_layout.hspace": 0,
    "grid.color": GRID_COLOUR,
    "xtick.color": MUTED_COLOUR,
    "ytick.color": MUTED_COLOUR,
    "pdf.fonttype": 42,  # publishers reject the default, Type 3
    "svg.hashsalt": "ghnorth",
}


class Plot(Figure):
    """A figure that stores its font size and data, and displays in a notebook without pyplot."""

    def __init__(self, font_pt: float = 9, **options: Any) -> None:
        super().__init__(**options)
        self.font_pt = font_pt
        self.data: list[dict[str, Any]] = []

    def record_data(self, **columns: Any) -> None:
        """Store plotted values. A sequence is a column, and a scalar is broadcast to one."""
        self.data.append(columns)

    def draw(self, renderer: RendererBase) -> None:
        with _apply_style(self.font_pt):  # ticks are created at draw time
            super().draw(renderer)

    def encode_image(self, image_format: str = "png") -> bytes:
        buffer = BytesIO()
        with _apply_style(self.font_pt):
            if image_format == "png":  # `savefig` would draw the figure twice
                canvas: Any = FigureCanvasAgg(self)
                canvas.print_png(buffer, pil_kwargs={"compress_level": 3})
            else:
                date_key = "CreationDate" if image_format == "pdf" else "Date"
                self.savefig(buffer, format=image_format, metadata={date_key: None})
        return buffer.getvalue()

    def _repr_png_(self) -> tuple[bytes, dict[str, int]]:
        return self.encode_image(), {"width": round(120 * self.get_figwidth())}


class FigureFactory:
    """Creates the figures of one report, for a screen or for a paper."""

    def __init__(self, controllers: Sequence[ControllerSpec], for_paper: bool = False) -> None:
        self.for_paper = for_paper
        self.width_in, self.font_pt = PAPER_SIZE if for_paper else SCREEN_SIZE
        self.em_in = self.font_pt / 72
        self._has_mock = any(controller.model_source == "mock" for controller in controllers)
        self._styles = assign_line_styles(controllers, greyscale=for_paper)
        self._families = group_by_label(controllers)

    def get_style(self, controller: ControllerSpec) -> LineStyle:
        return get_line_style(self._styles, controller)

    def get_family_style(self, controller: ControllerSpec) -> LineStyle:
        return self.get_style(self._families.get(controller.label, [controller])[0])

    def build_family_legend(self, controllers: Sequence[ControllerSpec]) -> dict[str, LineStyle]:
        families = group_by_label(controllers).values()
        return {
            format_family_title(family): self.get_family_style(family[0]) for family in families
        }

    def measure_text_in(self, text: str) -> float:
        """Return the width of the longest line of `text`, in inches."""
        return max(map(_measure_line_em, text.split("\n"))) * self.em_in

    def wrap_text(self, text: str, width_fraction: float, max_lines: int = 1) -> str:
        """Wrap `text` to a fraction of the figure's width, eliding its middle if it is too long."""
        text = wrapped = truncate_line(text, 200)
        column_count, width_in = len(text), width_fraction * self.width_in
        while column_count > 4 and (excess := self.measure_text_in(wrapped) / width_in) > 1:
            column_count = max(min(column_count - 1, ceil(column_count / excess) + 2), 4)
            wrapped = _fill_lines(text, column_count, max_lines)
        return wrapped

    def create_figure(
        self,
        title: str,
        legend: dict[str, LineStyle],
        panel_titles: Sequence[str],
        height_em: float,
        column_count: int = 1,
    ) -> tuple[Plot, list[Axes]]:
        """Create rows of panels, each about `height_em` high with its ticks and labels.

        The `column_count` panels of a row share a title and a y axis. A figure for a paper has no
        `title`.
        """
        entries = list(islice(legend.items(), MAX_LEGEND_ENTRIES))
        labels = [self.wrap_text(label, 0.82, 4) for label, _ in entries]
        title = "" if self.for_paper else self.wrap_text(title, 0.74, 3)  # bold and larger
        titles = [self.wrap_text(text, 0.52, 3) for text in panel_titles]
        # The legend has two columns if they fit. Each column's handles and gaps take 4.5 em.
        halves = ["\n".join(half) for half in np.array_split(labels, 2)]
        has_two_columns = sum(map(self.measure_text_in, halves)) + 9 * self.em_in <= self.width_in
        texts = [title, *halves[: 2 - has_two_columns], *titles]
        line_count = sum(len(text.splitlines()) for text in texts) + self._has_mock
        height_in = (len(titles) * height_em + 1.5 * line_count + 1) * self.em_in
        plot = Plot(
            self.font_pt, figsize=(self.width_in, height_in), dpi=PNG_DPI, layout="constrained"
        )
        # Constrained layout overlaps a suptitle with an upper legend, so the legend has the title.
        plot.legend(
            [Line2D([], [], **style._asdict()) for _, style in entries],
            labels,
            title=title,
            title_fontproperties={"size": 10, "weight": "bold"},
            loc="outside upper left",
            alignment="left",
            ncols=1 + has_two_columns,
            frameon=False,
            borderpad=0.2,
            labelspacing=0.35,
            handlelength=2.6,
            columnspacing=1,
        )
        if self._has_mock:
            plot.supxlabel(MOCK_FOOTNOTE, size="small", color=MUTED_COLOUR)
        rows = plot.subplots(len(titles), column_count, sharey="row", squeeze=False)
        for row, text in zip(rows, titles, strict=True):
            row[0].set_title(text)
        for axes in plot.axes:
            axes.locator_params(nbins=4)
        return plot, plot.axes


@dataclass(frozen=True)
class Chart:
    """A plot's name and caption, and the function that draws it on demand."""

    name: str
    caption: str
    draw: Callable[[FigureFactory], Plot]
    is_in_report: bool = True  # if False, it is drawn only from Python and for a paper

    def create_plot(self, factory: FigureFactory) -> Plot:
        with _apply_style(factory.font_pt):
            return self.draw(factory)


def describe_sample(groups: Sequence[RunGroup], seeds: Sequence[int] = ()) -> str:
    """Return the caption sentence that names the scenarios of `groups`, and `seeds` or theirs."""
    seeds_text = format_seeds(sorted(seeds or {seed for group in groups for seed in group.seeds}))
    scenarios = format_list(group.scenario.name for group in groups)
    return f" Scenarios: {scenarios}. Seeds: {truncate_line(seeds_text, 120)}."


@lru_cache(maxsize=4096)
def _measure_line_em(line: str) -> float:
    with _apply_style(100):
        size = text_to_path.get_text_width_height_descent(line, FontProperties(size=100), False)
    return float(size[0]) / 100


def _fill_lines(text: str, column_count: int, max_lines: int) -> str:
    max_length = len(text)
    while len(lines := textwrap.wrap(truncate_line(text, max_length), column_count)) > max_lines:
        max_length = min(max_length - 1, column_count * max_lines)
    return "\n".join(lines)


@contextmanager
def _apply_style(font_pt: float) -> Iterator[None]:
    sizes: dict[Any, float] = {
        "font.size": font_pt,
        "lines.linewidth": font_pt / 7,
        "lines.markersize": font_pt / 2,
        "figure.constrained_layout.h_pad": font_pt / 180,
    }
    with rc_context(STYLE | sizes), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the glyph is drawn as a box
        yield
