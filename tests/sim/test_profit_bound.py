"""The profit bound, and the score that is computed from it."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ghnorth.experiments.execution.episode_runner import EpisodeRunner
from ghnorth.inputs.scenario_files import list_built_in_scenarios
from ghnorth.results.metrics.score import LOST_POINT_METRICS
from ghnorth_sim.accounts import compute_accounts
from ghnorth_sim.profit_bound import compute_profit_bound
from support.runs import build_run_spec, run_controller, run_groups, start_run

NO_SEEPAGE = {"media__tray__seepage_mm_day": 0, "media__bed__seepage_mm_day": 0}
SCENARIO_SETTINGS = st.fixed_dictionaries(
    {
        "days": st.integers(1, 10),
        "prices__water_per_l": st.sampled_from([0, 0.02, 0.06, 0.095, 0.2, 5]),
        "prices__crops__seedlings": st.sampled_from([0, 0.05, 0.5]),
        "rounds__every_hours": st.sampled_from([8, 24, 168]),
        "crops__tomato__yield_response": st.sampled_from([0, 0.3, 1.05, 5]),
        "crops__tomato__lethal_ks": st.sampled_from([0, 0.5]),
        "crops__tomato__replanted": st.booleans(),
        "crops__tomato__growth_days": st.integers(1, 4),
        "crops__tomato__leaf_area_index": st.sampled_from([3, [0.1, 6]]),
        "media__bed__start_pct": st.sampled_from([18, 32, 45]),
        "media__bed__seepage_mm_day": st.sampled_from([0, 2]),
        "media__tray__seepage_mm_day": st.sampled_from([0, 2]),
    }
)
CONTROLLERS = st.sampled_from(["none", "threshold", "balance", "informed", "oracle"]) | st.builds(
    "cron:minutes={}".format, st.integers(1, 30)
)


@settings(max_examples=150)
@given(
    CONTROLLERS,
    st.sampled_from(sorted(list_built_in_scenarios())),
    st.integers(0, 1000),
    SCENARIO_SETTINGS,
    st.sampled_from([None, (0, 1), (0.3, 0.3), (0.5, 4), (3, 3)]),
)
def test_profit_bound_random_scenario_and_controller_is_not_exceeded(
    controller, scenario, seed, overrides, price_factors
):
    runner = EpisodeRunner(build_run_spec(controller, scenario, seed, **overrides), outline=True)
    world = runner.run.world
    if price_factors:
        world.price_factors = np.random.default_rng(seed).choice(
            price_factors, 24 * overrides["days"]
        )
    bound = compute_profit_bound(world)
    accounts = compute_accounts(runner.run_to_end().world)
    assert accounts.profit <= bound.profit + 1e-9
    assert accounts.full_value == pytest.approx(bound.full_value)
    assert compute_profit_bound(world) == bound


@pytest.mark.parametrize(
    ("water_price", "yield_response", "kept_zones", "expected_yield"),
    [
        (0.02, 1.05, slice(6), 80),
        (0.12, 1.05, slice(2), 20),  # only the seedlings are worth their water
        (5, 1.05, slice(0), 0),
        (5, 0.25, slice(0), 45),  # the tomatoes yield 75 % of 60 without any water
    ],
)
def test_profit_bound_water_price_selects_keeping_or_giving_up(
    water_price, yield_response, kept_zones, expected_yield
):
    world = start_run(
        days=2, prices__water_per_l=water_price, crops__tomato__yield_response=yield_response
    ).world
    demand_l = world.demand_mm.sum(axis=0) * [10, 10, 25, 25, 25, 25]
    expected = expected_yield - water_price * demand_l[kept_zones].sum()
    assert compute_profit_bound(world).profit == pytest.approx(expected)


def test_profit_bound_replanted_zone_keeps_only_profitable_planting():
    note = {"kind": "replant", "zones": 3, "day": 3, "lead_days": 0, "size": 10}
    world = start_run(days=6, **{f"notes__new__{key}": value for key, value in note.items()}).world
    [replanting] = world.incidents
    hour = int(replanting.minute // 60)
    expected_yield = 6 * 40 - 25 * 0.3 * (6 - hour / 24)
    assert compute_profit_bound(world).yield_value == pytest.approx(expected_yield)


def test_profit_bound_free_hours_covers_credit_for_stored_water():
    runner = EpisodeRunner(build_run_spec("cron:minutes=25", days=1, **NO_SEEPAGE))
    runner.run.world.price_factors = np.zeros(24)
    world = runner.run_to_end().world
    assert 40 < compute_accounts(world).profit <= compute_profit_bound(world).profit


@pytest.mark.parametrize("seed", range(5))
def test_score_no_stress_and_no_drainage_is_exactly_100(seed):
    start = {"media__tray__start_pct": 55, "media__bed__start_pct": 38}
    assert run_controller("none", seed=seed, days=1, **start, **NO_SEEPAGE)[0]["score"] == 100


def test_score_lost_points_sum_to_shortfall():
    metrics, _ = run_controller(
        "balance", "mixed-notes", 1, faults__f__kind="leak", faults__f__day=1, faults__f__size=1
    )
    lost_points = [metrics[name] for name in LOST_POINT_METRICS.values()]
    expected = 100 * (metrics["profit_bound"] - metrics["profit"]) / metrics["full_value"]
    assert all(lost_points)
    assert [sum(lost_points), 100 - metrics["score"]] == pytest.approx([expected] * 2)


def test_score_weekly_rounds_does_not_affect_cron():
    [weekly], [daily] = (
        run_groups(["cron"], seeds=3, rounds__every_hours=hours) for hours in (168, 24)
    )
    assert weekly.get_values_by_seed("score") == daily.get_values_by_seed("score")
    assert 80 < weekly.estimate_mean("score").mean < 100


def test_score_water_price_near_crop_value_stays_in_range():
    balance, oracle = run_groups(["balance", "oracle"], prices__water_per_l=0.095)
    assert 70 < balance.find_worst_value("score") < oracle.find_worst_value("score") <= 100


def test_score_doubled_water_price_changes_only_water_points():
    before, after = (run_controller("cron", prices__water_per_l=p)[0] for p in (0.02, 0.04))
    assert after["points_lost_crop"] == before["points_lost_crop"]
    assert after["points_lost_water"] == pytest.approx(2 * before["points_lost_water"])


def test_score_crop_without_value_is_none():
    metrics, _ = run_controller("cron", prices__crops={"seedlings": 0, "tomato": 0})
    assert [metrics[name] for name in ("score", *LOST_POINT_METRICS.values())] == [None] * 5
    assert metrics["profit"] < metrics["profit_bound"] == 0
