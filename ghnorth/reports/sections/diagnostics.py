"""The "Why" section of a report: profit breakdown, failure counts and the costliest rounds."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from ghnorth.reports.diagnostics.failures import (
    FAILURE_TYPES,
    MAX_COUNTED_RUNS,
    count_group_failures,
)
from ghnorth.reports.diagnostics.run_selection import RunSelection, get_traced_records
from ghnorth.reports.document import Block, Cell, DefinitionList, Paragraph, Row, Table, TraceViewer
from ghnorth.reports.formatting import truncate_text
from ghnorth.reports.plots.line_styles import LineStyle
from ghnorth.reports.sections.rounds import analyze_rounds
from ghnorth.results.analysis.groups import RunGroup
from ghnorth.results.results import Results

MAX_DIAGNOSED_MODELS = 12  # rows of the failure table
COST_HEADINGS = {
    "spoiled_value": "spoiled crop",
    "water_cost": "net water",
    "call_out_cost": "call-outs",
}


def build_diagnostics(
    results: Results,
    selections: list[RunSelection],
    styles: dict[str, LineStyle],
    build_cell: Callable[[RunGroup], Cell],
) -> Iterator[Block]:
    if not selections:
        if any(group.records for group in results.groups):
            yield Paragraph(
                "Sweeps and the benchmark keep no traces of built-in scripts. The replay command "
                "simulates any of these runs again, and compare draws the plots over time."
            )
        return
    yield from _build_profit_table(
        [group for selection in selections for group in selection.groups], build_cell
    )
    yield from _build_failure_table(results, styles)
    costly_rounds, viewer_data = analyze_rounds(results, selections, styles)
    if costly_rounds:
        yield Paragraph(
            "For each kind of cost, these are the worst rounds of each contestant's worst run. A "
            "round is charged with what follows it up to the next round, and with any later harm "
            "that came of a note that it ignored."
        )
        rows: list[Row] = []
        for costly_round in costly_rounds:
            link, cost = (
                Cell(costly_round.label, anchor=costly_round.anchor),
                f"{costly_round.cost}. {costly_round.cause}",
            )
            cost = cost[0].upper() + cost[1:].rstrip()
            rows.append(
                [
                    build_cell(costly_round.group),
                    link,
                    cost,
                    truncate_text(costly_round.actions, 400),
                ]
            )
        yield Table("", ["controller", "round", "cost and cause", "what it did"], rows, 4)
    else:
        yield Paragraph("No round lost any crop or water, and none was left unfinished.")
    yield TraceViewer(viewer_data)


def _build_profit_table(
    groups: list[RunGroup], build_cell: Callable[[RunGroup], Cell]
) -> Iterator[Block]:
    rows: list[Row] = []
    for group in (group for group in groups if group.get_values_by_seed("profit")):
        means = {
            m: group.estimate_mean(m).mean
            for m in ("yield_pct", "crop_value", *COST_HEADINGS, "profit")
        }
        gross_value = means["crop_value"] + means["spoiled_value"]
        amounts = [gross_value, *(-means[m] for m in COST_HEADINGS), means["profit"]]
        rows.append(
            [build_cell(group), f"{means['yield_pct']:.1f}", *(f"{x:z,.1f}" for x in amounts)]
        )
    if rows:
        headings = ["controller", "yield, %", "crop grown", *COST_HEADINGS.values(), "profit"]
        yield Table("Where the profit went, as a mean over the seeds", headings, rows)


def _build_failure_table(results: Results, styles: dict[str, LineStyle]) -> Iterator[Block]:
    groups_by_row: defaultdict[tuple[str, str], list[RunGroup]] = defaultdict(list)
    for group in results.groups:
        controller = group.controller
        if (controller.model or controller.capabilities.is_external) and get_traced_records(group):
            groups_by_row[controller.digest, results.side_suffixes.get(group, "")].append(group)
    if not groups_by_row:
        return
    rows: list[Row] = []
    for (digest, suffix), groups in list(groups_by_row.items())[:MAX_DIAGNOSED_MODELS]:
        counts = count_group_failures(results, groups).values()
        cells = (f"{failures:,} of {total:,}" if total else "·" for failures, total in counts)
        rows.append([Cell(groups[0].controller.title + suffix, styles[digest].color), *cells])
    caption = "Kinds of failure, counted in the traces of all scenarios"
    run_counts = (sum(len(g.records) for g in groups) for groups in groups_by_row.values())
    if len(groups_by_row) > MAX_DIAGNOSED_MODELS or max(run_counts) > MAX_COUNTED_RUNS:
        caption += (
            f", for the first {MAX_DIAGNOSED_MODELS} models "
            f"and up to {MAX_COUNTED_RUNS} runs of each"
        )
    headings = [f"{failure.name} ({failure.unit})" for failure in FAILURE_TYPES]
    yield Table(caption, ["controller", *headings], rows)
    yield DefinitionList(
        "What each kind of failure means",
        {failure.name: failure.description for failure in FAILURE_TYPES},
    )
