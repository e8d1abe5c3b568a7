"""The moisture sensors. Errors are sampled in advance, so reading has no side effects."""

from math import nan

import numpy as np

from ghnorth_sim.incidents.types import Incident
from ghnorth_sim.random_streams import create_rng
from ghnorth_sim.settings import SensorSettings
from ghnorth_sim.weather.sun import FloatArray


def sample_errors_pct(settings: SensorSettings, seed: int, shape: tuple[int, ...]) -> FloatArray:
    """Sample the sensor errors, indexed by hour and zone. NaN marks a dropout."""
    errors_pct = settings.noise_pct * create_rng(seed, "noise").standard_normal(shape)
    errors_pct += settings.bias_pct * create_rng(seed, "bias").standard_normal(shape[1])
    if settings.dropout_chance:
        errors_pct[create_rng(seed, "dropouts").random(shape) < settings.dropout_chance] = nan
    return errors_pct


class Sensors:
    def __init__(self, errors_pct: FloatArray, active_incidents: list[Incident]) -> None:
        self._errors_pct, self._active_incidents = errors_pct, active_incidents

    def read_moisture(self, true_pct: FloatArray, minute: float) -> dict[int, float | None]:
        """Return each zone's reading, rounded to 0.1 points, or None for a dropout."""
        readings = true_pct + self._errors_pct[int(minute // 60)]
        for incident in self._active_incidents:
            if zone := incident.zone:
                readings[zone - 1] = incident.distort_reading(readings[zone - 1], minute)
        if self._active_incidents:
            readings = np.minimum(readings, 100)
        return {
            zone: round(10 * pct) / 10 if pct > 0 else None if pct != pct else 0.0
            for zone, pct in enumerate(readings.tolist(), 1)
        }
