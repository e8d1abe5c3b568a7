"""The text that a model receives, and the interpretation of its replies."""

import json

import pytest

from controllers.agents.test_patterns import build_plan_json, run_with_mock_server
from ghnorth.environment.run import Run
from ghnorth.inputs.scenario_files import load_scenario
from ghnorth.models.metered import NO_CALL_FEEDBACK
from ghnorth.trace import FaultInjected
from support.mock_servers import MockReply
from support.runs import find_events, run_cli, run_controller

READ_MOISTURE, IRRIGATE, READ_VALVES = (
    '{"read_moisture":{}}',
    '{"irrigate":{"3":10}}',
    '{"read_valves":{}}',
)
APPROVE = '{"reason": "Fine.", "approve": true}'


def test_format_result_raw_returns_json_and_plain_returns_same_values_as_text():
    tool_results = {}
    for interface in ("raw", "plain"):
        _, result, requests = run_with_mock_server(
            f"agent:interface={interface}", [READ_MOISTURE, "Done."]
        )
        tool_results[interface] = requests[1]["messages"][-1]["content"].removeprefix(
            "read_moisture:\n"
        )
    readings = find_events(result, "call")[0].result
    assert json.loads(tool_results["raw"]) == readings
    assert "{" not in tool_results["plain"]
    assert all(f"{pct:g}" in tool_results["plain"] for pct in readings.values())


@pytest.mark.parametrize("pattern", ["agent", "single-call", "pipeline", "team"])
def test_mock_model_both_interfaces_give_same_water_use(pattern):
    raw, plain = (
        run_controller(f"{pattern}:interface={name}", days=4)[0] for name in ("raw", "plain")
    )
    assert raw["water_l"] == plain["water_l"] > 0
    assert raw["tokens_in"] != plain["tokens_in"]


@pytest.mark.parametrize("pattern", ["agent", "pipeline", "team"])
@pytest.mark.parametrize(
    "wording",
    ["I can only reply after noon.", "This is your only reply.", 'plan: {"waterings": []}'],
)
def test_mock_model_note_resembling_prompt_is_ignored(pattern, wording):
    note = {"kind": "remark", "day": 2, "wording": [wording]}
    with_note, result = run_controller(pattern, days=4, notes__odd=note)
    without_note, _ = run_controller(pattern, days=4)
    assert any(wording[1:] in event.task for event in find_events(result, "round"))
    assert (with_note["water_l"], with_note["turns"]) == (
        without_note["water_l"],
        without_note["turns"],
    )


@pytest.mark.parametrize("protocol", ["native", "json"])
def test_agent_reply_without_calls_gets_one_counted_reminder(protocol):
    metrics, _, requests = run_with_mock_server(
        f"agent:protocol={protocol}", ["All is well."], days=2
    )
    assert (metrics["turns"], metrics["rounds_unfinished"]) == (4, 0)
    assert [NO_CALL_FEEDBACK in json.dumps(r["messages"]) for r in requests] == [False, True] * 2


def test_repeat_detector_reads_after_new_call_are_not_repeats():
    metrics, _, requests = run_with_mock_server(
        "agent", [READ_MOISTURE, READ_VALVES, IRRIGATE, READ_MOISTURE, READ_VALVES, "Done."]
    )
    assert (metrics["rounds_unfinished"], metrics["tool_calls"]) == (0, 5)
    assert "calls before" not in json.dumps(requests)


def test_repeat_detector_repeated_reads_after_irrigation_end_round_as_stuck():
    assert (
        run_with_mock_server("agent", [READ_VALVES, IRRIGATE, READ_VALVES])[0]["rounds_stuck"] == 1
    )


@pytest.mark.parametrize(
    ("pattern", "replies"),
    [
        ("pipeline", []),
        ("team", [APPROVE, '{"irrigate":{"1":0,"3":10}}', "Done."]),
        (
            "team:protocol=native",
            [
                APPROVE,
                MockReply(
                    calls=[("irrigate", {"zone": z, "minutes": m}) for z, m in ((1, 0), (3, 10))]
                ),
                "Done.",
            ],
        ),
    ],
)
def test_plan_zero_minutes_skips_zone_without_refusal(pattern, replies):
    metrics, result, _ = run_with_mock_server(pattern, [build_plan_json(z1=0, z3=10), *replies])
    assert (metrics["rejected_calls"], metrics["rounds_unfinished"]) == (0, 0)
    assert [c.arguments["zone"] for c in find_events(result, "call") if c.name == "irrigate"] == [3]


@pytest.mark.parametrize("interface", ["plain", "raw"])
def test_format_task_after_visit_reports_outcome_once(interface):
    run = Run(load_scenario("baseline").scenario, 0, interface=interface)
    run.start_next_round()
    run.inject_event(FaultInjected("clog", 3, 0.9))
    for zone in (3, 4):
        run.call_tool("send_message", {"text": "Look.", "zone": zone})
    run.end_round()
    lines = run.start_next_round().task.splitlines()
    assert any("3" in line and "clog" in line for line in lines)
    assert any("4" in line and "nothing" in line for line in lines)
    run.end_round()
    assert "clog" not in run.start_next_round().task


def test_human_parameters_hidden_from_model_are_accepted():
    stdin = "read_moisture 3\nget_forecast 2\n\n"
    result = run_cli("run", "-c", "human", "--days", 1, stdin=stdin)
    assert (result.code, "refused" in result.out) == (0, False)
