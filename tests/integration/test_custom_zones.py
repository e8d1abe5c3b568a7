"""Every interface takes its zones from the scenario."""

import pytest

import ghnorth
from ghnorth.controllers.registry import CONTROLLER_TYPES
from ghnorth.inputs.scenario_files import load_scenario
from support.runs import run_cli, run_controller, start_run, write_file, write_melon_scenario

ZONE_COUNTS = pytest.mark.parametrize("zone_count", [1, 4, 64])
FLOW_L_MIN = 9  # 0.45 mm a minute on 20 m2


@ZONE_COUNTS
def test_compare_custom_zone_count_runs_and_verifies_all_replayable_controllers(zone_count):
    names = [
        name
        for name, controller_type in CONTROLLER_TYPES.items()
        if controller_type.capabilities.is_replayable
    ]
    results = ghnorth.compare(names, write_melon_scenario(zone_count), seeds=1, out="r")
    metrics = results.metrics.set_index("controller")
    assert metrics.water_l["cron"] == pytest.approx(3 * 10 * FLOW_L_MIN * zone_count)
    assert metrics.water_l["agent"] == metrics.water_l["pipeline"] == metrics.water_l["team"] > 0
    assert metrics.rounds_unfinished.sum() == metrics.drop("thermostat").rejected_calls.sum() == 0
    assert set(results.days.zone) == set(range(1, zone_count + 1))
    assert len(results.plot("moisture").axes) == zone_count
    assert run_cli("verify", "r").code == 0


def test_report_custom_zones_lists_only_those_zones():
    report = ghnorth.compare(["cron"], write_melon_scenario(4), seeds=1).report().with_suffix(".md")
    text = report.read_text(encoding="utf-8")
    assert ("4 melon" in text, "5 melon" in text, "tomato" in text) == (True, False, False)


@ZONE_COUNTS
def test_greenhouse_env_custom_zone_count_sizes_spaces(zone_count):
    env = ghnorth.GreenhouseEnv(write_melon_scenario(zone_count))
    env.reset(seed=0)
    observation, *_ = env.step([2] * zone_count)
    assert env.action_space.shape == (zone_count,)
    assert observation in env.observation_space
    assert observation["metered_l"] == pytest.approx([2 * FLOW_L_MIN] * zone_count)


def test_tools_custom_zones_use_scenario_zones_and_guidance():
    run = start_run(write_melon_scenario(4))
    irrigate = next(tool for tool in run.tool_schemas if tool["name"] == "irrigate")
    assert irrigate["parameters"]["properties"]["zone"]["enum"] == [1, 2, 3, 4]
    assert run.call_tool("irrigate", {"zone": 5, "minutes": 1}).status == "refused"
    assert (
        run.call_tool("lookup_guidance", {"topic": "melon"}).result == "Melons split when soaked."
    )


def test_compare_partly_overridden_zones_warns_of_inherited_zones():
    output = " ".join(
        run_cli(
            "compare", write_melon_scenario(4, header=""), "-c", "cron", "--seeds", 1
        ).out.split()
    )
    assert "5 (tomato), 6 (tomato)" in output
    assert 'extends = "empty"' in output


def test_load_scenario_empty_parent_or_modified_zone_has_no_warnings():
    assert load_scenario(write_melon_scenario(4)).warnings == ()
    assert load_scenario(write_file("bigger.toml", "[zones.6]\narea_m2 = 40")).warnings == ()


@pytest.mark.parametrize(
    ("zone_count", "controller", "expected_message"),
    [
        (65, "cron", "1 to 64 zones"),
        (4, "cron:zones=5", "no zone 5"),
        (4, "cron:minutes=1,2", "1 value or 4 (one per zone), got 2"),
    ],
)
def test_compare_invalid_zone_settings_exits_with_error(zone_count, controller, expected_message):
    result = run_cli("compare", write_melon_scenario(zone_count), "-c", controller)
    assert (result.code, expected_message in result.err) == (2, True)


def test_sample_faults_64_zones_selects_zones_above_six():
    leak = {"kind": "leak", "day": 1, "size": 1}
    traces = [
        run_controller("none", write_melon_scenario(64), seed, faults__a=leak)[1].trace
        for seed in range(5)
    ]
    assert (
        max(
            event.zone
            for trace in traces
            for event in trace
            if getattr(event, "kind", "") == "leak"
        )
        > 6
    )
