"""JSON actions on a server that ignores the reply schema."""

import json

import pytest
from jsonschema import Draft202012Validator
from pydantic import BaseModel

from ghnorth.messages import Completion
from ghnorth.models.json_actions import JsonActions
from ghnorth.models.reply_parser import ParseError, parse_reply, parse_structured_reply
from support.mock_servers import mock_ollama
from support.runs import find_events, run_cli, run_controller

IRRIGATE_JSON = '{"irrigate":{"3":10}}'
ZONE_ARGUMENTS = {"properties": {"zone": {}, "minutes": {}}}
TOOLS = [{"name": "irrigate", "description": "", "parameters": ZONE_ARGUMENTS}]


class Window(BaseModel):
    start_hour: int


class Schedule(BaseModel):
    windows: list[Window]


def parse_text(text):
    return parse_reply(Completion(text), TOOLS, native=False)


@pytest.mark.parametrize(
    "text",
    [
        "irrigate:\n  1: 8",
        "```yaml\nirrigate:\n  - zone: 1\n    minutes: 8\n```",
        "[irrigate]\n1 = 8",
        "irrigate: {1: 8}",
        "| Zone | Minutes |\n|---|---|\n| 1 | 8 |",
        "| Bed | Water |\n|---|---|\n| Zone 1 | 8 |\nFINAL: done",
        "zone,minutes\n1,8",
        "- **Zone 1**: 8\n- **Zone 2**: 5",
        "Water zone 1 for 8 minutes.",
    ],
)
def test_parse_reply_amounts_outside_json_raises_parse_error(text):
    with pytest.raises(ParseError, match="does not enforce the reply schema"):
        parse_text(text)


@pytest.mark.parametrize(
    "text", ["Done.", "Zone 3 is watered.", "FINAL: Zone 3 got 10 minutes.", "All are above 30 %."]
)
def test_parse_reply_plain_answer_returns_no_calls(text):
    assert parse_text(text).calls == []


@pytest.mark.parametrize(
    "text",
    [
        f"Zone 3 is dry. {IRRIGATE_JSON}",
        f"Zone 3 needs 10 minutes:\n\n{IRRIGATE_JSON}",
        f"Here it is: `{IRRIGATE_JSON}`",
        f"{IRRIGATE_JSON}\nThat should be enough.",
        f"Zone 3 is dry.\n{json.dumps(json.loads(IRRIGATE_JSON), indent=2)}\nThat is all.",
    ],
)
def test_parse_reply_json_in_prose_returns_repaired_call(text):
    parsed = parse_text(text)
    assert [call["arguments"] for call in parsed.calls] == [{"zone": 3, "minutes": 10}]
    assert not parsed.is_canonical


@pytest.mark.parametrize(
    "text",
    [
        f"Either:\n{IRRIGATE_JSON}\nor:\n{IRRIGATE_JSON}",
        f"I could send {IRRIGATE_JSON} but I will not.",
        f"{IRRIGATE_JSON}\nFINAL: done",
    ],
)
def test_parse_reply_ambiguous_json_raises_parse_error(text):
    with pytest.raises(ParseError):
        parse_text(text)


def test_parse_structured_reply_json_after_sentence_returns_repaired_object():
    parsed = parse_structured_reply(Completion('My plan: {"start_hour": 6}'), Window)
    assert (parsed.text, parsed.is_canonical) == ('{"start_hour":6}', False)


def test_run_yaml_then_json_counts_unreadable_and_repaired_replies():
    with mock_ollama(["irrigate:\n  3: 10", f"Sorry. {IRRIGATE_JSON}", 'OK. {"answer":"Done."}']):
        metrics, result = run_controller("agent", model="mock", days=1)
    counts = [metrics[name] for name in ("unreadable_replies", "repaired_replies", "tool_calls")]
    assert counts == [1, 2, 1]
    assert "does not enforce" in find_events(result, "turn")[0].problem


def test_json_actions_nested_arguments_reach_prompt_and_schema():
    tool = {"name": "schedule", "description": "", "parameters": Schedule.model_json_schema()}
    request = JsonActions([tool]).build_request([], may_answer=False)
    validator = Draft202012Validator(request.json_schema)
    assert "start_hour" in request.messages[0]["content"]
    assert validator.is_valid({"schedule": {"windows": [{"start_hour": 6}]}})
    assert not validator.is_valid({"schedule": {"windows": [{}]}})


def test_run_command_unenforced_schema_prints_warning():
    with mock_ollama(["irrigate:\n  3: 10", IRRIGATE_JSON, '{"answer":"Done."}']):
        output = run_cli("run", "-c", "agent", "--model", "mock", "--days", 1, "--out", "results")
    assert "a server that does not enforce the reply schema" in " ".join(output.out.split())
