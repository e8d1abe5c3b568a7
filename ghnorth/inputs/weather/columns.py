"""Detection of the quantity and the unit of each column in a weather file."""

import re
import unicodedata
from itertools import product, takewhile

import pandas as pd

from ghnorth.errors import InputError, suggest_name
from ghnorth.inputs.weather.options import WeatherFileSettings
from ghnorth.inputs.weather.values import UNITS

TEMPERATURE_PATTERN = "(?:(?:air|outdoor|outside)?temp(?:erature)?(?:2m|air)?|drybulb|t2m)"
# Patterns for normalized names. A bare T, Q or RH is ambiguous: at KNMI, RH is rainfall.
QUANTITY_PATTERNS = {
    "radiation": "(?:global|solar|shortwave)?(?:radiation|irradiance)(?:sum|instant)?"
    "|ghi?|allskysfcswdwn",
    "temperature": f"(?:mean)?{TEMPERATURE_PATTERN}(?:mean)?",
    "min_temperature": f"{TEMPERATURE_PATTERN}min|min{TEMPERATURE_PATTERN}|tmin",
    "max_temperature": f"{TEMPERATURE_PATTERN}max|max{TEMPERATURE_PATTERN}|tmax",
    "humidity": "(?:air|outdoor|outside)?(?:relative)?humidity(?:2m)?(?:mean)?"
    "|rhum|rh2m|rh(?=pct|percent)",
    "dew_point": "(?:mean)?dew(?:point|pt)(?:temp|temperature)?(?:2m)?(?:mean)?"
    "|t2mdew|tempdew|tdew|d2m",
}
DATE_COLUMN_PATTERN = "(?:lst|local)?date|yyyymmdd|day"
TIME_COLUMN_PATTERN = (
    "(?:lst|local)?time|hour|hr|hh|hhmm|[ecmph]st"  # MIDC uses the time zone's name
)
# Timestamps split over several columns. After a year column, hour and minute are optional.
TIME_LAYOUTS = [
    ["year", "month|mo", "day|dy", TIME_COLUMN_PATTERN, "minute"],
    ["year", "doy", TIME_COLUMN_PATTERN],
    [DATE_COLUMN_PATTERN, TIME_COLUMN_PATTERN],
]
DOWNLOAD_HINTS = {
    "radiation": "Open-Meteo's shortwave_radiation(_sum), NASA POWER's ALLSKY_SFC_SW_DWN, or "
    "PVGIS with a slope of 0",
    "temperature": "Open-Meteo's temperature_2m(_min and _max), or NASA POWER's T2M",
}


