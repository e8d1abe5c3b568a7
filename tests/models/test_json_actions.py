"""The JSON protocol: a reply is an object whose keys are tools."""

import json

import pytest
from jsonschema import Draft202012Validator

import ghnorth
from support.mock_servers import MockReply, mock_ollama
from support.runs import find_events, run_controller

READ = '{"read_moisture":{}}'
DONE = '{"answer":"Done."}'


def run_with_replies(*replies, controller="agent"):
    with mock_ollama(replies) as server:
        metrics, result = run_controller(controller, model="mock", days=1)
    return metrics, result, server.requests


def build_expected_call(zone, minutes, status="done"):
    return "irrigate", {"zone": zone, "minutes": minutes}, status


@pytest.mark.parametrize(
    ("reply", "expected_calls"),
    [
        (
            '{"irrigate":{"1":0,"2":4.5,"3":10}}',
            [build_expected_call(2, 4.5), build_expected_call(3, 10)],
        ),
        ('{"irrigate":{"1":"0.0","2":0.0,"3":"10"}}', [build_expected_call(3, 10)]),
        ('{"irrigate":{"zone":3,"minutes":10}}', [build_expected_call(3, 10)]),
        (
            '{"irrigate":[{"zone":3,"minutes":1},{"zone":4,"minutes":2}]}',
            [build_expected_call(3, 1), build_expected_call(4, 2)],
        ),
        ('```json\n{"irrigate":{"3":10}}\n```', [build_expected_call(3, 10)]),
        (
            '{"irrigate":{"99":5,"3":10}}',
            [build_expected_call(99, 5, "refused"), build_expected_call(3, 10)],
        ),
        (
            '{"irrigate":{"3":-1,"4":false}}',
            [build_expected_call(3, -1, "refused"), build_expected_call(4, False, "refused")],
        ),
        ('{"irrigate":{"3":null}}', [build_expected_call(3, None, "refused")]),
        ('{"irrigate":{"zone 3":10}}', [("irrigate", {"zone 3": 10}, "refused")]),
        ('{"irrigate":10}', [("irrigate", 10, "refused")]),
        ('{"read_valves":null}', [("read_valves", {}, "done")]),
        ('{"read_valves":[]}', [("read_valves", {}, "done")]),
        ('{"read_valves":{},"flood":{}}', [("read_valves", {}, "done"), ("flood", {}, "refused")]),
    ],
)
def test_json_reply_keys_and_nonzero_zones_become_calls(reply, expected_calls):
    metrics, result, _ = run_with_replies(reply, DONE)
    assert [(c.name, c.arguments, c.status) for c in find_events(result, "call")] == expected_calls
    assert (metrics["turns"], metrics["rounds_unfinished"]) == (2, 0)


@pytest.mark.parametrize("empty_value", ['{"1":0,"2":0}', "{}", "[]"])
def test_json_reply_no_zone_irrigated_ends_round(empty_value):
    metrics, _, _ = run_with_replies(READ, f'{{"irrigate":{empty_value}}}')
    assert (metrics["turns"], metrics["rounds_unfinished"], metrics["tool_calls"]) == (2, 0, 1)


@pytest.mark.parametrize(
    ("reply", "expected_text"),
    [
        ("{}", "neither a call nor an answer"),
        ('{"irrigate":{"3":10},"answer":"Done."}', "one at a time"),
        ('{"read_valves":{},"answer":"Done."}', "one at a time"),
        ('{"irrigate":{"3":10,"3":20}}', "twice"),
    ],
)
def test_json_reply_empty_or_ambiguous_is_unreadable(reply, expected_text):
    metrics, result, _ = run_with_replies(reply)
    assert (metrics["rounds_unreadable"], metrics["tool_calls"]) == (1, 0)
    assert expected_text in find_events(result, "end")[0].text


def test_reply_schema_first_turn_forbids_answer_and_requires_all_zones():
    first, second = (Draft202012Validator(r["format"]) for r in run_with_replies(READ, DONE)[2])
    assert [schema.is_valid(json.loads(DONE)) for schema in (first, second)] == [False, True]
    assert first.is_valid({"read_moisture": {}, "get_forecast": {}})
    assert first.is_valid({"irrigate": dict.fromkeys("123456", 0)})
    assert not first.is_valid({"irrigate": dict.fromkeys("12345", 0)})
    assert not first.is_valid({"flood": {}})


def test_build_request_later_turn_extends_previous_messages():
    first, second, third = (
        r["messages"] for r in run_with_replies(READ, '{"irrigate":{"3":5}}', DONE)[2]
    )
    assert (second[: len(first)], third[: len(second)]) == (first, second)


def test_json_protocol_native_calls_are_all_resent_as_text():
    duplicate_calls = [("irrigate", {"zone": 3, "minutes": minutes}) for minutes in (5, 7)]
    content = run_with_replies(MockReply(calls=duplicate_calls), DONE)[2][1]["messages"][2][
        "content"
    ]
    assert json.loads(content) == {"irrigate": [arguments for _, arguments in duplicate_calls]}


def test_ask_mutated_minimal_tool_schema_updates_prompt():
    def run_loop(greenhouse, model):
        tools = [{"name": "look", "description": "First.", "parameters": {"type": "object"}}]
        model.ask([ghnorth.user("Go.")], tools)
        tools[0]["description"] = "Second."
        model.ask([ghnorth.user("Go.")], tools)

    requests = run_with_replies('{"look":{}}', controller=run_loop)[2]
    assert ["Second." in r["messages"][0]["content"] for r in requests] == [False, True]
