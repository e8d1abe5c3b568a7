"""Solar geometry, and the hourly profiles of radiation and temperature."""

from datetime import date
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.float64]

SOLAR_CONSTANT_W_M2 = 1367.0
MJ_PER_WATT_HOUR = 0.0036
HOUR_MIDPOINTS = np.arange(24) + 0.5

# -0.5 at the 05:00 minimum, +0.5 at the 15:00 maximum, with half a cosine between each.
DAILY_TEMPERATURE_SHAPE: FloatArray = -0.5 * np.cos(
    np.pi * np.interp(HOUR_MIDPOINTS, [-9, 5, 15, 29], [-1, 0, 1, 2])
)


def compute_days_of_year(start: date, days: int) -> FloatArray:
    dates = np.datetime64(start) + np.arange(days)
    return np.asarray((dates - dates.astype("datetime64[Y]")).astype(float) + 1)


@lru_cache(maxsize=16)
def compute_extraterrestrial_w_m2(start: date, days: int, latitude_deg: float) -> FloatArray:
    """Return top-of-atmosphere radiation on a horizontal surface, by day and solar hour."""
    year_angle = 2 * np.pi * compute_days_of_year(start, days)[:, None] / 365
    inverse_distance = 1 + 0.033 * np.cos(year_angle)  # FAO-56 eq. 23
    declination = 0.409 * np.sin(year_angle - 1.39)  # FAO-56 eq. 24
    latitude = np.radians(latitude_deg)
    hour_angle = np.pi * (HOUR_MIDPOINTS - 12) / 12
    sin_elevation = np.sin(latitude) * np.sin(declination) + (
        np.cos(latitude) * np.cos(declination) * np.cos(hour_angle)
    )
    radiation: FloatArray = SOLAR_CONSTANT_W_M2 * inverse_distance * np.maximum(sin_elevation, 0)
    radiation.flags.writeable = False  # shared through the cache
    return radiation
