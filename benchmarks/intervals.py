"""The share of verdicts that point the wrong way: python benchmarks/intervals.py"""

from itertools import combinations
from statistics import fmean

import numpy as np

from ghnorth.experiments.builder import build_experiment
from ghnorth.experiments.execution.workers import execute_run
from ghnorth.results.analysis.statistics import compute_mean_interval
from ghnorth.results.analysis.verdict import classify_difference
from ghnorth.specs.request import ExperimentRequest

SCENARIOS = [
    *("baseline", "heatwave", "dull-spell"),
    *("hidden-faults", "stuck-sensor", "tight-quota"),
    *("mixed-notes", "supply-cut", "shortage"),
]
SCRIPTS = ["cron", "threshold", "balance", "mpc"]
SEEDS = "7000-7099"  # the mean over these seeds is taken as the true mean
SAMPLE_SIZES = (3, 5, 10, 30)
RESAMPLE_COUNT = 1000
LARGE_GAP_POINTS = 3


def compute_differences(scenario):
    """Return the differences in score by seed for each pair of scripts, with a positive mean."""
    request = ExperimentRequest.from_options(scenarios=[scenario], controllers=SCRIPTS, seeds=SEEDS)
    scores = {script: [] for script in SCRIPTS}
    for spec in build_experiment(request).iter_runs():
        scores[spec.controller.label].append(execute_run(spec, False).record.metrics["score"])
    differences = (np.subtract(*pair) for pair in combinations(scores.values(), 2))
    return [values if values.mean() > 0 else -values for values in differences]


def compute_verdict_shares(differences, sample_size):
    """Return the percentages of samples of `differences` that are judged worse and better."""
    samples = np.random.default_rng(sample_size).choice(differences, (RESAMPLE_COUNT, sample_size))
    outcomes = [classify_difference(compute_mean_interval(row)) for row in samples.tolist()]
    return [100 * outcomes.count(outcome) / RESAMPLE_COUNT for outcome in ("worse", "better")]


if __name__ == "__main__":
    pairs = [differences for name in SCENARIOS for differences in compute_differences(name)]
    is_large = np.array([differences.mean() >= LARGE_GAP_POINTS for differences in pairs])
    print(f"{len(pairs)} pairs, {is_large.sum()} with a gap of {LARGE_GAP_POINTS} points or more")
    print("| seeds | wrong way | in the worst pair | large gaps found |\n|--:|--:|--:|--:|")
    for size in SAMPLE_SIZES:
        wrong_pct, right_pct = np.array([compute_verdict_shares(pair, size) for pair in pairs]).T
        print(
            f"| {size} | {fmean(wrong_pct):.2f} % | {max(wrong_pct):.1f} % "
            f"| {fmean(right_pct[is_large]):.0f} % |"
        )
