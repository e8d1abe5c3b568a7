"""Leaderboard formatting, shared by the terminal and the report."""

from collections.abc import Iterator
from statistics import fmean

from ghnorth.reports.diagnostics.failures import FAILURE_TYPES, count_group_failures
from ghnorth.reports.document import DefinitionList, Table
from ghnorth.reports.sections.metrics_table import (
    MAX_VERDICTS,
    estimate_tokens,
    format_estimate,
    format_mean,
    format_number,
)
from ghnorth.results.analysis.groups import RunGroup
from ghnorth.results.analysis.leaderboard import Leaderboard
from ghnorth.results.analysis.ranking import describe_script_verdict, select_entrant_verdict
from ghnorth.results.analysis.verdict import (
    Verdict,
    filter_entrants,
    find_best_script,
    format_parts,
    is_non_reading_script,
)
from ghnorth.results.metrics.definitions import READING_ACCURACY
from ghnorth.results.metrics.score import LOST_POINT_METRICS
from ghnorth.results.results import Results

MAX_EXPLAINED_ENTRANTS = 12
TIER_MEANINGS = {
    "routine": "Only the weather changes, and nothing breaks.",
    "inference": "Faults and errors must be inferred from the sensors and the meters.",
    "judgement": "Only the grower's notes tell what is coming.",
}
LEADERBOARD_NOTE = (
    "Scores have 95 % intervals over seeds, and a point is 1 % of the crop's full value. Overall "
    "is the mean of the tiers. Turns and tokens are those of one run. References are told what "
    "the others must find out, so they are listed last. The order, the gains and the verdicts are "
    "paired by seed."
)


def build_headings(board: Leaderboard) -> list[str]:
    return ["controller", "overall", *board.tiers, "turns", "tokens"]


def build_rows(board: Leaderboard) -> list[tuple[RunGroup, list[str]]]:
    """Return each row's overall group and cells.

    The contestants and `board.best_script` are ordered by their lead. Unranked entries follow.
    """
    rows = [
        [entry.get_tier_group(), *map(entry.get_tier_group, board.tiers)]
        for entry in sorted(board.entries, key=lambda entry: not entry.is_ranked)
    ]
    script = board.best_script
    if script and all(row[0].controller.digest != script.controller.digest for row in rows):
        scripts = (find_best_script(board.get_ranked_groups(tier)) for tier in board.tiers)
        index = sum(Verdict(group, script).score.mean > 0 for group in board.get_ranked_groups())
        rows.insert(index, [script, *filter(None, scripts)])
    return [(row[0], _format_row(row)) for row in rows]


def build_reading_tables(board: Leaderboard) -> Iterator[Table]:
    """Yield the gain and accuracy of the possible readers, for each tier in which either exists."""
    entries = [e for e in board.ranked_entries if not is_non_reading_script(e.controller)]
    for tier in board.tiers:
        rows = []
        for entry in entries:
            group, gain_pct = entry.get_tier_group(tier), board.compute_gain_pct(entry, tier)
            has_readings = group.get_values_by_seed(READING_ACCURACY)
            cells = [
                "" if gain_pct is None else f"{gain_pct:z,.0f}",
                format_mean(group, READING_ACCURACY) if has_readings else "",
            ]
            if any(cells):
                rows.append([entry.controller.title, *cells])
        if rows and (reference := board.compare_informed(tier)):
            script, lead = reference.against.controller.title, reference.score.mean
            caption = (
                f"Reading the notes in {tier}: a gain of 0 is {script}, the best script that reads "
                f"none, and 100 is informed ({lead:+z.1f} points)"
            )
            yield Table(caption, ["controller", "gain, %", "read right, %"], rows)


def list_overall_verdicts(board: Leaderboard) -> list[str]:
    return [
        f"{verdict.headline}, {verdict.difference}. {verdict.seeds_hint}".strip()
        for verdict in board.verdicts[:MAX_VERDICTS]
    ]


def describe_tiers(results: Results, board: Leaderboard) -> Iterator[DefinitionList]:
    """Yield for each tier what to use, its meaning and scenarios, and each entrant's shortfall."""
    for tier, scenarios in board.tiers.items():
        groups = board.get_ranked_groups(tier)
        script = find_best_script(groups)
        names = ", ".join(scenario.name for scenario in scenarios)
        definitions = {"the tier": f"{TIER_MEANINGS[tier]} Scenarios: {names}."}
        for group in filter_entrants(groups)[:MAX_EXPLAINED_ENTRANTS]:
            if script:
                verdict = Verdict(group, script)
                definitions[group.controller.title] = _explain_verdict(results, board, verdict)
        title = f"{tier}: {_format_advice(groups, script)}"
        yield DefinitionList(title, definitions, is_collapsed=False)


def _format_advice(groups: list[RunGroup], script: RunGroup | None) -> str:
    if not script:
        return "there is no advice, because no script has finished."
    verdict = select_entrant_verdict(groups, script)
    if verdict and verdict.outcome == "better":
        return f"use {verdict.group.controller.title}, which {describe_script_verdict(verdict)}"
    suffix = ", which no entrant is shown to beat" if verdict else ""
    return f"use {script.controller.title}, the best script{suffix}."


def _explain_verdict(results: Results, board: Leaderboard, verdict: Verdict) -> str:
    """Split a tier's `verdict` into its parts, and add the entrant's accuracy and failures."""
    digests = {scenario.digest for scenario in board.tiers[verdict.group.scenario.name]}
    entrant_groups, script_groups = (
        [
            group
            for group in results.groups
            if group.scenario.digest in digests and group.controller is side.controller
        ]
        for side in (verdict.group, verdict.against)
    )
    pairs = list(map(Verdict, entrant_groups, script_groups))
    parts = {name: fmean(pair.parts[name].mean for pair in pairs) for name in LOST_POINT_METRICS}
    counts = zip(FAILURE_TYPES, count_group_failures(results, entrant_groups).values(), strict=True)
    failures = ", ".join(
        f"{failure.name} ({count:,} of {total:,} {failure.unit})"
        for failure, (count, total) in counts
        if count
    )
    is_model_idle = verdict.group.controller.model and not verdict.group.mean_turns
    sentences = [
        f"{verdict.outcome.capitalize()}, {verdict.difference}: {format_parts(parts)}.",
        _describe_accuracy(verdict),
        "Its model took no turn." if is_model_idle else failures and f"It {failures}.",
        verdict.seeds_hint,
    ]
    return " ".join(filter(None, sentences))


def _describe_accuracy(verdict: Verdict) -> str:
    if not (accuracy := verdict.group.estimate_mean(READING_ACCURACY)).seeds:
        return ""
    text = f"It read {accuracy.mean:.0f} % of the notes right"
    if (lead := verdict.group.estimate_difference(verdict.against, READING_ACCURACY)).seeds:
        text += f", and {verdict.against.controller.title} {accuracy.mean - lead.mean:z.0f} %"
    return f"{text}."


def _format_row(groups: list[RunGroup]) -> list[str]:
    """Format a row from its overall group, followed by its group in each tier."""
    overall = groups[0]
    scores = [
        format_estimate(group.estimate_mean("score"), 1) if group.records else "incomplete"
        for group in groups
    ]
    costs = (overall.estimate_mean("turns").mean, estimate_tokens(overall))
    cost_cells = (format_number(cost) if overall.records else "" for cost in costs)
    return [overall.controller.title, *scores, *cost_cells]
