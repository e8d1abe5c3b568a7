"""The planner that the oracle and `mpc` share."""

from dataclasses import replace

import pytest

from ghnorth.experiments.execution.episode_runner import EpisodeRunner
from ghnorth.results.metrics.definitions import compute_metrics
from support.runs import build_run_spec


@pytest.mark.parametrize(("scenario", "seed"), [("tight-quota", 0), ("shortage", 3)])
def test_oracle_quota_and_two_daily_rounds_reserves_water_for_later_round(scenario, seed):
    specs = [build_run_spec(f"oracle:every_hours={hours}", scenario, days=10) for hours in (24, 12)]
    daily, twice_daily = (
        compute_metrics(
            EpisodeRunner(replace(spec, seed=900_000_000 + seed)).run_to_end(),
            spec.controller.capabilities,
        )
        for spec in specs
    )
    assert twice_daily["zones_lost"] == daily["zones_lost"]
    assert twice_daily["profit"] > 0.98 * daily["profit"]
