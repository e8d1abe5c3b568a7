"""Each kind of reply that small models produce, on each server API and protocol."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import ghnorth
from ghnorth.experiments.execution.replay import replay_run
from ghnorth.messages import Completion
from ghnorth.reports.event_text import format_event, summarize_actions
from ghnorth.trace import from_json_lines, to_json_lines
from support.mock_servers import MockReply, RawResponse, mock_ollama, mock_openai
from support.runs import build_run_spec, find_events, run_controller

TEN_MINUTES_ON_A_BED_L = 112.5
IRRIGATE_CALL = ("irrigate", {"zone": 3, "minutes": 10})
CALL_JSON = '{"name": "irrigate", "arguments": {"zone": 3, "minutes": 10}}'


@pytest.fixture(params=["ollama native", "ollama json", "openai native", "openai json"])
def run_with_replies(request):
    """A function that executes one round with `replies`. A list represents valid tool calls."""
    api, protocol = request.param.split()
    mock, model = (mock_ollama, "mock") if api == "ollama" else (mock_openai, "openai/mock")

    def encode_reply(reply):
        if not isinstance(reply, list):
            return reply
        if protocol == "native":
            return MockReply(calls=reply)
        return json.dumps({"calls": [{"tool": name, "arguments": args} for name, args in reply]})

    def run_round(*replies, settings="max_turns=12", **scenario):
        with mock([encode_reply(r) for r in replies], native_tools=protocol == "native") as server:
            metrics, result = run_controller(
                f"agent:protocol={protocol},{settings}", model=model, days=1, **scenario
            )
        assert metrics["turns"] == len(server.requests)
        assert ("tools" in server.requests[0] and bool(server.requests[0]["tools"])) == (
            protocol == "native"
        )
        return metrics, result, [json.dumps(r["messages"]) for r in server.requests]

    return run_round


def get_end_event(result):
    return find_events(result, "end")[0]


def test_run_numeric_string_arguments_irrigates_zone(run_with_replies):
    metrics, result, requests = run_with_replies(
        [("irrigate", {"zone": "3", "minutes": "10"})], "FINAL: done"
    )
    assert metrics["water_l"] == pytest.approx(TEN_MINUTES_ON_A_BED_L)
    assert (metrics["repaired_replies"], metrics["tokens_in"], metrics["tokens_out"]) == (
        0,
        200,
        20,
    )
    assert (get_end_event(result).ending, get_end_event(result).text) == ("answered", "done")
    assert find_events(result, "call")[0].text in requests[1]


@pytest.mark.parametrize(
    "content",
    [
        CALL_JSON,
        f"I will water it.\n```json\n{CALL_JSON}\n```",
        f"<think>Dry.</think><tool_call>\n{CALL_JSON}\n</tool_call>",
        '[{"type": "function", "function": {"name": "irrigate", "arguments": '
        '"{\\"zone\\": 3, \\"minutes\\": 10}"}}]',
        '{"tool": "irrigate", "zone": 3, "minutes": 10}',
    ],
)
def test_run_call_in_text_is_executed_and_counted_as_repaired(run_with_replies, content):
    metrics, _, _ = run_with_replies(content, "Done.")
    assert metrics["water_l"] == pytest.approx(TEN_MINUTES_ON_A_BED_L)
    assert metrics["repaired_replies"] == 1


def test_run_invalid_calls_are_refused_with_allowed_values(run_with_replies):
    invalid_arguments = [
        {"zone": 9, "minutes": 10},
        {"zone": 3},
        {"zone": 3, "minutes": 5, "speed": 2},
    ]
    invalid_arguments += [{"zone": 3, "minutes": minutes} for minutes in (0, -5, 600)]
    metrics, _, requests = run_with_replies(
        [*(("irrigate", args) for args in invalid_arguments), ("flood", {})], "Sorry."
    )
    assert (metrics["water_l"], metrics["rejected_calls"]) == (0, 7)
    assert requests[1].count("refused: ") == 7
    assert "At most 30" in requests[1]


@pytest.mark.parametrize(
    ("reply", "expected_text"),
    [
        (MockReply(""), "empty"),
        (MockReply(CALL_JSON, finish="length"), "reply_tokens"),
        (MockReply("", thinking="Let me see", finish="length"), "think=false"),
        (MockReply("<think>Let me see"), "think=false"),
        (MockReply(CALL_JSON[:-2]), "not valid JSON"),
        (MockReply('{"zone": 3, "minutes": 10}'), "name exactly one tool"),
        (MockReply(CALL_JSON.replace('"zone": 3', '"zone": 3, "zone": 4')), "twice"),
        (MockReply(f"Either\n```\n{CALL_JSON}\n```\nor\n```\n{CALL_JSON}\n```"), "alternatives"),
        (MockReply(f"I could send {CALL_JSON} but I am not sure."), "does not make one"),
        (MockReply("irrigate(zone=3, minutes=10)"), "does not make one"),
    ],
)
def test_run_empty_truncated_or_ambiguous_reply_gets_feedback(
    run_with_replies, reply, expected_text
):
    metrics, result, requests = run_with_replies(reply, settings="reply_tokens=500")
    assert (get_end_event(result).ending, metrics["turns"], metrics["water_l"]) == (
        "unreadable",
        3,
        0,
    )
    assert expected_text in get_end_event(result).text
    assert expected_text in requests[1]


def test_run_valid_reply_after_parse_error_completes_round(run_with_replies):
    metrics, result, _ = run_with_replies("", [IRRIGATE_CALL], "Done.")
    assert (get_end_event(result).ending, metrics["unreadable_replies"]) == ("answered", 1)
    assert metrics["water_l"] == pytest.approx(TEN_MINUTES_ON_A_BED_L)


def test_run_repeated_call_warns_once_then_ends_stuck(run_with_replies):
    metrics, result, requests = run_with_replies([IRRIGATE_CALL])
    assert (get_end_event(result).ending, metrics["turns"]) == ("stuck", 3)
    assert metrics["water_l"] == pytest.approx(TEN_MINUTES_ON_A_BED_L)
    assert ["made these calls before" in request for request in requests] == [False, False, True]


def test_run_call_cycle_ends_stuck_unless_guard_disabled(run_with_replies):
    cycle = [[("read_moisture", {})], [("read_valves", {})]] * 6
    assert run_with_replies(*cycle)[0]["rounds_stuck"] == 1
    assert run_with_replies(*cycle, guards__repeats=False)[0]["rounds_out_of_turns"] == 1


def test_run_claim_without_call_irrigates_nothing(run_with_replies):
    metrics, result, _ = run_with_replies("Zone 3 is watered.")
    assert (metrics["water_l"], get_end_event(result).text) == (0, "Zone 3 is watered.")
    assert summarize_actions(result.trace) == "Nothing was watered."


def test_run_unbounded_calls_stop_exactly_at_budget(run_with_replies):
    replies = [[("read_moisture", {"zone": zone})] for zone in range(1, 7)]
    metrics, result, _ = run_with_replies(*replies, settings="max_turns=4")
    assert (metrics["turns"], get_end_event(result).ending) == (4, "out_of_turns")
    metrics, result, _ = run_with_replies(*replies, settings="max_tokens=200")
    assert (metrics["turns"], get_end_event(result).ending) == (2, "out_of_turns")
    assert "200 tokens" in get_end_event(result).text


def test_run_context_length_error_ends_with_context_full(run_with_replies):
    error = {"error": {"message": "the input length exceeds the context length"}}
    metrics, result, _ = run_with_replies(RawResponse(400, json.dumps(error)))
    assert (get_end_event(result).ending, metrics["rounds_unfinished"]) == ("context_full", 1)


any_text = st.text(st.characters(), max_size=30)  # lone surrogates too
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | any_text,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(any_text, inner, max_size=3),
    max_leaves=5,
)
names = st.sampled_from(["irrigate"] * 4 + ["close_valve", "send_message", "calculate"]) | any_text
arguments = values | st.fixed_dictionaries(
    {"zone": st.integers(0, 7) | values, "minutes": st.floats(0, 100) | values}
)
calls = st.lists(st.fixed_dictionaries({"name": names, "arguments": arguments}), max_size=6)
plans = st.fixed_dictionaries(
    {
        "reason": any_text,
        "waterings": st.lists(arguments, max_size=4),
        "faulty_zones": st.lists(st.integers(), max_size=2),
        "confidence": st.floats(0, 1),
    }
)
texts = st.one_of(
    any_text,
    st.one_of(values, calls, plans).map(json.dumps),
    calls.map(lambda entries: json.dumps({"calls": entries})),
    st.sampled_from(["[" * 5000, '{"a":' * 300 + "1" + "}" * 300, '{"a":' + "9" * 5000 + "}"]),
    st.just('{"reason": "", "approve": true}'),
)


@pytest.mark.parametrize("pattern", ["agent", "agent:protocol=json", "pipeline", "team"])
@given(st.lists(st.tuples(texts, st.just([]) | calls), min_size=1, max_size=6))
def test_run_arbitrary_replies_respect_limits_and_replay(pattern, replies):
    def generate_reply(messages, tools):
        content, calls = replies[len(messages) % len(replies)]
        return Completion(content, calls)

    name, _, protocol = pattern.partition(":protocol=")
    controller = ghnorth.controller(name, model=generate_reply, protocol=protocol or "auto")
    _, result = run_controller(controller, days=1, rounds__every_hours=4)
    assert result.ledger.irrigation_mm.sum(axis=0).max() <= 60 * 0.45 + 1e-9
    assert result.ledger.irrigation_mm.reshape(12, 2, 6).sum(axis=1).max() <= 30 * 0.45 + 1e-9

    stored = from_json_lines(to_json_lines(result.trace).splitlines())
    assert all(format_event(event).label for event in stored)
    replayed = replay_run(build_run_spec(controller, days=1, rounds__every_hours=4), stored)
    assert from_json_lines(to_json_lines(replayed.trace).splitlines()) == stored
