"""The intended ranking of controllers in each tier, on seeds that were not used for tuning."""

import pytest

from ghnorth.controllers.registry import CONTROLLER_TYPES
from ghnorth.inputs.scenario_files import list_built_in_scenarios, load_scenario
from headroom import (
    SETPOINT_BASELINES,
    TEST_SEEDS,
    compute_default_score,
    compute_mean_score,
    compute_tuned_scores,
    load_tier_scenarios,
)
from naive_baselines import HoldLevel
from support.runs import run_groups

BUILT_IN_KIND_SCENARIOS = (
    "supply-cut",
    "picking",
    "dear-water",
    "spraying",
    "shortage",
    "replanting",
    "mixed-notes",
)


def test_routine_tier_mpc_scores_at_least_99():
    assert compute_default_score("mpc", "routine") >= 99


def test_inference_tier_mpc_beats_setpoint_baselines_and_leaves_headroom():
    mpc = compute_default_score("mpc", "inference")
    assert max(compute_tuned_scores(SETPOINT_BASELINES, "inference").values()) + 5 <= mpc <= 96


def test_keywords_open_wordings_scores_within_one_point_of_informed():
    scenarios, seeds = (
        [load_scenario(name).scenario for name in BUILT_IN_KIND_SCENARIOS],
        TEST_SEEDS[:4],
    )
    keywords, informed = (
        compute_mean_score(CONTROLLER_TYPES[name](), scenarios, seeds)
        for name in ("keywords", "informed")
    )
    assert keywords > informed - 1


def test_informed_each_judgement_scenario_beats_mpc_without_reserve():
    older = [load_scenario(name).scenario for name in BUILT_IN_KIND_SCENARIOS]
    for scenario in [*load_tier_scenarios("judgement"), *older]:
        informed, mpc = (
            compute_mean_score(CONTROLLER_TYPES[kind](reserve_days=0), [scenario], TEST_SEEDS[:8])
            for kind in ("informed", "mpc")
        )
        assert informed > max(mpc + 2, 95), scenario.question


def test_routine_tier_high_setpoint_or_needless_reports_lower_score():
    scenarios, seeds = load_tier_scenarios("routine"), TEST_SEEDS[:5]
    low_setpoint_score = compute_mean_score(HoldLevel(0.15, 0.15), scenarios, seeds)
    assert compute_mean_score(HoldLevel(0.9, 0.9), scenarios, seeds) < low_setpoint_score - 5
    assert (
        compute_mean_score(HoldLevel(0.15, 0.15, tuple(range(1, 11))), scenarios, seeds)
        < low_setpoint_score - 50
    )


@pytest.mark.parametrize("scenario", sorted(list_built_in_scenarios().keys() - {"season"}))
def test_oracle_each_scenario_scores_at_least_as_high_as_other_controllers(scenario):
    controllers = ["informed", "informed:every_hours=8", "balance:reserve=0.1", "radiation"]
    *others, oracle = run_groups([*controllers, "oracle"], scenario, "8200-8204")
    oracle_score = oracle.estimate_mean("score").mean
    assert oracle_score <= 100
    for group in others:
        assert group.estimate_mean("score").mean <= oracle_score, group.controller.title