def normalize_column_name(name: str) -> str:
    """Keep only letters and digits, so that 'Radiation (W/m²)' equals 'radiation_w_m2'."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", name).lower().replace("%", "pct"))


def get_dimension(quantity: str) -> str:
    """Return the key of `UNITS` for `quantity`."""
    return quantity if quantity in UNITS else "temperature"


def count_known_columns(header: list[str], options: WeatherFileSettings) -> int:
    return sum(bool(_find_candidates(header, quantity, options)) for quantity in QUANTITY_PATTERNS)


def find_time_columns(cells: pd.DataFrame, options: WeatherFileSettings) -> list[str]:
    header = list(cells.columns)
    if options.time_columns:
        return [
            _require_single_match(_find_by_name(header, name), header, "time_columns", name)
            for name in options.time_columns
        ]
    for layout in TIME_LAYOUTS:
        layout_matches = list(
            takewhile(bool, (_find_by_pattern(header, pattern) for pattern in layout))
        )
        if len(layout_matches) >= (3 if "month|mo" in layout else 2):
            return [names[0] for names in layout_matches]
    timestamp_columns = _find_by_pattern(header, "(?:datetime|time|timestamp|stamp)(?:utc|local)?")
    if matches := timestamp_columns or _find_by_pattern(header, DATE_COLUMN_PATTERN):
        return matches[:1]
    # A station or record number would parse as a serial date.
    if cells.iloc[:, 0].astype(str).str.fullmatch(r"\d+([.,]\d+)?").mean() > 0.5:
        raise InputError(
            "no column is named as a date or time. Set weather_file.time_columns. "
            f"The columns are: {', '.join(filter(None, header))}."
        )
    return header[:1]


def find_value_columns(header: list[str], options: WeatherFileSettings) -> dict[str, str]:
    columns = {}
    for quantity in QUANTITY_PATTERNS:
        name = getattr(options, f"{quantity}_column", "")
        matches = _find_candidates(header, quantity, options)
        if quantity == "humidity" and options.dew_point_column and not name:
            continue
        if quantity == "dew_point" and "humidity" in columns:  # only a substitute for humidity
            continue
        if matches or name:
            columns[quantity] = _require_single_match(matches, header, f"{quantity}_column", name)
    has_range = {"min_temperature", "max_temperature"} <= columns.keys()
    for quantity in ["radiation"] if has_range else ["radiation", "temperature"]:
        if quantity not in columns:
            raise InputError(
                f"{quantity} is missing. Download {DOWNLOAD_HINTS[quantity]}; or, if a column "
                f"contains it, set weather_file.{quantity}_column. The columns are: "
                f"{', '.join(filter(None, header))}."
            )
    return columns


def detect_unit(name: str, quantity: str, options: WeatherFileSettings) -> str:
    option, units = f"{get_dimension(quantity)}_unit", UNITS[get_dimension(quantity)]
    if configured_unit := getattr(options, option):
        return str(configured_unit)
    # The unit must follow a known name or be a separate suffix, so 'Dark' is not in kelvin.
    for text, (unit, (unit_pattern, _)) in product((name, _strip_brackets(name)), units.items()):
        tokens = re.split(r"[\s_(\[]+", text)
        suffixes = (
            normalize_column_name("".join(tokens[index:])) for index in range(1, len(tokens))
        )
        has_unit_suffix = any(re.fullmatch(unit_pattern, suffix) for suffix in suffixes)
        if has_unit_suffix or re.fullmatch(
            f"(?:{QUANTITY_PATTERNS[quantity]})(?:{unit_pattern})", normalize_column_name(text)
        ):
            return unit
    if quantity == "humidity" and normalize_column_name(name) == normalize_column_name(
        _strip_brackets(name)
    ):
        return "%"  # `convert_units` detects a fraction by its range
    raise InputError(
        f"the column '{name}' has no known unit. Set weather_file.{option} to one of: "
        f"{', '.join(units)}."
    )


def describe_unused_columns(header: list[str], used: list[str]) -> list[str]:
    unused = [name for name in header if name and name not in used]
    if len(unused) > 12:
        return [f"{len(unused)} columns were not used: all but {', '.join(used)}."]
    return [f"these columns were not used: {', '.join(unused)}."] if unused else []


def _strip_brackets(name: str) -> str:
    """Return `name` without its trailing bracketed part."""
    return re.sub(r"[(\[][^(\[]*$", "", unicodedata.normalize("NFKC", name))


def _find_by_pattern(header: list[str], pattern: str) -> list[str]:
    return [
        name
        for name in header
        if any(
            re.fullmatch(pattern, normalize_column_name(text))
            for text in (name, _strip_brackets(name))
        )
    ]


def _find_by_name(header: list[str], name: str) -> list[str]:
    return [column for column in header if column == name] or _find_by_pattern(
        header, normalize_column_name(name)
    )


def _find_candidates(header: list[str], quantity: str, options: WeatherFileSettings) -> list[str]:
    if name := getattr(options, f"{quantity}_column", None):
        return _find_by_name(header, name)
    units = "|".join(pattern for pattern, _ in UNITS[get_dimension(quantity)].values())
    return _find_by_pattern(header, f"(?:{QUANTITY_PATTERNS[quantity]})(?:{units})?")


def _require_single_match(matches: list[str], header: list[str], option: str, name: str) -> str:
    if not matches:
        hint = suggest_name(name, filter(None, header))
        raise InputError(f"weather_file.{option} is '{name}', but there is no such column. {hint}")
    if len(matches) > 1:
        names = " and ".join(map(repr, matches))
        raise InputError(
            f"the columns {names} both match. Remove one, or set weather_file.{option}."
        )
    return matches[0]
