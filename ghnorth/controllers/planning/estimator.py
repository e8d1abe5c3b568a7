"""State estimation for `balance` and `mpc`, from the sensors, meters and drain gauges."""

from collections.abc import Sequence
from datetime import datetime, time
from functools import lru_cache
from math import nan
from statistics import median

import numpy as np

from ghnorth.controllers.planning import tracking
from ghnorth.controllers.planning.watering_plan import compute_step_boundaries
from ghnorth.controllers.planning.zone_estimate import ZoneEstimate
from ghnorth.environment.greenhouse import Greenhouse
from ghnorth_sim.clock import DAY_MINUTES
from ghnorth_sim.hydrology.demand import CUMULATIVE_DEMAND_FRACTION
from ghnorth_sim.incidents.types import Incident, SplitPipe
from ghnorth_sim.weather.forecast import DEMAND_RADIATION_SENSITIVITY
from ghnorth_sim.weather.sun import FloatArray


def compute_demand_days(minutes: FloatArray) -> FloatArray:
    """Return the cumulative demand at `minutes` after a midnight, in units of daily demand."""
    days, minute_of_day = np.divmod(minutes, DAY_MINUTES)
    demand_days: FloatArray = days + np.interp(
        minute_of_day / 60, np.arange(25), CUMULATIVE_DEMAND_FRACTION
    )
    return demand_days


@lru_cache(maxsize=256)
def _compute_step_fractions(minute_of_day: float, minutes: float) -> FloatArray:
    """Return the fraction of the period's demand that falls in each step."""
    step_demand = np.diff(
        compute_demand_days(compute_step_boundaries(minute_of_day + np.array([0, minutes])))
    )
    step_fractions: FloatArray = step_demand / (step_demand.sum() or 1)
    return step_fractions


class Estimator:
    """Estimates the state of every zone. Call `update_estimates` at the start of each round."""

    def __init__(self, greenhouse: Greenhouse) -> None:
        self._site = site = greenhouse.site
        self._tracks = tracking.create_tracks(site)
        self._crops = {zone.crop for zone in site.zones.values()}
        self.zones: dict[int, ZoneEstimate] = {}
        self.reported_zones: set[int] = set()  # awaiting the grower's visit
        self.minute = 0.0  # from the start of the run
        self.forecast_factor = 1.0  # recent ratio of actual to forecast demand
        # The latest forecast's daily means until the next round. The demand is by crop.
        self.daily_demand_mm = dict.fromkeys(self._crops, 0.0)
        self._daily_sun_mj_m2 = 0.0
        self._midnight = datetime.combine(site.start, time())
        self._sun_mj_m2 = 0.0
        self._had_pressure = True
        self._is_pump_reported = False

    def update_estimates(
        self, greenhouse: Greenhouse, days: int, known_incidents: Sequence[Incident] = ()
    ) -> None:
        """Read the sensors, the valves and `days` of forecast, and update the estimates.

        `known_incidents` are the incidents that notes have announced.
        """
        readings = greenhouse.read_moisture()
        self.valves = valves = greenhouse.read_valves()
        self.forecast = forecast = greenhouse.get_forecast(days)
        minute = (greenhouse.time - self._midnight).total_seconds() / 60
        start_minute, self.minute = self.minute if self.zones else minute, minute
        for incident in known_incidents:
            if incident.corrupts_sensor and incident.minute <= minute < incident.end_minute:
                readings.pop(incident.zone or 0, None)
        for visit in greenhouse.visits:
            if visit.zone:
                self.reported_zones.discard(visit.zone)
                track = self._tracks.view(np.recarray)[visit.zone - 1]
                tracking.apply_visit(track, bool(visit.repaired), SplitPipe.kind in visit.repaired)
        self._advance_filters(start_minute, readings, known_incidents)

        next_days = forecast.days[: max(round(greenhouse.hours_to_next_round / 24), 1)]
        self._daily_sun_mj_m2 = sum([day.sun_mj_m2 for day in next_days]) / len(next_days)
        for crop in self._crops:
            self.daily_demand_mm[crop] = sum([day.demand_mm[crop] for day in next_days]) / len(
                next_days
            )
        self._sun_mj_m2, self._had_pressure = forecast.measured_sun_mj_m2, valves.pump_pressure
        self._is_pump_reported &= not valves.pump_pressure

    def report_fault(self, greenhouse: Greenhouse, zone: int, diagnosis: str) -> None:
        self.reported_zones.add(zone)
        greenhouse.send_message(diagnosis, zone)

    def report_pump(self, greenhouse: Greenhouse) -> None:
        """Report a loss of pump pressure, once per outage."""
        if not self.valves.pump_pressure and not self._is_pump_reported:
            self._is_pump_reported = True
            greenhouse.send_message("The pump has no pressure.")

    def _advance_filters(
        self, start_minute: float, readings: dict[int, float], known_incidents: Sequence[Incident]
    ) -> None:
        """Advance every zone's filter from `start_minute` to the current round."""
        minutes, properties = self.minute - start_minute, self._site.zones
        # Correct the forecast demand with the measured radiation.
        days = minutes / DAY_MINUTES
        if self._daily_sun_mj_m2:
            sun_mj_m2 = self.forecast.measured_sun_mj_m2 - self._sun_mj_m2
            days += DEMAND_RADIATION_SENSITIVITY * (sun_mj_m2 / self._daily_sun_mj_m2 - days)
        observations = np.array(
            [
                (
                    readings.get(number, nan),
                    valve.metered_l,
                    valve.drained_l,
                    valve.open_minutes,
                    valve.flow_l_min if valve.state == "closed" else 0.0,
                    self.daily_demand_mm[properties[number].crop] * days,
                )
                for number, valve in self.valves.zones.items()
            ]
        )
        for incident in known_incidents:
            overlap = min(incident.end_minute, self.minute) - max(incident.minute, start_minute)
            if incident.zone and overlap > 0:
                relative_change = (incident.get_demand_factor() - 1) * overlap / minutes
                observations[incident.zone - 1, tracking.DEMAND] *= 1 + relative_change

        had_pressure = self._had_pressure and self.valves.pump_pressure
        ratios = tracking.read_meters(self._tracks, observations, had_pressure)
        # A forecast error affects all zones, so estimate it from the median ratio.
        weather_factor = 1 + 0.6 * (max(median(ratios), 0) - 1) if len(ratios) > 2 else 1.0
        step_fractions = _compute_step_fractions(start_minute % DAY_MINUTES, minutes)
        estimates = tracking.advance_tracks(
            self._tracks, observations, weather_factor, step_fractions, minutes
        )
        self.zones = {
            number: ZoneEstimate(properties[number], *fields)
            for number, fields in enumerate(estimates, 1)
        }
        if minutes > 0.9 * DAY_MINUTES:
            # An error above the noise margin indicates a weather spell, which tends to persist.
            demand_ratio = weather_factor * days * DAY_MINUTES / minutes
            noise_margin = self._site.forecast_error * (1 if self.forecast_factor > 1 else 2)
            self.forecast_factor = (
                min(demand_ratio, 2.5) if demand_ratio > 1.1 + noise_margin else 1.0
            )
