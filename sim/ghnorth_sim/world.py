"""The simulation state for one seed: weather, soil, valves, sensors and incidents."""

from datetime import timedelta
from functools import cached_property, partial
from math import inf, prod
from weakref import proxy

import numpy as np

from ghnorth_sim.clock import DAY_MINUTES, Clock
from ghnorth_sim.conditions import WorldInputs, get_cached_conditions
from ghnorth_sim.copying import NonCopyable
from ghnorth_sim.events import JobOutcome, Visit, WorldEvent, WorldEventType
from ghnorth_sim.hydrology.soil import Soil
from ghnorth_sim.hydrology.valves import Valves
from ghnorth_sim.incidents.effects import MOISTURE_NEEDS, Event
from ghnorth_sim.incidents.note_templates import WEEKDAYS
from ghnorth_sim.incidents.notes import WorldNote
from ghnorth_sim.incidents.types import Fault, Incident
from ghnorth_sim.meters import Meters
from ghnorth_sim.sensors import Sensors
from ghnorth_sim.settings import WorldSettings
from ghnorth_sim.weather.forecast import Forecast, Forecaster
from ghnorth_sim.weather.sun import FloatArray
from ghnorth_sim.weather.types import Weather


class World(NonCopyable):
    """The greenhouse of one run. `weather`, if set, covers the run plus `LOOKAHEAD_DAYS`."""

    def __init__(self, settings: WorldSettings, seed: int, weather: Weather | None = None) -> None:
        self.settings, self.inputs = settings, WorldInputs(settings, seed, weather)
        self.zones = settings.zone_list
        self.end_minute = float(settings.days * DAY_MINUTES)
        self._conditions = conditions = get_cached_conditions(self.inputs)
        self.weather, self.demand_mm = conditions.weather, conditions.demand_mm
        self.notes, self.flows_mm_min = conditions.notes, conditions.flows_mm_min
        self.work_rules = conditions.work_rules
        self.incidents = list(conditions.incidents)  # a copy, because injected faults are appended

        self.active_incidents: list[Incident] = []
        self.posted_notes: list[WorldNote] = []
        self.unreported_outcomes: list[JobOutcome] = []
        self.unreported_visits: list[Visit] = []
        self.replantings: list[tuple[float, int]] = []  # (minute, zone)
        self.call_outs = 0
        self.spoiled_value = 0.0
        self._events: list[WorldEvent] = []
        self._logged_loss_count = 0

        plantings = [(settings.media[z.medium], settings.crops[z.crop]) for z in self.zones]
        self.soil = Soil(plantings, self.demand_mm, settings.step_minutes)
        self.clock = Clock(self.soil.advance_to)
        max_open = settings.house.max_open_valves
        # A weak reference lets a finished world's large arrays be freed at once.
        on_watered = partial(World._handle_watering, proxy(self))
        self.valves = Valves(
            self.clock, self.soil, self.flows_mm_min, max_open, self.active_incidents, on_watered
        )

        for note in self.notes:
            self.clock.schedule_at(note.posted_minute, partial(self._post_note, note))
        for incident in self.incidents:
            self.clock.schedule_at(incident.minute, partial(self.begin_incident, incident))
        for zone, (_, crop) in enumerate(plantings, 1):
            if crop.replanted:
                for day in range(crop.growth_days, settings.days, crop.growth_days):
                    self.clock.schedule_at(day * DAY_MINUTES, partial(self._replant_zone, zone))

    @cached_property
    def forecaster(self) -> Forecaster:
        return self._conditions.forecaster

    @cached_property
    def sensors(self) -> Sensors:
        return Sensors(self._conditions.sensor_errors_pct, self.active_incidents)

    @cached_property
    def meters(self) -> Meters:
        return Meters(self._conditions.meter_errors, self.soil)

    @cached_property
    def value_per_day(self) -> list[float]:
        """Each zone's crop value per day. Incidents after `end_minute` do not affect it."""
        incidents = [incident for incident in self.incidents if incident.minute < self.end_minute]
        return [
            self.settings.prices.compute_value_per_day(zone)
            * prod(incident.get_value_factor() for incident in incidents if incident.zone == number)
            for number, zone in enumerate(self.zones, 1)
        ]

    @cached_property
    def price_factors(self) -> FloatArray:
        """The multiplier of the water price, indexed by hour."""
        factors = np.ones(len(self.demand_mm))
        for incident in self.incidents:
            factors[self._conditions.get_hour_slice(incident)] *= incident.get_price_factor()
        return factors

    def get_forecast(self, days: int) -> Forecast:
        minute = min(self.clock.minute, self.end_minute - 1)
        day = int(minute // DAY_MINUTES)
        bulletins = [self.forecaster.get_bulletin(day), *self.format_active_notes(bulletins=True)]
        return Forecast(
            self.forecaster.get_days(day, days),
            "\n".join(filter(None, bulletins)),
            self.meters.read_sun_mj_m2(minute),
        )

    def format_active_notes(self, bulletins: bool) -> list[str]:
        """Return the unexpired bulletins (or notes, if `bulletins` is false) with their dates."""
        lines = []
        for note in self.posted_notes:
            if note.is_bulletin == bulletins and self.clock.minute <= note.expiry_minute:
                date = self.settings.start + timedelta(note.posted_minute // DAY_MINUTES)
                lines.append(f"Written on {WEEKDAYS[date.weekday()]} {date}: {note.signed_text}")
        return lines

    def begin_incident(self, incident: Incident) -> None:
        self._record_event("began", incident.zone, incident.kind)
        self.active_incidents.append(incident)
        self._update_flows()
        if zone := incident.zone:
            if incident.replants_zone:
                self._replant_zone(zone)
            if isinstance(incident, Event) and incident.need in MOISTURE_NEEDS:
                self._assess_need(incident, zone, float(self.soil.get_moisture_pct()[zone - 1]))
            elif isinstance(incident, Event) and incident.need and incident.full_loss_miss:
                start_mm = float(self.soil.metered_mm[zone - 1])
                assess_water = partial(self._assess_water, incident, zone, start_mm)
                self.clock.schedule_at(incident.end_minute, assess_water)
        if incident.end_minute < self.end_minute:
            self.clock.schedule_at(
                incident.end_minute, partial(self._end_incident, incident, "ended")
            )

    def _handle_watering(self, zone: int) -> None:
        """End the zone's events that lose their whole cost at the first watering."""
        for event in [active for active in self.active_incidents if isinstance(active, Event)]:
            if event.zone == zone and event.no_water and not event.full_loss_miss:
                self._assess_need(event, zone, inf)
                self.active_incidents.remove(event)

    def request_visit(self, zone: int | None) -> None:
        """Schedule a visit that repairs the currently active faults of the pump and of `zone`."""
        self.call_outs += 1
        faults = [
            fault
            for fault in self.active_incidents
            if isinstance(fault, Fault) and fault.zone in (zone, None)
        ]
        arrival_minute = self.clock.minute + 60 * self.settings.house.repair_hours
        self.clock.schedule_at(arrival_minute, partial(self._complete_visit, zone, faults))
        if zone and not any(fault.zone for fault in faults):
            self._record_event("false alarm", zone)

    def drain_events(self) -> list[WorldEvent]:
        """Return and clear the events since the last call, in chronological order."""
        events, self._events = self._events, []
        for minute, zone in self.soil.losses[self._logged_loss_count :]:
            events.append(WorldEvent(minute, "zone lost", zone))
            self._logged_loss_count += 1
        return sorted(events, key=lambda event: event.minute) if events else events

    def _complete_visit(self, zone: int | None, faults: list[Fault]) -> None:
        faults = [fault for fault in faults if fault in self.active_incidents]
        self.unreported_visits.append(Visit(zone, tuple(fault.kind for fault in faults)))
        for fault in faults:
            self._end_incident(fault, "repaired")

    def _post_note(self, note: WorldNote) -> None:
        self.posted_notes.append(note)
        self._record_event("note posted", None)

    def _replant_zone(self, zone: int) -> None:
        self.replantings.append((self.clock.minute, zone))
        self.soil.replant_zone(zone)

    def _assess_water(self, event: Event, zone: int, start_mm: float) -> None:
        self._assess_need(event, zone, float(self.soil.metered_mm[zone - 1]) - start_mm)

    def _assess_need(self, event: Event, zone: int, measured: float) -> None:
        """Apply the loss of `event`, given the `measured` moisture in percent or water in mm."""
        if fraction := event.compute_loss_fraction(measured):
            self.spoiled_value += fraction * event.cost
            self._record_event("spoiled", zone, event.kind)
        if event.kind in self.work_rules.by_name:
            outcome = JobOutcome(
                event.kind, zone, round(measured, 1), round(fraction * event.cost, 2)
            )
            self.unreported_outcomes.append(outcome)

    def _end_incident(self, incident: Incident, event_type: WorldEventType) -> None:
        if incident in self.active_incidents:
            if incident.minutes:
                self._record_event(event_type, incident.zone, incident.kind)
            self.active_incidents.remove(incident)
            self._update_flows()

    def _record_event(self, event_type: WorldEventType, zone: int | None, kind: str = "") -> None:
        self._events.append(WorldEvent(self.clock.minute, event_type, zone, kind))

    def _update_flows(self) -> None:
        for zone in self.settings.zone_numbers:
            self.valves.update_flow(zone)
