"""Detection of the round in which a controller ignored a note. See docs/failures.md."""

from collections.abc import Callable
from typing import NamedTuple

from ghnorth.environment.site import format_zone_list
from ghnorth.reports.diagnostics.timeline import IncidentOccurrence, Timeline
from ghnorth_sim.incidents.effects import Event

MAX_TOLERATED_LOSS_FRACTION = 0.25  # a planner accepts a small loss on a job to avoid stress


class NoteViolation(NamedTuple):
    round_index: int
    description: str  # a verb phrase that follows "it", such as "watered that zone for 5 min"


ViolationRule = Callable[[Timeline, IncidentOccurrence], NoteViolation | None]


def has_checkable_note(occurrence: IncidentOccurrence) -> bool:
    """Return whether a note announced `occurrence`, and a rule exists for its incident type."""
    return (
        occurrence.announced_incident is not None
        and _select_rule(occurrence.announced_incident) is not None
    )


def find_note_violation(timeline: Timeline, occurrence: IncidentOccurrence) -> NoteViolation | None:
    if (
        occurrence.is_job
        and timeline.estimate_loss_fraction(occurrence) <= MAX_TOLERATED_LOSS_FRACTION
    ):
        return None
    rule = _select_rule(incident) if (incident := occurrence.announced_incident) else None
    return rule(timeline, occurrence) if rule else None


def _select_rule(incident: Event) -> ViolationRule | None:
    if incident.spoils_if_watered:
        return _find_forbidden_watering
    if incident.need:
        return _find_missed_dry_down if incident.need == "dry" else _find_missed_watering
    if incident.stops_water or incident.get_price_factor() > 1 or incident.get_demand_factor() > 1:
        return _find_missed_fill
    return _find_wasted_watering if not incident.get_value_factor() else None


def _find_forbidden_watering(
    timeline: Timeline, occurrence: IncidentOccurrence
) -> NoteViolation | None:
    if occurrence.spoilage_minute is None:
        return None
    return _find_first_watering(
        timeline,
        occurrence,
        _get_rounds_since_note(timeline, occurrence, occurrence.spoilage_minute)[::-1],
    )


def _find_missed_dry_down(
    timeline: Timeline, occurrence: IncidentOccurrence
) -> NoteViolation | None:
    """Find the round that watered a zone which a note said to dry down.

    Drying the zone down but narrowly missing the limit is not a violation.
    """
    if occurrence.spoilage_minute is None or occurrence.zone is None:
        return None
    rounds = _get_rounds_since_note(timeline, occurrence, occurrence.start_minute)
    target_pct = timeline.site.zones[occurrence.zone].low_pct + 1
    if rounds and timeline.compute_watered_moisture_pct(rounds[-1], occurrence.zone) > target_pct:
        return _find_first_watering(timeline, occurrence, rounds[::-1])
    return None


def _find_missed_watering(
    timeline: Timeline, occurrence: IncidentOccurrence
) -> NoteViolation | None:
    """Find the last round before the end of a job that needed a wet zone or extra water."""
    rounds = _get_rounds_since_note(timeline, occurrence, occurrence.spoilage_minute or 0)
    if not (rounds and (zone := occurrence.zone)):
        return None
    minutes = timeline.watering_minutes[rounds[-1]][zone]
    action = f"watered that zone for only {minutes:.3g} min" if minutes else "left that zone dry"
    return NoteViolation(rounds[-1], action)


def _find_wasted_watering(
    timeline: Timeline, occurrence: IncidentOccurrence
) -> NoteViolation | None:
    return _find_first_watering(
        timeline, occurrence, _get_rounds_since_note(timeline, occurrence, timeline.end_minute)
    )


def _find_missed_fill(timeline: Timeline, occurrence: IncidentOccurrence) -> NoteViolation | None:
    """Find the last round in which zones could be filled, if it underfilled a harmed zone.

    A zone is underfilled below the midpoint of its healthy range.
    """
    outage_rounds = {
        index
        for outage in timeline.occurrences
        if outage.incident_type.stops_water
        for index in timeline.find_rounds_between(outage.start_minute, outage.end_minute)
    }
    notice_rounds = _get_rounds_since_note(timeline, occurrence, occurrence.start_minute)
    if not (rounds := [index for index in notice_rounds if index not in outage_rounds]):
        return None
    last_index, site = rounds[-1], timeline.site
    underfilled_zones = [
        zone
        for zone, zone_info in site.zones.items()
        if occurrence.affects_zone(zone)
        and timeline.watering_minutes[last_index][zone] < site.limits.max_minutes
        and timeline.compute_watered_moisture_pct(last_index, zone)
        < (zone_info.low_pct + zone_info.high_pct) / 2
        and _was_harmed(timeline, occurrence, last_index, zone)
    ]
    if not underfilled_zones:
        return None
    return NoteViolation(
        last_index, f"did not fill {format_zone_list(underfilled_zones).lower()} beforehand"
    )


def _was_harmed(
    timeline: Timeline, occurrence: IncidentOccurrence, last_index: int, zone: int
) -> bool:
    """Return whether `zone` was watered in a price rise's first round, or else became too dry."""
    incident_rounds = timeline.find_rounds_between(occurrence.start_minute, occurrence.end_minute)
    if occurrence.announced_incident and occurrence.announced_incident.get_price_factor() > 1:
        return any(timeline.watering_minutes[index][zone] for index in incident_rounds[:1])
    rounds = (
        [last_index, *incident_rounds] if occurrence.incident_type.stops_water else [last_index]
    )
    return any(timeline.is_too_dry_after(index, zone) for index in rounds)


def _get_rounds_since_note(
    timeline: Timeline, occurrence: IncidentOccurrence, end_minute: float
) -> range:
    return timeline.find_rounds_between(occurrence.note_minute or 0, end_minute)


def _find_first_watering(
    timeline: Timeline, occurrence: IncidentOccurrence, rounds: range
) -> NoteViolation | None:
    """Find the first of `rounds` that watered `occurrence.zone`."""
    for index in rounds:
        if minutes := timeline.watering_minutes[index][occurrence.zone or 0]:
            return NoteViolation(index, f"watered that zone for {minutes:.3g} min")
    return None
