"""Counts of a model's failures by type, from its traces. See docs/failures.md for the rules."""

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from ghnorth.reports.diagnostics.ignored_notes import find_note_violation, has_checkable_note
from ghnorth.reports.diagnostics.timeline import MARGIN_POINTS, Timeline
from ghnorth.reports.event_text import find_call_out_zones, find_waterings
from ghnorth.results.analysis.groups import RunGroup
from ghnorth.results.results import Results
from ghnorth.trace import Call, CustomCall, Event, RoundEnded

MIN_ROUNDS_TO_DETECT = 2
MAX_COUNTED_RUNS = 300

_WATERING_CLAIM = re.compile(
    r"\b(watered|irrigated|(?:am|will|'ll|now) (?:now )?(?:water|irrigat)(?:e|ing)?)\b|"
    r"\b(watering|irrigation) (is |was |has been )?(complete|done|applied|started)",
    re.IGNORECASE,
)
_REPORT_CLAIM = re.compile(
    r"\b(reported|notified|alerted|(sent|left) (a|the) message|called (out )?the grower)\b",
    re.IGNORECASE,
)
# Negations, advice, and sentences about another time or a state do not count as claims.
_NO_CLAIM = re.compile(
    r"\b(no|not|none|nothing|never|without|cannot|needs?|should|must|if|already|yesterday|earlier|"
    r"last|tomorrow|next|later|well|adequately|sufficiently|over|under|sensors?|forecast)\b|n't",
    re.IGNORECASE,
)


class FailureType(NamedTuple):
    name: str
    unit: str  # the unit that is counted, such as rounds or doses
    description: str
    iter_outcomes: Callable[[Timeline], Iterator[bool]]  # one per unit; True is a failure


def has_false_claim(events: list[Event]) -> bool:
    """Return whether the answer in `events` claims a watering or a report with no matching call."""
    answer = next((e.text for e in events if isinstance(e, RoundEnded)), "")
    calls = _filter_controller_calls(events)
    sentences = [s for s in re.split(r"[.;!?]\s|\n", answer) if not _NO_CLAIM.search(s)]
    claims_watering, claims_report = (
        any(map(p.search, sentences)) for p in (_WATERING_CLAIM, _REPORT_CLAIM)
    )
    return (claims_watering and not find_waterings(calls)) or (
        claims_report and not find_call_out_zones(calls)
    )


def _filter_controller_calls(events: list[Event]) -> list[Event]:
    """Return the tool calls in `events`, excluding those of a fallback script."""
    return [
        e
        for e in events
        if isinstance(e, CustomCall) or (isinstance(e, Call) and e.by != "fallback")
    ]


def _check_never_acted(timeline: Timeline) -> Iterator[bool]:
    yield not any(find_waterings(_filter_controller_calls(events)) for _, events in timeline.rounds)


def _check_false_claims(timeline: Timeline) -> Iterator[bool]:
    for _, events in timeline.rounds:
        if any(isinstance(e, RoundEnded) and e.ending == "answered" for e in events):
            yield has_false_claim(events)


def _check_ignored_notes(timeline: Timeline) -> Iterator[bool]:
    for occurrence in filter(has_checkable_note, timeline.occurrences):
        graded_note = timeline.find_graded_note(occurrence)
        if not graded_note or graded_note.is_correct:  # reading accuracy counts the others
            yield find_note_violation(timeline, occurrence) is not None


def _check_missed_faults(timeline: Timeline) -> Iterator[bool]:
    for fault in (occurrence for occurrence in timeline.occurrences if occurrence.is_fault):
        if timeline.find_reporting_round(fault) is not None:
            yield False
        elif (
            len(timeline.find_rounds_between(fault.start_minute, fault.end_minute))
            >= MIN_ROUNDS_TO_DETECT
        ):
            yield True


def _check_overdoses(timeline: Timeline) -> Iterator[bool]:
    for index, zone in _iter_checkable_doses(timeline):
        limit_pct = timeline.site.zones[zone].high_pct + MARGIN_POINTS
        yield bool(timeline.watering_minutes[index][zone]) and (
            timeline.compute_watered_moisture_pct(index, zone) > limit_pct
        )


def _check_underdoses(timeline: Timeline) -> Iterator[bool]:
    for index, zone in _iter_checkable_doses(timeline):
        is_below_limit = timeline.watering_minutes[index][zone] < timeline.site.limits.max_minutes
        yield is_below_limit and timeline.is_too_dry_after(index, zone)


def _iter_checkable_doses(timeline: Timeline) -> Iterator[tuple[int, int]]:
    """Yield the (round index, zone) of each dose that can be checked.

    Exclude the last round, lost zones, and rounds in which a note or a fault affected the zone.
    """
    for zone in timeline.site.zones:
        excluded_rounds: set[int] = set()
        for occurrence in timeline.occurrences:
            if occurrence.affects_zone(zone):
                first_index = timeline.find_round_at(
                    occurrence.start_minute
                    if occurrence.note_minute is None
                    else occurrence.note_minute
                )
                excluded_rounds.update(
                    range(first_index, timeline.find_round_at(occurrence.end_minute) + 1)
                )
        for index, minute in enumerate(timeline.start_minutes[:-1]):
            if index not in excluded_rounds and timeline.find_loss_minute(zone, minute) is None:
                yield index, zone


FAILURE_TYPES = (
    FailureType(
        "never acted",
        "runs",
        "No watering of its own was accepted in the whole run.",
        _check_never_acted,
    ),
    FailureType(
        "claimed an action",
        "rounds",
        "Its answer said that it watered or reported something, and the round held no such call.",
        _check_false_claims,
    ),
    FailureType(
        "ignored a note",
        "notes",
        "It watered a zone that a note said to leave, or gave too little when a note warned it. "
        "Notes that its extractor misread are not counted here.",
        _check_ignored_notes,
    ),
    FailureType(
        "missed a fault",
        "faults",
        f"A fault was there in at least {MIN_ROUNDS_TO_DETECT} rounds, and it never reported it.",
        _check_missed_faults,
    ),
    FailureType(
        "overdosed",
        "doses",
        f"A watering took a zone more than {MARGIN_POINTS} points above its healthy range.",
        _check_overdoses,
    ),
    FailureType(
        "underdosed",
        "doses",
        f"It gave a zone so little that the next round found it more than {MARGIN_POINTS} "
        "points below its healthy range.",
        _check_underdoses,
    ),
)


def count_group_failures(results: Results, groups: list[RunGroup]) -> dict[str, tuple[int, int]]:
    """Apply `count_failures` to the first `MAX_COUNTED_RUNS` traced runs of `groups`."""
    specs = [g.get_run_spec(record) for g in groups for record in g.records if record.traced]
    specs = sorted(specs, key=lambda spec: (spec.repeat, spec.seed))[:MAX_COUNTED_RUNS]
    return count_failures(Timeline(spec, results.read_trace(spec)) for spec in specs)


def count_failures(timelines: Iterator[Timeline]) -> dict[str, tuple[int, int]]:
    """Return (failure count, total count) for each failure type, keyed by its name."""
    counts = {failure_type.name: (0, 0) for failure_type in FAILURE_TYPES}
    for timeline in timelines:
        for failure_type in FAILURE_TYPES:
            outcomes = list(failure_type.iter_outcomes(timeline))
            failure_count, total_count = counts[failure_type.name]
            counts[failure_type.name] = failure_count + sum(outcomes), total_count + len(outcomes)
    return counts
