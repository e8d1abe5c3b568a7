import os

import pytest

from ghnorth.errors import InputError, ServerError
from ghnorth.models.backends.servers import connect_model, describe_model
from ghnorth.models.interface import Request, SamplingOptions
from support.mock_servers import MockReply, RawResponse, mock_openai

TASK = [{"role": "user", "content": "Water the dry zones."}]


def send_request(messages=TASK, name="openai/mock"):
    return connect_model(describe_model(name), SamplingOptions(seed=4, reply_tokens=50))(
        Request(messages)
    )


def build_raw_response(finish_reason="stop", **message):
    return RawResponse(200, {"choices": [{"message": message, "finish_reason": finish_reason}]})


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ('{"zone": 3}', {"zone": 3}),
        ("", {}),
        ('{"zone": 3', '{"zone": 3'),
        ('{"minutes": NaN}', '{"minutes": NaN}'),
        pytest.param("[" * 5000, "[" * 5000, id="deep"),
        ({"zone": 3}, {"zone": 3}),
        (None, {}),
    ],
)
def test_openai_call_arguments_are_parsed_only_if_valid_json(arguments, expected):
    with mock_openai(
        [
            build_raw_response(
                tool_calls=[{"function": {"name": "irrigate", "arguments": arguments}}]
            )
        ]
    ):
        assert send_request().calls[0]["arguments"] == expected


def test_openai_tool_calls_reason_without_calls_returns_stop():
    with mock_openai([MockReply("Done.", finish="tool_calls")]):
        reply = send_request()
    assert (reply.calls, reply.finish) == ([], "stop")


def test_openai_empty_call_ids_generates_unique_deterministic_ids():
    call = {"id": "", "function": {"name": "read_valves", "arguments": "{}"}}
    with mock_openai([build_raw_response(tool_calls=[call, call])]):
        first, repeated, later = (
            send_request().calls,
            send_request().calls,
            send_request(TASK * 2).calls,
        )
    assert first == repeated
    assert len({call["id"] for call in first + later}) == 4


def test_openai_calls_without_ids_match_results_in_order():
    calls = [{"name": "a", "arguments": {"zone": 1}}, {"name": "b", "arguments": "{broken"}]
    results = [{"role": "tool", "content": "ok", "name": name} for name in "ab"]
    with mock_openai() as server:
        send_request([*TASK, {"role": "assistant", "content": "", "calls": calls}, *results])
    _, assistant, *sent_results = server.requests[0]["messages"]
    sent_calls = assistant["tool_calls"]
    assert [result["tool_call_id"] for result in sent_results] == [
        call["id"] for call in sent_calls
    ]
    assert [call["function"]["arguments"] for call in sent_calls] == ['{"zone": 1}', "{}"]


def test_openai_message_with_signature_is_resent_unchanged():
    call = {
        "id": "abc",
        "type": "function",
        "function": {"name": "read_valves", "arguments": "{ }"},
        "extra_content": {"google": {"thought_signature": "c2lnbmVk"}},
    }
    with mock_openai(
        [build_raw_response(role="assistant", tool_calls=[call])], prefix="gemini"
    ) as server:
        reply = send_request(name="gemini/mock")
        assistant_message = {
            "role": "assistant",
            "content": "",
            "calls": reply.calls,
            "wire": reply.wire,
        }
        send_request([*TASK, assistant_message], name="gemini/mock")
    assert server.requests[1]["messages"][1] == {"role": "assistant", "tool_calls": [call]}


@pytest.mark.parametrize(
    "response",
    [
        build_raw_response("function_call_filter: MALFORMED_FUNCTION_CALL"),
        build_raw_response(tool_calls=[{"function": {}}]),
    ],
)
def test_openai_invalid_call_returns_malformed(response):
    with mock_openai([response]):
        assert send_request().finish == "malformed"


def test_openai_content_parts_are_concatenated():
    with mock_openai(
        [build_raw_response(content=[{"type": "text", "text": "All "}, {"text": "done."}])]
    ):
        assert send_request().content == "All done."


def test_openai_max_tokens_rejected_sends_max_completion_tokens():
    error_response = RawResponse(
        400, {"error": {"message": "Use 'max_completion_tokens' instead."}}
    )
    with mock_openai(lambda body: error_response if "max_tokens" in body else "Done.") as server:
        assert send_request().content == "Done."
    assert server.requests[-1]["max_completion_tokens"] == 50


def test_openai_two_servers_each_get_only_their_key_and_fields(monkeypatch):
    monkeypatch.setenv("OPENAI_ORG_ID", "first-org")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Key: first-extra\nauthorization: Bearer first")
    with mock_openai(key="first") as openai, mock_openai(prefix="gemini", key="second") as gemini:
        send_request(name="openai/mock")
        send_request(name="gemini/mock")
        os.environ["GEMINI_API_KEY"] = ""
        send_request(name="gemini/mock")
    assert openai.headers[0]["authorization"] == "Bearer first"
    assert gemini.headers[0]["authorization"] == "Bearer second"
    assert "first" not in repr(gemini.headers)
    assert (openai.requests[0]["seed"], gemini.requests[0].get("seed")) == (4, None)


def test_openai_url_credentials_are_masked_in_error():
    def echo_credentials(_):
        return RawResponse(
            400, f"ada:p@ss, or p%40ss, sent as {server.headers[0]['authorization']}"
        )

    with mock_openai(echo_credentials) as server:
        os.environ["OPENAI_BASE_URL"] = f"{server.url}/v1".replace("//", "//ada:p%40ss@")
        with pytest.raises(ServerError) as exc_info:
            send_request()
    assert "([secret]:[secret], or [secret], sent as Basic [secret])" in str(exc_info.value)


def test_describe_model_non_ascii_key_raises_without_quoting_key():
    with mock_openai(key="“quoted-key”"), pytest.raises(InputError, match="valid key") as exc_info:
        describe_model("openai/mock")
    assert "quoted-key" not in str(exc_info.value)


@pytest.mark.parametrize("prefix", ["openai", "gemini"])
def test_describe_model_missing_key_raises_before_creating_client(prefix, monkeypatch):
    monkeypatch.setattr("openai.OpenAI", None)
    del os.environ[f"{prefix.upper()}_BASE_URL"]
    with pytest.raises(InputError, match=f"variable {prefix.upper()}_API_KEY"):
        describe_model(f"{prefix}/mock")


def test_describe_model_missing_model_suggests_similar_name():
    with mock_openai(models=["tools-3b"]), pytest.raises(InputError, match="'openai/tools-3b'"):
        describe_model("openai/tools-4b")
