"""Loading of a scenario by name or path, with its overrides and its weather."""

from collections.abc import Mapping
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

from ghnorth.errors import InputError, suggest_name
from ghnorth.inputs.files import read_toml
from ghnorth.inputs.job_checks import check_event_type_wordings
from ghnorth.inputs.note_checks import remove_ambiguous_places, resolve_wordings
from ghnorth.inputs.scenario import Scenario
from ghnorth.inputs.scenario_bounds import check_magnitudes, check_run_size
from ghnorth.inputs.validation import validate_model
from ghnorth_sim.incidents.event_types import JOB_KIND
from ghnorth_sim.weather.forecast import LOOKAHEAD_DAYS
from ghnorth_sim.weather.types import Weather

BUILT_IN_DIRECTORY = Path(str(files("ghnorth.scenarios")))
BUILT_IN_WORDINGS = ("open", "held-out")
EMPTY_PARENT = "empty"  # as a parent: `baseline` without its zones
CASE_INSENSITIVE_VALUE_KEYS = (
    "kind",
    "crop",
    "medium",
    "reviewer",
)


@dataclass(frozen=True, slots=True)
class LoadedScenario:
    name: str
    scenario: Scenario
    weather: Weather | None = None  # None if the weather is generated from the seed
    warnings: tuple[str, ...] = ()  # assumptions and adjustments made during loading


def list_built_in_scenarios() -> dict[str, Path]:
    return {path.stem: path for path in sorted(BUILT_IN_DIRECTORY.glob("*.toml"))}


def list_example_sweeps() -> dict[str, Path]:
    return {path.stem: path for path in sorted((BUILT_IN_DIRECTORY / "sweeps").glob("*.toml"))}


def find_scenario(name: str, base_directory: Path = Path()) -> Path:
    if name.lower().endswith(".toml"):
        return base_directory / name
    paths = list_built_in_scenarios()
    if name.lower() not in paths:
        raise InputError(
            f"There is no built-in scenario '{name}'. {suggest_name(name, paths)} "
            "A scenario file's name ends in .toml."
        )
    return paths[name.lower()]


def load_scenario(
    name: str | Path = "baseline",
    overrides: Mapping[str, Any] | None = None,
    default_days: int | None = None,
) -> LoadedScenario:
    """Load a scenario, and apply `overrides`, which have dotted keys.

    `default_days` applies if nothing else sets `days`, and is increased if the events need more
    days.
    """
    path = find_scenario(str(name))
    warnings: list[str] = []
    values = _load_with_parents(path, (), warnings)
    for key, value in (overrides or {}).items():
        for part in reversed(key.strip().lower().split(".")):
            value = {part: value}
        values = _merge_tables(values, value)
    values = _load_wordings(values)
    source = f"{name} (with {', '.join(overrides)} set)" if overrides else str(name)
    scenario = validate_model(Scenario, values, source)
    if default_days and "days" not in values:
        scenario = scenario.model_copy(update={"days": max(default_days, scenario.required_days)})
    check_magnitudes(scenario, source)
    # Controllers wake on the scenario's round schedule by default.
    check_run_size(scenario, int(24 * scenario.days / scenario.rounds.every_hours), source)
    scenario, place_warnings = remove_ambiguous_places(resolve_wordings(scenario, source))
    check_event_type_wordings(scenario, source)
    warnings += place_warnings
    if scenario.days < scenario.required_days:
        warnings.append(
            f"{path.stem} needs {scenario.required_days} days to include all its events on every "
            f"seed, and is run for only {scenario.days}."
        )
    if scenario.weather_file.path is None:
        return LoadedScenario(path.stem, scenario, None, tuple(warnings))

    from ghnorth.inputs.weather.reader import read_weather  # pandas is slow to import

    weather_path = Path(scenario.weather_file.path)
    start = scenario.start if "start" in values else None
    loaded = read_weather(weather_path, scenario.weather_file, start, scenario.days, LOOKAHEAD_DAYS)
    stored_options = scenario.weather_file.model_copy(update={"path": weather_path.name})
    scenario = scenario.model_copy(update={"start": loaded.start, "weather_file": stored_options})
    return LoadedScenario(path.stem, scenario, loaded.weather, (*warnings, *loaded.warnings))


