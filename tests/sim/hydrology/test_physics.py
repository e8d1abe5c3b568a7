from pathlib import Path

import numpy as np
import pvlib
import pytest

import physics
from ghnorth.environment.run import Run
from ghnorth.inputs.scenario_files import load_scenario
from ghnorth_sim import random_streams
from ghnorth_sim.weather.types import Weather
from ghnorth_sim.world import World
from support.runs import run_controller, run_to_end

GREENSBORO_WEATHER_PATH = str(Path(pvlib.__file__).parent / "data" / "723170TYA.CSV")


def create_world(seed=0, **settings):
    return World(load_scenario("baseline", settings).scenario, seed)


def compute_tomato_mm_per_day(**settings):
    return np.mean(
        [24 * create_world(seed, **settings).demand_mm[:, 2:].mean() for seed in range(10)]
    )


def test_kernel_fao56_example_37_matches_within_one_mm():
    assert physics.compare_with_example_37()["largest_gap_mm"] < 1


def test_water_balance_stress_and_drainage_matches_pyfao56():
    comparison = physics.compare_with_pyfao56()
    assert comparison["stressed_days"] > 10
    assert comparison["their_drainage_mm"] > 10
    assert comparison["our_uptake_mm"] == pytest.approx(comparison["their_uptake_mm"], rel=0.02)
    assert comparison["depletion_rms_gap_mm"] < 3


def test_uptake_well_watered_tomatoes_on_real_weather_matches_radiation_rule():
    metrics, result = run_controller(
        "oracle", weather_file__path=GREENSBORO_WEATHER_PATH, start="2025-06-01"
    )
    assert metrics["stress_pct"] < 0.01
    per_mj = result.ledger.uptake_mm[:, 2:].sum(axis=0) / 316.1  # the file's MJ/m2, 1 to 14 June
    assert ((per_mj > 0.15) & (per_mj < 0.25)).all()


def test_demand_winter_and_desert_summer_is_in_plausible_range():
    assert 0.5 < compute_tomato_mm_per_day(start="2025-01-01") < 1.6
    desert = {"latitude_deg": 30, "mean_temperature_c": 25, "clearness": 0.72, "dryness_c": 22}
    assert 6 < compute_tomato_mm_per_day(start="2025-07-01", weather=desert) < 10


def test_generate_weather_june_matches_dutch_climate_statistics():
    weathers = [create_world(seed, days=30).weather for seed in range(30)]
    sun_mj = np.array([weather.radiation_w_m2.sum(axis=1) * 0.0036 for weather in weathers])
    assert 17 < sun_mj.mean() < 21
    assert sun_mj.min() < 9 < 28 < sun_mj.max() < 33
    assert 0.4 < np.corrcoef(sun_mj[:, 1:].ravel(), sun_mj[:, :-1].ravel())[0, 1] < 0.7
    assert 14.5 < np.mean([weather.temperature_c for weather in weathers]) < 18


def test_forecast_longer_lead_time_increases_error():
    errors = []
    for seed in range(20):
        world = create_world(seed)
        sun_mj = world.weather.radiation_w_m2.sum(axis=1) * 0.0036
        for day in range(14):
            forecast_mj = [entry.sun_mj_m2 for entry in world.forecaster.get_days(day, 7)]
            errors.append(np.log(forecast_mj / sun_mj[day : day + 7]))
    assert np.std(errors, axis=0)[[0, 3, 6]] == pytest.approx([0.1, 0.2, 0.3], rel=0.15)


def test_run_zero_demand_has_no_stress():
    dark = Weather(np.zeros((8, 24)), np.full((8, 24), 20.0), np.full((8, 24), 100.0))
    scenario = load_scenario("baseline", {"days": 2, "house.max_humidity_pct": 100}).scenario
    run = Run(scenario, 0, dark)
    run.start_next_round()
    metrics = run_to_end(run)
    assert metrics["stress_pct"] == 0
    assert metrics["net_water_l"] == pytest.approx(metrics["drainage_l"])


@pytest.mark.parametrize("controller", ["threshold", "cron", "cron:minutes=30", "none"])
def test_water_balance_halved_step_changes_metrics_by_under_one_percent(controller):
    coarse, fine = (run_controller(controller, seed=3, step_minutes=step)[0] for step in (5, 2.5))
    for metric in ("water_l", "net_water_l", "stress_pct"):
        assert fine[metric] == pytest.approx(coarse[metric], rel=0.01, abs=1e-3)


@pytest.mark.parametrize("scenario", ["sensor-drift", "heatwave", "grower-notes"])
def test_run_more_days_has_shorter_run_as_prefix(scenario):
    short, long = (run_controller("balance", scenario, days=days)[1].ledger for days in (9, 20))
    assert long.storage_mm[: 9 * 24] == pytest.approx(short.storage_mm, rel=1e-12)


def test_world_different_controllers_has_same_demand_and_faults():
    results = [run_controller(name, "leaking-valve", seed=5)[1] for name in ("none", "thermostat")]
    demands = [result.ledger.uptake_mm + result.ledger.unmet_mm for result in results]
    assert demands[0] == pytest.approx(demands[1])
    leaks = [[e for e in r.trace if getattr(e, "kind", "") == "leak"] for r in results]
    assert leaks[0] == leaks[1] != []


def test_compute_fingerprint_installed_numpy_matches_reference():
    assert random_streams.compute_fingerprint() == "d3d5864afd18"


def test_zone_unwatered_is_lost_until_replanted():
    def skip_zone_one_for_ten_days(greenhouse):
        for zone in range(1 if greenhouse.time.day > 10 else 2, 7):
            greenhouse.irrigate(zone, 10)

    metrics, result = run_controller(
        skip_zone_one_for_ten_days, "season", days=30, start="2025-05-01"
    )
    uptake_mm = result.ledger.uptake_mm[:, 0].reshape(30, 24).sum(axis=1)
    assert metrics["zones_lost"] == 1
    assert uptake_mm[12:28].sum() == 0 < uptake_mm[28]
