"""Train PPO once with Stable-Baselines3, and compare it with the scripts on test seeds.

pip install stable-baselines3 && python benchmarks/ppo.py
"""

import argparse
from tempfile import TemporaryDirectory
from time import process_time

import gymnasium
import numpy as np
import torch
from gymnasium.wrappers import FilterObservation, FlattenObservation, RescaleAction
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import DummyVecEnv, VecNormalize

import ghnorth
from ghnorth.results.analysis.statistics import compute_mean_interval

SCENARIO, TEST_SEEDS = "baseline", range(30)
SCRIPTS = ["cron", "threshold", "radiation", "balance", "mpc"]
TRAINING_SEED, ENV_COUNT = 1000, 8


class HeldOutSeedGuard(gymnasium.Wrapper):
    def reset(self, **options):
        observation, info = super().reset(**options)
        assert info["seed"] not in TEST_SEEDS
        return observation, info


def create_env():
    env = FilterObservation(ghnorth.GreenhouseEnv(SCENARIO), ["moisture_pct", "demand_mm"])
    return RescaleAction(FlattenObservation(env), -1.0, 1.0)


def train_policy(steps):
    """Train with the library's defaults. Only the observations and rewards are normalised."""
    envs = VecNormalize(DummyVecEnv([lambda: HeldOutSeedGuard(create_env())] * ENV_COUNT))
    model = PPO("MlpPolicy", envs, n_steps=2048 // ENV_COUNT, seed=TRAINING_SEED, device="cpu")
    model.learn(steps)
    return lambda observation: model.predict(envs.normalize_obs(observation), deterministic=True)[0]


def evaluate_policy(policy, seed):
    env = create_env()
    observation, terminated = env.reset(seed=seed)[0], False
    while not terminated:
        observation, _, terminated, _, info = env.step(policy(observation))
    return info["metrics"]


def format_row(name, runs):
    score = compute_mean_interval([run["score"] for run in runs])
    water_l, stress_pct = (np.mean([run[m] for run in runs]) for m in ("net_water_l", "stress_pct"))
    interval = f"{score.mean:.1f} ({score.low:.1f} to {score.high:.1f})"
    return f"| {name} | {interval} | {water_l:,.0f} | {stress_pct:.1f} |"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=150_000)
    steps = parser.parse_args().steps
    torch.set_num_threads(1)
    start_time = process_time()
    policy = train_policy(steps)
    print(f"Trained for {steps:,} steps in {process_time() - start_time:.0f} s of CPU time.\n")
    print("| controller | score (95 % interval) | net water, L | stress, % |\n|---|--:|--:|--:|")
    print(format_row("PPO", [evaluate_policy(policy, seed) for seed in TEST_SEEDS]))
    with TemporaryDirectory() as directory:
        runs = ghnorth.compare(SCRIPTS, SCENARIO, seeds=TEST_SEEDS, out=directory, jobs=1).metrics
    for name in SCRIPTS:
        print(format_row(f"`{name}`", runs[runs.controller == name].to_dict("records")))


if __name__ == "__main__":
    main()
