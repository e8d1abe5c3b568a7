"""Server behaviour from public bug reports, reproduced on loopback mocks."""

import json

import pytest

from ghnorth.errors import InputError, ServerError
from ghnorth.messages import system, user
from ghnorth.models.backends.model_names import is_same_model
from ghnorth.models.backends.servers import connect_model, describe_model, probe_servers
from ghnorth.models.interface import ModelInfo, Request, SamplingOptions
from support.mock_servers import MockReply, RawResponse, mock_ollama, mock_openai
from support.runs import run_controller

MOCKS = {"mock": mock_ollama, "openai/mock": mock_openai}
MESSAGES = [system("You water a greenhouse."), user("It is morning.")]
SCHEMA = {"type": "object", "properties": {"answer": {"type": "string"}}}
ANSWER = '{"answer":"Done."}'
TOOL = {"name": "read_valves", "description": "Read.", "parameters": {"type": "object"}}


def create_backend(name="openai/mock", **sampling):
    return connect_model(ModelInfo(name, "", True), SamplingOptions(**sampling))


def send_request(name="openai/mock", tools=(), json_schema=None, **sampling):
    return create_backend(name, **sampling)(Request(MESSAGES, tools, json_schema))


def override_route(server, path, respond):
    """Handle every request for `path`, including the pre-run check, with `respond(body)`."""
    default_route = server.route_request

    def route_request(request_path, body, headers):
        if request_path != path:
            return default_route(request_path, body, headers)
        response = respond(body)
        return (
            RawResponse(200, server.serialize_reply(response, 0))
            if isinstance(response, MockReply)
            else response
        )

    server.route_request = route_request


def get_reply_limit(body):
    return body.get("max_tokens") or body["options"]["num_predict"]


@pytest.mark.parametrize(
    ("requested", "served", "expected"),
    [
        ("gpt-4o", "gpt-4o-2024-08-06", True),
        ("gpt-4", "gpt-4-0613", True),
        ("claude-3.5-sonnet", "anthropic/claude-3-5-sonnet-20241022", True),
        ("mistral-small-latest", "mistral-small-2506", True),
        ("gemini-2.0-flash", "models/gemini-2.0-flash-001", True),
        ("qwen/qwen3-8b:free", "qwen/qwen3-8b", True),
        ("qwen3-8b", "C:\\models\\Qwen3-8B.gguf", True),
        ("qwen3-8b", "qwen3-8b@q4_k_m", True),
        ("gpt-oss:120b-cloud", "gpt-oss:120b", True),
        ("granite3.3:2b", "granite3.3:2b", True),
        ("granite3.3:2b", "granite3.3:8b", False),
        ("gpt-4o", "gpt-4o-mini-2024-07-18", False),
        ("gpt-4", "gpt-4.1", False),
        ("gpt-4o-2024-05-13", "gpt-4o-2024-08-06", False),
        ("qwen3-8b@q8_0", "qwen3-8b@q4_k_m", False),
    ],
)
def test_is_same_model_name_pair_ignores_only_versions(requested, served, expected):
    assert is_same_model(requested, served) == expected


@pytest.mark.parametrize("name", MOCKS)
def test_run_model_swapped_midway_raises_server_error(name):
    replies = [
        MockReply('{"read_valves":{}}', model="mock"),
        MockReply(ANSWER, model="/home/ada/other"),
    ]
    with MOCKS[name](replies), pytest.raises(ServerError, match="model 'other', not 'mock'"):
        run_controller("agent", model=name, days=1)


def test_describe_model_other_model_loaded_raises_unless_declared_as_alias():
    with mock_openai() as server:
        override_route(server, "/v1/chat/completions", lambda _: MockReply(ANSWER, model="other"))
        with pytest.raises(InputError, match=r"'other', not 'mock'.*openai/mock=MODEL"):
            describe_model("openai/mock")
        assert describe_model("openai/mock=other").name == "openai/mock=other"


def test_run_declared_alias_sends_alias_and_accepts_model():
    with mock_openai([MockReply(ANSWER, model="other-2026-01-01")]) as server:
        metrics, _ = run_controller("agent:model=openai/mock=other", days=1)
    assert (server.requests[0]["model"], metrics["rounds_unfinished"]) == ("mock", 0)


