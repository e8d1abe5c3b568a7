"""The public planner: each round, estimate the zones and plan the coming week for profit."""

from collections import deque
from collections.abc import Callable

import numpy as np

from ghnorth.controllers.planning.dynamic_programming import STEPS_PER_STAGE
from ghnorth.controllers.planning.estimator import Estimator, compute_demand_days
from ghnorth.controllers.planning.watering_plan import WateringPlan, compute_step_boundaries
from ghnorth.controllers.planning.zone_estimate import ZoneEstimate
from ghnorth.environment.greenhouse import Greenhouse
from ghnorth.environment.notes import Note
from ghnorth.environment.site import Site
from ghnorth.models.metered import RoundInterrupt
from ghnorth.trace import NoteRead
from ghnorth_sim.clock import DAY_MINUTES
from ghnorth_sim.incidents.effects import Event
from ghnorth_sim.incidents.notes import Reading
from ghnorth_sim.incidents.types import Leak
from ghnorth_sim.weather.forecast import DEMAND_RADIATION_SENSITIVITY, FORECAST_DAYS

MAX_STAGES = 12  # so that hourly rounds plan half a day ahead
MIN_DAYS_AT_RISK = 14  # an assumption: controllers do not know the run's length
SPELL_PERSISTENCE = 0.8  # probability that an unforecast spell lasts another day
PAYBACK_DAYS = 5  # within which a repair must repay its call-out
RESERVE_DAYS = 5.0
OUTAGE_CHANCE_PER_DAY = 0.003  # an assumption, for a house whose notes may announce anything

Extractor = Callable[[Note, Site], Reading]


