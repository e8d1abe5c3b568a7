"""Aggregation of a table's rows to hourly or daily means, in the file's time zone."""

import re

import pandas as pd
from pandas import Series, Timedelta, Timestamp

from ghnorth.errors import InputError
from ghnorth.inputs.weather.columns import detect_unit, get_dimension
from ghnorth.inputs.weather.options import WeatherFileSettings
from ghnorth.inputs.weather.table import WeatherTable
from ghnorth.inputs.weather.timestamps import parse_timestamps
from ghnorth.inputs.weather.values import convert_units, parse_numbers

SECOND, HOUR, DAY = Timedelta(seconds=1), Timedelta(hours=1), Timedelta(days=1)
MAX_YEARS = 150


def aggregate_readings(
    table: WeatherTable,
    time_columns: list[str],
    columns: dict[str, str],
    options: WeatherFileSettings,
) -> tuple[pd.DataFrame, Timedelta]:
    """Return a column for each quantity, and the step of its rows: HOUR or DAY."""
    cells, time_cells = table.select_text(columns.values()), table.select_text(time_columns)
    dates, times_of_day = parse_timestamps(time_cells, cells, options)
    raw_values = parse_numbers(cells.loc[dates.index], options.decimal_mark)
    times = dates + times_of_day
    step = _infer_step(times)
    if not table.is_typical_year:  # an EPW file may have several rows to the hour
        _reject_conflicting_rows(raw_values, times, step)

    if step == DAY and not options.stamps:
        _reject_midnight_timestamps(
            time_cells.loc[times_of_day.index[times_of_day == Timedelta(0)]]
        )

    has_hours_1_to_24 = times_of_day.max() == DAY and times_of_day.min() > Timedelta(0)
    is_period_end = options.stamps == "end" if options.stamps else has_hours_1_to_24
    periods = _compute_periods(times, step, is_period_end)
    values = pd.DataFrame()
    for quantity, name in columns.items():
        unit = detect_unit(name, quantity, options)
        values[quantity] = convert_units(
            raw_values[name], get_dimension(quantity), unit, periods / SECOND, step == DAY
        )
    if step == DAY:
        days = (times - SECOND).dt.floor("D") if options.stamps == "end" else dates
        return values.groupby(days).mean(), DAY
    midpoints = times + periods.where(periods < HOUR, HOUR) / (-2 if is_period_end else 2)
    # A period centred on an hour boundary, such as 12:30 to 13:30, belongs to the earlier hour.
    return values.groupby((midpoints - SECOND).dt.floor("h")).mean(), HOUR


def _reject_midnight_timestamps(time_cells: pd.DataFrame) -> None:
    """Reject daily rows with an explicit 00:00, which data loggers write at the end of the day."""
    for line_number, row in time_cells.head(1).iterrows():
        if re.search(r":|\d{8}[ T]?\d", timestamp := " ".join(row)):
            raise InputError(
                f"the daily row '{timestamp}' on line {line_number} is ambiguous. Set "
                "weather_file.stamps to start if it covers the day that begins at that midnight, "
                "or to end if it covers the day before."
            )


def _infer_step(times: "Series[Timestamp]") -> Timedelta:
    if times.max().year - times.min().year > MAX_YEARS:
        lines = f"lines {times.idxmin()} and {times.idxmax()}"
        raise InputError(f"{lines} are more than {MAX_YEARS} years apart. Correct the year.")
    intervals = times.drop_duplicates().sort_values().diff().dropna().sort_values()
    step = intervals.iloc[(len(intervals) - 1) // 2] if len(intervals) else DAY
    if step <= HOUR * 1.1:  # tolerate clock drift in the logger
        return min(step, HOUR)
    if abs(step - DAY) <= HOUR:
        return DAY
    step_text = f"{step.days} days" if step > 2 * DAY else f"{step / HOUR:g} hours"
    raise InputError(f"rows {step_text} apart are too coarse. Use hourly or daily data.")


def _compute_periods(
    times: "Series[Timestamp]", step: Timedelta, is_period_end: bool
) -> "Series[Timedelta]":
    """Return the duration that each row covers. A logger's interval may change within a file."""
    distinct = times.drop_duplicates().sort_values()
    steps = abs(distinct.diff(1 if is_period_end else -1)) / step
    # One long gap means that rows are missing. Five in a window of nine mean a longer interval.
    local_median = steps.rolling(9, center=True, min_periods=1).quantile(0.5, interpolation="lower")
    steps = steps.where(steps < 0.75 * local_median, local_median.clip(upper=DAY / step))
    return times.map(steps.where(abs(steps - 1) > 0.1, 1).set_axis(distinct)) * step


def _reject_conflicting_rows(
    values: pd.DataFrame, times: "Series[Timestamp]", step: Timedelta
) -> None:
    """Reject different values for one timestamp, except when daylight saving time ends."""
    distinct = times[~pd.concat([values, times], axis=1).duplicated()]
    duplicates = distinct[distinct.duplicated()]
    is_night = duplicates.dt.hour.isin([23, 0, 1, 2, 3]) & (step <= HOUR)
    if len(duplicates := duplicates[~is_night | duplicates.diff().abs().between(HOUR, 300 * DAY)]):
        first, second = distinct.index[distinct == duplicates.iloc[0]][:2]
        raise InputError(
            f"lines {first} and {second} have different values for {duplicates.iloc[0]}. Keep one "
            "station, or add the time-of-day column to weather_file.time_columns."
        )