def test_backend_json_in_reasoning_content_moves_schema_to_prompt():
    def respond(body):
        return MockReply(thinking=ANSWER) if "response_format" in body else ANSWER

    with mock_openai(respond) as server:
        backend = create_backend()
        completions = [backend(Request(MESSAGES, json_schema=SCHEMA)) for _ in range(2)]
    assert [completion.content for completion in completions] == [ANSWER, ANSWER]
    assert len(server.requests) == 3
    assert json.dumps(SCHEMA) in server.requests[-1]["messages"][0]["content"]


@pytest.mark.parametrize("name", MOCKS)
def test_backend_json_always_in_thinking_raises_server_error(name):
    with MOCKS[name]([MockReply(thinking=ANSWER)]), pytest.raises(ServerError, match="as thinking"):
        send_request(name, json_schema=SCHEMA)


@pytest.mark.parametrize(
    ("name", "truncated_reply"),
    [
        ("mock", MockReply(thinking="Hmm", finish="length")),
        ("openai/mock", MockReply(thinking="Hmm", finish="length")),
        ("openai/mock", MockReply("<think>Let me look at each zone", finish="length")),
        ("openai/mock", MockReply(finish="length", tokens_out=1024)),
        ("openai/mock", MockReply('{"irrigate":{"1', finish="length", tokens_out=1024)),
        (
            "openai/mock",
            RawResponse(400, {"error": "max_tokens or model output limit was reached."}),
        ),
    ],
)
def test_run_thinking_exceeds_default_limit_doubles_limit(name, truncated_reply):
    def respond(body):
        if get_reply_limit(body) < 25_000:
            return truncated_reply
        return ANSWER if len(body["messages"]) > 2 else '{"irrigate":{"3":10}}'

    with MOCKS[name](respond) as server:
        metrics, _ = run_controller("agent", model=name, days=1)
    assert (metrics["turns"], metrics["unreadable_replies"], metrics["tool_calls"]) == (2, 0, 1)
    limits = [get_reply_limit(body) for body in server.requests]
    assert limits == [1024, 2048, 4096, 8192, 16384, 32768, 32768]


@pytest.mark.parametrize(
    "last_response",
    [
        MockReply(thinking="Hmm", finish="length"),
        RawResponse(400, {"error": "This model's maximum context length is 2048 tokens."}),
    ],
)
def test_backend_thinking_never_fits_raises_server_error(last_response):
    replies = [MockReply(thinking="Hmm", finish="length"), last_response]
    with mock_openai(replies), pytest.raises(ServerError, match=r"not scored.*reply_tokens"):
        send_request()


@pytest.mark.parametrize(
    ("name", "reply", "reply_tokens"),
    [
        ("openai/mock", MockReply(thinking="Hmm", finish="length"), 500),
        ("openai/mock", MockReply("and so on " * 200, finish="length", tokens_out=1024), 1024),
        ("mock", MockReply(finish="length", tokens_out=1024), 1024),
    ],
)
def test_backend_chosen_limit_or_no_thinking_sends_one_request(name, reply, reply_tokens):
    with MOCKS[name]([reply]) as server:
        assert send_request(name, reply_tokens=reply_tokens).finish == "length"
    assert len(server.requests) == 1


def require_no_reasoning(body):
    if "tools" not in body or body.get("reasoning_effort") == "none":
        return MockReply(ANSWER)
    message = (
        "Function tools with reasoning_effort are not supported for mock in /v1/chat/completions. "
        "To use function tools, use /v1/responses or set reasoning_effort to 'none'."
    )
    return RawResponse(400, {"error": {"message": message, "code": None}})


def test_backend_tools_require_no_reasoning_adapts_unless_level_chosen():
    with mock_openai() as server:
        override_route(server, "/v1/chat/completions", require_no_reasoning)
        assert describe_model("openai/mock").native_tools
        assert send_request(tools=[TOOL]).adaptations == ["no thinking with tools"]
        with pytest.raises(ServerError, match="reasoning_effort to 'none'"):
            send_request(tools=[TOOL], think="high")


@pytest.mark.parametrize(
    ("name", "field", "expected"),
    [("mock", "think", False), ("openai/mock", "reasoning_effort", "none")],
)
def test_run_think_none_disables_thinking(name, field, expected):
    with MOCKS[name]([ANSWER]) as server:
        run_controller("agent:think=none", model=name, days=1)
    assert server.requests[0][field] == expected


