"""The water meters, the drain gauges and the sun sensor. All readings are cumulative."""

import numpy as np

from ghnorth_sim.hydrology.kernel import RecordArray
from ghnorth_sim.hydrology.soil import Soil
from ghnorth_sim.jit import jit_compile
from ghnorth_sim.random_streams import sample_factors
from ghnorth_sim.settings import WorldSettings
from ghnorth_sim.weather.sun import MJ_PER_WATT_HOUR, FloatArray
from ghnorth_sim.weather.types import Weather


class MeterErrors:
    """The calibration errors of the instruments for one seed."""

    def __init__(self, settings: WorldSettings, seed: int, weather: Weather) -> None:
        errors, zone_count = settings.meters, len(settings.zones)
        area_m2 = np.array([zone.area_m2 for zone in settings.zone_list])
        self.drain_step_mm = errors.drain_step_mm
        self.water_l_per_mm = area_m2 * sample_factors(
            seed, "water meters", errors.water_error, zone_count
        )
        self.drain_l_per_mm = area_m2 * sample_factors(
            seed, "drain gauges", errors.drain_error, zone_count
        )
        [sun_factor] = sample_factors(seed, "sun sensor", errors.sun_error, 1)
        hourly_mj_m2 = weather.radiation_w_m2.ravel() * (MJ_PER_WATT_HOUR * sun_factor)
        self.sun_mj_m2 = np.append(0, hourly_mj_m2.cumsum()).round(2)


class Meters:
    def __init__(self, errors: MeterErrors, soil: Soil) -> None:
        self._errors, self._soil = errors, soil

    def read_zones(self) -> list[tuple[float, float, float]]:
        """Return (flow in l/min, metered litres, drained litres) for each zone."""
        errors = self._errors
        return _read_zones(
            self._soil.zones, errors.water_l_per_mm, errors.drain_l_per_mm, errors.drain_step_mm
        )

    def read_sun_mj_m2(self, minute: float) -> float:
        """Return the cumulative radiation at `minute`. The reading is updated hourly."""
        return float(self._errors.sun_mj_m2[int(minute // 60)])


@jit_compile
def _read_zones(
    zones: RecordArray, water_l_per_mm: FloatArray, drain_l_per_mm: FloatArray, drain_step_mm: float
) -> list[tuple[float, float, float]]:
    readings = []
    for z in range(len(zones)):
        flow_l_min = zones[z].inflow_mm_min * water_l_per_mm[z]
        metered_l = zones[z].metered_mm * water_l_per_mm[z]
        drained_l = zones[z].drained_mm // drain_step_mm * drain_step_mm * drain_l_per_mm[z]
        readings.append((round(flow_l_min, 2), round(metered_l, 2), round(drained_l, 2)))
    return readings
