"""Results as a grid of varied settings."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

from ghnorth.reports.formatting import format_list
from ghnorth.results.analysis.groups import RunGroup
from ghnorth.results.analysis.verdict import filter_contestants

GridValue = float | str


def get_grid_point(group: RunGroup) -> dict[str, GridValue]:
    """Return the value of each varied key that applies to `group`."""
    varied = group.scenario.varied | group.controller.varied
    return {key: _to_grid_value(value) for key, value in varied.items()}


def get_grid_axes(groups: Iterable[RunGroup]) -> dict[str, list[GridValue]]:
    """Return the values of each key that has more than one, in order of first appearance."""
    values: defaultdict[str, dict[GridValue, None]] = defaultdict(dict)
    for group in groups:
        for key, value in get_grid_point(group).items():
            values[key][value] = None
    return {key: list(distinct) for key, distinct in values.items() if len(distinct) > 1}


def sort_values(values: list[GridValue]) -> list[GridValue]:
    """Return the distinct `values`, sorted if all are numbers, otherwise in input order."""
    values = list(dict.fromkeys(values))
    return values if any(isinstance(value, str) for value in values) else sorted(values)


def group_by_controller(groups: list[RunGroup]) -> list[list[RunGroup]]:
    families = defaultdict(list)
    for group in groups:
        families[group.controller.label].append(group)
    return list(families.values())


def describe_omitted(plural_noun: str, names: list[str]) -> str:
    """Return a caption suffix that lists the omitted `names`, or an empty string for none."""
    if not names:
        return ""
    return (
        f" For lack of room, these {plural_noun} are only in the CSV files: {format_list(names)}."
    )


def slice_grid(groups: list[RunGroup], *keys: str) -> tuple[list[RunGroup], dict[str, GridValue]]:
    """Select the groups that differ only in `keys`, with every other key fixed at its first value.

    Return those groups and the fixed values.
    """
    fixed = {key: values[0] for key, values in get_grid_axes(groups).items() if key not in keys}
    return [
        g for g in groups if all(fixed.get(k, v) == v for k, v in get_grid_point(g).items())
    ], fixed


def find_pareto_front(
    groups: list[RunGroup], get_costs: Callable[[RunGroup], tuple[float, float]]
) -> list[RunGroup]:
    """Return the contestants that are not dominated in both costs, by ascending first cost."""
    means = {group: get_costs(group) for group in filter_contestants(groups)}
    front: list[RunGroup] = []
    for group in sorted(means, key=means.__getitem__):
        if not front or means[group][1] < means[front[-1]][1]:
            front.append(group)
    return front


def _to_grid_value(value: Any) -> GridValue:
    return value if type(value) in (int, float) else str(value)
