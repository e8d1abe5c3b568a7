"""Parsing of a generic delimited table: its header, data rows and metadata lines."""

import csv
import io
import re
from collections.abc import Iterable
from itertools import pairwise
from typing import Any, NamedTuple

import pandas as pd

from ghnorth.errors import InputError
from ghnorth.inputs.weather.columns import count_known_columns, normalize_column_name
from ghnorth.inputs.weather.fixed_width import convert_fixed_width
from ghnorth.inputs.weather.options import WeatherFileSettings
from ghnorth.inputs.weather.sunlight import compute_site_shift_h

DELIMITERS = ",;\t|"
TOA5 = re.compile(r"\W*TOA5\b", re.IGNORECASE)


class WeatherTable(NamedTuple):
    cells: pd.DataFrame  # indexed by line number; column names include any declared unit
    detected_options: dict[str, Any]  # the `[weather_file]` keys that the file determines
    is_typical_year: bool = False

    def select_text(self, names: Iterable[str]) -> pd.DataFrame:
        indices = [list(self.cells).index(name) for name in dict.fromkeys(names)]
        return self.cells.iloc[:, indices].map(lambda cell: str(cell).strip())


def read_table(lines: list[str], options: WeatherFileSettings) -> WeatherTable:
    head = normalize_column_name("".join(lines[:200]))
    if "parameteryearjan" in head:  # NASA POWER
        raise InputError("monthly data are too coarse. Download hourly or daily data.")
    if "utcoffsetseconds" in head:
        lines = _select_open_meteo_table(lines)
    # Campbell's TOA5: a line of logger metadata, then rows of names, units and statistics.
    indices = [index for index, line in enumerate(lines[:200]) if normalize_column_name(line)]
    toa5_index = next(
        (next_index for index, next_index in pairwise(indices) if TOA5.match(lines[index])), None
    )
    if toa5_index is None:
        header_index, delimiter = _find_header(lines, options)
    else:
        header_index, delimiter = toa5_index, max(DELIMITERS, key=lines[toa5_index].count)
    if delimiter == " " and (tab_separated := convert_fixed_width(lines, header_index)):
        lines, delimiter = tab_separated, "\t"
    header = _read_header(lines, header_index, delimiter)
    cells = _read_rows(lines, header_index, delimiter, len(header))
    if cells.empty:
        raise InputError(
            f"there are no rows below the header on line {header_index + 1}. Export it again."
        )

    metadata_rows = [
        _split_line(line, delimiter) for line in lines[:header_index] if normalize_column_name(line)
    ]
    text = "\n".join(map(" ".join, metadata_rows))
    # Open-Meteo and NSRDB put each value below its key, and NASA POWER puts it after the key.
    pairs = [pair for rows in pairwise(metadata_rows) for pair in zip(*rows, strict=False)]
    pairs += re.findall(r"(?i)(latitude|longitude)[ :=]+(-?\d+[.,]?\d*)", text)
    metadata = {normalize_column_name(name): value for name, value in pairs}
    detected_options = _parse_site_options(
        metadata, in_utc=bool(re.search(r"through \S+ in UTC", text))
    )
    if "utcoffsetseconds" in metadata:  # Open-Meteo's hourly radiation covers the preceding hour
        detected_options["stamps"] = (
            "start" if "radiationsum" in normalize_column_name(lines[header_index]) else "end"
        )
    if toa5_index is not None:
        detected_options["stamps"] = "end"

    units = {name: metadata.get(f"{normalize_column_name(name)}units", "") for name in header}
    first_row = cells.iloc[0].tolist()
    if "endheader" in head:  # NASA POWER lists its parameters with their units
        units = dict(re.findall(r"(?m)^\W*(\w+) .*\((.+)\)", text))
    elif not any(map(_is_data, first_row)) and first_row != header:
        units = {name: unit.strip("()[] ") for name, unit in zip(header, first_row, strict=False)}
    names = [f"{name} ({units[name]})" if units.get(name) else name for name in header]
    # "GHI source" is a TMY3 column.
    return WeatherTable(
        cells.set_axis(names, axis=1), detected_options, is_typical_year="ghisource" in head
    )


def _select_open_meteo_table(lines: list[str]) -> list[str]:
    """Keep the longest table that has radiation. A file may have hourly and daily tables."""
    rows = pd.Series(lines)
    headers = rows.where(rows.str.match(r"(?i)\W*(location_id\W+)?time\W")).ffill()
    best = max(headers.value_counts().index, key=lambda h: "shortwave" in h.lower(), default="")
    return rows.where(headers.isna() | (headers == best), "").tolist()


