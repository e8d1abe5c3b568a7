import numpy as np
import pytest
from scipy import stats

from ghnorth.results.analysis.statistics import (
    compute_mean_interval,
    compute_paired_difference,
    compute_proportion_interval,
    estimate_required_seeds,
)
from ghnorth.results.analysis.verdict import classify_difference


def build_difference(mean, std_dev, seed_count):
    """Return the estimate of a sample that has exactly `mean` and `std_dev`."""
    return compute_mean_interval(mean + std_dev * stats.zscore(range(seed_count), ddof=1))


def test_intervals_mean_and_proportion_match_scipy():
    values = [3.1, 4.7, 2.2, 5.9]
    actual, expected = (
        compute_mean_interval(values),
        stats.ttest_1samp(values, 0).confidence_interval(),
    )
    assert (actual.low, actual.high) == pytest.approx(tuple(expected))
    for count in (0, 3, 10):
        exact = stats.binomtest(count, 10).proportion_ci()
        proportion = compute_proportion_interval(count, 10)
        assert (proportion.low, proportion.high) == pytest.approx(tuple(exact))


def test_paired_difference_unmatched_seeds_are_skipped():
    difference = compute_paired_difference({0: 11, 1: 101, 2: 5}, {1: 100, 0: 10, 7: 0})
    assert (difference.mean, difference.seeds, difference.is_constant) == (1, 2, True)


def test_paired_difference_skewed_scores_matches_scipy_and_counts_seeds():
    first, second = [98, 97, 20, 99, 95, 96 + 1e-12], [90, 99, 15, 91, 94, 96]
    actual = compute_paired_difference(dict(enumerate(first)), dict(enumerate(second)))
    expected = stats.ttest_rel(first, second).confidence_interval()
    assert (actual.low, actual.high) == pytest.approx(tuple(expected))
    assert (actual.seeds_won, actual.seeds_lost) == (4, 1)


@pytest.mark.parametrize(("mean", "std_dev"), [(5, 10), (-5, 10), (0.5, 1.5)])
def test_estimate_required_seeds_simulated_samples_settle_80_percent(mean, std_dev):
    difference = build_difference(mean, std_dev, 5)
    assert classify_difference(difference) == "cannot tell"
    samples = np.random.default_rng(0).normal(
        mean, std_dev, (1000, estimate_required_seeds(difference))
    )
    outcomes = [classify_difference(compute_mean_interval(row)) for row in samples.tolist()]
    assert 1 - outcomes.count("cannot tell") / len(outcomes) == pytest.approx(0.8, abs=0.05)


@pytest.mark.parametrize(
    ("difference", "expected"),
    [
        (build_difference(5, 10, 5), 34),  # the tabulated sample size for an effect size of 0.5
        (build_difference(0, 0, 3), 10),
        (build_difference(0.999, 1, 10), None),
        (compute_mean_interval([3]), None),
    ],
)
def test_estimate_required_seeds_known_case_returns_count(difference, expected):
    assert estimate_required_seeds(difference) == expected
