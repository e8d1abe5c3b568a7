"""Hourly outdoor weather, and humidity conversions."""

from dataclasses import dataclass

import numpy as np

from ghnorth_sim.weather.sun import FloatArray


@dataclass(frozen=True, slots=True, eq=False)
class Weather:
    """Hourly means outdoors, each shaped (days, 24), from midnight on the greenhouse's clock."""

    radiation_w_m2: FloatArray
    temperature_c: FloatArray
    humidity_pct: FloatArray


def compute_saturation_kpa(temperature_c: FloatArray) -> FloatArray:
    """Saturation vapour pressure: FAO-56 eq. 11."""
    return 0.6108 * np.exp(17.27 * temperature_c / (temperature_c + 237.3))


def compute_humidity_pct(vapour_kpa: FloatArray, temperature_c: FloatArray) -> FloatArray:
    return np.minimum(100 * vapour_kpa / compute_saturation_kpa(temperature_c), 100)
