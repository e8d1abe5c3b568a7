"""Conversion of cells to W/m2, degrees Celsius and percent, with NaN for missing values."""

import re

import pandas as pd
from pandas import Series

from ghnorth.errors import InputError

# Each unit's header pattern and scale factor. Radiation sums are scaled to J/m2.
UNITS: dict[str, dict[str, tuple[str, float]]] = {
    "radiation": {
        "W/m2": ("wm2?", 1),
        "kW/m2": ("kwm2?", 1000),
        "Ly/day": ("(?:ly|langleys?)day", 41840 / 86400),
        "Wh/m2": ("whr?m2?(?:day)?", 3600),
        "kWh/m2": ("kwhr?m2?(?:day)?", 3.6e6),
        "J/m2": ("jm2?(?:day)?", 1),
        "kJ/m2": ("kjm2?(?:day)?", 1e3),
        "MJ/m2": ("mjm2?(?:day|hr)?|mjhr", 1e6),
        "J/cm2": ("jcm2?(?:day)?", 1e4),
        "Ly": ("ly|langleys?", 41840),
    },
    "temperature": {
        "0.1 C": ("01(?:deg|o)?c", 0.1),
        "C": ("(?:deg|o)?c|celsius", 1),
        "F": ("(?:deg|o)?f|fahrenheit", 5 / 9),
        "K": ("k|kelvin", 1),
    },
    "humidity": {"%": ("pct|percent", 1), "fraction": ("fraction", 100)},
}
OFFSETS = {"F": -160 / 9, "K": -273.15}
MISSING_TEXT_PATTERN = r"[-–—?.*/]*|#?n/?a|nan|null|none|missing|m|#\w+[!?]|#div/0!"  # noqa: RUF001
# 999 W/m2 and 99.9 % are real values, so some missing-value codes depend on the unit.
MISSING_CODES = [-9999.9, -9999, -9900, -999.9, -999, -99.9, -99, 9999, 9999.9, 99999]
UNIT_MISSING_CODES = {
    "C": [99.9, 999, 999.9],
    "F": [999, 999.9],
    "%": [999, 999.9],
    "W/m2": [999.9],
}
# These are also real values, so they are codes only where they differ from the adjacent rows.
AMBIGUOUS_MISSING_CODES, MAX_ADJACENT_DIFFERENCE = [-9.9, -9.99], 10
# Wider than the recorded extremes, with a margin for sensor offset at night or in fog.
VALID_RANGES = {"radiation": (-50, 1600), "temperature": (-95, 60), "humidity": (0, 110)}
VALID_DAILY_RANGES = VALID_RANGES | {"radiation": (0, 580)}  # top-of-atmosphere maximum: 560


def parse_numbers(cells: pd.DataFrame, decimal_mark: str | None) -> pd.DataFrame:
    unique_cells = pd.unique(cells.to_numpy().ravel())
    decimal_mark = decimal_mark or _detect_decimal_mark("\n".join(unique_cells))
    thousands_pattern = "[\\s'\u2019" + ("," if decimal_mark == "." else ".") + "]"
    integer_pattern = rf"[1-9]\d{{0,2}}(?:{thousands_pattern}\d{{3}})+|\d*"
    number_pattern = re.compile(
        rf"(?=\W*\d)([+-]?(?:{integer_pattern})(?:[{decimal_mark}]\d*)?(?:e[+-]?\d+)?)\s*%?"
    )
    values = {}
    for cell in unique_cells:
        if match := number_pattern.fullmatch(
            cell.lower().replace("\N{MINUS SIGN}", "-").lstrip("'")
        ):
            values[cell] = float(re.sub(thousands_pattern, "", match[1]).replace(",", "."))
        elif not re.fullmatch(MISSING_TEXT_PATTERN, cell.lower()):
            name = (cells == cell).any().idxmax()
            raise InputError(
                f"'{cell}' on line {(cells[name] == cell).idxmax()}, in the column '{name}', is "
                f"not a number with '{decimal_mark}' as its decimal mark. Correct it, or leave it "
                "empty."
            )
    return pd.DataFrame({name: cells[name].map(values) for name in cells}, dtype=float)


def _detect_decimal_mark(text: str) -> str:
    """Return the mark that occurs most often where it cannot be a thousands separator."""
    counts = {
        m: len(re.findall(rf"[{m}](?!\d{{3}}\b)\d|(?:\b0|\d{{4}})[{m}]\d", text)) for m in ".,"
    }
    if not any(counts.values()) and (ambiguous := re.search(r"\d+,\d{3}", text)):
        raise InputError(f"'{ambiguous[0]}' is ambiguous. Set weather_file.decimal_mark to , or .")
    return "," if counts[","] > counts["."] else "."


def convert_units(
    raw_values: "Series[float]",
    dimension: str,
    unit: str,
    period_s: "Series[float]",
    is_daily: bool,
) -> "Series[float]":
    """Convert `raw_values` from `unit` to W/m2, degrees Celsius or percent.

    Isolated out-of-range values become NaN. More of them indicate a wrong unit, and raise
    InputError.
    """
    raw_values = raw_values.mask(raw_values.isin(MISSING_CODES + UNIT_MISSING_CODES.get(unit, [])))
    interpolated = raw_values.mask(raw_values.isin(AMBIGUOUS_MISSING_CODES)).interpolate(
        limit_direction="both"
    )
    raw_values = raw_values.mask(abs(raw_values - interpolated) > MAX_ADJACENT_DIFFERENCE)
    values = raw_values * UNITS[dimension][unit][1] + OFFSETS.get(unit, 0)
    if dimension == "radiation" and unit not in ("W/m2", "kW/m2", "Ly/day"):
        values /= period_s
    is_invalid = values.notna() & ~values.between(
        *(VALID_DAILY_RANGES if is_daily else VALID_RANGES)[dimension]
    )
    if is_invalid.sum() > max(values.count() / 100, 1) or values.count() == is_invalid.sum() > 0:
        line_number = raw_values.index[is_invalid][0]
        raise InputError(
            f"{raw_values.loc[line_number]:g} {unit} on line {line_number}, in the column "
            f"'{raw_values.name}', is one of {is_invalid.sum()} out-of-range values. Check "
            f"weather_file.{dimension}_unit."
        )
    if dimension == "humidity" and values.max() <= 1.1:
        raise InputError(
            "humidity is always below 2 %. Set weather_file.humidity_unit to fraction."
        )
    limits = {"radiation": (0, None), "humidity": (0, 100)}.get(dimension, (None, None))
    return values.mask(is_invalid).clip(*limits)
