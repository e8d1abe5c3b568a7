"""Gaps in radiation that depend on the time of day or on the season."""

from typing import Literal

import pandas as pd
from pandas import Series, Timedelta

from ghnorth_sim.weather.sun import MJ_PER_WATT_HOUR, compute_extraterrestrial_w_m2

REFERENCE_WINDOW = "15D"  # each hour is compared with the same hour of these surrounding days
MAX_OFFSET_FRACTION = 0.001  # of the file's maximum: an inactive sensor may not read exactly 0
MAX_NIGHT_W_M2 = 10
MIN_DAYLIGHT_W_M2 = 50
# Below this daily total at the top of the atmosphere, a measured total may round to zero.
MAX_POLAR_NIGHT_MJ_M2 = 3


def mask_implausible_hours(radiation: "Series[float]") -> "Series[float]":
    """Mask daylight between two hours that are usually dark, and zero between two bright ones."""
    daily_max = radiation.groupby(pd.DatetimeIndex(radiation.index).date).transform("max")
    is_active = daily_max > MAX_OFFSET_FRACTION * radiation.max()
    median = _aggregate_same_hour(radiation.where(is_active), "median")
    before, after = (
        median.shift(freq=Timedelta(hours=offset_h)).reindex(radiation.index)
        for offset_h in (1, -1)
    )
    is_night = (before <= MAX_NIGHT_W_M2) & (after <= MAX_NIGHT_W_M2)
    is_day = (before >= MIN_DAYLIGHT_W_M2) & (after >= MIN_DAYLIGHT_W_M2)
    return radiation.mask(is_night & (radiation > MIN_DAYLIGHT_W_M2) | is_day & (radiation == 0))


def mask_zero_days(radiation: "Series[float]", latitude_deg: float | None) -> "Series[float]":
    """Mask the days without radiation, unless `latitude_deg` puts them in the polar night."""
    is_gap = radiation.resample("D").max() <= MAX_OFFSET_FRACTION * radiation.max()
    if latitude_deg is not None:
        sun_w_m2 = compute_extraterrestrial_w_m2(is_gap.index[0].date(), len(is_gap), latitude_deg)
        is_gap &= sun_w_m2.sum(axis=1) * MJ_PER_WATT_HOUR > MAX_POLAR_NIGHT_MJ_M2
    return radiation.mask(is_gap.reindex(radiation.index, method="ffill"))


def find_night_hours(radiation: "Series[float]") -> "Series[bool]":
    """Flag the hours at which none of the surrounding days has daylight."""
    hourly_max = _aggregate_same_hour(radiation, "max")
    half_peak = hourly_max.groupby(pd.DatetimeIndex(radiation.index).date).transform("max") / 2
    # Hours that are always empty must border on twilight, or else they include daylight.
    before, after = hourly_max.ffill().fillna(0), hourly_max.bfill().fillna(0)
    is_unmeasured_night = hourly_max.isna() & (before < half_peak) & (after < half_peak)
    return is_unmeasured_night | (hourly_max <= MAX_NIGHT_W_M2)


def _aggregate_same_hour(
    radiation: "Series[float]", statistic: Literal["median", "max"]
) -> "Series[float]":
    by_hour = radiation.groupby(pd.DatetimeIndex(radiation.index).hour)
    return by_hour.transform(
        lambda values: values.rolling(REFERENCE_WINDOW, center=True).agg(statistic)
    )
