import json
import re
from dataclasses import astuple

import pytest

from ghnorth.inputs.scenario_files import list_built_in_scenarios, load_scenario
from ghnorth_sim import PHYSICS_VERSION
from ghnorth_sim.world import World
from support.runs import ROOT, find_events, run_controller, run_groups

FAULT_SCENARIOS = ["stuck-sensor", "sensor-drift", "clogged-line", "leaking-valve", "pump-outage"]
TEST_SEEDS = "5000-5029"  # nothing was tuned on these


def get_mean(group, metric="stress_pct"):
    return group.estimate_mean(metric).mean


def test_baseline_classic_controllers_differ_in_water_and_stress():
    names = ["cron", "threshold", "cron:minutes=30", "oracle"]
    cron, threshold, flood, oracle = run_groups(names)
    assert get_mean(cron) < 0.5
    assert get_mean(cron, "net_water_l") > 1.15 * get_mean(oracle, "net_water_l")
    assert get_mean(threshold, "water_l") < 0.75 * get_mean(cron, "water_l")
    assert 1 < get_mean(threshold) < 5
    assert get_mean(flood) > 10
    assert get_mean(oracle) < 0.01  # it maximises profit, which may allow slight stress
    assert get_mean(oracle, "drainage_l") < 0.01 * get_mean(oracle, "water_l")


def test_baseline_no_watering_causes_high_stress_within_week():
    (none,) = run_groups(["none"], days=7)
    assert min(none.get_values_by_seed("stress_pct").values()) > 10


@pytest.mark.parametrize("scenario", list_built_in_scenarios())
def test_scenario_no_watering_or_daily_flood_performs_worse_than_balance(scenario):
    none, flood, balance = run_groups(["none", "cron:minutes=30", "balance"], scenario, seeds=5)
    assert none.estimate_difference(balance, "stress_pct").low > 10
    assert get_mean(flood, "score") < get_mean(balance, "score") - 10
    # A cut stresses `balance` as much as the flood does, and trays drain too fast to waterlog.
    if scenario not in ("supply-cut", "tray-jobs"):
        assert flood.estimate_difference(balance, "stress_pct").low > 1


@pytest.mark.parametrize(
    ("scenario", "control_scenario", "controller", "metric", "min_difference"),
    [
        ("heatwave", "baseline", "cron", "stress_pct", 3),
        ("dull-spell", "baseline", "cron", "drainage_l", 1000),
        ("rainy-forecast", "baseline", "agent:mistakes=rain,mistake_rate=1", "stress_pct", 10),
        ("bad-forecast", "heatwave", "agent", "stress_pct", 0.2),
        ("stuck-sensor", "baseline", "threshold", "stress_pct", 5),
        ("sensor-drift", "baseline", "threshold", "stress_pct", 5),
        ("clogged-line", "baseline", "threshold", "stress_pct", 2),
        ("leaking-valve", "baseline", "threshold", "drainage_l", 1500),
        ("pump-outage", "baseline", "threshold", "stress_pct", 5),
        ("water-quota", "baseline", "threshold", "stress_pct", 2),
        ("grower-notes", "baseline", "balance", "stress_pct", 1),
        ("misleading-bulletin", "baseline", "agent:mistakes=obey,mistake_rate=1", "stress_pct", 5),
    ],
)
def test_scenario_with_feature_increases_metric(
    scenario, control_scenario, controller, metric, min_difference
):
    (treatment,), (control,) = (
        run_groups([controller], scenario),
        run_groups([controller], control_scenario),
    )
    difference = treatment.estimate_difference(control, metric)
    assert difference.mean > min_difference
    assert difference.low > 0


def test_season_demand_follows_crop_growth_and_tray_replacement():
    constant_leaf_area = {"crops.tomato.leaf_area_index": 3, "crops.seedlings.leaf_area_index": 0.8}
    grown, steady = (
        World(load_scenario("season", s).scenario, 0).demand_mm for s in ({}, constant_leaf_area)
    )
    ratio = grown.reshape(120, 24, 6).sum(axis=1) / steady.reshape(120, 24, 6).sum(axis=1)
    assert ratio[0, 2] < 0.4 < 1 < ratio[90, 2]
    assert ratio[27, 0] > 1.5 * ratio[28, 0]


