"""Attribution of a run's losses to the rounds that caused them."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from math import ceil
from typing import NamedTuple

import numpy as np

from ghnorth.environment.site import format_zone_list
from ghnorth.reports.diagnostics.ignored_notes import find_note_violation
from ghnorth.reports.diagnostics.run_selection import TracedRun
from ghnorth.reports.diagnostics.timeline import IncidentOccurrence, Timeline
from ghnorth.reports.event_text import (
    find_call_out_zones,
    format_clock_time,
    format_reading,
    format_world_event,
)
from ghnorth.reports.formatting import format_list
from ghnorth.text import format_count
from ghnorth.trace import RoundEnded
from ghnorth_sim.clock import DAY_MINUTES
from ghnorth_sim.weather.sun import FloatArray

DRAINAGE_INCIDENTS = ("leak", "split_pipe", "hand_watering")  # as well as sensor corruption
SETTLING_MINUTES = 2 * DAY_MINUTES  # how long after a replanting stress is attributed to it

MISS_DESCRIPTIONS = {
    "wet": "was too dry",
    "no_water": "got too much water",
    "extra_water": "got too little water",
}

CausePredicate = Callable[[IncidentOccurrence, float], bool]  # the float is the loss's start minute


class LossCause(NamedTuple):
    round_index: int
    description: str = ""  # empty if no note or fault contributed


class AttributedLoss(NamedTuple):
    cause: LossCause
    magnitude: float
    description: str


def _attribute_lost_zones(run: TracedRun) -> Iterator[AttributedLoss]:
    for event in run.timeline.world_events:
        if event.what == "zone lost" and event.zone:
            previous_day = event.minute - DAY_MINUTES, event.minute
            cause = _find_cause(run.timeline, event.zone, *previous_day, _can_cause_stress)
            cause = cause or LossCause(run.timeline.find_round_at(event.minute))
            yield AttributedLoss(
                cause, 1, f"{format_world_event(event)} on {format_clock_time(event.minute)}"
            )


def _attribute_spoilage(run: TracedRun) -> Iterator[AttributedLoss]:
    """Yield one loss per spoilage.

    A trace has no cost per incident. A job's cost is estimated, and of the other incidents, those
    with an ignored note rank first.
    """
    timeline, spoiled_value = run.timeline, run.record.metrics["spoiled_value"]
    occurrences = [
        occurrence for occurrence in timeline.occurrences if occurrence.spoilage_minute is not None
    ]
    cost_phrase = f"{len(occurrences)} such losses cost" if occurrences[1:] else "it cost"
    for occurrence in occurrences:
        cause, event = _find_ignored_note_cause(timeline, occurrence), occurrence.announced_incident
        loss = spoiled_value if cause else 0
        description = f"crop spoiled in zone {occurrence.zone}; {cost_phrase} {spoiled_value:,.0f}"
        if event and occurrence.is_job:
            loss = min(event.cost * timeline.estimate_loss_fraction(occurrence), spoiled_value)
            description = f"a job lost about {loss:,.0f}, of {spoiled_value:,.0f} in the run"
        if not cause:
            miss = MISS_DESCRIPTIONS.get((event and event.need) or "", "was too wet")
            cause = LossCause(
                timeline.find_round_at(occurrence.spoilage_minute or 0),
                f"It {miss} for the {occurrence.name} "
                f"on {format_clock_time(occurrence.start_minute)}.",
            )
        yield AttributedLoss(cause, loss, description)


def _attribute_unfinished_rounds(run: TracedRun) -> Iterator[AttributedLoss]:
    for index, (_, events) in enumerate(run.timeline.rounds):
        for event in events:
            if isinstance(event, RoundEnded) and event.ending != "answered":
                yield AttributedLoss(
                    LossCause(index), 1, f"the round was left unfinished: {event.ending}"
                )


def _attribute_stress(run: TracedRun) -> Iterator[AttributedLoss]:
    series, total_pct = run.series, run.record.metrics["stress_pct"]
    demand_mm = np.add(series.uptake_mm, series.unmet_mm).sum(axis=0)
    unmet_fractions = series.unmet_mm / np.maximum(demand_mm, 1e-9)
    for cause, stress_pct, zones in _sum_losses_by_cause(
        run.timeline, series.round_stress_pct, unmet_fractions, _can_cause_stress
    ):
        yield AttributedLoss(
            cause, stress_pct, f"{stress_pct:.3g} of {total_pct:.3g} stress points, most in {zones}"
        )


def _attribute_water_surcharges(run: TracedRun) -> Iterator[AttributedLoss]:
    timeline = run.timeline
    for occurrence in timeline.occurrences:
        if (
            occurrence.announced_incident
            and (price_factor := occurrence.announced_incident.get_price_factor()) > 1
        ):
            rounds = timeline.find_rounds_between(occurrence.start_minute, occurrence.end_minute)
            if water_l := sum(run.series.round_water_l[index] for index in rounds):
                surcharge = water_l * timeline.site.prices.water_per_l * (price_factor - 1)
                cause = _find_ignored_note_cause(timeline, occurrence) or LossCause(
                    rounds[0], _describe_incident(occurrence)
                )
                description = (
                    f"{water_l:,.0f} L at {price_factor:g} times the price "
                    f"cost {surcharge:,.0f} more"
                )
                yield AttributedLoss(cause, surcharge, description)


def _attribute_call_outs(run: TracedRun) -> Iterator[AttributedLoss]:
    """Yield one loss per round with call-outs. Those that reported no fault rank first."""
    timeline, total_cost = run.timeline, run.record.metrics["call_out_cost"]
    faults_by_round = defaultdict(list)
    for fault in (o for o in timeline.occurrences if o.is_fault):
        faults_by_round[timeline.find_reporting_round(fault)].append(f"the {fault.name}")
    for index, (_, events) in enumerate(timeline.rounds):
        if count := len(find_call_out_zones(events)):
            faults = faults_by_round[index]
            explanation = (
                f"It reported {format_list(faults)}." if faults else "Nothing new was broken."
            )
            cost = count * timeline.site.prices.call_out
            description = (
                f"{format_count(count, 'call-out')} cost {cost:g}, of {total_cost:g} in the run"
            )
            yield AttributedLoss(LossCause(index, explanation), count - len(faults), description)


def _attribute_drainage(run: TracedRun) -> Iterator[AttributedLoss]:
    by_round, by_day = run.series.round_drainage_l, run.convert_to_litres(run.series.drainage_mm)
    for cause, drainage_l, zones in _sum_losses_by_cause(
        run.timeline, by_round, by_day, _can_cause_drainage
    ):
        yield AttributedLoss(
            cause,
            drainage_l,
            f"{drainage_l:,.{0 if drainage_l > 10 else 1}f} L drained, most in {zones}",
        )


# Keyed by the metric that selects the worst run, in report order.
LOSS_ATTRIBUTORS: dict[str, Callable[[TracedRun], Iterator[AttributedLoss]]] = {
    "zones_lost": _attribute_lost_zones,
    "spoiled_value": _attribute_spoilage,
    "rounds_unfinished": _attribute_unfinished_rounds,
    "stress_pct": _attribute_stress,
    "water_cost": _attribute_water_surcharges,
    "call_out_cost": _attribute_call_outs,
    "drainage_l": _attribute_drainage,
}


def _sum_losses_by_cause(
    timeline: Timeline,
    loss_by_round: list[float],
    loss_by_day_and_zone: FloatArray,
    can_cause: CausePredicate,
) -> Iterator[tuple[LossCause, float, str]]:
    """Yield (cause, total loss, zone list), attributing each round by its worst zone."""
    totals: defaultdict[LossCause, float] = defaultdict(float)
    zones = defaultdict(set)
    for index, loss in enumerate(loss_by_round):
        if loss > 0:
            start, end = timeline.start_minutes[index], timeline.get_end_minute(index)
            first_day = int(start // DAY_MINUTES)
            days = slice(first_day, first_day + ceil((end - start) / DAY_MINUTES))
            zone = 1 + int(loss_by_day_and_zone[days].sum(axis=0).argmax())
            cause = _find_cause(timeline, zone, start, end, can_cause) or LossCause(index)
            totals[cause] += loss
            zones[cause].add(zone)
    for cause, loss in totals.items():
        yield cause, loss, format_zone_list(sorted(zones[cause])).lower()


def _find_cause(
    timeline: Timeline, zone: int, start_minute: float, end_minute: float, can_cause: CausePredicate
) -> LossCause | None:
    """Find the cause of the loss in `zone` during the interval, if an incident contributed."""
    index = timeline.find_round_at(end_minute - 1)
    # Once a zone is lost, all its later losses have the same cause.
    if (loss_minute := timeline.find_loss_minute(zone, start_minute)) is not None:
        start_minute, end_minute, index = (
            loss_minute - DAY_MINUTES,
            loss_minute,
            timeline.find_round_at(loss_minute),
        )
    occurrences = [
        o
        for o in timeline.occurrences
        if o.start_minute < end_minute and o.end_minute > start_minute
    ]
    occurrences = [o for o in occurrences if o.affects_zone(zone) and can_cause(o, start_minute)]
    for occurrence in occurrences:
        if cause := _find_ignored_note_cause(timeline, occurrence):
            return cause
    descriptions = [
        _describe_fault(timeline, o) if o.is_fault else _describe_incident(o) for o in occurrences
    ]
    return (
        LossCause(index, " ".join(descriptions))
        if descriptions or loss_minute is not None
        else None
    )


def _can_cause_stress(occurrence: IncidentOccurrence, minute: float) -> bool:
    incident_type = occurrence.incident_type
    if incident_type.replants_zone:
        return minute < occurrence.start_minute + SETTLING_MINUTES
    return occurrence.is_fault or incident_type.stops_water or incident_type.corrupts_sensor


def _can_cause_drainage(occurrence: IncidentOccurrence, minute: float) -> bool:
    return occurrence.incident_type.corrupts_sensor or occurrence.kind in DRAINAGE_INCIDENTS


def _find_ignored_note_cause(
    timeline: Timeline, occurrence: IncidentOccurrence
) -> LossCause | None:
    """Return the round that misread the note of `occurrence`, or else the round that ignored it."""
    note_minute = occurrence.note_minute or 0
    prefix = (
        f"A note of day {1 + int(note_minute // DAY_MINUTES)} announced the {occurrence.name} "
        f"for {format_clock_time(occurrence.start_minute)}"
    )
    graded_note = timeline.find_graded_note(occurrence)
    rounds = timeline.find_rounds_between(note_minute, timeline.end_minute)
    if graded_note and not graded_note.is_correct and rounds:
        reading = graded_note.reading
        outcome = f"misread as {format_reading(reading)}" if reading else "not read"
        return LossCause(rounds[0], f"{prefix}, but was {outcome}.")
    if not (violation := find_note_violation(timeline, occurrence)):
        return None
    prefix += " and was read right" if graded_note and graded_note.is_correct else ""
    return LossCause(violation.round_index, f"{prefix}, but it {violation.description}.")


def _describe_fault(timeline: Timeline, fault: IncidentOccurrence) -> str:
    index = timeline.find_reporting_round(fault)
    status = (
        "never reported"
        if index is None
        else f"reported on {format_clock_time(timeline.start_minutes[index])}"
    )
    return f"The {fault.name} began on {format_clock_time(fault.start_minute)}, and was {status}."


def _describe_incident(occurrence: IncidentOccurrence) -> str:
    return f"The {occurrence.name} began on {format_clock_time(occurrence.start_minute)}."
