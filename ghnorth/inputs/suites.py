"""The benchmark's suites: versioned files that fix the scenarios, days, wordings and seeds."""

from pathlib import Path
from typing import Annotated, get_args

from pydantic import BeforeValidator, Field

from ghnorth.errors import InputError, suggest_name
from ghnorth.inputs.files import read_toml
from ghnorth.inputs.scenario import Tier
from ghnorth.inputs.scenario_files import (
    BUILT_IN_DIRECTORY,
    LoadedScenario,
    find_scenario,
    load_scenario,
)
from ghnorth.inputs.seeds import parse_seeds
from ghnorth.inputs.validation import validate_model
from ghnorth_sim.settings_model import SettingsModel

DEFAULT_SUITE = "quick"


class Suite(SettingsModel):
    name: str  # a user's suite has its file's suffix, so that it cannot pass for a built-in one
    version: int = 1
    seeds: Annotated[str, BeforeValidator(str)]
    extra_seeds: Annotated[str, BeforeValidator(str)] = ""  # for controllers that take few turns
    days: int = 10
    wordings: str = "open"
    scenarios: Annotated[list[str], Field(min_length=1)]

    @property
    def is_built_in(self) -> bool:
        return not _is_toml_path(self.name)

    @property
    def title(self) -> str:
        return f"suite {self.name} (version {self.version})"

    def extend_seeds(self, seeds: list[int]) -> list[int]:
        """Return `seeds` plus `extra_seeds` if they are the suite's seeds, or else `seeds`."""
        if not self.extra_seeds or seeds != parse_seeds(self.seeds):
            return seeds
        return sorted({*seeds, *parse_seeds(self.extra_seeds)})

    def load_scenarios(self, base_directory: Path = Path()) -> list[LoadedScenario]:
        """Load the scenarios, increasing `days` for any whose events need more."""
        wordings = base_directory / self.wordings if _is_toml_path(self.wordings) else self.wordings
        loaded = []
        for name in self.scenarios:
            path, overrides = find_scenario(name, base_directory), {"wordings": str(wordings)}
            scenario = load_scenario(path, overrides).scenario
            if not scenario.tier:
                raise InputError(
                    f"{path}: a scenario in a suite needs a tier: {', '.join(get_args(Tier))}."
                )
            days = max(self.days, scenario.required_days)
            loaded.append(load_scenario(path, overrides | {"days": days}))
        return loaded

    def to_stored(self) -> "Suite":
        """Return a copy with each path replaced by its file name."""
        scenarios = [Path(name).name for name in self.scenarios]
        return self.model_copy(
            update={"scenarios": scenarios, "wordings": Path(self.wordings).name}
        )


def list_suite_files() -> dict[str, Path]:
    return {path.stem: path for path in sorted((BUILT_IN_DIRECTORY / "suites").glob("*.toml"))}


def load_suite(name: str) -> Suite:
    """Load the built-in suite `name`, or the file `name` if it ends in .toml."""
    paths = list_suite_files()
    if not (path := Path(name) if _is_toml_path(name) else paths.get(name.lower())):
        raise InputError(
            f"There is no suite '{name}'. {suggest_name(name, paths)} "
            "A suite file's name ends in .toml."
        )
    suite_name = path.name if _is_toml_path(name) else path.stem
    suite = validate_model(Suite, read_toml(path) | {"name": suite_name}, str(path))
    try:
        suite.extend_seeds(parse_seeds(suite.seeds))
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return suite


def _is_toml_path(name: str) -> bool:
    return name.lower().endswith(".toml")