def wrap_in_metadata(status, message):
    raw = json.dumps({"error": {"message": message}})
    return {"message": "Provider returned error", "code": status, "metadata": {"raw": raw}}


RELAYS = {
    "metadata": lambda status, message: RawResponse(
        status, {"error": wrap_in_metadata(status, message)}
    ),
    "200": lambda status, message: RawResponse(
        200, {"error": {"message": message, "code": status}}
    ),
    "200 without a code": lambda _, message: RawResponse(200, {"error": {"message": message}}),
    "200 with metadata": lambda status, message: RawResponse(
        200,
        {
            "choices": [{"message": {"content": None}, "finish_reason": "stop"}],
            "error": wrap_in_metadata(status, message),
        },
    ),
    "200 in a choice": lambda status, message: RawResponse(
        200, {"choices": [{"error": wrap_in_metadata(status, message)}]}
    ),
}


@pytest.mark.parametrize("relay", RELAYS.values(), ids=RELAYS)
def test_backend_relayed_error_is_handled_like_direct_error(relay, waits_s):
    replies = [relay(429, "Slow down."), relay(400, "Unknown field: seed"), ANSWER]
    with mock_openai([*replies, relay(400, "The maximum context length is 4096 tokens.")]):
        assert (send_request().adaptations, waits_s) == (["no seed"], [1])
        assert send_request().finish == "context_full"


def test_backend_rate_limit_inside_200_is_retried_as_rate_limit():
    error = {"message": "Provider returned error", "code": 429, "metadata": {"raw": "code: 1015"}}
    with (
        mock_openai([RawResponse(200, {"error": error})]) as server,
        pytest.raises(ServerError, match=r"returned status 429 \(code: 1015\)"),
    ):
        send_request()
    assert len(server.requests) == 7


@pytest.mark.parametrize(
    ("listing", "expected_names"),
    [
        (RawResponse(200, [{"id": "mock"}]), ["openai/mock"]),
        (RawResponse(200, {"models": [{"name": "mock"}]}), ["openai/mock"]),
        (RawResponse(403, {"error": "Missing scopes: api.model.read"}), []),
        (RawResponse(401, {"error": "Missing scopes: api.model.read"}), []),
        (RawResponse(500, "Internal error"), []),
        (RawResponse(200, "<html>"), []),
    ],
)
def test_describe_model_unusual_model_list_succeeds_if_chat_works(listing, expected_names):
    with mock_openai() as server:
        override_route(server, "/v1/models", lambda _: listing)
        assert describe_model("openai/mock").native_tools
        assert [model.name for model in probe_servers()[1].models] == expected_names


@pytest.mark.parametrize(
    "response", [RawResponse(401, {"error": "Bad key"}), RawResponse(200, "<html>")]
)
def test_describe_model_list_and_chat_both_fail_raises_input_error(response):
    with mock_openai() as server:
        server.route_request = lambda *_: response
        with pytest.raises(InputError, match="OPENAI_API_KEY"):
            describe_model("openai/mock")


@pytest.mark.parametrize("content", ["{" + "<fim_prefix>" * 31, '{"irrigate":' + "\n " * 31])
@pytest.mark.parametrize("name", MOCKS)
def test_backend_generation_aborted_for_repetition_returns_malformed(name, content):
    message = {"role": "assistant", "content": content}
    body = {"message": message, "done": False}
    if name != "mock":
        body = {"choices": [{"message": message, "finish_reason": None}]}
    with MOCKS[name]([RawResponse(200, body)]) as server:
        completion = send_request(name)
    assert (completion.finish, completion.content) == ("malformed", content)
    assert len(server.requests) == 1


@pytest.mark.parametrize("uses_reference", [False, True])
def test_ollama_nested_tool_arguments_are_not_stripped(uses_reference):
    window = {"type": "object", "properties": {"hour": {"type": "integer"}}, "required": ["hour"]}
    limit = {"anyOf": [{"type": "number"}, {"type": "null"}]}
    expected = {"type": "object", "properties": {"window": window, "limit": limit}}
    with_reference = {
        "type": "object",
        "properties": {"window": {"$ref": "#/$defs/Window"}, "limit": limit},
        "$defs": {"Window": window},
    }
    parameters = with_reference if uses_reference else expected
    with mock_ollama() as server:
        send_request("mock", [TOOL | {"parameters": parameters}])
    assert server.requests[0]["tools"][0]["function"]["parameters"] == expected
