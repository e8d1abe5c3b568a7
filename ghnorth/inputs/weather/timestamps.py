"""Parsing of dates and times in common formats."""

import re
from datetime import datetime

import pandas as pd
from pandas import Series, Timedelta, Timestamp

from ghnorth.errors import InputError
from ghnorth.inputs.weather.columns import normalize_column_name
from ghnorth.inputs.weather.options import WeatherFileSettings

# Dates are matched after their punctuation is replaced with single spaces.
UNAMBIGUOUS_FORMATS = [
    "%Y %m %d",
    "%Y%m%d",
    "%d %b %Y",
    "%d %B %Y",
    "%b %d %Y",
    "%B %d %Y",
    "%d %b %y",
]
ORDERED_FORMATS = {"day-first": ["%d %m %Y", "%d %m %y"], "month-first": ["%m %d %Y", "%m %d %y"]}
IGNORED = re.compile(r"\b(mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(st|nd|rd|th|\.0)\b")
TIME_START = re.compile(r"\s+(?=\d\d?(?::|\s*[ap]\.?m))|(?<=\d)t(?=\d)|(?<=^\d{8})[: ]?(?=\d)")
TIME_PATTERN = (
    r"^(?P<hour>[01]?\d|2[0-4])(?:[:.]?(?P<minute>[0-5]\d|(?<=:)\d)"
    r"(?::?(?P<second>\d\d(?:\.\d+)?))?)?\s*(?:(?P<half>[ap])\.?m?\.?)?"
    r"\s*(?:z|utc|gmt)?\s*(?:(?P<sign>[+-])(?P<zone_h>\d\d?):?(?P<zone_min>\d\d)?)?$"
)
YYYYMMDDHH = r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d[0-2]\d"
# Unix timestamps and spreadsheet serial dates, each with its unit and origin.
SERIAL_FORMATS = {
    rf"(?!{YYYYMMDDHH})\d{{9,10}}": ("s", "1970"),
    r"\d{5}([.,]\d+)?": ("D", "1899-12-30"),
}


def parse_timestamps(
    timestamps: pd.DataFrame, values: pd.DataFrame, options: WeatherFileSettings
) -> "tuple[Series[Timestamp], Series[Timedelta]]":
    """Return the date and the time of day, which may be 24:00, of each row that has them."""
    dates, times_of_day = _parse_time_cells(timestamps, options)
    is_parsed = dates.notna() & times_of_day.notna()
    # Skip comments, units, totals and repeated headers, but reject data with an invalid date.
    for line_number, timestamp in _join_columns(timestamps[~is_parsed], " ").items():
        has_number = values.loc[[line_number]].stack().str.fullmatch(r"-?\d[\d.,]*").any()
        if not is_parsed.any() or (has_number and re.search(r"\d", timestamp)):
            raise InputError(
                f"'{timestamp}' on line {line_number} is not a date and time in a known format. "
                "Correct it, or set weather_file.time_format, as in '%Y-%m-%d %H:%M'. Set "
                "weather_file.time_columns if these are the wrong columns: "
                f"{', '.join(timestamps.columns)}."
            )
    return dates[is_parsed], times_of_day[is_parsed]


def _parse_time_cells(
    cells: pd.DataFrame, options: WeatherFileSettings
) -> "tuple[Series[Timestamp], Series[Timedelta]]":
    order = options.date_order or (
        "month-first" if "mmddyy" in normalize_column_name(cells.columns[0]) else None
    )
    orders = [order] if order else ORDERED_FORMATS
    formats = UNAMBIGUOUS_FORMATS + [
        date_format for name in orders for date_format in ORDERED_FORMATS[name]
    ]
    if options.time_format:
        cells = _join_columns(cells, " ").apply(_to_iso, args=(options.time_format,)).to_frame()
    if cells.shape[1] == 1:
        timestamps = _convert_serial_dates(cells.iloc[:, 0])
        parts = [
            [*TIME_START.split(timestamp.lower(), maxsplit=1), "0"][:2] for timestamp in timestamps
        ]
        cells = pd.DataFrame(parts, cells.index)
    date_column_count = 3 if cells.shape[1] > 2 else 1
    if normalize_column_name(str(cells.columns[1])) == "doy":
        date_column_count, formats = 2, ["%Y %j"]
    dates, times_of_day = cells.iloc[:, :date_column_count], cells.iloc[:, date_column_count:]
    return _parse_dates(_join_columns(dates, " "), formats), _parse_times_of_day(
        _join_columns(times_of_day, ":").replace("", "0")
    )


