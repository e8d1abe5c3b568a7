"""`RunGroup`: the runs of one controller in one scenario."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from math import inf, nan
from typing import Any

from ghnorth.controllers.spec import ControllerSpec
from ghnorth.results.analysis.statistics import (
    Estimate,
    compute_mean_interval,
    compute_paired_difference,
    compute_proportion_interval,
)
from ghnorth.results.metrics.definitions import METRICS
from ghnorth.results.storage.journal import RunRecord
from ghnorth.specs.experiment import RunSpec, ScenarioSpec

# The metrics that can be negative.
SIGNED_METRICS = (
    *("score", "profit", "crop_value", "oracle_profit", "oracle_share_pct"),
    *("points_lost_water", "points_lost_crop"),
)
SUCCESS_CRITERIA = (
    "no zone lost, every round answered, stress at most 2 % and at most 15 % of the water drained"
)


def is_successful(metrics: dict[str, Any]) -> bool:
    return bool(
        not metrics["zones_lost"]
        and not metrics["rounds_unfinished"]
        and metrics["stress_pct"] <= 2
        and metrics["drainage_l"] <= 0.15 * metrics["water_l"]
    )


@dataclass(eq=False)
class RunGroup:
    scenario: ScenarioSpec
    controller: ControllerSpec
    records: list[RunRecord] = field(default_factory=list)  # by seed, then repeat
    failed_records: list[RunRecord] = field(default_factory=list)  # excluded from statistics
    _values_cache: dict[str, dict[int, float]] = field(default_factory=dict)

    def get_run_spec(self, record: RunRecord) -> RunSpec:
        return RunSpec(self.scenario, self.controller, record.key.seed, record.key.repeat)

    @property
    def seeds(self) -> list[int]:
        return list(self.get_values_by_seed("water_l"))

    @property
    def repeats(self) -> int:
        return 1 + max((record.key.repeat for record in self.records), default=0)

    @property
    def has_score(self) -> bool:
        return bool(self.get_values_by_seed("score"))

    @property
    def mean_turns(self) -> float:
        """The mean turn count of a run, or infinity if unknown, so that the group ranks last."""
        turns = self.estimate_mean("turns")
        return turns.mean if turns.seeds else inf

    def get_values_by_seed(self, metric: str) -> dict[int, float]:
        """Return `metric` by seed. Repeats are averaged, so they do not inflate the sample size."""
        if metric not in self._values_cache:
            samples = defaultdict(list)
            for record in self.records:
                if (value := record.metrics.get(metric)) is not None:
                    samples[record.key.seed].append(value)
            self._values_cache[metric] = {seed: sum(v) / len(v) for seed, v in samples.items()}
        return self._values_cache[metric]

    def estimate_mean(self, metric: str) -> Estimate:
        """Return the mean and interval of `metric`. `low` is clamped to 0 unless it is signed."""
        estimate = compute_mean_interval(self.get_values_by_seed(metric).values())
        return (
            replace(estimate, low=0.0)
            if estimate.low < 0 and metric not in SIGNED_METRICS
            else estimate
        )

    def compute_points(self, metric: str, sign: int) -> dict[int, float]:
        """Convert the monetary `metric` to score points by seed. `sign` is -1 for a cost."""
        full_values, values = self.get_values_by_seed("full_value"), self.get_values_by_seed(metric)
        return {
            seed: sign * 100 * values[seed] / full_values[seed]
            for seed in self.get_values_by_seed("score")
        }

    def estimate_difference(self, other: "RunGroup", metric: str) -> Estimate:
        return compute_paired_difference(
            self.get_values_by_seed(metric), other.get_values_by_seed(metric)
        )

    def sum_metric(self, metric: str) -> float:
        return sum(record.metrics.get(metric) or 0 for record in self.records)

    def find_worst_value(self, metric: str) -> float:
        values = (record.metrics.get(metric) for record in self.records)
        select_worst = max if METRICS[metric].better == "lower" else min
        return select_worst((value for value in values if value is not None), default=nan)

    def estimate_loss_rate(self) -> Estimate:
        """Estimate the proportion of seeds on which any repeat lost a zone."""
        return compute_proportion_interval(
            len(self._filter_seeds(lambda m: m["zones_lost"])), len(self.seeds)
        )

    def estimate_success_rate(self) -> Estimate:
        """Estimate pass^k: the proportion of seeds with k repeats on which all k succeeded."""
        run_counts: defaultdict[int, int] = defaultdict(int)
        for record in self.records:
            run_counts[record.key.seed] += 1
        repeats = self.repeats
        complete_seeds = {seed for seed, count in run_counts.items() if count == repeats}
        passed_seeds = complete_seeds - self._filter_seeds(
            lambda metrics: not is_successful(metrics)
        )
        return compute_proportion_interval(len(passed_seeds), len(complete_seeds))

    def _filter_seeds(self, predicate: Callable[[dict[str, Any]], object]) -> set[int]:
        return {record.key.seed for record in self.records if predicate(record.metrics)}
