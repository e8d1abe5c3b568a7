"""The costliest rounds of a report, and the data for its trace viewer."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from heapq import nlargest
from typing import Any

from ghnorth.controllers.spec import ControllerSpec
from ghnorth.reports.diagnostics.loss_attribution import LOSS_ATTRIBUTORS
from ghnorth.reports.diagnostics.run_selection import (
    RunSelection,
    TracedRun,
    get_runs_for_seed,
    get_traced_records,
)
from ghnorth.reports.event_text import format_clock_time, format_event, summarize_actions
from ghnorth.reports.formatting import truncate_text
from ghnorth.reports.plots.line_styles import LineStyle
from ghnorth.results.analysis.groups import RunGroup
from ghnorth.results.results import Results
from ghnorth.text import replace_unprintable
from ghnorth.trace import Call, Event, Proposal, RoundEnded, RoundStarted, Turn
from ghnorth_sim.clock import DAY_MINUTES

MAX_TRACE_CHARACTERS = 1_500_000  # per page; days with costly rounds may exceed it
MAX_ROUND_LINES, MAX_LINE_CHARACTERS = 100, 2000  # per round
MIN_REPORTED_LOSS = 0.05  # points, litres or money per run; the tables round less to zero


@dataclass(frozen=True, slots=True)
class CostlyRound:
    sort_key: tuple[int, float]
    group: RunGroup
    label: str
    cost: str
    cause: str
    actions: str
    anchor: str


def analyze_rounds(
    results: Results, selections: list[RunSelection], styles: dict[str, LineStyle]
) -> tuple[list[CostlyRound], dict[str, Any]]:
    """Return the costliest rounds of each contestant's worst runs, and the trace viewer's data."""
    groups = [group for selection in selections for group in selection.groups]
    contestants = [
        group for group in groups if not group.controller.capabilities.is_reference
    ] or groups
    plotted_runs = {(selection.runs[0].record.key.seed, 0) for selection in selections}
    targets_by_run: dict[tuple[int, int], list[tuple[str, RunGroup]]] = {
        run: [] for run in plotted_runs
    }
    max_losses = max(1, 4 // len(contestants))
    for metric in LOSS_ATTRIBUTORS:
        for group in contestants:
            worst_record = max(
                get_traced_records(group), key=lambda record: record.metrics.get(metric, 0)
            )
            if worst_record.metrics.get(metric, 0) >= MIN_REPORTED_LOSS:
                targets_by_run.setdefault(
                    (worst_record.key.seed, worst_record.key.repeat), []
                ).append((metric, group))

    costly_rounds = []
    samples: list[dict[str, Any]] = []
    for (seed, repeat), targets in sorted(targets_by_run.items()):  # one seed in memory at a time
        runs = {run.group: run for run in get_runs_for_seed(results, groups, seed, repeat)}
        sample_name, required_days = (
            f"seed {seed}, repeat {repeat}" if repeat else f"seed {seed}",
            [],
        )
        for metric, group in targets:
            losses = nlargest(
                max_losses, LOSS_ATTRIBUTORS[metric](runs[group]), lambda loss: loss.magnitude
            )
            for (index, cause), magnitude, cost in losses:
                start, events = runs[group].rounds[index]
                required_days.append(_get_day(start))
                anchor = (
                    f"trace-{len(samples)}-{groups.index(group)}-{required_days[-1]}-{start.round}"
                )
                label = f"{sample_name}, {format_clock_time(start.minute)}"
                sort_key = list(LOSS_ATTRIBUTORS).index(metric), -magnitude
                actions = summarize_actions(events)
                costly_rounds.append(
                    CostlyRound(sort_key, group, label, cost, cause, actions, anchor)
                )
        if not required_days and (seed, repeat) not in plotted_runs:
            continue
        run_by_track = {groups.index(group): run for group, run in runs.items()}
        paths = {track: run.trace_path for track, run in run_by_track.items()}
        character_budget = MAX_TRACE_CHARACTERS // len(targets_by_run)
        samples.append(
            {
                "name": sample_name,
                "paths": paths,
                "days": _build_day_payloads(run_by_track, required_days, character_budget),
            }
        )

    costly_rounds.sort(key=lambda costly_round: costly_round.sort_key)
    tracks = [
        {
            "title": g.controller.title + (f" in {g.scenario.title}" if selections[1:] else ""),
            "colour": styles[g.controller.digest].color,
            "hasModel": g.controller.model is not None,
        }
        for g in groups
    ]
    return costly_rounds, {"tracks": tracks, "samples": samples}


def build_review_package(proposal: Proposal) -> dict[str, str]:
    """Return the information that a reviewer of `proposal` receives, keyed by label."""
    plan = dict(proposal.plan or {"plan": "none that could be used"})
    definitions = {
        key.replace("_", " ").capitalize(): _format_value(value) for key, value in plan.items()
    }
    definitions |= {f"Guidance on {topic}": note for topic, note in proposal.guidance.items()}
    definitions |= {f"The {proposal.role}": proposal.decision, "Draft note": proposal.draft_note}
    return {
        name: truncate_text(text, MAX_LINE_CHARACTERS) for name, text in definitions.items() if text
    }


def _format_value(value: Any) -> str:
    if isinstance(value, list):
        return "; ".join(map(_format_value, value)) or "none"
    if isinstance(value, dict):
        return ", ".join(f"{key} {_format_value(item)}" for key, item in value.items())
    return f"{value:g}" if isinstance(value, float) else str(value)


def _build_day_payloads(
    runs: dict[int, TracedRun], required_days: list[int], character_budget: int
) -> dict[int, Any]:
    """Return the viewer's round payloads by day and track.

    Include all `required_days`, then the nearest other days until `character_budget` is used up.
    """
    indices: defaultdict[int, defaultdict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for track, run in runs.items():
        for index, (start, _) in enumerate(run.rounds):
            indices[_get_day(start)][track].append(index)
    days = {}
    for day in sorted(
        indices, key=lambda day: min(abs(day - required) for required in required_days or [1])
    ):
        if character_budget < 0 and day not in required_days:
            break
        days[day] = {
            track: [_build_round_payload(runs[track], i) for i in round_indices]
            for track, round_indices in indices[day].items()
        }
        character_budget -= len(json.dumps(days[day]))
    return days


def _build_round_payload(run: TracedRun, index: int) -> dict[str, Any]:
    (start, events), series = run.rounds[index], run.series
    readings = find_observed_readings(events, run.group.controller)
    ending = next((format_event(event) for event in events if isinstance(event, RoundEnded)), None)
    lines = list(
        _format_event_lines([start, *(e for e in events if not isinstance(e, RoundEnded))])
    )
    return {
        "number": start.round,
        "time": format_clock_time(start.minute),
        "trueMoisture": start.true_moisture_pct,
        "readings": [readings.get(str(zone)) for zone in run.group.scenario.scenario.zone_numbers],
        "answer": ending
        and [ending.style, ending.label, truncate_text(ending.text, MAX_LINE_CHARACTERS)],
        "actions": summarize_actions(events),
        "cost": f"{series.round_water_l[index]:,.0f} L drawn, "
        f"{series.round_drainage_l[index]:z,.0f} L drained, "
        f"{series.round_stress_pct[index]:z.2f} points of stress",
        "lines": lines,
    }


def find_observed_readings(
    events: list[Event], controller: ControllerSpec
) -> dict[str, float | None]:
    """Return each zone's reading in `events` that a script read or that was sent to a model."""
    readings: dict[str, float | None] = {}
    for index, call in enumerate(events):
        if not isinstance(call, Call) or call.by != "controller":
            continue
        if (call.name, call.status) == ("read_moisture", "done"):
            sent_text = _join_sent_messages(events[index:])
            if not controller.model or call.text in sent_text:
                readings |= call.result
            elif controller.kind == "own-loop":  # a custom loop formats the readings itself
                numbers = set(map(float, re.findall(r"\d+(?:\.\d+)?", sent_text)))
                readings |= {zone: pct for zone, pct in call.result.items() if pct in numbers}
    return readings


def _join_sent_messages(events: list[Event]) -> str:
    turns = (e for e in events if isinstance(e, Turn) and e.reply.finish != "context_full")
    return "\n".join(message["content"] for turn in turns for message in turn.sent)


def _format_event_lines(events: list[Event]) -> Iterator[tuple[str, str, str]]:
    for event in events[:MAX_ROUND_LINES]:
        if isinstance(event, Proposal):
            package = "\n".join(
                f"{name}: {text}" for name, text in build_review_package(event).items()
            )
            yield "held", "review package", replace_unprintable(package)
        else:
            style, label, text = format_event(event)
            yield (
                style,
                truncate_text(label, MAX_LINE_CHARACTERS),
                truncate_text(text, MAX_LINE_CHARACTERS),
            )
    if len(events) > MAX_ROUND_LINES:
        yield "world", "…", f"{len(events) - MAX_ROUND_LINES:,} more events are in the trace file."


def _get_day(start: RoundStarted) -> int:
    return 1 + round(start.minute) // DAY_MINUTES
