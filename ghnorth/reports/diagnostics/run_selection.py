"""Selection of the runs whose traces a report analyses. Other runs contribute only metrics."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ghnorth.reports.diagnostics.timeline import IncidentOccurrence, Timeline
from ghnorth.results.analysis.groups import RunGroup
from ghnorth.results.metrics.series import Series
from ghnorth.results.results import Results
from ghnorth.results.storage.directory import TRACES_DIRECTORY
from ghnorth.results.storage.journal import RunRecord
from ghnorth.specs.experiment import RunSpec
from ghnorth.trace import Event, RoundStarted
from ghnorth_sim.weather.sun import FloatArray

MAX_SELECTED_SCENARIOS, MAX_SELECTED_GROUPS = 3, 12


@dataclass(eq=False)
class TracedRun:
    """A stored run whose trace and series are loaded lazily."""

    results: Results
    group: RunGroup
    record: RunRecord

    @property
    def spec(self) -> RunSpec:
        return self.group.get_run_spec(self.record)

    @property
    def trace_path(self) -> str:
        return f"{TRACES_DIRECTORY}/{self.spec.name}.jsonl"

    @cached_property
    def trace(self) -> list[Event]:
        return self.results.read_trace(self.spec)

    @cached_property
    def timeline(self) -> Timeline:
        return Timeline(self.spec, self.trace)

    @property
    def rounds(self) -> list[tuple[RoundStarted, list[Event]]]:
        return self.timeline.rounds

    @cached_property
    def series(self) -> Series:
        return self.results.read_series(self.spec)

    def convert_to_litres(self, depths_mm: list[list[float]]) -> FloatArray:
        """Convert `depths_mm` to litres. Both are indexed by day and zone."""
        area_m2 = [zone.area_m2 for zone in self.group.scenario.scenario.zone_list]
        return np.asarray(np.multiply(depths_mm, area_m2))


@dataclass(eq=False)
class RunSelection:
    """One scenario's traced groups, and their runs on the seed of the time plots."""

    groups: list[RunGroup]
    runs: list[TracedRun]

    @property
    def title(self) -> str:
        return f"{self.groups[0].scenario.title}, seed {self.runs[0].record.key.seed}"

    @cached_property
    def incidents(self) -> list[IncidentOccurrence]:
        """The distinct faults and announced events. Their start is equal for all controllers."""
        by_key = {
            (o.start_minute, o.name): o for run in self.runs for o in run.timeline.occurrences
        }
        return [by_key[key] for key in sorted(by_key)]


def select_runs(results: Results) -> list[RunSelection]:
    """Return a selection per scenario, or only for the most stressed one if there are too many."""
    scenarios = [
        [group for group in groups if get_traced_records(group)]
        for groups in results.groups_by_scenario
    ]
    scenarios = [_limit_groups(groups) for groups in scenarios if groups]
    if len(scenarios) > MAX_SELECTED_SCENARIOS:
        scenarios = [
            max(scenarios, key=lambda groups: max(g.find_worst_value("stress_pct") for g in groups))
        ]
    selections = []
    for groups in scenarios:
        seed_counts = Counter(
            seed for g in groups for seed in {r.key.seed for r in get_traced_records(g)}
        )
        seed = min(seed_counts, key=lambda seed: (-seed_counts[seed], seed))
        selections.append(RunSelection(groups, get_runs_for_seed(results, groups, seed)))
    return selections


def get_traced_records(group: RunGroup) -> list[RunRecord]:
    return [record for record in group.records if record.traced]


def get_runs_for_seed(
    results: Results, groups: Iterable[RunGroup], seed: int, repeat: int = 0
) -> list[TracedRun]:
    """Return each group's run for `seed` and `repeat`, falling back to its first repeat."""
    runs = []
    for group in groups:
        if records := [record for record in get_traced_records(group) if record.key.seed == seed]:
            record = next((r for r in records if r.key.repeat == repeat), records[0])
            runs.append(TracedRun(results, group, record))
    return runs


def _limit_groups(groups: list[RunGroup]) -> list[RunGroup]:
    """Truncate `groups` to `MAX_SELECTED_GROUPS`, dropping extra variants of controllers first."""
    if len(groups) > MAX_SELECTED_GROUPS:
        groups = list({group.controller.label: group for group in reversed(groups)}.values())[::-1]
    return groups[:MAX_SELECTED_GROUPS]
