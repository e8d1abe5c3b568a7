import json

import pytest

import ghnorth
from ghnorth.experiments.execution.replay import replay_run
from ghnorth.results.metrics.definitions import compute_metrics
from support.mock_servers import MockReply, irrigate_zone_three, mock_ollama
from support.runs import ROOT, build_run_spec, find_events, run_cli, run_controller, write_file


def build_plan_json(confidence=0.9, **waterings):
    entries = [{"zone": int(key[1:]), "minutes": minutes} for key, minutes in waterings.items()]
    return json.dumps(
        {"reason": "Dry.", "waterings": entries, "faulty_zones": [], "confidence": confidence}
    )


def run_with_mock_server(controller, replies, days=1, **settings):
    with mock_ollama(replies) as server:
        metrics, result = run_controller(controller, model="mock", days=days, **settings)
    return metrics, result, server.requests


def test_loop_module_source_has_at_most_40_lines():
    source = (ROOT / "ghnorth/controllers/agents/loop.py").read_text(encoding="utf-8")
    assert len(source.splitlines()) <= 40


def test_agent_mock_model_matches_across_protocols_within_three_turns():
    native, json_actions = (run_controller(f"agent:protocol={p}")[0] for p in ("native", "json"))
    assert native["turns"] <= 3 * native["rounds"]
    assert native["stress_pct"] < 1
    for metric in ("water_l", "stress_pct", "turns", "tool_calls", "repaired_replies"):
        assert native[metric] == json_actions[metric]


@pytest.mark.parametrize("protocol", ["native", "json"])
def test_agent_multiple_rounds_keeps_prompt_prefix_constant(protocol):
    _, _, requests = run_with_mock_server(
        f"agent:protocol={protocol}", irrigate_zone_three(5), days=3
    )
    assert len({json.dumps([r["messages"][0], r.get("tools")]) for r in requests}) == 1
    assert len({r["messages"][1]["content"] for r in requests}) == 3


def test_ablations_mock_model_single_call_waters_and_monologue_does_not():
    single_call, _ = run_controller("single-call")
    assert (single_call["turns"], single_call["rounds_unfinished"]) == (14, 0)
    assert single_call["water_l"] > 0
    monologue, result = run_controller("monologue")
    assert (monologue["turns"], monologue["tool_calls"], monologue["water_l"]) == (28, 0, 0)
    assert "watered" in find_events(result, "end")[0].text


@pytest.mark.parametrize(
    ("confidence", "route", "held_count"), [(0.65, "act", 0), (0.64, "review", 1)]
)
def test_pipeline_confidence_at_gate_selects_route_and_records_proposal(
    confidence, route, held_count
):
    metrics, result, requests = run_with_mock_server(
        "pipeline", [build_plan_json(confidence, z3=10)]
    )
    (proposal,) = find_events(result, "proposal")
    assert (proposal.decision, metrics["held_calls"], metrics["turns"]) == (route, held_count, 1)
    assert proposal.plan["waterings"] == [{"zone": 3, "minutes": 10}]
    assert proposal.guidance["tomato"] in requests[0]["messages"][0]["content"]
    assert "zone 3 for 10 min" in proposal.draft_note
    assert metrics["water_l"] == pytest.approx(112.5)


def test_pipeline_invalid_plan_sends_message_and_runs_fallback():
    metrics, result, _ = run_with_mock_server("pipeline:fallback=cron", ['{"confidence": 7}'])
    assert find_events(result, "proposal")[0].decision == "fallback"
    assert (metrics["messages"], metrics["fallback_rounds"]) == (1, 1)
    assert metrics["water_l"] == pytest.approx(540)


def test_team_critic_objects_executes_final_plan_and_counts_all_turns():
    executor_calls = [("irrigate", {"zone": zone, "minutes": 10}) for zone in (3, 4)]
    replies = [
        build_plan_json(z3=30),
        '{"reason": "Too much.", "approve": false}',
        build_plan_json(z3=10),
        MockReply(calls=executor_calls),
        "Done.",
    ]
    metrics, result, _ = run_with_mock_server("team", replies)
    roles = [turn.role for turn in find_events(result, "turn")]
    assert roles == ["planner", "critic", "planner", "executor", "executor"]
    assert (metrics["turns"], metrics["tokens_in"], metrics["rejected_calls"]) == (5, 500, 1)
    assert metrics["water_l"] == pytest.approx(112.5)
    assert run_with_mock_server("team:max_turns=2", replies)[0]["rounds_out_of_turns"] == 1


@pytest.mark.parametrize("pattern", ["pipeline", "team", "team:protocol=json"])
def test_planning_patterns_mock_model_match_agent_water_use(pattern):
    assert run_controller(pattern)[0]["water_l"] == run_controller("agent")[0]["water_l"]


@pytest.mark.parametrize(
    ("mistake", "metric"),
    [("zone", "rejected_calls"), ("loop", "rounds_stuck"), ("json", "unreadable_replies")],
)
def test_agent_mistake_rate_produces_proportional_mistake_count(mistake, metric):
    metrics, _ = run_controller(f"agent:mistakes={mistake},mistake_rate=0.3", days=200)
    assert 40 < metrics[metric] < 80


def test_fallback_unfinished_round_runs_only_if_configured():
    without_fallback, _ = run_controller("agent:max_turns=1", days=3)
    with_fallback, _ = run_controller("agent:max_turns=1,fallback=cron,tools=read_moisture", days=3)
    assert (
        without_fallback["water_l"],
        without_fallback["fallback_rounds"],
        without_fallback["rounds_unfinished"],
    ) == (0, 0, 3)
    assert (with_fallback["fallback_rounds"], with_fallback["rounds_unfinished"]) == (3, 3)
    assert (with_fallback["water_l"], with_fallback["tool_calls"]) == (pytest.approx(3 * 540), 3)


