"""Server failures are never scored as model output, and invalid output is no server failure."""

import json

import pytest

import ghnorth
from ghnorth.errors import ServerError
from ghnorth.messages import Completion
from ghnorth.reports.event_text import format_event
from ghnorth.reports.sections.controller_details import describe_controller
from support.mock_servers import MockReply, RawResponse, mock_ollama, mock_openai, skip_backoff
from support.runs import find_events, run_cli, run_controller, run_groups

MOCKS = {"mock": mock_ollama, "openai/mock": mock_openai}
CALL = '{"name": "irrigate", "arguments": {"zone": 3, "minutes": 10}}'
XML = "<function=irrigate><parameter=zone>3</parameter><parameter=minutes>10</parameter></function>"
DONE = "FINAL: done"


@pytest.fixture(autouse=True)
def waits_s():
    with skip_backoff() as waits_s:
        yield waits_s


def run_with_replies(*replies, model="openai/mock", settings="protocol=native"):
    with MOCKS[model](replies) as server:
        metrics, result = run_controller(f"agent:{settings}", model=model, days=1)
    return metrics, result, server.requests


def build_chat_response(finish_reason="stop", **fields):
    choice = {"message": {"content": DONE}, "finish_reason": finish_reason}
    return RawResponse(200, {"choices": [choice], **fields})


@pytest.mark.parametrize(
    "text",
    [
        XML,
        f"<tool_call>{XML}</tool_call>",
        f"{XML}\nFINAL: Zone 3 is watered.",
        f"FINAL: {XML}",
        f"FINAL: {CALL}",
        json.dumps({"answer": "irrigate(zone=3, minutes=10)"}),
        '[TOOL_CALLS]irrigate[ARGS]{"zone": 3, "minutes": 10}',
        '[TOOL_CALLS]flood[ARGS]{"zone": 3}',
        f"<|tool_call|>[{CALL}]",
        f"<|python_tag|>{CALL}",
        f"functools[{CALL}]",
        "<|tool_call_start|>[irrigate(zone=3, minutes=10)]<|tool_call_end|>",
        "<|tool_call>call:irrigate{zone:3,minutes:10}<tool_call|>",
        '<\uff5ctool\u2581call\u2581begin\uff5c>irrigate<\uff5ctool\u2581sep\uff5c>{"zone": 3}',
        '<|channel|>commentary to=functions.irrigate <|message|>{"zone": 3, "minutes": 10}',
        '<invoke name="irrigate"><parameter name="zone">3</parameter></invoke>',
        "<irrigate><zone>3</zone><minutes>10</minutes></irrigate>",
        "```tool_code\nprint(default_api.irrigate(zone=3, minutes=10))\n```",
        "Action: irrigate\nAction Input: 3, 10",
        "Zone 3 is dry, so I will now run irrigate(zone=3, minutes=10).",
        "Next: irrigate zone=3 minutes=10",
        "I'll call the `irrigate` tool with zone 3 and 10 minutes.",
    ],
)
def test_run_unparsed_call_in_text_is_unreadable(text):
    metrics, _, _ = run_with_replies(text)
    assert (metrics["rounds_unreadable"], metrics["water_l"]) == (1, 0)


@pytest.mark.parametrize(
    "text",
    [
        "There is no need to irrigate (all zones are moist).",
        "I did not call irrigate, since read_moisture showed every zone > 30 %.",
        "I will not irrigate zone 3: it is wet.",
        "FINAL: I called irrigate(zone=3, minutes=10) yesterday.",
        '{"answer": "A note held </think> and <think>."}',
    ],
)
def test_run_answer_mentions_tools_is_accepted(text):
    metrics, _, _ = run_with_replies(text)
    assert (metrics["rounds_unfinished"], metrics["unreadable_replies"]) == (0, 0)


@pytest.mark.parametrize(
    "thought",
    [
        "{}</think>",
        "<think>{}</think>",
        "<thinking>{}</thinking>",
        "[THINK]{}[/THINK]",
        "{}<channel|>",
        "<|channel|>analysis<|message|>{}<|end|><|channel|>final<|message|>",
    ],
)
def test_run_call_inside_thinking_is_ignored(thought):
    draft = thought.format(f"Maybe <tool_call>{CALL}</tool_call> No, it is wet.")
    metrics, result, _ = run_with_replies(f"{draft}\nNo water today.", DONE)
    assert (metrics["water_l"], metrics["unreadable_replies"]) == (0, 0)
    _, result, _ = run_with_replies(draft + CALL.replace("3", "4"), DONE)
    assert [call.arguments["zone"] for call in find_events(result, "call")] == [4]


@pytest.mark.parametrize(
    ("model", "aborted_response"),
    [
        (
            "mock",
            RawResponse(200, {"message": {"role": "assistant", "content": "I"}, "done": False}),
        ),
        *(
            ("openai/mock", build_chat_response(reason))
            for reason in (None, "error", "abort", "insufficient_system_resource", "content_filter")
        ),
    ],
)
def test_run_aborted_reply_is_retried_and_not_scored(model, aborted_response):
    metrics, _, requests = run_with_replies(
        aborted_response, MockReply(calls=[("read_valves", {})]), DONE, model=model
    )
    assert (metrics["turns"], metrics["tool_calls"], requests[0]) == (2, 1, requests[1])
    with pytest.raises(ServerError, match="aborted its reply"):
        run_with_replies(aborted_response, model=model)


