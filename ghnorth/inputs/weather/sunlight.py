"""Checks of a file's time zone and units against solar geometry."""

import math
from datetime import date

import numpy as np
import pandas as pd

from ghnorth.errors import InputError
from ghnorth.inputs.weather.options import WeatherFileSettings
from ghnorth_sim.weather.sun import (
    HOUR_MIDPOINTS,
    MJ_PER_WATT_HOUR,
    FloatArray,
    compute_extraterrestrial_w_m2,
)
from ghnorth_sim.weather.types import Weather, compute_saturation_kpa

# The approximate range of solar noon in civil time, including daylight saving time.
LOCAL_NOON_H = (11.5, 14.5)
# Clear-sky transmittance is at most 0.8, so values that are 10 times too small are below this.
MIN_CLEARNESS = 0.09
MAX_VAPOUR_KPA = 4.5  # a dew point of 31 C


def compute_site_shift_h(utc_offset_h: float, longitude_deg: float) -> int:
    """Return the hours from `utc_offset_h` to the site's time zone, or 0 if it is local."""
    noon_h = (12 + utc_offset_h - longitude_deg / 15) % 24
    earliest_h = 11 if utc_offset_h else LOCAL_NOON_H[0]  # wider tolerance for an explicit offset
    return 0 if earliest_h <= noon_h <= LOCAL_NOON_H[1] else round(12 - noon_h)


def estimate_clock_shift_h(radiation_w_m2: "pd.Series[float]") -> int:
    """Return the shift that moves solar noon to 12:00-13:00, or 0 if it is in LOCAL_NOON_H."""
    # The fourth root makes the circular mean depend on sunrise and sunset more than on clouds.
    hourly_means = (
        (radiation_w_m2**0.25).groupby(pd.DatetimeIndex(radiation_w_m2.index).hour).mean()
    )
    weights = hourly_means.reindex(range(24)).fillna(0).to_numpy()
    resultant = np.sum(weights * np.exp(2j * np.pi * HOUR_MIDPOINTS / 24))
    if abs(resultant) <= 0.02 * weights.sum():  # no detectable daily cycle
        return 0
    noon_h = float(np.angle(resultant)) * 12 / np.pi % 24
    return 0 if LOCAL_NOON_H[0] <= noon_h <= LOCAL_NOON_H[1] else 12 - math.floor(noon_h + 1e-6)


def check_units(
    weather: Weather, start_date: date, options: WeatherFileSettings, is_hourly: bool
) -> None:
    """Raise InputError if the radiation or the temperature is implausible in its unit."""
    radiation, latitude = weather.radiation_w_m2, options.latitude_deg
    latitudes = range(-70, 71, 5) if latitude is None else [latitude]
    sun_profiles = [
        compute_extraterrestrial_w_m2(start_date, len(radiation), candidate)
        for candidate in latitudes
    ]
    if is_hourly:  # the day length constrains the latitude
        sun_profiles = [
            profile
            for profile in sun_profiles
            if abs(_count_daylight_hours(profile) - _count_daylight_hours(radiation)) <= 2
        ] or sun_profiles
    totals_mj_m2 = pd.Series(radiation.sum(axis=1) * MJ_PER_WATT_HOUR)
    sun_mj_m2 = pd.Series(np.sum(sun_profiles, axis=2).max(axis=0) * MJ_PER_WATT_HOUR).where(
        totals_mj_m2.notna()
    )
    hint = "Set weather_file.radiation_unit, or weather_file.latitude_deg to the site's latitude."
    if (totals_mj_m2 > sun_mj_m2 + 1).sum() > totals_mj_m2.count() / 10:  # 1 MJ/m2 for twilight
        raise InputError(f"days have more radiation than the top of the atmosphere. {hint}")
    if 0 < totals_mj_m2.max() < MIN_CLEARNESS * sun_mj_m2.max():
        raise InputError(f"the brightest day has only {totals_mj_m2.max():.2g} MJ/m2. {hint}")

    if latitude is None:  # the clearest day of a month has a transmittance of about 0.7
        sun_mj_m2 = totals_mj_m2.rolling(31, center=True, min_periods=1).max() / 0.7
    max_plausible_c = 19 + 0.8 * sun_mj_m2  # 24 C in a Dutch December, and 52 C in a desert's July
    mean_c, high_c = weather.temperature_c.mean(axis=1), weather.temperature_c.max(axis=1)
    vapour_kpa = compute_saturation_kpa(mean_c) * weather.humidity_pct.mean(axis=1) / 100
    is_too_hot = (max_plausible_c < high_c) | (vapour_kpa > MAX_VAPOUR_KPA)
    if is_too_hot.sum() > totals_mj_m2.count() / 20 and not options.temperature_unit:
        raise InputError(
            f"a day of {high_c[is_too_hot].max():.0f} C is too hot for its radiation or humidity. "
            "Set weather_file.temperature_unit to F, or to C if the value is correct."
        )


def _count_daylight_hours(radiation_w_m2: FloatArray) -> int:
    mean_day = np.nanmean(radiation_w_m2, axis=0)
    return int(np.sum(mean_day > 0.02 * mean_day.max()))