@pytest.mark.parametrize(
    ("memory", "expected"),
    [("none", []), ("note", ["gamma"]), ("rounds", ["beta", "gamma"])],
)
def test_memory_each_mode_sends_expected_history(memory, expected):
    markers = ["alpha", "beta", "gamma", "delta"]
    replies = [reply for marker in markers for reply in ('{"read_moisture":{}}', marker)]
    _, _, requests = run_with_mock_server(f"agent:memory={memory}", replies, days=4)
    assert [
        marker for marker in markers if marker in json.dumps(requests[6]["messages"])
    ] == expected


def test_agent_custom_settings_appear_in_request():
    write_file("brief.txt", "Water by moonlight.")
    settings = "prompt=brief.txt,temperature=0.7,tools=+calculate,-read_valves,descriptions=bare"
    request = run_with_mock_server(f"agent:protocol=native,{settings}", ["Done."])[2][0]
    assert request["messages"][0]["content"].startswith("Water by moonlight.\n\nZones 1")
    assert request["options"]["temperature"] == 0.7
    tools = {
        tool["function"]["name"]: tool["function"].get("description") for tool in request["tools"]
    }
    assert "calculate" in tools
    assert "read_valves" not in tools
    assert not any(tools.values())


def test_agent_disabled_tool_call_is_refused():
    metrics, _, _ = run_with_mock_server(
        "agent", [MockReply(calls=[("check_again", {"hours": 1})]), "Done."]
    )
    assert (metrics["rejected_calls"], metrics["rounds"]) == (1, 1)


def test_agent_custom_tool_and_model_run_and_replay():
    def irrigate_twenty_minutes(greenhouse, zone: int) -> str:
        """Water a zone for twenty minutes."""
        return greenhouse.irrigate(zone, 20).text

    def model(messages, tools):
        assert tools[-1]["parameters"]["properties"] == {"zone": {"type": "integer"}}
        if len(messages) == 2:
            return [{"name": "irrigate_twenty_minutes", "arguments": {"zone": "4"}}]
        return messages[-1]["content"]

    controller = ghnorth.controller("agent", model=model, tools=[irrigate_twenty_minutes])
    metrics, result = run_controller(controller, days=1)
    assert find_events(result, "end")[0].text == find_events(result, "call")[0].text
    assert (metrics["water_l"], metrics["turns"]) == (pytest.approx(225), 2)
    spec = build_run_spec(controller, days=1)
    assert compute_metrics(replay_run(spec, result.trace), spec.controller.capabilities) == metrics


def test_custom_loop_suppressing_exceptions_stops_at_budget():
    def request_forever(greenhouse, model):
        while True:
            try:
                model.ask([ghnorth.user(greenhouse.task)], greenhouse.tools)
            except Exception:
                continue

    metrics, _ = run_controller(ghnorth.controller(request_forever, max_turns=5), days=2)
    assert (metrics["turns"], metrics["rounds_out_of_turns"]) == (10, 2)
    assert metrics["turns_source"] == "metered"


def test_declare_turns_unmetered_usage_is_marked_self_declared():
    metrics, _ = run_controller(lambda greenhouse: greenhouse.declare_turns(4, tokens_in=9), days=2)
    assert (metrics["turns"], metrics["tokens_in"], metrics["turns_source"]) == (
        8,
        18,
        "self-declared",
    )


def test_human_terminal_calls_are_executed_and_scored():
    stdin = "read_moisture\nirrigate 3 10\nirrigate(9, 1)\nsend_message all is well\n\n\n"
    result = run_cli("run", "-c", "human", "--days", 2, "--out", "r", stdin=stdin)
    assert ghnorth.load("r").trace()[2].text in result.out
    assert "refused: There is no zone 9" in result.out
    (row,) = ghnorth.load("r").metrics.itertuples()
    assert (row.water_l, row.messages, row.false_alarms) == (pytest.approx(112.5), 1, 0)


def test_human_closed_stdin_fails_run():
    result = run_cli("run", "-c", "human", "--days", 2, stdin="\n")
    assert result.code == 1
    assert "needs a person" in result.out


def test_review_terminal_decisions_apply_and_replay():
    review_options = ["--set", "review.hold_over_minutes=5", "--set", "review.reviewer=person"]
    arguments = ["run", "-c", "cron:zones=3,4,5", "--days", 1, "--out", "r", *review_options]
    assert run_cli(*arguments, stdin="a\nwhat?\n4\nr\n").code == 0
    (row,) = ghnorth.load("r").metrics.itertuples()
    assert (row.reviews_approved, row.reviews_edited, row.reviews_rejected) == (1, 1, 1)
    assert row.water_l == pytest.approx(14 * 11.25)
    assert "identical" in run_cli("replay", "r").out


@pytest.mark.parametrize("model", ["stand-in", "mock"])
def test_review_agent_run_with_terminal_decisions_replays_and_verifies(model):
    review_options = ["--set", "review.hold_over_minutes=5", "--set", "review.reviewer=person"]
    with mock_ollama([MockReply(calls=[("irrigate", {"zone": 3, "minutes": 10})]), "Done."] * 2):
        run_cli(
            "run", "--model", model, "--days", 2, "--out", "r", *review_options, stdin="4\n" * 12
        )
    assert ghnorth.load("r").metrics.reviews_edited[0] >= 2
    assert "identical" in run_cli("replay", "r").out
    assert run_cli("verify", "r").code == 0