class Planner:
    """The planner of `mpc`, `keywords`, `hybrid` and `informed`. Create one for each run.

    `caution` and `reserve_days` are the settings of `mpc`. `events` holds the events that it plans
    for, and may be edited.
    """

    def __init__(self, caution: float = 1.0, reserve_days: float = RESERVE_DAYS) -> None:
        self.events: list[Event] = []
        self._caution, self._reserve_days = caution, reserve_days
        self._estimator: Estimator | None = None
        self._keeps_reserve = False
        self._unread_notes: deque[Note] = deque()

    @property
    def estimates(self) -> dict[int, ZoneEstimate]:
        """Each zone's estimated state at the latest call of `irrigate`."""
        return self._estimator.zones if self._estimator else {}

    def read_notes(
        self, greenhouse: Greenhouse, extractor: Extractor, *, authorised_only: bool = False
    ) -> None:
        """Call `extractor` on each new note, record its reading, and update `events`.

        A site without work rules has no job that a reading could name, so nothing is called.
        `authorised_only` skips the notes of senders without authority. If the model's budget runs
        out in `extractor`, the remaining notes are read by the next call.
        """
        site = greenhouse.site
        for note in greenhouse.new_notes if site.work_rules else ():
            if not authorised_only or site.has_authority(note.sender):
                self._unread_notes.append(note)
        while self._unread_notes:
            note = self._unread_notes.popleft()
            try:
                reading = extractor(note, site)
            except RoundInterrupt:
                self._unread_notes.appendleft(note)
                return
            if not isinstance(reading, Reading):
                raise TypeError(f"An extractor must return a ghnorth.Reading, got {reading!r}.")
            greenhouse.record_annotation(NoteRead(note.number, reading.job, reading.change))
            self.apply_reading(note, reading, site)

    def apply_reading(self, note: Note, reading: Reading, site: Site) -> None:
        """Update `events`, unless the job, zone or day is unknown or the sender lacks authority."""
        rule = site.work_rules.get(reading.job or "")
        if not (rule and site.has_authority(note.sender)):
            return
        zone, day = None if rule.is_house_wide else note.find_zone(site), note.find_date()
        if not (zone or rule.is_house_wide) or not (day or reading.change == "cancelled"):
            return
        matches = [event for event in self.events if (event.kind, event.zone) == (rule.name, zone)]
        if matches and reading.change != "new":
            self.events.remove(matches[-1])
        if day and reading.change != "cancelled":
            self.events.append(rule.create_event(zone, (day - site.start).days))

    def irrigate(self, greenhouse: Greenhouse) -> None:
        """Update `estimates`, report the faults that repay a visit, and water for this round."""
        self._estimator = estimator = self._estimator or Estimator(greenhouse)
        estimator.update_estimates(greenhouse, FORECAST_DAYS, self.events)
        # Where the site sheet does not list what notes can announce, they may announce an outage.
        self._keeps_reserve |= bool(greenhouse.new_notes) and not greenhouse.site.work_rules
        now, valves = estimator.minute, estimator.valves
        if not any(e.stops_water and e.minute <= now < e.end_minute for e in self.events):
            estimator.report_pump(greenhouse)
        for number, zone in estimator.zones.items():
            diagnosis = None if number in estimator.reported_zones else zone.diagnose_fault()
            if diagnosis and _should_report_fault(zone, estimator, greenhouse):
                estimator.report_fault(greenhouse, number, diagnosis)
        if valves.pump_pressure:
            plan = self._build_plan(greenhouse, estimator)
            storage_mm = np.array([zone.storage_mm for zone in estimator.zones.values()])
            plan.solve_plan(storage_mm, valves.quota_left_l)
            for number, minutes in plan.compute_minutes(0, storage_mm, valves.quota_left_l).items():
                if valves.zones[number].state == "closed":
                    greenhouse.irrigate(number, minutes)

    def _build_plan(self, greenhouse: Greenhouse, estimator: Estimator) -> WateringPlan:
        site, zones, now = greenhouse.site, list(estimator.zones.values()), estimator.minute
        interval_minutes = 60 * greenhouse.hours_to_next_round
        stage_count = min(max(int(FORECAST_DAYS * DAY_MINUTES / interval_minutes), 1), MAX_STAGES)
        rounds = now + interval_minutes * np.arange(stage_count + 1)

        # Past the forecast's end, its last day repeats.
        demand_days = compute_demand_days(
            compute_step_boundaries(rounds) - now // DAY_MINUTES * DAY_MINUTES
        )
        day_indices = np.minimum(
            ((demand_days[1:] + demand_days[:-1]) / 2).astype(int), FORECAST_DAYS - 1
        )
        daily_mm = np.array(
            [
                [
                    day.demand_mm[z.properties.crop] * z.demand_factor
                    for day in estimator.forecast.days
                ]
                for z in zones
            ]
        )
        daily_mm *= 1 + (estimator.forecast_factor - 1) * SPELL_PERSISTENCE ** np.arange(
            1, 1 + FORECAST_DAYS
        )
        demand_mm = (daily_mm[:, day_indices] * np.diff(demand_days)).reshape(
            len(zones), stage_count, STEPS_PER_STAGE
        )
        flows = np.array([zone.properties.flow_mm_min * zone.flow_fraction for zone in zones])
        plan = WateringPlan(
            site, rounds, demand_mm, flows, max(MIN_DAYS_AT_RISK, now / DAY_MINUTES)
        )
        for z, zone in enumerate(zones):
            # A leak that has been reported stops when the grower comes.
            minutes = 60 * site.repair_hours if z + 1 in estimator.reported_zones else np.inf
            if zone.leak_mm_min:
                plan.apply_incidents([Leak(z + 1, now, minutes, 60 * zone.leak_mm_min)])
        plan.apply_incidents(self.events)
        if self._keeps_reserve and self._reserve_days:
            plan.add_reserve(self._reserve_days, OUTAGE_CHANCE_PER_DAY)

        # Forecast errors accumulate over the stages in which no watering is possible.
        error = DEMAND_RADIATION_SENSITIVITY * site.forecast_error * plan.demand_mm.sum(axis=2)
        variance, is_cut_off = error**2, plan.flow_mm_min == 0
        for t in np.flatnonzero(is_cut_off[:, 1:].any(axis=0)) + 1:
            variance[:, t] += 2 * variance[:, t - 1] * is_cut_off[:, t]
        variance += np.array([[zone.std_dev_mm**2] for zone in zones])
        plan.std_dev_mm = self._caution * np.sqrt(variance)
        return plan


def _should_report_fault(zone: ZoneEstimate, estimator: Estimator, greenhouse: Greenhouse) -> bool:
    """Return whether the suspected fault of `zone` justifies the cost of a call-out."""
    site, properties = greenhouse.site, zone.properties
    days = estimator.forecast.days
    use_mm = zone.demand_factor * sum(day.demand_mm[properties.crop] for day in days) / len(days)
    max_dose_mm = zone.flow_fraction * properties.flow_mm_min * site.limits.max_minutes
    wasted_mm = max(zone.leak_mm_min * DAY_MINUTES - 0.6 * use_mm, 0)
    if zone.baseline_demand_factor:
        wasted_mm += use_mm * max(1 - zone.baseline_demand_factor / zone.demand_factor, 0)
    waste_cost = wasted_mm * properties.area_m2 * site.prices.water_per_l * PAYBACK_DAYS
    is_unreliable = zone.is_sensor_suspect and zone.std_dev_mm > 2.5 * properties.mm_per_point
    return waste_cost > site.prices.call_out or max_dose_mm < 1.3 * use_mm or is_unreliable
