"""The experiment request, built from the command line, a sweep file, the live page or Python."""

import os
from collections.abc import Callable, Iterable
from datetime import date
from math import prod
from pathlib import PurePath
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, InstanceOf, model_validator

from ghnorth.controllers.selector import ControllerSelector
from ghnorth.errors import InputError
from ghnorth.inputs.seeds import format_seeds, parse_seeds
from ghnorth.inputs.validation import validate_model
from ghnorth.inputs.value_parsing import format_option_value, parse_values, to_stored_value
from ghnorth.redaction import redact_setting, redact_value
from ghnorth.text import format_command
from ghnorth_sim.settings_model import SettingsModel

MAX_GRID_POINTS = 20_000


def _to_list(value: Any) -> list[Any]:
    is_collection = isinstance(value, Iterable) and not isinstance(value, str)
    return list(value) if is_collection else [value]


def _parse_vary_values(value: Any) -> list[Any]:
    if not (values := parse_values(value) if isinstance(value, str) else _to_list(value)):
        raise ValueError("expected at least one value")
    return values


ControllerArgument = str | InstanceOf[ControllerSelector] | Callable[..., Any]
NameOrPath = Annotated[
    str, BeforeValidator(lambda name: os.fspath(name) if isinstance(name, os.PathLike) else name)
]
Seeds = Annotated[str, BeforeValidator(lambda seeds: format_seeds(parse_seeds(seeds)))]
VaryValues = Annotated[list[Any], BeforeValidator(_parse_vary_values)]


class RequestOptions(SettingsModel):
    """The options of an experiment, shared by sweep files and the Python API."""

    scenarios: Annotated[list[NameOrPath], BeforeValidator(_to_list)] = []
    controllers: Annotated[list[ControllerArgument], BeforeValidator(_to_list)] = []
    model: str | Callable[..., Any] | None = None
    seeds: Seeds | None = None
    days: int | None = None
    weather: NameOrPath | None = None
    start: date | None = None
    repeats: int = Field(1, ge=1, le=1000)  # applies to controllers that have a model
    against: str | None = None
    set: dict[str, Any] = {}
    vary: dict[str, VaryValues] = {}

    @model_validator(mode="after")
    def _validate_grid(self) -> Self:
        keys = [*self._scenario_options, *self.set, *self.vary]
        if duplicate_key := next((key for key in keys if keys.count(key) > 1), None):
            raise InputError(f"'{duplicate_key}' is set in two ways. Remove one.")
        if (point_count := prod(map(len, self.vary.values()))) > MAX_GRID_POINTS:
            raise InputError(
                f"The grid has {point_count:,} points, over the limit of {MAX_GRID_POINTS:,}."
            )
        return self

    @property
    def explicit_options(self) -> dict[str, Any]:
        """The options that were set explicitly, including those equal to their default."""
        return {name: value for name, value in self if name in self.model_fields_set}

    @property
    def overrides(self) -> dict[str, Any]:
        """The scenario overrides, by dotted key."""
        return self.set | self._scenario_options

    @property
    def _scenario_options(self) -> dict[str, Any]:
        options = {"days": self.days, "weather_file.path": self.weather, "start": self.start}
        return {key: value for key, value in options.items() if value is not None}


class ExperimentRequest(RequestOptions):
    """`RequestOptions` plus the command name and its command-specific options."""

    command: Literal["compare", "run", "sweep", "bench", "serve", "mcp", "gymnasium"] = "compare"
    suite: str | None = None  # `bench` only
    models: Annotated[
        list[str | Callable[..., Any]], BeforeValidator(_to_list)
    ] = []  # `bench` only
    label: str | None = None  # names an MCP client or a Gymnasium policy
    tools: str | None = None  # `mcp` only

    @classmethod
    def from_options(cls, **options: Any) -> Self:
        """Validate `options`, ignoring None values. Raise InputError if any is invalid."""
        explicit = {name: value for name, value in options.items() if value is not None}
        return validate_model(cls, explicit, explicit.get("command", "compare"))

    def with_options(self, **options: Any) -> Self:
        return self.from_options(**self.explicit_options | options)

    def to_stored(self) -> Self:
        """Return a redacted copy for storage, with objects and paths replaced by their names."""
        options = {
            "scenarios": [PurePath(name).name for name in self.scenarios],
            "controllers": [
                ControllerSelector.from_any(argument).typed for argument in self.controllers
            ],
            "model": to_stored_value(self.model),
            "models": list(map(to_stored_value, self.models)),
            "weather": self.weather and PurePath(self.weather).name,
            "set": {key: to_stored_value(value) for key, value in self.set.items()},
            "vary": {
                k: redact_setting(k, list(map(to_stored_value, v))) for k, v in self.vary.items()
            },
        }
        return self.with_options(**redact_value(self.explicit_options | options))

    def to_command(self) -> str:
        """Format a stored request as a command, for display only: it is never run or parsed."""
        flags = self.model_dump(
            mode="json",
            exclude_defaults=True,
            exclude={"command", "scenarios", "controllers", "models", "set", "vary"},
        )
        has_multiple_runs = self.command == "mcp" and (
            self.suite or parse_seeds(self.seeds or 1)[1:]
        )
        if self.command not in ("compare", "sweep", "bench") and not has_multiple_runs:
            flags["seed"] = flags.pop("seeds", "0").partition("-")[0]
        if self.command == "gymnasium":
            seed = flags.pop("seed")
            keywords = flags | ({"set": self.set} if self.set else {})
            arguments = [*map(repr, self.scenarios), *(f"{k}={v!r}" for k, v in keywords.items())]
            return f"ghnorth.GreenhouseEnv({', '.join(arguments)}).reset(seed={seed})"
        argv = ["ghnorth", self.command, *self.scenarios]
        for controller in self.controllers:
            argv += ["-c", str(controller)]
        for model in self.models:
            argv += ["--model", str(model)]
        for flag, value in flags.items():
            argv += [f"--{flag}", str(value)]
        for key, value in self.set.items():
            argv += ["--set", f"{key}={format_option_value(value)}"]
        for key, values in self.vary.items():
            argv += ["--vary", f"{key}={','.join(map(format_option_value, values))}"]
        return format_command(argv)
