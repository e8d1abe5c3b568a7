"""Reading of small user-written text files: TOML, prompts and code."""

import re
import tomllib
from pathlib import Path
from typing import Any

from ghnorth.errors import InputError

MAX_FILE_BYTES = 1_000_000


def read_text(path: Path) -> str:
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path}: the file is over the limit of {MAX_FILE_BYTES // 10**6} MB.")
        return path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: this is not UTF-8 text. Save it again as UTF-8.") from None


def read_toml(path: Path) -> dict[str, Any]:
    """Read a TOML file, and convert every key to lower case."""
    text = read_text(path)
    if not text.strip():
        raise InputError(f"{path}: the file is empty.")
    try:
        return _lowercase_keys(tomllib.loads(text), path)
    except tomllib.TOMLDecodeError as error:
        match = re.search(r"line (\d+)", str(error))
        line = text.split("\n")[int(match[1]) - 1].strip() if match else ""
        raise InputError(
            f"{path}: {error}: {line[:200]}\n  In TOML, strings use straight quotes, decimals use "
            "a point, dates have the form 2025-06-01, and paths use forward slashes."
        ) from None


def _lowercase_keys(table: dict[str, Any], path: Path) -> dict[str, Any]:
    lowercased: dict[str, Any] = {}
    for key, value in table.items():
        if key.lower() in lowercased:
            raise InputError(f"{path}: key '{key}' occurs twice, in different letter case.")
        lowercased[key.lower()] = _lowercase_keys(value, path) if isinstance(value, dict) else value
    return lowercased


def flatten_table(table: dict[str, Any]) -> dict[str, Any]:
    """Flatten nested tables into one, with keys such as `limits.max_minutes`."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        if isinstance(value, dict):
            flat |= {f"{key}.{child_key}": item for child_key, item in flatten_table(value).items()}
        else:
            flat[key] = value
    return flat
