import re

import pytest

from ghnorth.inputs.scenario_files import list_built_in_scenarios, load_scenario
from ghnorth_sim.incidents.sampling import get_announced_incidents, sample_notes
from support.runs import run_controller, run_to_end, start_run, write_file

SCENARIOS_WITH_NOTES = [
    name for name in list_built_in_scenarios() if load_scenario(name).scenario.notes
]


def sample_scenario_notes(scenario, seed, **settings):
    return sample_notes(load_scenario(scenario, settings).scenario, seed)


def write_note_scenario(kind, **keys):
    """Write a scenario with one note, posted on day 1 about zone 3, and return its path."""
    lines = [f"{key} = {value!r}" for key, value in ({"day": 1, "zones": [3]} | keys).items()]
    return str(
        write_file("one.toml", "\n".join(["days = 4", "[notes.a]", f"kind = '{kind}'", *lines]))
    )


@pytest.mark.parametrize("wordings", ["open", "held-out"])
@pytest.mark.parametrize("scenario", SCENARIOS_WITH_NOTES)
def test_sample_notes_bundled_wordings_renders_well_formed_text(scenario, wordings):
    for seed in range(15):
        for note in sample_scenario_notes(scenario, seed, wordings=wordings):
            assert not re.search(r"[{}]|\binf\b|\bnan\b|e\+|zone 0|[a-z] The ", note.text)
            assert not note.text[0].islower()


def test_wordings_open_and_held_out_are_disjoint():
    first, second = (
        {text for wording in load_scenario("picking", {"wordings": name}).scenario.wordings.values()
         for text in wording.notes}
        for name in ("open", "held-out")
    )  # fmt: skip
    assert len(first) > 40
    assert not first & second


def test_mpc_different_wordings_has_same_score():
    scores = [
        run_controller("mpc", "mixed-notes", 3, wordings=name)[0]["score"]
        for name in ("open", "held-out")
    ]
    assert scores[0] == scores[1]


def test_sample_notes_mixed_scenario_varies_event_kinds_by_seed():
    kind_sets = {
        frozenset(
            event.kind
            for event in get_announced_incidents(sample_scenario_notes("mixed-notes", seed))
        )
        for seed in range(20)
    }
    assert len(kind_sets) >= 12


def test_round_task_unexpired_note_repeats_until_event_ends():
    run = start_run(write_note_scenario("picking", lead_days=2, size=28, cost=30))
    note_counts = []
    while run.round:
        note_counts.append((len(run.round.notes), run.round.task.count("Note. ")))
        run.end_round()
        run.start_next_round()
    assert note_counts == [(1, 1), (0, 1), (0, 1), (0, 0)]


@pytest.mark.parametrize(
    ("fate", "spoiled"), [("kept", 30), ("postponed", 30), ("withdrawn", 0), ("unauthorised", 0)]
)
def test_picking_wet_zone_spoils_only_if_event_occurs(fate, spoiled):
    scenario = write_note_scenario("picking", lead_days=1, size=28, cost=30, fate=fate)
    assert run_controller("cron", scenario)[0]["spoiled_value"] == spoiled


def test_spraying_repeated_watering_spoils_once():
    scenario = write_note_scenario("spraying", hours=48, cost=25)
    assert run_controller("cron", scenario)[0]["spoiled_value"] == 25
    assert run_controller("cron:zones=4", scenario)[0]["spoiled_value"] == 0


def test_spraying_open_valve_during_supply_cut_spoils_nothing():
    cut = {"kind": "supply_cut", "day": 1, "hours": 96}
    scenario = write_note_scenario("spraying", hours=48, cost=25)
    assert run_controller("cron", scenario, notes__cut=cut)[0]["spoiled_value"] == 0


def test_water_cost_price_increase_applies_only_during_event():
    scenario = write_note_scenario("dear_water", lead_days=1, after_hours=0, hours=24, size=5)
    increased, baseline = run_controller("cron", scenario)[0], run_controller("cron", days=4)[0]
    daily_l = 10 * 0.45 * 120  # minutes, mm a minute, m2
    assert increased["water_cost"] - baseline["water_cost"] == pytest.approx(daily_l * 4 * 0.02)


def test_crop_value_write_off_or_contract_applies_value_factor():
    assert run_controller("cron", write_note_scenario("write_off"))[0][
        "crop_value"
    ] == pytest.approx(4 * 32.5)
    assert run_controller("cron", write_note_scenario("contract", size=3))[0][
        "crop_value"
    ] == pytest.approx(4 * 55)


def test_crop_value_lost_zone_forfeits_whole_planting():
    metrics = run_controller("cron:zones=2,3,4,5,6", days=10)[0]
    assert metrics["zones_lost"] == 1
    assert metrics["crop_value"] == pytest.approx(10 * 35, abs=1)


def test_send_message_no_fault_charges_call_out_and_reports_visit():
    run = start_run(days=3)
    run.call_tool("send_message", {"text": "Look", "zone": 2})
    run.call_tool("send_message", {"text": "The pump?"})
    run.end_round()
    assert [(visit.zone, visit.repaired) for visit in run.start_next_round().visits] == [
        (2, ()),
        (None, ()),
    ]
    metrics = run_to_end(run)
    assert (metrics["call_outs"], metrics["call_out_cost"]) == (2, 10)


def test_load_scenario_too_few_days_extends_default_or_warns():
    assert load_scenario("grower-notes", default_days=7).scenario.days == 10
    [warning] = load_scenario("grower-notes", {"days": 7}).warnings
    assert "needs 10 days" in warning
