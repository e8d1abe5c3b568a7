"""Parsing and formatting of the values of `--set` and `--vary`."""

import json
import re
import tomllib
from collections.abc import Iterable
from decimal import Decimal
from math import ceil
from pathlib import PurePath
from typing import Any

from ghnorth.errors import InputError
from ghnorth.trace import to_json_value

MAX_RANGE_VALUES = 10_000
_NUMBER = r"\s*([-+]?\d*\.?\d+(?:[eE][-+]?\d{1,2})?)\s*"
_RANGE = re.compile(rf"{_NUMBER}\.\.{_NUMBER}(?::{_NUMBER})?")
_ITEM = re.compile(r"""(?:"[^"]*"|'[^']*'|\[[^\]]*\]|[^,])+""")


def parse_value(text: str) -> Any:
    """Parse `text` as a TOML value, or return it as a string if it is not one."""
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except tomllib.TOMLDecodeError:  # TOML requires a digit on each side of a decimal point
        return float(text) if re.fullmatch(r"\s*-?(\.\d+|\d+\.)\s*", text) else text.strip()


def parse_values(text: str) -> list[Any]:
    """Parse `A,B,C`, where each item may be a range: `4..12` or, with a step, `0..0.4:0.1`."""
    values = []
    for item in _ITEM.findall(text):
        if match := _RANGE.fullmatch(item):
            values += _expand_range(item, *match.groups())
        else:
            values.append(parse_value(item))
    return values


def parse_range(text: str) -> tuple[float, float]:
    """Parse `LOW..HIGH` into sorted bounds. An integer literal is returned as an int."""
    if not (match := _RANGE.fullmatch(text)) or match[3]:
        raise InputError(f"range '{text}': expected LOW..HIGH, as in 24..40.")
    low, high = sorted(
        int(bound) if bound.lstrip("+-").isdecimal() else float(bound)
        for bound in match.groups()[:2]
    )
    return low, high


def _expand_range(text: str, low_text: str, high_text: str, step_text: str | None) -> list[Any]:
    """List the values of a range. Both bounds are included, so the last step may be shorter."""
    low, high, step = Decimal(low_text), Decimal(high_text), Decimal(step_text or 1)
    if step <= 0 or not 0 <= (high - low) / step < MAX_RANGE_VALUES:
        raise InputError(
            f"range '{text}': expected LOW..HIGH:STEP, with at most {MAX_RANGE_VALUES:,} values."
        )
    if not step_text and (high - low) % 1:
        raise InputError(f"range '{text}': a step is required, as in {text}:{(high - low) / 4}.")
    values = [low + index * step for index in range(ceil((high - low) / step))] + [high]
    return list(
        map(float if re.search("[.eE]", f"{low_text}{high_text}{step_text or ''}") else int, values)
    )


def parse_pairs(pairs: Iterable[str], flag: str) -> dict[str, str]:
    parsed = {}
    for pair in pairs:
        key, equals, text = pair.partition("=")
        if not equals or not key.strip():
            raise InputError(f"{flag} {pair}: expected KEY=VALUE.")
        if key.strip() in parsed:
            raise InputError(f"{flag}: key '{key}' occurs twice.")
        parsed[key.strip()] = text
    return parsed


def to_stored_value(value: Any) -> Any:
    """Return the stored form of `value`: a path's file name, a function's name, or JSON."""
    if isinstance(value, PurePath) or (isinstance(value, str) and PurePath(value).is_absolute()):
        return PurePath(value).name
    if callable(value):
        function = getattr(value, "func", value)  # a functools.partial
        return getattr(function, "__name__", type(function).__name__).strip("<>")
    return to_json_value(value)


def format_option_value(value: Any) -> str:
    """Format `value` as text that `parse_values` parses to this single value."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key} = {json.dumps(v)}" for key, v in value.items()) + "}"
    is_unquoted = isinstance(value, str) and "," not in value
    return value if is_unquoted else json.dumps(value, ensure_ascii=False)
