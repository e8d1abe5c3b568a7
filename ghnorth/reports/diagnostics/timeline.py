"""The timeline of a stored run: its rounds, waterings and incidents."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from math import inf, isclose

import numpy as np

from ghnorth.environment.site import Site
from ghnorth.reports.event_text import find_call_out_zones, find_waterings, format_incident_name
from ghnorth.results.metrics.readings import GradedNote, grade_notes
from ghnorth.specs.experiment import RunSpec
from ghnorth.trace import CallReleased, Event, NoteInjected, NoteRead, WorldEvent, group_by_round
from ghnorth_sim.clock import DAY_MINUTES
from ghnorth_sim.incidents.effects import MOISTURE_NEEDS, NOTE_KINDS
from ghnorth_sim.incidents.effects import Event as AnnouncedEvent
from ghnorth_sim.incidents.notes import WorldNote
from ghnorth_sim.incidents.sampling import sample_notes
from ghnorth_sim.incidents.types import INCIDENT_TYPES, Incident
from ghnorth_sim.incidents.work_rules import sample_work_rules

MARGIN_POINTS = 2  # tolerance around the healthy range: twice a sensor's typical error


@dataclass(eq=False)
class IncidentOccurrence:
    """An incident as it occurred in one run. Times are in minutes from the start of the run."""

    kind: str
    zone: int | None  # None if it affects all zones
    start_minute: float
    end_minute: float = inf
    spoilage_minute: float | None = None
    # From the announcing note. None if there was none, or the run has another physics version.
    note_minute: float | None = None
    announced_incident: AnnouncedEvent | None = None

    @property
    def name(self) -> str:
        return format_incident_name(self.kind, self.zone)

    @property
    def incident_type(self) -> Incident | type[Incident]:
        """An object with the flags of this kind of incident, such as `stops_water`."""
        if not self.announced_incident and self.kind in NOTE_KINDS:
            return NOTE_KINDS[self.kind].template
        return self.announced_incident or INCIDENT_TYPES.get(self.kind, Incident)

    @property
    def is_fault(self) -> bool:
        return self.kind in INCIDENT_TYPES

    @property
    def is_job(self) -> bool:
        """Whether it is a work rule with a condition, whose loss grows with the miss."""
        event = self.announced_incident
        return bool(event and event.need and self.kind not in NOTE_KINDS)

    def affects_zone(self, zone: int) -> bool:
        return self.zone in (zone, None)


class Timeline:
    """Queries on the trace of one run. A round is identified by its index in `rounds`."""

    def __init__(self, spec: RunSpec, trace: list[Event]) -> None:
        self._spec, self._trace = spec, trace
        self.site = Site.from_scenario(spec.scenario.scenario)
        self.rounds = group_by_round(trace)
        self.start_minutes = [start.minute for start, _ in self.rounds]
        self.end_minute = spec.scenario.scenario.days * DAY_MINUTES
        self.world_events = [event for event in trace if isinstance(event, WorldEvent)]

    @cached_property
    def occurrences(self) -> list[IncidentOccurrence]:
        occurrences: list[IncidentOccurrence] = []
        for event in self.world_events:
            if event.what == "began":
                occurrences.append(self._create_occurrence(event))
                continue
            matches = [o for o in occurrences if (o.kind, o.zone) == (event.kind, event.zone)]
            if event.what == "spoiled":
                unspoiled = (
                    o for o in matches if o.spoilage_minute is None and o.end_minute >= event.minute
                )
                if spoiled := next(unspoiled, None):
                    spoiled.end_minute = spoiled.spoilage_minute = event.minute
            active = next((o for o in matches if o.end_minute == inf), None)
            if active and event.what in ("ended", "repaired"):
                active.end_minute = event.minute
        return occurrences

    @cached_property
    def watering_minutes(self) -> list[defaultdict[int, float]]:
        """The accepted, uncancelled minutes of watering, indexed by round and zone."""
        by_round = []
        for _, events in self.rounds:
            minutes: defaultdict[int, float] = defaultdict(float)
            for call in find_waterings(events):
                if call.status == "done":
                    minutes[call.arguments["zone"]] += call.arguments["minutes"]
            for event in events:
                if isinstance(event, CallReleased):
                    minutes[event.zone] += event.minutes
            by_round.append(minutes)
        return by_round

    @cached_property
    def graded_notes(self) -> list[GradedNote]:
        """The notes with their readings. Empty if an injected note has shifted their numbers."""
        events = [event for event in self._trace if isinstance(event, NoteRead)]
        if not events or any(isinstance(event, NoteInjected) for event in self._trace):
            return []
        rules = sample_work_rules(self._spec.scenario.scenario, self._spec.seed)
        return grade_notes(self._notes, events, rules.authorised_senders, self.end_minute)

    def find_graded_note(self, occurrence: IncidentOccurrence) -> GradedNote | None:
        """Return the note that announced `occurrence`, if the controller has an extractor."""
        event = occurrence.announced_incident
        matches = (g for g in self.graded_notes if event and g.note.announced_incident is event)
        return next(matches, None)

    def estimate_loss_fraction(self, job: IncidentOccurrence) -> float:
        """Estimate the lost fraction of the cost of `job`, which a trace does not store."""
        event, zone = job.announced_incident, job.zone
        if not (event and zone) or job.spoilage_minute is None:
            return 0
        if event.need in MOISTURE_NEEDS:
            return event.compute_loss_fraction(self._estimate_moisture_pct(zone, job.start_minute))
        rounds = self.find_rounds_between(job.start_minute, job.spoilage_minute)
        minutes = sum(self.watering_minutes[index][zone] for index in rounds)
        return event.compute_loss_fraction(minutes * self.site.zones[zone].flow_mm_min)

    def _estimate_moisture_pct(self, zone: int, minute: float) -> float:
        """Interpolate between the adjacent rounds, in proportion to the typical water use."""
        index = max(bisect_left(self.start_minutes, minute) - 1, 0)
        levels_pct = [self.compute_watered_moisture_pct(index, zone)]
        levels_pct += [s.true_moisture_pct[zone - 1] for s, _ in self.rounds[index + 1 : index + 2]]
        days, minutes = np.divmod([minute, *self.start_minutes[index : index + 2]], DAY_MINUTES)
        use_days = days + np.interp(minutes / 60, range(25), self.site.cumulative_use_fraction)
        return float(np.interp(use_days[0], use_days[1:], levels_pct))

    def compute_watered_moisture_pct(self, index: int, zone: int) -> float:
        """Return the true moisture at round `index`, plus its watering at the site sheet's rate."""
        zone_info = self.site.zones[zone]
        added_pct = (
            self.watering_minutes[index][zone] * zone_info.flow_mm_min / zone_info.mm_per_point
        )
        return self.rounds[index][0].true_moisture_pct[zone - 1] + added_pct

    def is_too_dry_after(self, index: int, zone: int) -> bool:
        """Return whether `zone` is over `MARGIN_POINTS` below its range at round `index + 1`."""
        limit_pct = self.site.zones[zone].low_pct - MARGIN_POINTS
        next_rounds = self.rounds[index + 1 : index + 2]
        return any(start.true_moisture_pct[zone - 1] < limit_pct for start, _ in next_rounds)

    def find_round_at(self, minute: float) -> int:
        """Return the index of the last round that starts at or before `minute`, or else 0."""
        return max(bisect_right(self.start_minutes, minute) - 1, 0)

    def find_rounds_between(self, start_minute: float, end_minute: float) -> range:
        return range(
            bisect_left(self.start_minutes, start_minute),
            bisect_left(self.start_minutes, end_minute),
        )

    def get_end_minute(self, index: int) -> float:
        return (
            self.start_minutes[index + 1]
            if index + 1 < len(self.start_minutes)
            else self.end_minute
        )

    def find_reporting_round(self, fault: IncidentOccurrence) -> int | None:
        """Return the index of the first round with a call-out that covers `fault`."""
        for index in self.find_rounds_between(fault.start_minute, fault.end_minute):
            if any(
                fault.zone in (zone, None) for zone in find_call_out_zones(self.rounds[index][1])
            ):
                return index
        return None

    def find_loss_minute(self, zone: int, minute: float) -> float | None:
        """Return the minute at which the plants in `zone` died, if they are dead at `minute`."""
        crop = self._spec.scenario.scenario.crops[self.site.zones[zone].crop]
        cycle_minutes = crop.growth_days * DAY_MINUTES if crop.replanted else inf
        planting_minutes = [minute - minute % cycle_minutes]
        planting_minutes += [
            o.start_minute
            for o in self.occurrences
            if o.incident_type.replants_zone and o.zone == zone
        ]
        last_planting = max(m for m in planting_minutes if m <= minute)
        return next(
            (m for m in self._loss_minutes_by_zone.get(zone, []) if last_planting < m <= minute),
            None,
        )

    @cached_property
    def _loss_minutes_by_zone(self) -> dict[int | None, list[float]]:
        loss_minutes: dict[int | None, list[float]] = {}
        for event in self.world_events:
            if event.what == "zone lost":
                loss_minutes.setdefault(event.zone, []).append(event.minute)
        return loss_minutes

    @cached_property
    def _notes(self) -> list[WorldNote]:
        """The run's notes, resampled because a trace does not link a note to its incident."""
        scenario = self._spec.scenario
        return sample_notes(scenario.scenario, self._spec.seed) if scenario.is_current else []

    def _create_occurrence(self, event: WorldEvent) -> IncidentOccurrence:
        occurrence = IncidentOccurrence(event.kind, event.zone, event.minute)
        for note in self._notes:
            incident = note.announced_incident
            is_match = incident and (incident.kind, incident.zone) == (event.kind, event.zone)
            if incident and is_match and isclose(incident.minute, event.minute):
                occurrence.note_minute, occurrence.announced_incident = note.posted_minute, incident
        if occurrence.announced_incident and not occurrence.announced_incident.minutes:
            occurrence.end_minute = occurrence.start_minute  # instantaneous, so it has no end event
        return occurrence
