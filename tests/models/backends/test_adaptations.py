"""A request that a server rejects is adapted, and the adaptation is reused for later requests."""

import json
import re
from itertools import pairwise

import pytest

from ghnorth.errors import ServerError
from ghnorth.messages import system, tool_result, user
from ghnorth.models.backends.servers import connect_model, describe_model
from ghnorth.models.interface import Request, SamplingOptions
from support.mock_servers import RawResponse, mock_ollama, mock_openai

CALL = {"name": "read_valves", "arguments": {}, "id": "call_0"}
MESSAGES = [
    system("You water a greenhouse."),
    user("It is morning."),
    {"role": "assistant", "content": "", "calls": [CALL], "thinking": "Look first."},
    tool_result(CALL, "All shut."),
    {"role": "assistant", "content": "", "calls": [CALL]},
    tool_result(CALL, "Still shut."),
    user("You made these calls before."),
]
SCHEMA = {"type": "object", "properties": {"why": {}, "calls": {}, "answer": {}}}
REQUEST = Request(MESSAGES, json_schema=SCHEMA)


def get_roles(body):
    return [message["role"] for message in body["messages"]]


def get_assistant_messages(body):
    return [message for message in body["messages"] if message["role"] == "assistant"]


def get_tool_calls(body):
    return [call for message in get_assistant_messages(body) for call in message["tool_calls"]]


def has_invalid_ids(body):
    ids = [call["id"] for call in get_tool_calls(body)]
    result_ids = [m["tool_call_id"] for m in body["messages"] if m["role"] == "tool"]
    return ids != result_ids or not all(re.fullmatch("[a-zA-Z0-9]{9}", call_id) for call_id in ids)


def reject_if(status, message, predicate):
    return lambda body: (
        RawResponse(status, {"error": {"message": message}}) if predicate(body) else "Done."
    )


REJECTIONS = {
    "default temperature": reject_if(
        400,
        "Unsupported value: 'temperature' does not support 0 with this model.",
        lambda body: "temperature" in body,
    ),
    "seed": reject_if(
        422,
        {"detail": [{"type": "extra_forbidden", "loc": ["body", "seed"]}]},
        lambda body: "seed" in body,
    ),
    "thinking missing": reject_if(
        400,
        "The `reasoning_content` in the thinking mode must be passed back to the API.",
        lambda body: (
            [m.get("reasoning_content") for m in get_assistant_messages(body)]
            != ["Look first.", ""]
        ),
    ),
    "reasoning_content": reject_if(
        400,
        "'messages.2' : property 'reasoning_content' is unsupported",
        lambda body: "reasoning_content" in get_assistant_messages(body)[0],
    ),
    "reasoning": reject_if(
        400,
        "'messages.2' : property 'reasoning' is unsupported, did you mean 'role'?",
        lambda body: "reasoning" in get_assistant_messages(body)[0],
    ),
    "signature": reject_if(
        400,
        "Function call is missing a thought_signature in functionCall parts.",
        lambda body: any("extra_content" not in call for call in get_tool_calls(body)),
    ),
    "call ids": reject_if(
        400,
        "Tool call id was call_0 but must be a-z, A-Z, 0-9, with a length of 9.",
        has_invalid_ids,
    ),
    "json_schema": reject_if(
        400,
        "This response_format type is unavailable now",
        lambda body: body.get("response_format") != {"type": "json_object"},
    ),
    "any format": reject_if(
        400, "JSON mode is not enabled for this model", lambda body: "response_format" in body
    ),
    "user after tool": reject_if(
        400,
        "Unexpected role 'user' after role 'tool'",
        lambda body: ("tool", "user") in pairwise(get_roles(body)),
    ),
    "template": reject_if(
        500,
        "Conversation roles must alternate user/assistant/user/assistant/...",
        lambda body: "system" in get_roles(body),
    ),
    "system": reject_if(
        400, "Developer instruction is not enabled", lambda body: "system" in get_roles(body)
    ),
}


def create_backend(name="openai/mock", **sampling):
    return connect_model(describe_model(name), SamplingOptions(**sampling))


@pytest.mark.parametrize("rejection", REJECTIONS)
def test_backend_rejected_request_adapts_once_and_keeps_content(rejection, waits_s):
    with mock_openai(REJECTIONS[rejection]) as server:
        send_request = create_backend()
        reply = send_request(REQUEST)
        attempt_count = len(server.requests)
        send_request(REQUEST)
    assert (reply.content, len(server.requests), waits_s) == ("Done.", attempt_count + 1, [])
    assert len(reply.adaptations) == attempt_count - 1 > 0
    sent = server.requests[-1]
    prompt_text = "".join(message["content"] for message in sent["messages"])
    assert all(message["content"] in prompt_text for message in MESSAGES)
    assert json.dumps(SCHEMA) in prompt_text + json.dumps(sent.get("response_format"))


def test_backend_several_rejections_combines_adaptations():
    def respond(body):
        checks = [
            REJECTIONS[name] for name in ("seed", "call ids", "user after tool", "any format")
        ]
        return next((a for check in checks if (a := check(body)) != "Done."), "Done.")

    with mock_openai(respond):
        assert create_backend()(REQUEST).content == "Done."


def test_backend_adaptations_exhausted_raises_server_error():
    respond = reject_if(400, "bad response_format", lambda _: True)
    with mock_openai(respond) as server, pytest.raises(ServerError, match="bad response_format"):
        create_backend()(REQUEST)
    assert len(server.requests) == 3


def test_backend_explicit_temperature_rejected_raises_server_error():
    with mock_openai(REJECTIONS["default temperature"]), pytest.raises(ServerError, match="temper"):
        create_backend(temperature=0.5)(REQUEST)


def test_backend_json_schema_keeps_key_order():
    with mock_ollama() as ollama, mock_openai() as openai:
        create_backend("mock")(REQUEST)
        assert create_backend()(REQUEST).adaptations == []
    sent = ollama.requests[0]["format"], openai.requests[0]["response_format"]["json_schema"]
    assert json.dumps(SCHEMA) == json.dumps(sent[0]) == json.dumps(sent[1]["schema"])
