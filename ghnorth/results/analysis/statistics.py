"""Confidence intervals over seeds (Student's t and exact binomial), and sample sizes.

These use scipy.special, because scipy.stats is slow to import.
"""

from bisect import bisect_left
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from math import fsum, isclose, nan, sqrt

CONFIDENCE = 0.95
POWER = 0.8  # the probability that `estimate_required_seeds` seeds give a verdict
SCORE_MARGIN = 1.0  # the smallest difference in score that matters, in points
MIN_EQUIVALENCE_SEEDS = 10
MAX_REQUIRED_SEEDS = 10_000
_TOLERANCE = 1e-9  # smaller differences are floating-point error
_TAIL_PROBABILITY = (1 - CONFIDENCE) / 2


@dataclass(frozen=True, slots=True)
class Estimate:
    """A mean over seeds, with its 95 % interval.

    With one seed, `low` and `high` are NaN. With none, `mean` is too.
    """

    mean: float
    low: float
    high: float
    seeds: int
    seeds_won: int = 0  # for a paired difference, the seeds on which it is positive
    seeds_lost: int = 0  # and those on which it is negative

    @property
    def is_constant(self) -> bool:
        return self.seeds > 1 and self.low == self.high


def compute_mean_interval(values: Collection[float]) -> Estimate:
    """Return the mean with Student's t interval. A bootstrap is too narrow at 3 to 5 seeds."""
    from scipy.special import stdtrit

    count = len(values)
    mean = fsum(values) / count if count else nan
    if count < 2:
        return Estimate(mean, nan, nan, count)
    if isclose(min(values), max(values), rel_tol=_TOLERANCE, abs_tol=_TOLERANCE):
        return Estimate(mean, mean, mean, count)
    variance = fsum((value - mean) ** 2 for value in values) / (count - 1)
    half_width = float(stdtrit(count - 1, 1 - _TAIL_PROBABILITY)) * sqrt(variance / count)
    return Estimate(mean, mean - half_width, mean + half_width, count)


def compute_paired_difference(first: Mapping[int, float], second: Mapping[int, float]) -> Estimate:
    """Return the paired t interval of `first` minus `second`, over their common seeds."""
    differences = [value - second[seed] for seed, value in first.items() if seed in second]
    return replace(
        compute_mean_interval(differences),
        seeds_won=sum(difference > _TOLERANCE for difference in differences),
        seeds_lost=sum(difference < -_TOLERANCE for difference in differences),
    )


def estimate_required_seeds(difference: Estimate) -> int | None:
    """Return the total seed count that would settle an inconclusive `difference` in score.

    The observed mean and variance are assumed to be the true ones. Returns None if `difference` has
    fewer than two seeds, or if the count exceeds `MAX_REQUIRED_SEEDS`.
    """
    from scipy.special import stdtrit

    if (seed_count := difference.seeds) < 2:
        return None
    critical_t = float(stdtrit(seed_count - 1, 1 - _TAIL_PROBABILITY))
    std_dev = (difference.high - difference.mean) / critical_t * sqrt(seed_count)
    # The interval must exclude zero if the mean reaches the margin, and the margin otherwise.
    distance, min_count = abs(difference.mean), seed_count + 1
    if distance < SCORE_MARGIN:
        distance, min_count = SCORE_MARGIN - distance, max(min_count, MIN_EQUIVALENCE_SEEDS)

    def is_sufficient(count: int) -> bool:
        quantiles = stdtrit(count - 1, 1 - _TAIL_PROBABILITY) + stdtrit(count - 1, POWER)
        return float(quantiles) * std_dev / sqrt(count) <= distance

    count = bisect_left(range(MAX_REQUIRED_SEEDS + 1), True, min_count, key=is_sufficient)
    return count if count <= MAX_REQUIRED_SEEDS else None


def compute_proportion_interval(count: int, seed_count: int) -> Estimate:
    """Return `count / seed_count` with Clopper-Pearson bounds, which are valid for a count of 0."""
    from scipy.special import betaincinv

    if not seed_count:
        return Estimate(nan, nan, nan, 0)
    low = float(betaincinv(count, seed_count - count + 1, _TAIL_PROBABILITY)) if count else 0.0
    high = (
        float(betaincinv(count + 1, seed_count - count, 1 - _TAIL_PROBABILITY))
        if count < seed_count
        else 1.0
    )
    return Estimate(count / seed_count, low, high, seed_count)
