"""Controller selectors: `NAME:key=value,key=value`, or a Python callable with settings."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Any

from ghnorth.errors import InputError
from ghnorth.inputs.files import read_toml
from ghnorth.inputs.value_parsing import format_option_value, to_stored_value
from ghnorth.redaction import redact_setting, redact_text

SELECTOR_PATTERN = re.compile(r"([^=]+?\.py:\w+|[^:]+)(?::(.*))?", re.DOTALL | re.IGNORECASE)
# An unquoted value extends to the next `,key=`, because a shell strips the quotes of "1,2".
SETTING_PATTERN = re.compile(
    r"""\s*([\w.-]+)\s*=\s*(?:"([^"]*)"|'([^']*)'|(.*?))\s*(?:,(?=\s*[\w.-]+\s*=)|,?\Z)""",
    re.DOTALL,
)
FILE_SETTINGS = ("prompt", "settings", "model", "tools")


@dataclass(frozen=True)
class ControllerSelector:
    """A controller and its unvalidated settings, as the user specified them."""

    target: str | Callable[..., Any]
    settings: dict[str, Any]
    typed: str  # the selector as text; stored, so without secrets or absolute paths

    @classmethod
    def from_target(
        cls, target: str | Callable[..., Any], settings: dict[str, Any]
    ) -> "ControllerSelector":
        return cls(
            target, settings, format_selector(to_stored_value(target), redact_setting("", settings))
        )

    @classmethod
    def from_any(
        cls, value: "str | ControllerSelector | Callable[..., Any]"
    ) -> "ControllerSelector":
        if isinstance(value, str):
            return cls.from_text(value)
        return value if isinstance(value, ControllerSelector) else cls.from_target(value, {})

    @classmethod
    def from_text(cls, text: str) -> "ControllerSelector":
        if not (match := SELECTOR_PATTERN.fullmatch(text.strip())):
            raise InputError(f"controller '{text}': expected NAME or NAME:key=value,key=value.")
        target, remaining = match[1], match[2] or ""
        settings: dict[str, Any] = {}
        while remaining:
            if not (setting := SETTING_PATTERN.match(remaining)):
                raise InputError(
                    f"controller '{text}': '{remaining}' is not in the form key=value."
                )
            if (key := setting[1]) in settings:
                raise InputError(f"controller '{text}': '{key}' is given twice.")
            settings[key] = setting[2] or setting[3] or setting[4] or ""
            remaining = remaining[setting.end() :]

        stored_text = text.strip()
        paths = ",".join([target, *(settings.get(key, "") for key in FILE_SETTINGS)])
        for path in map(PurePath, paths.split(",")):
            if path.is_absolute():  # absolute paths must not be stored
                stored_text = stored_text.replace(str(path), path.name).replace(
                    path.as_posix(), path.name
                )
        for key, value in settings.items():
            if (stored := redact_setting(key, value)) != value:
                stored_text = _replace_value(stored_text, key, value, stored)
        if file := settings.pop("settings", None):
            settings = _read_settings_file(Path(file)) | settings
        return cls(target, settings, redact_text(stored_text))

    @property
    def names(self) -> list[str]:
        """The names that `--vary` accepts for it: its label, and its type or function."""
        name = to_stored_value(self.target).rpartition(":")[2]
        return [self.settings.get("label") or self.typed, name]

    def with_settings(self, settings: dict[str, Any]) -> "ControllerSelector":
        return ControllerSelector(self.target, self.settings | settings, self.typed)


def _replace_value(stored_text: str, key: str, value: str, replacement: str) -> str:
    pattern = rf"""([:,]\s*{re.escape(key)}\s*=\s*["']?){re.escape(value)}"""
    return re.sub(pattern, lambda match: match[1] + replacement, stored_text)


def _read_settings_file(path: Path) -> dict[str, Any]:
    settings = read_toml(path)
    if isinstance(settings.get("prompt"), str):
        settings["prompt"] = str(path.parent / settings["prompt"])
    return settings


def format_selector(name: str, settings: dict[str, Any]) -> str:
    """Format `name` and `settings` as text that `ControllerSelector.from_text` can parse."""

    def format_value(value: Any) -> str:
        if isinstance(value, list | tuple):
            return ",".join(map(format_value, value))
        return format_option_value(to_stored_value(value)).strip('"')

    pairs = ",".join(f"{key}={format_value(value)}" for key, value in settings.items())
    return f"{name}:{pairs}" if pairs else name
