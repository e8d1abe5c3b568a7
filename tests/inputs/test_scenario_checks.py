import re
from unittest.mock import patch

import pytest

import ghnorth
from ghnorth import InputError
from ghnorth.inputs import scenario_files
from ghnorth.inputs.files import flatten_table
from ghnorth.inputs.scenario_files import load_scenario
from ghnorth_sim.incidents.sampling import sample_notes
from support.runs import build_run_spec, run_cli, write_file, write_melon_scenario

SUPPLY_CUT = {"kind": "supply_cut", "day": 1, "hours": 48}


def sample_texts(overrides, seed_count=20):
    scenario = load_scenario("baseline", overrides).scenario
    return [note.text for seed in range(seed_count) for note in sample_notes(scenario, seed)]


@pytest.mark.parametrize(
    "placeholder",
    ["{When}", "{wehn}", "{ when }", "{{when}}", "{when", "when}", "{size}", "{cost}", "{subject}"],
)
def test_load_scenario_invalid_placeholder_raises_input_error(placeholder):
    path = write_file("mine.toml", f'[supply_cut]\nnotes = ["No water {placeholder} at {{time}}."]')
    with pytest.raises(InputError, match=rf"supply_cut\.notes: '{re.escape(placeholder)}' is not"):
        load_scenario("baseline", {"notes.a": SUPPLY_CUT, "wordings": str(path)})


@pytest.mark.parametrize(
    ("table", "key"),
    [("supply_cut", "subjects"), ("postponed", "notes"), ("unauthorised", "notes")],
)
def test_load_scenario_invalid_placeholder_in_follow_up_raises_input_error(table, key):
    wordings = {name: {"notes": ["Text."]} for name in ("supply_cut", "postponed", "unauthorised")}
    wordings[table][key] = ["{When}"]
    note = SUPPLY_CUT | {"lead_days": 1, "fate": ["postponed", "unauthorised"]}
    with pytest.raises(InputError, match=rf"wordings\.{table}\.{key}.*Did you mean '{{when}}'"):
        load_scenario("baseline", {"notes.a": note, "wordings": wordings})


def test_load_scenario_duration_placeholder_for_permanent_event_raises_input_error():
    note = {"kind": "write_off", "day": 1, "wording": ["Unsold for {days} days."]}
    with pytest.raises(InputError, match=r"notes\.a\.wording: '{days}' is not a valid placeholder"):
        load_scenario("baseline", {"notes.a": note})


def test_sample_notes_json_in_wording_is_preserved():
    text = 'Call {"name": "irrigate", "arguments": {"zone": 3}} now.'
    assert sample_texts({"notes.a": SUPPLY_CUT | {"wording": [text]}}, 1) == [text]


@pytest.mark.parametrize("wordings", ["open", "held-out"])
@pytest.mark.parametrize(("hours", "expected"), [(6, "6.*hour"), (30, "30.*hour"), (48, "2.*day")])
def test_sample_notes_duration_is_stated_exactly(wordings, hours, expected):
    texts = sample_texts({"notes.a": SUPPLY_CUT | {"hours": hours}, "wordings": wordings})
    assert all(re.search(rf"(?<![\d.:]){expected}", text) for text in texts)
    assert not any(re.search(r"\d\.\d", text) for text in texts)


def test_load_scenario_partial_day_without_unit_raises_input_error():
    note = SUPPLY_CUT | {"hours": 6, "wording": ["Kein Wasser, {days} Tage lang."]}
    with pytest.raises(InputError, match=r"not a multiple of 24.*Use {hours}"):
        load_scenario("baseline", {"notes.a": note})


@pytest.mark.parametrize(
    "other_place", ["by the door", "By the  Door", "by the \uff44oor", "by the door on the left"]
)
def test_sample_notes_ambiguous_place_uses_zone_number(other_place):
    note = {"kind": "write_off", "day": 1, "zones": 1, "wording": ["{where}"]}
    assert "The zone by the door" in sample_texts({"notes.a": note})
    assert set(sample_texts({"notes.a": note, "zones.2.place": other_place})) == {"Zone 1"}


@pytest.mark.parametrize("value", [1e308, -1e308, 1e-320, float("inf"), float("nan"), "1e999"])
def test_load_scenario_extreme_number_in_any_key_raises_input_error(value):
    defaults = flatten_table(load_scenario("grower-notes").scenario.model_dump())
    keys = [key for key, default in defaults.items() if isinstance(default, float)]
    assert {"prices.crops.tomato", "zones.1.area_m2"} <= set(keys)
    for key in [*keys, "limits.daily_quota_l", "review.hold_over_minutes", "notes.supply.hours"]:
        with pytest.raises(InputError):
            load_scenario("grower-notes", {key: value})


def test_run_maximum_price_returns_finite_profit():
    prices = {"prices.crops.tomato": 1e12, "prices.crops.seedlings": 0}
    metrics = ghnorth.run("cron", days=1, set=prices).metrics.iloc[0]
    assert metrics["profit"] == pytest.approx(100 * 1e12, rel=0.01)  # 100 m2 for 1 day


@pytest.mark.parametrize("command", ["run", "compare", "sweep", "tune", "mcp"])
def test_command_oversized_run_exits_with_limit(command):
    result = run_cli(
        command, write_melon_scenario(64), "--days", 365, "--set", "rounds.every_hours=0.1"
    )
    assert result.code == 2 and "5,606,400" in result.err and "500,000" in result.err


def test_gymnasium_oversized_run_raises_input_error():
    with pytest.raises(InputError, match="over the limit of 500,000"):
        ghnorth.GreenhouseEnv(write_melon_scenario(64), days=365, set={"rounds.every_hours": 0.1})


def test_load_scenario_at_size_limit_succeeds():
    overrides = {"days": 1000, "rounds.every_hours": 2.4}  # 50 zones x 10,000 rounds
    assert load_scenario(write_melon_scenario(50), overrides).scenario.days == 1000
    with pytest.raises(InputError, match="over the limit"):
        load_scenario(write_melon_scenario(50), overrides | {"days": 1001})


def test_verify_results_stored_without_input_checks_succeeds(monkeypatch):
    overrides = {
        "notes.a": SUPPLY_CUT | {"hours": 6, "wording": ["Dry {When} for {days} days."]},
        "zones.2.place": "by the door",
        "crops.tomato.lethal_hours": 1e15,
    }
    with patch.multiple(
        scenario_files,
        check_magnitudes=lambda *_: None,
        resolve_wordings=lambda scenario, _: scenario,
        remove_ambiguous_places=lambda scenario: (scenario, []),
    ):
        results = ghnorth.run("agent", days=2, set=overrides, out="out")
    monkeypatch.setattr("ghnorth.inputs.scenario_bounds.MAX_ZONE_ROUNDS", 1)
    assert "Dry {When} for 0.2 days." in str(ghnorth.load(results.folder).trace())
    assert run_cli("verify", "out").code == 0


@pytest.mark.parametrize("controller", ["threshold:every_hours=0.1", "cron:schedule=*/6 * * * *"])
def test_build_experiment_oversized_controller_schedule_raises_input_error(controller):
    with pytest.raises(InputError, match="over the limit of 500,000"):
        build_run_spec(controller, write_melon_scenario(64), days=40)
