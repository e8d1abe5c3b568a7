"""The inputs that a scenario and a seed determine before a run. Shared by runs, read-only."""

from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import numpy as np

from ghnorth_sim.clock import DAY_MINUTES
from ghnorth_sim.hydrology.demand import compute_demand_mm, compute_indoor_climate
from ghnorth_sim.incidents.sampling import get_announced_incidents, sample_faults, sample_notes
from ghnorth_sim.incidents.types import Incident
from ghnorth_sim.incidents.work_rules import sample_work_rules
from ghnorth_sim.meters import MeterErrors
from ghnorth_sim.random_streams import sample_factors
from ghnorth_sim.sensors import sample_errors_pct
from ghnorth_sim.settings import WorldSettings
from ghnorth_sim.weather.forecast import LOOKAHEAD_DAYS, Forecaster
from ghnorth_sim.weather.generator import apply_spells, generate_weather, sample_spells
from ghnorth_sim.weather.sun import FloatArray
from ghnorth_sim.weather.types import Weather


@dataclass(frozen=True, slots=True)
class WorldInputs:
    """Cache key of a scenario, seed and weather. `settings` is compared by identity."""

    settings: WorldSettings = field(compare=False)
    seed: int
    weather: Weather | None  # if set, covers the run plus `LOOKAHEAD_DAYS`
    _settings_id: int = field(init=False)  # unique while `settings` is referenced

    def __post_init__(self) -> None:
        object.__setattr__(self, "_settings_id", id(self.settings))


class Conditions:
    def __init__(self, inputs: WorldInputs) -> None:
        settings, seed = self._settings, self._seed = inputs.settings, inputs.seed
        self._base_weather = inputs.weather or generate_weather(
            settings, seed, settings.days + LOOKAHEAD_DAYS
        )
        self._spells = sample_spells(settings, seed)
        self.weather = apply_spells(self._base_weather, self._spells, settings)
        self.work_rules = sample_work_rules(settings, seed)
        self.notes = sample_notes(settings, seed)
        self.incidents = (*sample_faults(settings, seed), *get_announced_incidents(self.notes))
        self.demand_mm = self._compute_zone_demand_mm()
        zones = settings.zone_list
        flow_factors = sample_factors(
            seed, "flows", settings.house.flow_spread, len(zones)
        ).tolist()
        self.flows_mm_min = [
            zone.flow_mm_min * factor for zone, factor in zip(zones, flow_factors, strict=True)
        ]

    @cached_property
    def forecaster(self) -> Forecaster:
        return Forecaster(self._settings, self._seed, self._base_weather, self._spells)

    @cached_property
    def sensor_errors_pct(self) -> FloatArray:
        return sample_errors_pct(self._settings.sensors, self._seed, self.demand_mm.shape)

    @cached_property
    def meter_errors(self) -> MeterErrors:
        return MeterErrors(self._settings, self._seed, self.weather)

    def get_hour_slice(self, incident: Incident) -> slice:
        end_minute = min(incident.end_minute, self._settings.days * DAY_MINUTES)
        return slice(int(incident.minute // 60), int(end_minute // 60))

    def _compute_zone_demand_mm(self) -> FloatArray:
        """Return the demand in mm, indexed by hour and zone."""
        settings, zones = self._settings, self._settings.zone_list
        climate = compute_indoor_climate(self.weather, settings.house)
        demand_by_crop = {
            crop: compute_demand_mm(climate, settings.crops[crop])[: settings.days].ravel()
            for crop in {zone.crop for zone in zones}
        }
        demand_factors = sample_factors(
            self._seed, "vigour", settings.house.zone_spread, len(zones)
        )
        demand = np.empty((24 * settings.days, len(zones)))
        for index, zone in enumerate(zones):
            demand[:, index] = demand_by_crop[zone.crop] * demand_factors[index]
        for incident in self.incidents:
            if incident.zone:
                demand[self.get_hour_slice(incident), incident.zone - 1] *= (
                    incident.get_demand_factor()
                )
        return demand


# Runs of the same scenario and seed are consecutive, so a small cache is sufficient.
get_cached_conditions = lru_cache(maxsize=2)(Conditions)