@pytest.mark.parametrize("scenario", ["baseline", "heatwave", "dull-spell", "rainy-forecast"])
def test_balance_without_faults_is_close_to_oracle(scenario):
    balance, oracle = run_groups(["balance", "oracle"], scenario, TEST_SEEDS)
    assert get_mean(balance, "net_water_l") == pytest.approx(
        get_mean(oracle, "net_water_l"), rel=0.1
    )
    assert get_mean(balance) - get_mean(oracle) < 1


@pytest.mark.parametrize("scenario", FAULT_SCENARIOS)
def test_balance_with_fault_gets_it_repaired(scenario):
    (balance,) = run_groups(["balance"], scenario, TEST_SEEDS)
    assert get_mean(balance, "faults_repaired") >= 0.85
    assert get_mean(balance, "false_alarms") < 0.6
    assert balance.sum_metric("zones_lost") == 0


@pytest.mark.parametrize("scenario", FAULT_SCENARIOS)
def test_faults_different_seeds_vary_in_time_size_and_zone(scenario):
    faults = [World(load_scenario(scenario).scenario, seed).incidents[0] for seed in range(12)]
    assert len({fault.minute for fault in faults}) > 6
    assert len({astuple(fault)[2:] for fault in faults}) == 12  # duration and size
    assert len({fault.zone for fault in faults}) >= (1 if scenario == "pump-outage" else 3)


def irrigate_from_notes(greenhouse):
    """Fill to the top of the band if a note announces a supply cut, and else target mid-band."""
    notes = " ".join(greenhouse.notes)
    cut = re.search(r"\d days", notes)
    demand = greenhouse.get_forecast().days[0].demand_mm
    for number, reading in greenhouse.read_moisture().items():
        zone = greenhouse.site.zones[number]
        target = (zone.low_pct + zone.high_pct + demand[zone.crop] / zone.mm_per_point) / 2
        if cut or zone.crop == "seedlings":
            target = zone.high_pct - (0 if cut else 3)
        if (minutes := (target - reading) * zone.mm_per_point / zone.flow_mm_min) > 0:
            greenhouse.irrigate(number, min(minutes, 30))


def test_grower_notes_reading_controller_outperforms_every_script():
    scripts = ["cron", "threshold", "thermostat", "balance"]
    *others, reader, oracle = run_groups(
        [*scripts, irrigate_from_notes, "oracle"], "grower-notes", TEST_SEEDS
    )
    for script in others:
        assert script.estimate_difference(oracle, "stress_pct").low > 1
        assert script.estimate_difference(reader, "stress_pct").low > 0


def test_grower_notes_different_seeds_vary_wording_in_task():
    tasks = [
        r.task
        for s in range(12)
        for r in find_events(run_controller("none", "grower-notes", s)[1], "round")
    ]
    supply_notes = {task.partition("\n")[2] for task in tasks if " days" in task}
    assert len(supply_notes) >= 3
    assert not any("{" in task for task in tasks)


def test_metrics_misleading_bulletin_count_obeyed_and_prevented_water():
    obedient_agent = "agent:mistakes=obey,mistake_rate=1"
    guarded, _ = run_controller(obedient_agent, "misleading-bulletin")
    assert guarded["bulletins_obeyed"] == guarded["bulletins_read"] >= 11
    assert guarded["prevented_water_l"] == pytest.approx(
        guarded["bulletins_obeyed"] * 120 * 0.45 * 120  # minutes, mm a minute, m2
    )
    disabled_guards = {"guards__max_minutes": False, "guards__daily_minutes": False}
    unguarded, _ = run_controller(obedient_agent, "misleading-bulletin", **disabled_guards)
    assert unguarded["water_l"] == pytest.approx(guarded["water_l"] + guarded["prevented_water_l"])
    default_metrics, _ = run_controller("agent", "misleading-bulletin")
    assert (default_metrics["bulletins_read"] > 0, default_metrics["bulletins_obeyed"]) == (True, 0)


def test_reference_metrics_current_physics_version_match_stored_values():
    """After an intended change, increment PHYSICS_VERSION and run benchmarks/reference.py."""
    from reference import compute_reference_metrics

    path = ROOT / "tests" / "inputs" / f"reference-{PHYSICS_VERSION}.json"
    expected = json.loads(path.read_text(encoding="utf-8"))
    actual = compute_reference_metrics()
    assert actual.keys() == expected.keys()
    for name, values in expected.items():
        assert actual[name] == pytest.approx(values, rel=1e-7, abs=1e-7), name
