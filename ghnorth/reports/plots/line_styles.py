"""Line styles: each controller has one colour, marker and title throughout a report."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import cycle
from typing import NamedTuple

from ghnorth.controllers.spec import ControllerSpec
from ghnorth.inputs.digests import copy_with

# Okabe and Ito's palette for colour-blind readers, without yellow; then from Paul Tol's "muted".
DEFAULT_COLOURS = {
    "agent": "#0072b2",
    "cron": "#e69f00",
    "balance": "#009e73",
    "threshold": "#cc79a7",
    "oracle": "#333333",
}
OTHER_COLOURS = (
    "#d55e00",
    "#56b4e9",
    "#332288",
    "#999933",
    "#882255",
    "#44aa99",
    "#117733",
    "#aa4499",
    "#661100",
    "#888888",
    "#cc6677",
)
COLOURS = (*OTHER_COLOURS, *DEFAULT_COLOURS.values())
MARKERS = "os^Dv*<>phd"
DASHES = ((), (4, 1.5), (1, 1.2), (5, 1.2, 1, 1.2), (8, 2), (2, 2.5), (4, 1, 1, 1, 1, 1))


class LineStyle(NamedTuple):
    color: str
    marker: str
    dashes: tuple[float, ...]


BEST_SCRIPTS_STYLE = LineStyle("#1f2a24", "P", ())


def get_line_style(styles: dict[str, LineStyle], controller: ControllerSpec) -> LineStyle:
    """Return the style of `controller`. Only an average of best scripts is not in `styles`."""
    return styles.get(controller.digest, BEST_SCRIPTS_STYLE)


def assign_line_styles(
    controllers: Iterable[ControllerSpec], greyscale: bool = False
) -> dict[str, LineStyle]:
    """Return a line style for each controller, keyed by its digest.

    Variants get distinct colours, unless there are more variants than `COLOURS`.
    """
    families = group_by_label(controllers)
    label_by_kind = {variants[0].kind: label for label, variants in reversed(families.items())}
    label_by_kind |= {kind: kind for kind in DEFAULT_COLOURS if kind in families}
    defaults = {
        label_by_kind[kind]: colour
        for kind, colour in DEFAULT_COLOURS.items()
        if kind in label_by_kind
    }
    unused_colours = cycle(colour for colour in COLOURS if colour not in defaults.values())
    colours = {label: defaults.get(label) or next(unused_colours) for label in families}
    has_enough_colours = sum(map(len, families.values())) <= len(COLOURS)
    styles = {}
    for index, (label, variants) in enumerate(families.items()):
        for variant, controller in enumerate(variants):
            colour = next(unused_colours) if variant and has_enough_colours else colours[label]
            dashes = variant + (index if greyscale else 2 * controller.capabilities.is_reference)
            marker = MARKERS[(index + 5 * variant) % len(MARKERS)]
            styles[controller.digest] = LineStyle(colour, marker, DASHES[dashes % len(DASHES)])
    return styles


def group_by_label(controllers: Iterable[ControllerSpec]) -> dict[str, list[ControllerSpec]]:
    families: defaultdict[str, dict[str, ControllerSpec]] = defaultdict(dict)
    for controller in controllers:
        families[controller.label][controller.digest] = controller
    return {label: list(variants.values()) for label, variants in families.items()}


def format_family_title(variants: list[ControllerSpec]) -> str:
    """Return one title for `variants`, with their common settings and their models."""
    first = variants[0].varied
    shared = {k: v for k, v in first.items() if all(c.varied.get(k) == v for c in variants)}
    one_per_model = {controller.model: controller for controller in variants}.values()
    titles = (copy_with(c, varied=shared).title for c in one_per_model)
    return " / ".join(dict.fromkeys(titles))