def _join_columns(cells: pd.DataFrame, separator: str) -> "Series[str]":
    return Series([separator.join(row) for row in cells.to_numpy(dtype=object)], cells.index)


def _to_iso(timestamp: str, time_format: str) -> str:
    try:
        return datetime.strptime(timestamp, time_format).isoformat()
    except (ValueError, re.error):
        return ""


def _convert_serial_dates(cells: "Series[str]") -> "Series[str]":
    sample = cells.iloc[:: len(cells) // 100 + 1]
    for pattern, (unit, origin) in SERIAL_FORMATS.items():
        if sample.str.fullmatch(pattern).mean() >= 0.5:
            numbers = pd.to_numeric(cells.str.replace(",", "."), errors="coerce")
            seconds = numbers * Timedelta(f"1{unit}").total_seconds()
            times = Timestamp(origin) + pd.to_timedelta(seconds.where(abs(seconds) < 8e9), "s")
            return times.dt.round("min").dt.strftime("%Y-%m-%d %H:%M").fillna("")
    return cells


def _parse_dates(cells: "Series[str]", formats: list[str]) -> "Series[Timestamp]":
    """Parse all `cells` with the one format that matches the most distinct values."""
    codes, unique_values = pd.factorize(cells)
    normalized = [
        " ".join(re.findall(r"[a-z]+|\d+", IGNORED.sub("", s.lower()))) for s in unique_values
    ]
    candidates = [
        pd.to_datetime(normalized, format=date_format, errors="coerce") for date_format in formats
    ]
    best = max(candidates, key=lambda candidate: len(candidate.dropna()))
    for other in candidates:
        differs = best.notna() & (other != best)
        if len(other.dropna()) == len(best.dropna()) and (differs & other.notna()).any():
            index = int(differs.argmax())
            raise InputError(
                f"'{unique_values[index]}' on line {cells.index[codes == index][0]} could be "
                f"{best[index]:%d %B} or {other[index]:%d %B}. Set weather_file.date_order to "
                "day-first or month-first."
            )
    return Series(best[codes], cells.index)


def _parse_times_of_day(cells: "Series[str]") -> "Series[Timedelta]":
    """Parse times of day. If the UTC offset varies, convert to the smallest: standard time."""
    codes, unique_values = pd.factorize(cells)
    normalized = Series([IGNORED.sub("", value.lower()) for value in unique_values])
    if normalized.str.fullmatch(r"\d{3,4}").mean() > 0.5:  # HHMM without padding: 30 is 00:30
        normalized = normalized.str.zfill(4)
    text = normalized.str.extract(TIME_PATTERN)
    fields = text.drop(columns=["half", "sign"]).astype(float).fillna(0)
    hours = fields.hour.where(text.half.isna(), fields.hour % 12 + 12 * (text.half == "p"))
    zone_min = (60 * fields.zone_h + fields.zone_min) * text.sign.map({"+": 1, "-": -1})
    minutes = (
        60 * hours + fields.minute + fields.second / 60 - (zone_min - zone_min.min()).fillna(0)
    )
    times_of_day = pd.to_timedelta(minutes.round().where(text.hour.notna()), "min")
    return Series(pd.TimedeltaIndex(times_of_day)[codes], cells.index)
