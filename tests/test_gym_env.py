from datetime import datetime, timedelta
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from ghnorth import InputError
from ghnorth.gym_env import GreenhouseEnv

pytestmark = pytest.mark.usefixtures("no_reports")
TEN_MINUTES = [10] * 6


def run_episode(env, policy, seed):
    observation, _ = env.reset(seed=seed)
    rewards, terminated = [], False
    while not terminated:
        observation, reward, terminated, _, info = env.step(policy(observation))
        assert observation in env.observation_space
        rewards.append(reward)
    return info["metrics"], rewards


@pytest.mark.parametrize("options", [{"render_mode": None}, {"report_faults": True}])
@pytest.mark.smoke
def test_env_gymnasium_checker_passes(options):
    with pytest.warns(UserWarning, match="symmetric and normalized"):  # actions are minutes
        check_env(gymnasium.make("ghnorth.gym_env:GHNorth-v0", days=3, **options).unwrapped)


@pytest.mark.parametrize("scenario", ["baseline", "mixed-notes", "hidden-faults"])
@pytest.mark.parametrize("hours", [24, 7.5])
def test_step_rewards_sum_to_profit_with_bounded_last_reward(scenario, hours):
    env = GreenhouseEnv(scenario, set={"rounds.every_hours": hours})
    metrics, rewards = run_episode(
        env, lambda observation: 15 * (observation["moisture_pct"] < 33), 1
    )
    assert sum(rewards) == pytest.approx(metrics["profit"])
    assert 0 < rewards[-1] < 40  # the greenhouse earns 40 a day


def test_step_zone_dies_charges_loss_immediately():
    tray_only_prices = {"prices.crops.tomato": 0, "prices.water_per_l": 0}
    metrics, rewards = run_episode(
        GreenhouseEnv(set=tray_only_prices), lambda _: [0, 0, *[10] * 4], 0
    )
    assert metrics["zones_lost"] == 2
    assert rewards[0] > 5
    assert [sum(rewards[:7]), *rewards[7:]] == pytest.approx([0] * 8)


def test_step_fault_flag_charges_call_out_and_reports_repair():
    stuck_sensor = {"faults.a": {"kind": "stuck_sensor", "zones": 2, "day": 1, "size": 77}}
    steps = {}
    for flag in (0.5, 0.6):
        env = GreenhouseEnv(set=stuck_sensor, report_faults=True)
        env.reset(seed=0)
        env.step(TEN_MINUTES + [0] * 7)
        steps[flag] = env.step([*TEN_MINUTES, 0, flag, flag, 0, 0, 0, flag])
    (unreported, base_reward, *_), (reported, reward, *_) = steps.values()
    assert base_reward - reward == pytest.approx(3 * 5)
    assert reported["repaired"].tolist() == [0, 1, -1, 0, 0, 0]
    assert reported["moisture_pct"][1] != unreported["moisture_pct"][1] == 77


@pytest.mark.parametrize("scenario", ["baseline", "stuck-sensor", "water-quota"])
def test_episode_threshold_policy_matches_script_metrics(scenario, reference_metrics):
    metrics, _ = run_episode(
        GreenhouseEnv(scenario), lambda observation: 15 * (observation["moisture_pct"] < 30), 3
    )
    script = reference_metrics("threshold:below=30,minutes=15", scenario, seed=3)
    for name in ("water_l", "net_water_l", "drainage_l", "stress_pct", "rejected_calls", "rounds"):
        assert metrics[name] == script[name]
    assert metrics["turns"] is None


def test_observation_faulty_sensor_returns_sensor_value():
    stuck_sensor = {"faults.a": {"kind": "stuck_sensor", "zones": 2, "day": 1, "size": 77}}
    env = GreenhouseEnv(set=stuck_sensor)
    env.reset(seed=0)
    assert env.step(TEN_MINUTES)[0]["moisture_pct"][1] == 77
    observation, _ = GreenhouseEnv(set={"sensors.dropout_chance": 1}).reset(seed=0)
    assert observation["moisture_pct"].tolist() == [-1] * 6


def test_step_action_outside_limits_is_refused():
    metrics, _ = run_episode(GreenhouseEnv(days=1), lambda _: [600, -5, np.nan, 0, 0, 0], 0)
    assert (metrics["rejected_calls"], metrics["water_l"]) == (3, 0)


def test_episode_watering_earns_more_than_no_watering():
    env = GreenhouseEnv()
    assert sum(run_episode(env, lambda _: TEN_MINUTES, 0)[1]) > sum(
        run_episode(env, lambda _: [0] * 6, 0)[1]
    )


def test_env_invalid_usage_raises_descriptive_error():
    env = GreenhouseEnv(days=1)
    with pytest.raises(gymnasium.error.ResetNeeded):
        env.step(TEN_MINUTES)
    env.reset(seed=2**32 - 1)
    with pytest.raises(InputError, match="6 zones"):
        env.step([10])
    with pytest.raises(InputError, match="render_mode must be None"):
        GreenhouseEnv(render_mode="human")
    with pytest.raises(InputError, match="nothing to save"):
        env.save()


def test_save_second_episode_uses_new_directory(verified_metrics):
    env = GreenhouseEnv(days=2)
    first, _ = run_episode(env, lambda _: TEN_MINUTES, 7)
    env.save("out")
    run_episode(env, lambda _: [0] * 6, 7)
    assert env.save("out").name == "out-2"
    row = verified_metrics("out")["gymnasium"]
    assert (row["seed"], float(row["water_l"]), row["turns"]) == ("7", first["water_l"], "")
    assert float(verified_metrics("out-2")["gymnasium"]["water_l"]) == 0


def test_save_unfinished_episode_matches_shorter_run(verified_metrics, reference_metrics):
    hours = [datetime(2025, 6, 1) + timedelta(hours=n) for n in range(24 * 20)]
    rows = [
        f"{t.isoformat()},{15 + t.day / 3},65,{max(600 - 80 * abs(t.hour - 12), 0)}" for t in hours
    ]
    Path("w.csv").write_text(
        "\n".join(["time,temperature_c,humidity_pct,radiation_w_m2", *rows]), "utf-8"
    )
    env = GreenhouseEnv(days=10, weather="w.csv")
    env.reset(seed=1)
    for _ in range(3):
        env.step(TEN_MINUTES)
    row = verified_metrics(env.save())["gymnasium (left on day 3 of 10)"]
    cron = reference_metrics("cron:minutes=10", days=3, seed=1, weather="w.csv")
    assert float(row["net_water_l"]) == pytest.approx(cron["net_water_l"])
    assert (row["rounds"], row["rounds_unfinished"]) == ("3", "0")
