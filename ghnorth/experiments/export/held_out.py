"""Detection of the benchmark's seeds and held-out texts, which must not become training data."""

from functools import cache
from typing import Any

from ghnorth.inputs.files import flatten_table, read_toml
from ghnorth.inputs.scenario_files import BUILT_IN_DIRECTORY
from ghnorth.inputs.seeds import parse_seeds
from ghnorth.inputs.suites import list_suite_files, load_suite
from ghnorth.specs.experiment import ScenarioSpec

TEXT_KEYS = ("notes", "wording", "lookalikes", "moved", "cancelled", "description")


@cache
def load_benchmark_seeds() -> set[int]:
    suites = map(load_suite, list_suite_files())
    return {seed for suite in suites for seed in suite.extend_seeds(parse_seeds(suite.seeds))}


def has_held_out_texts(scenario: ScenarioSpec) -> bool:
    """Return whether `scenario` has a held-out wording or job description.

    The texts are compared, so that a renamed or partial copy is also detected.
    """
    return not _collect_texts(scenario.settings).isdisjoint(_load_held_out_texts())


@cache
def _load_held_out_texts() -> set[str]:
    held_out_texts, open_texts = (
        {
            text
            for path in (BUILT_IN_DIRECTORY / "wordings").glob(f"{name}*.toml")
            for text in _collect_texts(read_toml(path))
        }
        for name in ("held-out", "open")
    )
    return held_out_texts - open_texts


def _collect_texts(table: dict[str, Any]) -> set[str]:
    return {
        text.strip()
        for key, value in flatten_table(table).items()
        if key.rpartition(".")[2] in TEXT_KEYS and value
        for text in ([value] if isinstance(value, str) else value)
    }
