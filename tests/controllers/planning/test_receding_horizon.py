"""The public planner, and the scripts that use it."""

from datetime import date

import pytest

import ghnorth
from ghnorth.controllers.scripts.note_patterns import apply_note_patterns
from ghnorth.inputs.scenario_files import load_scenario
from ghnorth_sim.incidents.sampling import sample_notes
from support.runs import find_events, run_controller, run_groups, start_run


class ReadFromTable:
    def __init__(self, readings):
        self.planner, self.readings = ghnorth.Planner(), readings

    def __call__(self, greenhouse):
        self.planner.read_notes(
            greenhouse, lambda n, _: ghnorth.Reading(*self.readings[n.number - 1])
        )
        self.planner.irrigate(greenhouse)


@pytest.mark.parametrize("seed", range(8))
def test_read_notes_true_readings_match_informed_and_are_recorded(seed):
    notes = sample_notes(load_scenario("changing-plans").scenario, seed)
    readings = [[note.reading.job, note.reading.change] for note in notes]
    controller = ghnorth.controller(ReadFromTable, readings=readings)
    metrics, result = run_controller(controller, "changing-plans", seed)
    informed = run_controller("informed", "changing-plans", seed)[0]
    assert metrics["profit"] == pytest.approx(informed["profit"])
    assert [[event.job, event.change] for event in find_events(result, "reading")] == readings


@pytest.mark.parametrize("controller", ["informed", "informed:every_hours=8", "oracle"])
def test_planner_known_jobs_loses_little_crop(controller):
    [group] = run_groups([controller], "bed-jobs", 5)
    assert group.estimate_mean("spoiled_value").mean < 15  # a non-reader loses about 100


def test_planner_two_moisture_limits_in_one_stage_meets_both():
    picking = {"kind": "picking", "zones": 3, "day": 1, "lead_days": 3, "cost": 40}
    notes = {"notes__a": picking | {"size": 28}, "notes__b": picking | {"size": 36}}
    for settings in (notes, dict(zip(notes, reversed(notes.values()), strict=True))):
        assert run_controller("oracle", days=6, **settings)[0]["spoiled_value"] < 1


def test_mpc_supply_cut_loses_no_zone():
    assert run_groups(["mpc"], "supply-cut", 20)[0].sum_metric("zones_lost") == 0


@pytest.mark.parametrize("hours", [24, 72])
@pytest.mark.parametrize("zone", [1, 3])
def test_estimator_unannounced_removed_probe_loses_no_zone(zone, hours):
    probe = {"kind": "probe_out", "day": [2, 5], "hours": hours, "size": [20, 25], "zones": zone}
    for group in run_groups(["mpc:reserve_days=0", "balance"], days=12, notes__a=probe):
        assert group.sum_metric("zones_lost") == 0


def test_apply_note_patterns_decimal_hours_parses_whole_number():
    text, events = "I spray zone 3 tomorrow. No water for 6.3 hours, or we lose 22.5.", []
    apply_note_patterns(ghnorth.Note(1, date(2025, 6, 1), "", text), start_run().site, events)
    assert [(event.minutes, event.cost) for event in events] == [(pytest.approx(378), 22.5)]


def test_feedforward_first_round_gives_forecast_demand():
    demand_mm = start_run(days=1).world.get_forecast(1).days[0].demand_mm
    expected_l = 20 * demand_mm["seedlings"] + 100 * demand_mm["tomato"]
    assert run_controller("feedforward", days=1)[0]["water_l"] == pytest.approx(expected_l, abs=1)
