"""Parsing of a complete weather file into 24-hour days in the greenhouse's local time."""

from dataclasses import dataclass
from datetime import date
from functools import lru_cache

import numpy as np
import pandas as pd

from ghnorth.errors import InputError
from ghnorth.inputs.weather.columns import (
    describe_unused_columns,
    find_time_columns,
    find_value_columns,
)
from ghnorth.inputs.weather.formats import read_known_format
from ghnorth.inputs.weather.hours import build_hourly_weather
from ghnorth.inputs.weather.options import WeatherFileSettings
from ghnorth.inputs.weather.radiation_gaps import (
    find_night_hours,
    mask_implausible_hours,
    mask_zero_days,
)
from ghnorth.inputs.weather.readings import DAY, HOUR, aggregate_readings
from ghnorth.inputs.weather.sunlight import check_units, estimate_clock_shift_h
from ghnorth.inputs.weather.table import read_table
from ghnorth_sim.weather.sun import FloatArray

MAX_GAP_STEPS = {HOUR: 3, DAY: 2}  # in steps
GAP_RULE = (
    "A day of zero radiation is a gap, unless weather_file.latitude_deg puts it in the polar "
    "night. Gaps of up to 3 hours, or 2 days in a daily file, are interpolated"
)


@dataclass(frozen=True)
class WeatherRecord:
    hourly_values: FloatArray  # (3, days, 24): radiation, temperature and humidity
    row_by_date: dict[date, int]  # each complete day's index in `hourly_values`
    missing_counts: pd.DataFrame  # by day and quantity
    typical_year: int | None  # the calendar year assigned to a typical-year file
    warnings: list[str]


@lru_cache(maxsize=4)  # keyed by content, so a sweep parses once and an edit invalidates it
def parse_weather_record(text: str, options: WeatherFileSettings) -> WeatherRecord:
    if "\0" in text or text.lstrip().startswith(("{", "<")):
        raise InputError("this is not a table in UTF-8 text. Save or download it as CSV (UTF-8).")
    lines = text.split("\n")
    table = read_known_format(lines) or read_table(lines, options)
    options = options.model_copy(
        update=table.detected_options | options.model_dump(exclude_defaults=True)
    )
    header = list(table.cells.columns)
    time_columns, columns = (
        find_time_columns(table.cells, options),
        find_value_columns(header, options),
    )
    readings, step = aggregate_readings(table, time_columns, columns, options)
    readings = _drop_unused_columns(readings, step)
    warnings = describe_unused_columns(
        header, time_columns + [columns[quantity] for quantity in readings.columns]
    )

    if step == HOUR:
        readings["radiation"] = mask_implausible_hours(readings["radiation"])
    shift_h = options.clock_shift_h if step == HOUR else 0
    shift_h = estimate_clock_shift_h(readings["radiation"]) if shift_h is None else shift_h
    if shift_h:
        warnings.append(f"the clock was shifted by {shift_h:+d} h (weather_file.clock_shift_h).")
    times = pd.DatetimeIndex(readings.index)
    typical_year = _detect_typical_year(times, table.is_typical_year)
    if typical_year:  # shifted hours wrap around at the year boundary
        year_start, year_end = (
            pd.Timestamp(typical_year, 1, 1),
            pd.Timestamp(typical_year + 1, 1, 1),
        )
        times = pd.to_datetime(times.strftime(f"{typical_year}-%m-%d %H:00"))
        times = year_start + (times + shift_h * HOUR - year_start) % (year_end - year_start)
    readings = readings.groupby(times if typical_year else times + shift_h * HOUR).mean()

    days = pd.date_range(readings.index[0], readings.index[-1], normalize=True)
    readings = readings.reindex(pd.date_range(days[0], days[-1] + DAY - step, freq=step))
    readings["radiation"] = radiation = mask_zero_days(readings["radiation"], options.latitude_deg)
    if step == HOUR:
        is_long_gap = _interpolate_gaps(radiation, MAX_GAP_STEPS[HOUR]).isna()
        is_empty_night = is_long_gap & find_night_hours(radiation) & readings.notna().any(axis=1)
        readings["radiation"] = radiation.mask(is_empty_night, 0)
        if hour_count := is_empty_night.sum():
            warnings.append(
                f"radiation is missing in {hour_count} night hours, which were set to 0."
            )
    filled = readings.apply(_interpolate_gaps, max_gap_steps=MAX_GAP_STEPS[step])
    is_complete = filled.notna().all(axis=1).resample("D").min().to_numpy()
    missing_counts = readings.isna().resample("D").sum()
    if not is_complete.any():
        raise InputError(
            f"no day has {missing_counts.sum().idxmax()} for all its hours. {GAP_RULE}."
        )
    values = {str(name): filled[name].to_numpy().reshape(len(days), -1) for name in filled}
    weather, assumptions = build_hourly_weather(values, days[0].date(), options.latitude_deg)
    check_units(weather, days[0].date(), options, is_hourly=step == HOUR)
    row_by_date = {days[row].date(): row for row in np.flatnonzero(is_complete).tolist()}
    hourly_values = np.array([weather.radiation_w_m2, weather.temperature_c, weather.humidity_pct])
    return WeatherRecord(
        hourly_values, row_by_date, missing_counts, typical_year, warnings + assumptions
    )


def _drop_unused_columns(readings: pd.DataFrame, step: pd.Timedelta) -> pd.DataFrame:
    """Drop empty and unneeded columns, so that their gaps do not invalidate a day."""
    retained, extremes = readings.dropna(axis=1, how="all"), ["min_temperature", "max_temperature"]
    if not set(extremes) <= set(retained) or (step == HOUR and "temperature" in retained):
        retained = retained.drop(columns=extremes, errors="ignore")
    for quantity in ("radiation", "temperature"):
        if retained.filter(like=quantity).empty:
            raise InputError(f"every value of {quantity} is missing. Download other dates.")
    return retained


def _detect_typical_year(times: pd.DatetimeIndex, is_declared: bool) -> int | None:
    """Return the calendar year to assign to a typical-year file, or None for measured data.

    A file is a typical year if its format declares it, or if its months are consecutive only when
    their years are ignored.
    """
    months = np.unique(12 * times.year + times.month - 1)
    has_mixed_years = (np.diff(np.sort(months % 12)) == 1).all() and (np.diff(months) != 1).any()
    if has_mixed_years or (is_declared and times.normalize().nunique() <= 366):
        return 2024 if ((times.month == 2) & (times.day == 29)).any() else 2025
    return None


def _interpolate_gaps(values: "pd.Series[float]", max_gap_steps: int) -> "pd.Series[float]":
    is_missing = values.isna()
    gap_length = is_missing.groupby((~is_missing).cumsum()).transform("sum")
    return values.interpolate(limit_direction="both").mask(
        is_missing & (gap_length > max_gap_steps)
    )