def _load_wordings(values: dict[str, Any]) -> dict[str, Any]:
    """Return `values` with the templates and event types of the set that `wordings` names."""
    name, notes = values.get("wordings", "open"), values.get("notes")
    if not isinstance(name, str):
        return values
    is_path, directory = name.lower().endswith(".toml"), BUILT_IN_DIRECTORY / "wordings"
    if not is_path and name.lower() not in BUILT_IN_WORDINGS:
        raise InputError(
            f"wordings must be open, held-out, or a path that ends in .toml, got '{name}'."
        )
    if not notes or not isinstance(notes, dict):
        return values | {"wordings": {}}
    wordings = read_toml(Path(name) if is_path else directory / f"{name.lower()}.toml")
    if not is_path and any(
        isinstance(n, dict) and n.get("kind") == JOB_KIND for n in notes.values()
    ):
        wordings |= read_toml(directory / f"{name.lower()}-jobs.toml")
    if event_types := wordings.pop("event_types", None):
        values = _merge_tables(values, {"event_types": event_types})
    return values | {"wordings": wordings}


def _load_with_parents(
    path: Path, children: tuple[Path, ...], warnings: list[str]
) -> dict[str, Any]:
    if path.resolve() in children:
        raise InputError(f"{path}: 'extends' forms a cycle that includes this file.")
    values = read_toml(path)
    weather_file = values.get("weather_file")
    if isinstance(weather_file, dict) and isinstance(weather_file.get("path"), str):
        weather_file["path"] = str(path.parent / weather_file["path"])
    if str(values.get("wordings")).lower().endswith(".toml"):
        values["wordings"] = str(path.parent / values["wordings"])
    if path == BUILT_IN_DIRECTORY / "baseline.toml":
        return values
    extends = str(values.pop("extends", "baseline"))
    is_empty = extends.lower() == EMPTY_PARENT
    try:
        parent = find_scenario("baseline" if is_empty else extends, path.parent)
    except InputError as error:
        raise InputError(f"{path}: extends: {error}") from None
    inherited = _load_with_parents(parent, (*children, path.resolve()), warnings)
    for uninherited_key in ("question", "tier"):
        inherited.pop(uninherited_key, None)
    if is_empty:
        del inherited["zones"]
    elif inherited_zones := _format_inherited_zones(inherited, values):
        warnings.append(
            f"{path.name} defines zones, and also inherits these from {parent.stem}: "
            f'{inherited_zones}. To inherit no zones, set extends = "{EMPTY_PARENT}".'
        )
    values = _merge_tables(inherited, values)
    if children and "zones" in values:  # report an error in a parent with the parent's path
        validate_model(Scenario, _load_wordings(values), str(path))
    return values


def _format_inherited_zones(inherited: dict[str, Any], values: dict[str, Any]) -> str:
    """List the `inherited` zones that `values` omits, if `values` defines any zone."""
    defined_zones = values.get("zones")
    if not isinstance(defined_zones, dict) or not any(
        isinstance(zone, dict) and "crop" in zone for zone in defined_zones.values()
    ):
        return ""
    zones = inherited.get("zones", {})
    return ", ".join(
        f"{number} ({zone['crop']})"
        for number, zone in zones.items()
        if number not in defined_zones
    )


def _merge_tables(base: dict[str, Any], overrides: dict[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in overrides.items():
        if isinstance(value, dict):
            base_value = base.get(key)
            value = _merge_tables(base_value if isinstance(base_value, dict) else {}, value)
        elif key in CASE_INSENSITIVE_VALUE_KEYS and isinstance(value, str):
            value = value.strip().lower()
        merged[key] = value
    return merged
