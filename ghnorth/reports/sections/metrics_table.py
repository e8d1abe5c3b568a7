"""Formatting of the headline metrics table, shared by all output formats."""

from collections.abc import Callable, Iterator
from functools import partial
from math import isnan

from ghnorth.reports.document import Table
from ghnorth.reports.formatting import format_metric_label
from ghnorth.results.analysis.groups import RunGroup
from ghnorth.results.analysis.statistics import Estimate
from ghnorth.results.analysis.verdict import Verdict, filter_contestants
from ghnorth.results.metrics.definitions import HEADLINE_METRICS, METRICS
from ghnorth.results.results import Results
from ghnorth.text import format_count

MAX_TABLE_ROWS, MAX_VERDICTS = 60, 16


def format_estimate(estimate: Estimate, decimals: int = 0) -> str:
    """Format as `mean (low to high)`. Omit the interval if all seeds have equal values."""
    if not estimate.seeds:
        return "unknown"
    mean, low, high = (f"{x:z,.{decimals}f}" for x in (estimate.mean, estimate.low, estimate.high))
    return mean if isnan(estimate.high) or estimate.is_constant else f"{mean} ({low} to {high})"


def estimate_tokens(group: RunGroup) -> float:
    """Return the mean tokens of a run, in and out, or NaN if they are unknown."""
    return group.estimate_mean("tokens_in").mean + group.estimate_mean("tokens_out").mean


def format_number(value: float, format_spec: str = ",.0f") -> str:
    return "unknown" if isnan(value) else format(value, format_spec)


def build_cost_table(results: Results) -> Table | None:
    """Return each contestant's model cost beside its profit, if `results` has a token price."""
    if (price := results.token_price) is None:
        return None
    rows = []
    groups = results.overall_groups if results.leaderboard else results.groups
    has_scenario_names = len({group.scenario.digest for group in groups}) > 1
    for group in filter_contestants(groups)[:MAX_TABLE_ROWS]:
        tokens, profit = estimate_tokens(group), group.estimate_mean("profit").mean
        cost = price * tokens / 1e6
        rows.append(
            [
                group.controller.title + f" in {group.scenario.title}" * has_scenario_names,
                format_number(tokens),
                *(format_number(amount, "z,.3f") for amount in (cost, profit, profit - cost)),
            ]
        )
    caption = f"The mean run, at {price:g} per million tokens"
    if len(filter_contestants(groups)) > MAX_TABLE_ROWS:
        caption += f" (the first {MAX_TABLE_ROWS} rows; metrics.csv has every run's tokens)"
    return Table(caption, ["controller", "tokens", "model cost", "profit", "net profit"], rows)


def truncate_tables(
    scenarios: list[list[RunGroup]],
) -> tuple[list[tuple[str, list[RunGroup]]], int]:
    """Limit the tables of `scenarios` to `MAX_TABLE_ROWS` rows in total.

    Return each table's caption and groups, and the number of omitted rows.
    """
    tables, remaining_rows = [], MAX_TABLE_ROWS
    for groups in scenarios:
        if remaining_rows > 0:
            tables.append((format_caption(groups), groups[:remaining_rows]))
        remaining_rows -= len(groups)
    return tables, max(-remaining_rows, 0)


def sort_verdicts(verdicts: list[Verdict]) -> list[Verdict]:
    """Sort before/after verdicts first, and verdicts between built-in scripts last."""
    return sorted(verdicts, key=lambda verdict: (not verdict.names, is_between_scripts(verdict)))


def is_between_scripts(verdict: Verdict) -> bool:
    return all(g.controller.capabilities.is_baseline for g in (verdict.group, verdict.against))


def format_mean(group: RunGroup, metric: str) -> str:
    return format_estimate(group.estimate_mean(metric), METRICS[metric].decimals)


def format_worst(group: RunGroup, metric: str) -> str:
    return f"{group.find_worst_value(metric):z,.{METRICS[metric].decimals}f}"


def _iter_columns() -> Iterator[tuple[str, Callable[[RunGroup], str]]]:
    """Yield the table's columns: each headline metric, the worst stress, and last the score."""
    for name in (m.name for m in HEADLINE_METRICS if m.name not in ("zones_lost", "score")):
        yield format_metric_label(name), partial(format_mean, metric=name)
        if name == "stress_pct":
            yield "worst run", partial(format_worst, metric=name)
    # Significant digits, so that one loss in a hundred runs is not rounded away.
    yield (
        format_metric_label("zones_lost"),
        lambda group: f"{group.estimate_mean('zones_lost').mean:.2g}",
    )
    yield "score", lambda group: format_mean(group, "score") if group.has_score else "none"


COLUMN_FORMATTERS = dict(_iter_columns())
HEADINGS = ("controller", *COLUMN_FORMATTERS)


def format_row(group: RunGroup) -> list[str]:
    cells = (
        format_cell(group) if group.records else "failed"
        for format_cell in COLUMN_FORMATTERS.values()
    )
    return [group.controller.title, *cells]


def format_caption(groups: list[RunGroup]) -> str:
    """Return the table caption for `groups`, which belong to one scenario."""
    scenario = groups[0].scenario
    seed_count = len({seed for group in groups for seed in group.seeds})
    days, start = scenario.settings["days"], scenario.settings["start"]
    sample = (
        "1 seed" if seed_count == 1 else f"{seed_count} paired seeds, means with 95 % intervals"
    )
    return f"{scenario.title}: {format_count(days, 'day')} from {start}, {sample}"
