"""Read the days of one run from a weather file."""

from calendar import isleap
from dataclasses import dataclass
from datetime import date, timedelta
from pathlib import Path

import numpy as np

from ghnorth.errors import InputError
from ghnorth.inputs.weather.options import WeatherFileSettings
from ghnorth.inputs.weather.record import GAP_RULE, WeatherRecord, parse_weather_record
from ghnorth.text import replace_unprintable
from ghnorth_sim.weather.types import Weather

MAX_FILE_MB = 100


@dataclass(frozen=True)
class LoadedWeather:
    start: date
    weather: Weather
    """The run's days, then the look-ahead days."""
    warnings: tuple[str, ...]
    """Messages for the report about interpolated, estimated, shifted or unused data."""


def read_weather(
    path: Path, options: WeatherFileSettings, start: date | None, days: int, lookahead_days: int
) -> LoadedWeather:
    """Read `days` plus `lookahead_days` of weather from `path`.

    `start` defaults to the first complete day, or to 1 June of a typical year.
    """
    try:
        if path.stat().st_size > MAX_FILE_MB * 1e6:
            raise InputError(f"the limit is {MAX_FILE_MB} MB. Keep only the years that you need.")
        record = parse_weather_record(path.read_text("utf-8-sig", errors="replace"), options)
        if start is None:
            has_june_first = (
                record.typical_year
                and _to_file_date(record, date(2025, 6, 1), 0) in record.row_by_date
            )
            start = date(2025, 6, 1) if has_june_first else min(record.row_by_date)
        dates = [_to_file_date(record, start, day) for day in range(days + lookahead_days)]
        _check_coverage(record, start, dates[:days])
    except OSError as error:
        raise InputError(f"{path.name}: cannot be read ({error.strerror}). Check {path}") from None
    except InputError as error:
        raise InputError(f"{path.name}: {error}") from None

    row_indices: list[int] = []
    for day in dates:  # only the forecast uses look-ahead days, so repeat the last complete day
        row_indices.append(
            record.row_by_date[day] if day in record.row_by_date else row_indices[-1]
        )
    weather = Weather(*record.hourly_values[:, row_indices])
    warnings = [*record.warnings, *_describe_filled_gaps(record, start, row_indices[:days])]
    if not weather.radiation_w_m2[:days].any():
        warnings.append("radiation is zero throughout the run.")
    if not record.row_by_date.keys() >= set(dates):
        warnings.append(
            "where the forecast extends past the data, the last complete day is repeated."
        )
    return LoadedWeather(
        start, weather, tuple(replace_unprintable(f"In {path.name}, {text}") for text in warnings)
    )


def _to_file_date(record: WeatherRecord, start: date, day_offset: int) -> date:
    """Return the date in the file for `day_offset` days after `start`."""
    day = start + min(timedelta(day_offset), date.max - start)
    if not record.typical_year:
        return day
    is_missing_leap_day = (day.month, day.day) == (2, 29) and not isleap(record.typical_year)
    return date(record.typical_year, day.month, 28 if is_missing_leap_day else day.day)


def _check_coverage(record: WeatherRecord, start: date, dates: list[date]) -> None:
    first, last = min(record.row_by_date), max(record.row_by_date)
    date_format = "%d %B" if record.typical_year else "%Y-%m-%d"
    # A day with one complete quantity has all its rows, so its missing values are a gap.
    days_with_all_rows = {
        day.date() for day in record.missing_counts.index[~record.missing_counts.all(axis=1)]
    }
    for day in dates:
        if not first <= day <= last and day not in days_with_all_rows:
            raise InputError(
                f"its complete days cover {first:{date_format}} to {last:{date_format}}, but the "
                f"run needs {len(dates)} days from {start}. Choose another start or fewer days."
            )
        if day not in record.row_by_date:
            gaps = record.missing_counts.loc[str(day)]
            raise InputError(
                f"on {day:{date_format}} there is a long gap in {gaps.idxmax()}. {GAP_RULE}; "
                "fill this one, or choose other dates."
            )


def _describe_filled_gaps(record: WeatherRecord, start: date, row_indices: list[int]) -> list[str]:
    counts = record.missing_counts.iloc[row_indices]
    days = [str(start + timedelta(int(day))) for day in np.flatnonzero(counts.any(axis=1))]
    counts_text = ", ".join(
        f"{count} of {quantity}" for quantity, count in counts.sum().items() if count
    )
    dates_text = ", ".join(days[:3]) + (f" and {len(days) - 3} more days" if len(days) > 3 else "")
    return (
        [f"missing or invalid values were interpolated on {dates_text}: {counts_text}."]
        if days
        else []
    )
