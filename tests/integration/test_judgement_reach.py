"""What reading gains in the `judgement` tier, on held-out jobs and seeds that tuned nothing."""

import pytest

from ghnorth.controllers.scripts.mpc import Informed, Keywords, Mpc
from judgement import GUESSERS, compute_mean_points, load_tuned_non_readers


@pytest.fixture(scope="module")
def compute_gain():
    """A function that returns a controller's lead over the best non-reader, in points."""
    best_points = max(map(compute_mean_points, [Mpc(), *load_tuned_non_readers().values()]))
    return lambda controller: compute_mean_points(controller) - best_points


@pytest.fixture(scope="module")
def informed_gain(compute_gain):
    return compute_gain(Informed())


def test_informed_judgement_tier_leads_every_tuned_non_reader_by_10_points(informed_gain):
    assert informed_gain >= 10


@pytest.mark.parametrize("name", GUESSERS)
def test_guesser_known_zone_and_day_gains_at_most_10_percent(name, compute_gain, informed_gain):
    assert compute_gain(GUESSERS[name]) <= 0.1 * informed_gain


def test_keywords_held_out_jobs_gains_at_most_65_percent(compute_gain, informed_gain):
    assert compute_gain(Keywords()) <= 0.65 * informed_gain
