"""The assignment file: the runs that a submission must contain, and their pass marks."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, model_validator

from ghnorth.controllers.agents.pattern import AgentPattern
from ghnorth.controllers.registry import CONTROLLER_TYPES
from ghnorth.environment.tools.actions import TOOL_NAMES
from ghnorth.errors import InputError, suggest_name
from ghnorth.inputs.digests import compute_digest
from ghnorth.inputs.files import flatten_table, read_text, read_toml
from ghnorth.inputs.scenario_files import find_scenario, load_scenario
from ghnorth.inputs.seeds import parse_seeds
from ghnorth.inputs.validation import validate_model
from ghnorth.results.analysis.verdict import KEY_METRICS
from ghnorth.results.storage.tables import SUMMARISED_METRICS
from ghnorth.specs.experiment import ScenarioSpec
from ghnorth_sim.settings_model import MAX_DAYS, OneOrMore, SettingsModel

PROPOSED_COLUMN = "proposed_pct"
NameList = Annotated[tuple[Annotated[str, Field(min_length=1)], ...], OneOrMore]


class Slot(SettingsModel):
    """A required controller. Every submission must contain exactly one match for it."""

    model_config = {"str_to_lower": True, "str_strip_whitespace": True}

    kind: Annotated[NameList, Field(min_length=1)]
    """A built-in name, `own` (a student's script) or `own-loop` (a student's code with a model). A
    list allows any of the listed kinds."""
    settings: dict[str, Any] = {}
    """Required settings. All others must have their default values, unless they are `free`."""
    free: NameList = ()
    """Settings that the student chooses."""
    at_most: dict[str, float] = {}
    """Pass marks by metric. The mean over the required seeds must not be higher."""
    at_least: dict[str, float] = {}
    """Pass marks by metric. The mean over the required seeds must not be lower."""
    min_proposed_pct: float = Field(80, ge=0, le=100)
    """For `own-loop`: the minimum percentage of waterings that the model must propose."""

    @property
    def metrics(self) -> list[str]:
        return list(dict.fromkeys([*KEY_METRICS, *self.at_most, *self.at_least]))

    @property
    def columns(self) -> list[str]:
        """The names of this slot's numeric gradebook columns."""
        return [*self.metrics, PROPOSED_COLUMN] if "own-loop" in self.kind else self.metrics

    @property
    def may_use_model(self) -> bool:
        return any("model" in CONTROLLER_TYPES[kind].model_fields for kind in self.kind)

    @model_validator(mode="after")
    def _validate_names(self) -> Self:
        _check_known_names(self.kind, list(CONTROLLER_TYPES), "kind")
        setting_names = [name for kind in self.kind for name in CONTROLLER_TYPES[kind].model_fields]
        _check_known_names(self.free, setting_names, "setting")
        _check_known_names((*self.at_most, *self.at_least), SUMMARISED_METRICS, "metric")
        for key in self.settings.keys() & {*self.free}:
            raise ValueError(f"'{key}' is both fixed and free")
        if "model" in self.settings:
            raise ValueError("set the model with the top-level key `models`, not in `settings`")
        return self


def _check_known_names(names: tuple[str, ...], known_names: list[str], category: str) -> None:
    for name in names:
        if name not in known_names:
            raise ValueError(
                f"unknown {category} '{name}'. {suggest_name(name, known_names).rstrip('.')}"
            )


class AssignmentFile(SettingsModel):
    title: str = "Assignment"
    """The heading of the overview page."""
    scenario: str = "baseline"
    """A built-in name, or a TOML path relative to this file. All keys must match, limits too."""
    set: dict[str, Any] = {}
    """Overrides of the scenario's keys, as with `--set`."""
    days: int = Field(ge=1, le=MAX_DAYS)
    """The length of a run, in days."""
    seeds: int | str | list[int]
    """A count, a range such as "100-119", or a list. Extra seeds are verified, but not graded."""
    models: NameList = ()
    """The allowed models. The default is any model on a server. `stand-in` is allowed only if it is
    listed."""
    controllers: dict[str, Slot] = Field(min_length=1)
    """The slots by name. Each name is the prefix of that slot's gradebook columns."""


@dataclass(frozen=True, slots=True)
class Assignment:
    """An assignment file, with its scenario and prompt files loaded."""

    file: AssignmentFile
    scenario: ScenarioSpec
    seeds: list[int]
    fixed_settings: dict[tuple[str, str], dict[str, Any]]  # keyed by (slot name, kind)

    @property
    def digest(self) -> str:
        """The digest of every input that affects a submission's marks."""
        rules = self.file.model_dump(mode="json", include={"models", "controllers"})
        return compute_digest(
            [rules, self.scenario.digest, self.seeds, list(self.fixed_settings.values())]
        )


def read_assignment(
    path: Path, seeds: list[int] | None = None, wordings: str | None = None
) -> Assignment:
    """Read an assignment file. `seeds` and `wordings`, if set, override the file's values."""
    file = validate_model(AssignmentFile, read_toml(path), str(path))
    try:
        if "days" in file.set:
            raise InputError("set `days` at the top level of the file, not in [set].")
        scenario = find_scenario(file.scenario.strip(), path.parent)
        overrides = flatten_table(file.set) | {"days": file.days}
        if isinstance(weather_path := overrides.get("weather_file.path"), str):
            overrides["weather_file.path"] = str(path.parent / weather_path)
        if str(overrides.get("wordings")).lower().endswith(".toml"):
            overrides["wordings"] = str(path.parent / str(overrides["wordings"]))
        if wordings:
            overrides["wordings"] = wordings
        fixed_settings = {
            (name, kind): _build_fixed_settings(slot, kind, f"controllers.{name}", path.parent)
            for name, slot in file.controllers.items()
            for kind in slot.kind
        }
        loaded_scenario = load_scenario(scenario, overrides)
        return Assignment(
            file,
            ScenarioSpec.from_loaded(loaded_scenario),
            seeds or parse_seeds(file.seeds),
            fixed_settings,
        )
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def _build_fixed_settings(
    slot: Slot, kind: str, source: str, base_directory: Path
) -> dict[str, Any]:
    """Return the settings that a controller of `kind` must have to match `slot`.

    Prompts are compared by content, so the prompt's text replaces its file name.
    """
    options = validate_model(
        CONTROLLER_TYPES[kind], slot.settings, f"{source}.settings, for {kind}"
    )
    fixed_settings = options.model_dump(mode="json")
    if unknown_tools := [
        name for name in fixed_settings.get("tools", ()) if name not in TOOL_NAMES
    ]:
        raise InputError(
            f"{source}: `tools` must list each tool by its full name. "
            f"{suggest_name(unknown_tools[0], TOOL_NAMES)}"
        )
    if "tools" in fixed_settings:
        fixed_settings["tools"].sort()
    if "prompt" in fixed_settings:
        default_prompt = (
            options.select_prompt(options.default_prompt)
            if isinstance(options, AgentPattern)
            else ""
        )
        fixed_settings["prompt"] = (
            read_text(base_directory / fixed_settings["prompt"])
            if fixed_settings["prompt"]
            else default_prompt
        )
    # `protocol` depends on the model, and `arguments` are parameters of the student's code.
    free_keys = {*slot.free, "model", "protocol", "arguments"} - slot.settings.keys()
    return {key: value for key, value in fixed_settings.items() if key not in free_keys}
