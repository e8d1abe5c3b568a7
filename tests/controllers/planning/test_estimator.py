"""Compares the estimator with the simulated world's true state."""

from dataclasses import dataclass

import numpy as np
import pytest

from ghnorth.controllers.planning.estimator import Estimator, compute_demand_days
from ghnorth.environment.greenhouse import Greenhouse
from support.runs import start_run

SEEDS = range(3)
FAULTY_ZONE = 3


@dataclass
class Sample:
    """One round's estimates, with the true and the measured moisture of each zone."""

    estimates: dict
    true_pct: np.ndarray
    measured_pct: np.ndarray

    @property
    def error_pct(self):
        zones = self.estimates.values()
        return np.array([z.storage_mm / z.properties.mm_per_point for z in zones]) - self.true_pct


def sample_rounds(run, knows_incidents=False):
    """Update an estimator in each round, and irrigate from the true state, not from estimates."""
    greenhouse = Greenhouse(run)
    estimator, samples = Estimator(greenhouse), []
    while run.round:
        estimator.update_estimates(greenhouse, 1, run.world.incidents if knows_incidents else ())
        true_pct = run.world.soil.get_moisture_pct()
        measured_pct = np.array(list(greenhouse.read_moisture().values()))
        samples.append(Sample(estimator.zones, true_pct, measured_pct))
        for number, zone in greenhouse.site.zones.items():
            deficit_mm = (zone.high_pct - 2 - true_pct[number - 1]) * zone.mm_per_point
            if (minutes := min(deficit_mm / zone.flow_mm_min, 20)) >= 1:
                greenhouse.irrigate(number, minutes)
        run.end_round()
        run.start_next_round()
    return samples


def start_with_fault(seed, kind, size):
    return start_run(
        seed=seed, days=12, faults__a={"kind": kind, "zones": FAULTY_ZONE, "day": 6, "size": size}
    )


def compute_rms(values):
    return np.sqrt(np.mean(np.square(values)))


@pytest.mark.parametrize("seed", SEEDS)
def test_update_estimates_no_fault_tracks_true_moisture_and_suspects_nothing(seed):
    samples = sample_rounds(start_run(seed=seed, days=14))
    assert len(samples) == 14
    assert compute_rms([sample.error_pct for sample in samples]) < 1
    assert not any(
        zone.diagnose_fault() for sample in samples for zone in sample.estimates.values()
    )


def test_update_estimates_noisy_sensors_is_more_accurate_than_readings():
    runs = (start_run(seed=seed, days=14, sensors__noise_pct=2) for seed in SEEDS)
    samples = [sample for run in runs for sample in sample_rounds(run)[3:]]
    reading_error_pct = compute_rms([sample.measured_pct - sample.true_pct for sample in samples])
    assert compute_rms([sample.error_pct for sample in samples]) < 0.8 * reading_error_pct


@pytest.mark.parametrize("seed", SEEDS)
def test_update_estimates_clog_estimates_true_flow_of_each_zone(seed):
    run = start_with_fault(seed, "clog", 0.6)
    for number, zone in sample_rounds(run)[-1].estimates.items():
        is_clogged = number == FAULTY_ZONE
        expected_mm_min = run.world.flows_mm_min[number - 1] * (0.4 if is_clogged else 1)
        assert zone.flow_fraction * zone.properties.flow_mm_min == pytest.approx(
            expected_mm_min, rel=0.1
        )
        assert ("clog" in (zone.diagnose_fault() or "")) == is_clogged


@pytest.mark.parametrize("seed", SEEDS)
def test_update_estimates_leak_estimates_true_rate_in_leaking_zone_only(seed):
    samples = sample_rounds(start_with_fault(seed, "leak", 0.6))
    assert not samples[4].estimates[FAULTY_ZONE].leak_mm_min
    rates_mm_h = [60 * zone.leak_mm_min for zone in samples[-1].estimates.values()]
    assert rates_mm_h == pytest.approx([0, 0, 0.6, 0, 0, 0], rel=0.1)


@pytest.mark.parametrize("seed", SEEDS)
def test_update_estimates_stuck_sensor_flags_sensor_and_follows_true_moisture(seed):
    last = sample_rounds(start_with_fault(seed, "stuck_sensor", 60))[-1]
    assert [number for number, zone in last.estimates.items() if zone.is_sensor_suspect] == [
        FAULTY_ZONE
    ]
    assert (last.measured_pct - last.true_pct)[FAULTY_ZONE - 1] > 20
    assert abs(last.error_pct[FAULTY_ZONE - 1]) < 3


@pytest.mark.parametrize("seed", SEEDS)
def test_update_estimates_known_sensor_incident_ignores_its_readings(seed):
    samples = sample_rounds(start_with_fault(seed, "stuck_sensor", 60), knows_incidents=True)
    assert not any(sample.estimates[FAULTY_ZONE].is_sensor_suspect for sample in samples)
    assert max(abs(sample.error_pct[FAULTY_ZONE - 1]) for sample in samples) < 3


def test_report_pump_continuous_outage_calls_grower_once():
    run = start_run(days=5, faults__a={"kind": "pump_outage", "day": 2}, house__repair_hours=72)
    greenhouse = Greenhouse(run)
    estimator, outage_rounds = Estimator(greenhouse), 0
    while run.round:
        estimator.update_estimates(greenhouse, 1)
        estimator.report_pump(greenhouse)
        outage_rounds += any(incident.stops_water for incident in run.world.active_incidents)
        run.end_round()
        run.start_next_round()
    assert outage_rounds >= 2
    assert run.world.call_outs == 1


def test_compute_demand_days_second_day_matches_true_hourly_profile():
    hourly_mm = start_run(days=14).world.demand_mm[: 14 * 24, FAULTY_ZONE - 1].reshape(14, 24)
    expected = hourly_mm.sum(axis=0).cumsum() / hourly_mm.sum()
    assert compute_demand_days(60.0 * np.arange(25, 49)) == pytest.approx(1 + expected, abs=0.1)
