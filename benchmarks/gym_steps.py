"""The CPU time of a Gymnasium step, early and late in episodes of different lengths."""

from time import process_time

import numpy as np

import ghnorth


def iter_step_seconds(env, seed):
    observation, terminated = env.reset(seed=seed)[0], False
    while not terminated:
        action, start_time = 15 * (observation["moisture_pct"] < 30), process_time()
        observation, _, terminated, _, _ = env.step(action)
        yield process_time() - start_time


list(iter_step_seconds(ghnorth.GreenhouseEnv(), 0))  # warm-up: excludes JIT compilation
print("| steps in an episode | first half, ms | second half, ms | last step, ms | all steps, ms |")
print("|--:|--:|--:|--:|--:|")
for days, hours, episode_count in ((14, 24, 200), (365, 24, 10), (365, 1, 3)):
    env = ghnorth.GreenhouseEnv(days=days, set={"rounds.every_hours": hours})
    step_ms = 1000 * np.mean(
        [list(iter_step_seconds(env, seed)) for seed in range(episode_count)], axis=0
    )
    early, late = (half.mean() for half in np.array_split(step_ms[:-1], 2))
    print(
        f"| {len(step_ms):,} | {early:.2f} | {late:.2f} | {step_ms[-1]:,.0f} | "
        f"{step_ms.mean():.2f} |"
    )
