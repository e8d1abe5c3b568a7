import json

import pytest

from ghnorth.errors import InputError
from ghnorth.models.backends.servers import connect_model, describe_model
from ghnorth.models.interface import Request, SamplingOptions
from support.mock_servers import DIGEST, MockReply, RawResponse, mock_ollama

TASK = [{"role": "user", "content": "Water the dry zones."}]
ZONE_SCHEMA = {"type": "object", "properties": {"zone": {"type": "integer", "enum": [1, 2]}}}


def send_request(request=None, **sampling):
    return connect_model(describe_model("mock"), SamplingOptions(**sampling))(
        request or Request(TASK)
    )


def test_ollama_request_sets_every_option_explicitly():
    with mock_ollama() as server:
        send_request(temperature=0.0, seed=4, reply_tokens=50, context_tokens=2048)
    [sent] = server.requests
    assert sent["options"] == {"temperature": 0, "seed": 4, "num_predict": 50, "num_ctx": 2048}
    assert [sent[flag] for flag in ("think", "truncate", "shift", "stream")] == [False] * 4


def test_ollama_tools_or_schema_sends_only_that_field():
    tool = {"name": "close_valve", "description": "Stop.", "parameters": ZONE_SCHEMA}
    with mock_ollama() as server:
        send_request(Request(TASK, tools=[tool]))
        send_request(Request(TASK, json_schema=ZONE_SCHEMA))
    native, constrained = server.requests
    assert (native["tools"], native.get("format")) == (
        [{"type": "function", "function": tool}],
        None,
    )
    assert (constrained["format"], constrained["tools"]) == (ZONE_SCHEMA, [])


@pytest.mark.parametrize(("arguments", "expected"), [({"zone": 1}, {"zone": 1}), ("zone one", {})])
def test_ollama_call_history_is_serialized_in_native_format(arguments, expected):
    history = [
        {"role": "assistant", "content": "", "calls": [{"name": "close", "arguments": arguments}]},
        {"role": "tool", "content": "closed", "name": "close", "call_id": "call_1_0"},
    ]
    with mock_ollama() as server:
        send_request(Request(TASK + history))
    assert server.requests[0]["messages"][1:] == [
        {
            "role": "assistant",
            "tool_calls": [{"function": {"name": "close", "arguments": expected}}],
        },
        {"role": "tool", "content": "closed", "tool_name": "close"},
    ]


@pytest.mark.parametrize(
    ("server_message", "content"),
    [
        ("""error parsing tool call: raw='{"zone": 3]', err=invalid character""", '{"zone": 3]'),
        ("XML syntax error on line 1: unexpected EOF", ""),
    ],
)
def test_ollama_status_500_for_invalid_call_returns_malformed(server_message, content):
    with mock_ollama([RawResponse(500, {"error": server_message})]) as server:
        reply = send_request()
    assert (reply.finish, reply.content, len(server.requests)) == ("malformed", content, 1)


def test_ollama_string_arguments_returns_malformed_with_raw_message():
    with mock_ollama([MockReply(calls=[("irrigate", "zone 3")], tokens_out=9)]):
        reply = send_request()
    assert (reply.finish, reply.calls, reply.tokens_out) == ("malformed", [], 9)
    assert json.loads(reply.content)["tool_calls"][0]["function"]["arguments"] == "zone 3"


@pytest.mark.parametrize("name", ["qwen2.5:3b", "hf.co/Org/Model:Q4", "plain", "Plain:latest"])
def test_describe_model_name_with_slash_or_colon_finds_model(name):
    with mock_ollama(models=["qwen2.5:3b", "hf.co/Org/Model:Q4", "plain", "Plain"]):
        assert describe_model(name).digest == DIGEST


def test_describe_model_missing_model_suggests_pull_command():
    with mock_ollama(models=["qwen2.5:3b"]), pytest.raises(InputError, match=r"pull qwen2\.5$"):
        describe_model("qwen2.5")