@pytest.mark.parametrize(
    ("status", "error", "expected_text"),
    [
        (400, {"message": "Failed to call a function.", "code": "tool_use_failed"}, "malformed"),
        (400, {"message": "Does not fit the JSON schema.", "code": "json_validate_failed"}, "malf"),
        (400, {"message": "Parsing failed.", "code": "output_parse_failed"}, "malformed"),
        (
            400,
            {"message": "No JSON.", "failed_generation": "max completion tokens reached before"},
            "reply_tokens",
        ),
        (400, "max_tokens or model output limit was reached.", "reply_tokens"),
        (500, "Failed to parse tool call arguments as JSON: parse error at line 1", "malformed"),
        (500, "Failed to parse input at pos 39: the context size", "malformed"),
        (500, "The model produced output that does not match the expected format", "malformed"),
        (500, "unexpected tokens remaining in message header", "malformed"),
        (500, "tool 'flood' not found", "malformed"),
        (500, 'incomplete GLM tool call: tool "flood" is not declared', "malformed"),
        (500, "empty function name", "malformed"),
    ],
)
def test_run_error_caused_by_model_output_counts_as_unreadable_turn(
    status, error, expected_text, waits_s
):
    for model in MOCKS if isinstance(error, str) else ["openai/mock"]:
        metrics, result, requests = run_with_replies(
            RawResponse(status, {"error": error}),
            model=model,
            settings="protocol=native,reply_tokens=500",
        )
        assert (metrics["rounds_unreadable"], metrics["turns"], len(requests)) == (1, 3, 3)
        assert expected_text in find_events(result, "end")[0].text
        assert (metrics["tokens_out"], waits_s) == (None, [])


@pytest.mark.parametrize(
    ("status", "error"),
    [(400, "invalid character 'x'"), (500, "invalid JSON schema in format"), (404, "not found")],
)
def test_run_error_caused_by_request_raises_server_error(status, error):
    with pytest.raises(ServerError):
        run_with_replies(RawResponse(status, {"error": error}), model="mock")


@pytest.mark.parametrize("protocol", ["native", "json"])
@pytest.mark.parametrize("text", [CALL, "{broken"])
@pytest.mark.parametrize(
    ("model", "key"),
    [("mock", "thinking"), ("openai/mock", "reasoning_content"), ("openai/mock", "reasoning")],
)
def test_run_reply_with_thinking_resends_thinking(model, key, text, protocol):
    reply = MockReply(text, thinking="It is dry.")
    _, _, requests = run_with_replies(reply, DONE, model=model, settings=f"protocol={protocol}")
    assert [m[key] for m in requests[1]["messages"] if m["role"] == "assistant"] == ["It is dry."]


def test_run_signed_reply_on_json_protocol_resends_signature():
    message = {"role": "assistant", "content": CALL, "extra_content": {"google": "signed"}}
    signed_response = RawResponse(200, {"choices": [{"message": message, "finish_reason": "stop"}]})
    assert (
        message
        in run_with_replies(signed_response, DONE, settings="protocol=json")[2][1]["messages"]
    )


@pytest.mark.parametrize(
    ("family", "setting", "expected"),
    [
        ("llama", "false", False),
        ("llama", "true", True),
        ("gptoss", "false", "low"),
        ("gptoss", "high", "high"),
    ],
)
def test_run_think_setting_on_ollama_sends_flag_or_level(family, setting, expected):
    with mock_ollama([DONE]) as server:
        server.family = family
        run_controller(f"agent:think={setting}", model="mock", days=1)
    assert server.requests[0]["think"] == expected


def test_run_think_level_on_openai_sends_reasoning_effort():
    assert run_with_replies(DONE, settings="think=low")[2][0]["reasoning_effort"] == "low"
    assert "reasoning_effort" not in run_with_replies(DONE)[2][0]


@pytest.mark.parametrize(
    ("usage", "expected_counts"),
    [
        ({"prompt_tokens": 200, "completion_tokens": 20, "total_tokens": 1220}, (200, 1020)),
        ({"prompt_tokens": 200, "completion_tokens": 20, "total_tokens": 220}, (200, 20)),
        ({"prompt_tokens": 200}, (200, None)),
        ({"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}, (None, None)),
        (None, (None, None)),
    ],
)
def test_run_usage_variants_record_full_count_or_none(usage, expected_counts):
    _, result, _ = run_with_replies(build_chat_response(usage=usage))
    reply = find_events(result, "turn")[0].reply
    assert (reply.tokens_in, reply.tokens_out) == expected_counts


def test_run_one_reply_without_usage_reports_unknown_tokens():
    with mock_openai([CALL, build_chat_response()]):
        output = run_cli("run", "-c", "agent", "--model", "openai/mock", "--days", 1, "--out", "r")
    assert "tokens are unknown in 1 run" in " ".join(output.out.split())
    results = ghnorth.load("r")
    assert results.metrics.tokens_in.isna().all()
    labels = [
        format_event(event).label for event in results.trace("agent") if event.event == "turn"
    ]
    assert "100 in, 10 out" in labels[0]
    assert "tokens unknown" in labels[1]
    assert run_cli("verify", "r").code == 0


def test_describe_controller_custom_model_reports_unknown_tokens():
    controller = ghnorth.controller(
        "agent", model=lambda messages, tools: Completion("FINAL: done")
    )
    details = describe_controller(run_groups([controller], seeds=1, days=1), None)
    assert "an unknown number of tokens" in details["In 1 finished run"]
