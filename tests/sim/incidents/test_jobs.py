"""Event types as data, work rules, and the notes about them."""

from collections import Counter

import pytest

from ghnorth.errors import InputError
from ghnorth.inputs.scenario_files import load_scenario
from ghnorth_sim.incidents.sampling import get_announced_incidents, sample_notes
from ghnorth_sim.incidents.work_rules import sample_work_rules
from support.runs import find_events, run_controller, start_run, write_file

TEXTS = {"description": "Work is done.", "notes": ["Work in {where} {when}."]}
NOTE = {"kind": "work", "day": 1, "lead_days": 1, "zones": 3}


def build_settings(**keys):
    return {"days": 4, "event_types.work": TEXTS | keys, "notes.a": NOTE}


@pytest.mark.parametrize("name", ["bed-jobs", "tray-jobs", "changing-plans"])
def test_sample_notes_job_scenario_has_few_notes_and_both_sides_equally_often(name):
    scenario, needs = load_scenario(name).scenario, Counter()
    for seed in range(100):
        notes = sample_notes(scenario, seed)
        assert 10 <= len(notes) <= 15
        events = get_announced_incidents(notes)
        assert all(event.end_minute < 1440 * scenario.days for event in events)
        needs.update(event.need for event in events)
    assert needs["dry"] + needs["no_water"] == pytest.approx(needs.total() / 2, rel=0.15)


def test_sample_work_rules_opposed_losses_sum_to_cost_and_vary_by_seed():
    scenario, numbers = load_scenario("bed-jobs").scenario, set()
    for seed in range(10):
        rules = sample_work_rules(scenario, seed)
        assert len(rules.by_name) == 6
        for pair in rules.pairs:
            first, second = (rules.by_name[name].event for name in pair)
            assert (first.cost, first.minute) == (second.cost, second.minute)
            numbers.add((first.cost, first.minute))
            for measured in (0, 3, 20, 30, 33, 50):
                fractions = [event.compute_loss_fraction(measured) for event in (first, second)]
                assert sum(fractions) == pytest.approx(1)
    assert len(numbers) > 20


@pytest.mark.parametrize(
    ("keys", "expected_loss", "expected_text"),
    [  # `cron` gives 4.5 mm a day
        ({"no_water": True, "hours": 24}, 10, "cost 10. The zone got 10 minutes"),
        ({"min_water_mm": 6.75, "hours": 24}, 5, "needed at least 15 minutes"),
        ({"min_moisture_pct": 60}, 20, "needed a moisture of at least 60 %"),
        ({"max_moisture_pct": 60}, 0, "cost nothing"),
    ],
)
def test_event_type_condition_loss_grows_with_miss_and_is_told(keys, expected_loss, expected_text):
    metrics, result = run_controller("cron", **build_settings(cost=20, full_loss_miss=9, **keys))
    assert metrics["spoiled_value"] == pytest.approx(expected_loss)
    assert sum(expected_text in event.task for event in find_events(result, "round")) == 1


def test_event_type_demand_factor_changes_demand_and_site_sheet():
    run = start_run(**build_settings(demand_factor=2, hours=24))
    ratio = run.world.demand_mm[:, 2] / start_run(days=4).world.demand_mm[:, 2]
    assert ratio.tolist() == pytest.approx([1] * 33 + [2] * 24 + [1] * 39)
    assert "lasts 24 hours. The zone's water use is multiplied by 2." in str(run.site)


def test_round_task_dead_zone_is_named_only_with_work_rules():
    for scenario, expected in (("tray-jobs", True), ("baseline", False)):
        last_round = find_events(run_controller("none", scenario)[1], "round")[-1]
        assert ("The plants in zone 1 are dead." in last_round.task) == expected


def test_load_scenario_private_wordings_replace_jobs():
    tables = [
        f"[event_types.{need}_job]\ndescription = 'D.'\nneeds = '{need}'\n"
        + "".join(
            f"{key} = ['{{where}} {{when}}']\n"
            for key in ("notes", "lookalikes", "moved", "cancelled")
        )
        for need in ("dry", "wet", "no_water", "extra_water")
    ]
    path = str(write_file("private.toml", "".join(tables)))
    rules = start_run("bed-jobs", wordings=path, jobs__pairs=2).site.work_rules
    assert list(rules) == ["dry_job", "extra_water_job", "no_water_job", "wet_job"]
    with pytest.raises(InputError, match="requires 2 event_types with needs = 'dry'"):
        load_scenario("bed-jobs", {"wordings": path})


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"notes": ["In {where}."]}, "{when} is missing"),
        ({"notes": ["{where} {when}, not on Monday."]}, "'Monday' names a second"),
        ({"notes": ["{where} {when} at {time}."]}, "not a valid placeholder"),
        ({"no_water": True, "cost": 5}, "needs hours"),
        ({"max_moisture_pct": 20}, "needs a cost"),
        ({"price_factor": 2, "demand_factor": 2}, "house-wide"),
        ({"notes": []}, "event_types.work.notes, which is empty"),
    ],
)
def test_load_scenario_invalid_event_type_raises_input_error(keys, expected):
    with pytest.raises(InputError, match=expected):
        load_scenario("baseline", build_settings(**keys))