def _split_line(line: str, delimiter: str) -> list[str]:
    cells = next(csv.reader([line[:50_000]], delimiter=delimiter, skipinitialspace=True))
    return [cell.strip("# \t") for cell in cells]


def _read_header(lines: list[str], header_index: int, delimiter: str) -> list[str]:
    """Return the column names, prefixed with the row above if that distinguishes duplicates."""
    names = _split_line(lines[header_index], delimiter)
    prefixes = _split_line(lines[header_index - 1], delimiter) if header_index else []
    prefixes += [""] * len(names)
    joined = [f"{prefix} {name}".strip() for prefix, name in zip(prefixes, names, strict=False)]
    is_title = bool(prefixes[0])
    return names if is_title or len(set(joined)) <= len(set(names)) else joined


def _is_data(line: str) -> bool:
    return (
        bool(re.match(r"\W*\d", line))
        and len(re.findall(r"\d", line)) > len(normalize_column_name(line)) / 2
    )


def _find_header(lines: list[str], options: WeatherFileSettings) -> tuple[int, str]:
    """Return the line index and the delimiter that yield the most known column names.

    A line followed by numeric data is preferred.
    """
    nonblank_indices = [
        index for index, line in enumerate(lines[:200]) if normalize_column_name(line)
    ]
    candidates = [
        (
            count_known_columns(_split_line(lines[index], separator), options),
            _is_data(lines[next_index]),
            index,
            separator,
        )
        for index, next_index in pairwise(nonblank_indices)
        for separator in _list_delimiters(lines[index], lines[next_index])
        if separator in lines[index] and not _is_data(lines[index])
    ]
    known_count, precedes_data, index, delimiter = max(
        candidates, key=lambda c: c[:3], default=(0, 0, 0, "")
    )
    if known_count < 2 and not precedes_data:
        raise InputError(
            "found no header with rows of numbers below it. Save the file as CSV (UTF-8), with a "
            "header such as: time,temperature_c,humidity_pct,radiation_w_m2"
        )
    return index, delimiter


def _list_delimiters(header_line: str, next_line: str) -> str:
    """Return the candidate delimiters. A space is one only above data that has no other."""
    has_delimiter = any(
        delimiter in header_line and delimiter in next_line for delimiter in DELIMITERS
    )
    return DELIMITERS if has_delimiter or not _is_data(next_line) else DELIMITERS + " "


def _read_rows(
    lines: list[str], header_index: int, delimiter: str, column_count: int
) -> pd.DataFrame:
    columns = range(column_count + 1)  # the extra column collects cells with no header
    text = io.StringIO("\n".join([delimiter.join(map(str, columns)), *lines[header_index + 1 :]]))
    raw_options: dict[str, Any] = {"dtype": object, "na_filter": False, "skip_blank_lines": False}
    try:
        cells = pd.read_csv(
            text,
            sep=delimiter,
            skipinitialspace=True,
            usecols=columns,
            index_col=False,
            **raw_options,
        )
    except pd.errors.ParserError:
        index = max(range(header_index, len(lines)), key=lambda index: lines[index].count('"') % 2)
        raise InputError(
            f"a quotation mark near line {index + 1} is not closed. Remove it."
        ) from None
    cells.index += header_index + 2
    for line_number in cells.index[cells.pop(str(column_count)) != ""]:
        if _is_data(lines[line_number - 1]):
            raise InputError(
                f"line {line_number} has more cells than the header's {column_count}. If its "
                "numbers have decimal commas, save the file with semicolons between the columns."
            )
    return pd.DataFrame(cells[(cells != "").any(axis=1)])


def _parse_site_options(metadata: dict[str, str], in_utc: bool) -> dict[str, Any]:
    latitude, longitude, offset_s = (
        float(pd.to_numeric(metadata.get(name, "").replace(",", "."), errors="coerce"))
        for name in ("latitude", "longitude", "utcoffsetseconds")
    )
    detected_options: dict[str, Any] = {"latitude_deg": latitude} if abs(latitude) <= 90 else {}
    if abs(longitude) <= 360 and (in_utc or abs(offset_s) <= 86400):
        detected_options["clock_shift_h"] = compute_site_shift_h(
            0 if in_utc else offset_s / 3600, longitude
        )
    return detected_options
