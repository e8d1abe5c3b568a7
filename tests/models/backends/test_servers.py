"""Behaviour that the Ollama and OpenAI backends share."""

import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate

import pytest

from ghnorth.errors import InputError, ServerError
from ghnorth.models.backends.servers import connect_model, describe_model, probe_servers
from ghnorth.models.interface import ModelInfo, Request, SamplingOptions
from support.mock_servers import DROP, HANG, MockReply, RawResponse, mock_ollama, mock_openai

TASK = Request([{"role": "user", "content": "Water the dry zones."}])
KEY = "key-0123456789abcdef"


class ServerCase:
    def __init__(self, mock, name, key_variable):
        self.mock, self.name, self.key_variable = mock, name, key_variable

    def create_backend(self, **sampling):
        return connect_model(ModelInfo(self.name, "", True), SamplingOptions(**sampling))


@pytest.fixture(params=["ollama", "openai"])
def api(request):
    if request.param == "ollama":
        return ServerCase(mock_ollama, "mock", "OLLAMA_API_KEY")
    return ServerCase(mock_openai, "openai/mock", "OPENAI_API_KEY")


def test_backend_reply_includes_calls_tokens_and_latency(api):
    calls = [("irrigate", {"zone": "3", "minutes": 10}), ("read_valves", {})]
    with api.mock([MockReply("Watering.", calls, thinking="Dry.", tokens_in=31, tokens_out=7)]):
        reply = api.create_backend()(TASK)
    assert [(call["name"], call["arguments"]) for call in reply.calls] == calls
    assert len({call["id"] for call in reply.calls}) == 2
    assert (reply.content, reply.thinking, reply.finish) == ("Watering.", "Dry.", "stop")
    assert (reply.tokens_in, reply.tokens_out, reply.wire) == (31, 7, None)
    assert reply.latency_s > 0


def test_backend_call_in_content_is_not_parsed(api):
    text = '{"name": "irrigate", "arguments": {"zone": 3, "minutes": 10}}'
    with api.mock([text]):
        reply = api.create_backend()(TASK)
    assert (reply.content, reply.calls) == (text, [])


def test_backend_truncated_reply_finishes_with_length(api):
    with api.mock([MockReply("I will", finish="length")]):
        assert api.create_backend()(TASK).finish == "length"


def test_backend_lone_surrogate_is_replaced_and_can_be_resent(api):
    with api.mock(["half an emoji \ud83c"]):
        backend = api.create_backend()
        echoed = Request([{"role": "assistant", "content": backend(TASK).content}])
        assert backend(echoed).content == "half an emoji ?"


@pytest.mark.parametrize(
    "server_message",
    [
        "the input length exceeds the context length",
        "This model's maximum context length is 4096 tokens.",
        "the request exceeds the available context size",
        "The input token count (9000) exceeds the maximum number of tokens allowed (8192).",
    ],
)
def test_backend_context_length_error_returns_context_full(api, server_message):
    with api.mock([RawResponse(400, {"error": server_message})]):
        assert api.create_backend()(TASK).finish == "context_full"


def test_backend_busy_server_retries_with_exponential_backoff(api, waits_s):
    with api.mock(
        [RawResponse(503, "busy"), RawResponse(429), RawResponse(502, "<html>"), "Done."]
    ):
        assert api.create_backend()(TASK).content == "Done."
    assert waits_s == [1, 2, 4]


@pytest.mark.parametrize(
    ("header", "wait_s"), [("7", 7), ("86400", 60), ("-1", 0), ("nan", 0), ("soon", 1)]
)
def test_backend_retry_after_seconds_sets_clamped_backoff(api, waits_s, header, wait_s):
    with api.mock([RawResponse(429, headers={"Retry-After": header}), "Done."]):
        api.create_backend()(TASK)
    assert waits_s == [wait_s]


def test_backend_retry_after_date_sets_backoff(api, waits_s):
    date = formatdate(time.time() + 40, usegmt=True)
    with api.mock([RawResponse(503, headers={"Retry-After": date}), "Done."]):
        api.create_backend()(TASK)
    assert 20 < waits_s[0] <= 40


@pytest.mark.parametrize(
    ("response", "expected_attempts"),
    [
        (RawResponse(503, "busy"), 7),
        (RawResponse(500, ["not", "an", "object"]), 7),
        (DROP, 3),
        (RawResponse(200, "<html>Sign in to the network</html>"), 3),
        (RawResponse(200, {"error": "upstream failed"}), 3),
        (RawResponse(200, []), 3),
        (RawResponse(400, {"error": "bad option"}), 1),
    ],
)
def test_backend_persistent_failure_raises_after_max_attempts(api, response, expected_attempts):
    with api.mock([response]) as server, pytest.raises(ServerError, match="same command again"):
        api.create_backend()(TASK)
    assert len(server.requests) == expected_attempts


def test_backend_timeout_raises_without_retry(api, waits_s):
    with api.mock([HANG]), pytest.raises(ServerError, match=r"within 0\.2 s"):
        api.create_backend(timeout_s=0.2)(TASK)
    assert waits_s == []


def test_backend_unreachable_server_raises_server_error(api):
    with pytest.raises(ServerError, match="cannot be reached"):
        api.create_backend()(TASK)


def test_backend_shared_by_threads_returns_matching_replies(api):
    with api.mock(lambda body: body["messages"][0]["content"]), ThreadPoolExecutor(4) as pool:
        tasks = [Request([{"role": "user", "content": f"task {n}"}]) for n in range(12)]
        replies = [reply.content for reply in pool.map(api.create_backend(), tasks)]
    assert replies == [f"task {n}" for n in range(12)]


def test_backend_key_in_reply_is_masked(api):
    with api.mock([MockReply(KEY, [("send_message", {KEY: [KEY]})], thinking=KEY)]):
        os.environ[api.key_variable] = KEY
        assert KEY not in repr(api.create_backend()(TASK))


def test_backend_placeholder_key_in_reply_is_not_masked(api):
    with api.mock(["Water none of them."]):
        os.environ[api.key_variable] = "none"
        assert api.create_backend()(TASK).content == "Water none of them."


@pytest.mark.parametrize("status", [200, 400, 401, 500])
def test_backend_key_in_error_is_masked(api, status):
    with api.mock([RawResponse(status, {"error": f"{'.' * 280} {KEY}"})]):
        os.environ[api.key_variable] = KEY
        with pytest.raises(ServerError) as exc_info:
            api.create_backend()(TASK)
    assert KEY[:8] not in str(exc_info.value)


@pytest.mark.parametrize(
    "path", ["/home/ada/.ollama/blobs/sha256-1", r"C:\Users\Lady ada\m.gguf", "~/ada/m.gguf"]
)
def test_backend_file_path_in_error_is_masked(api, path):
    error_response = RawResponse(500, {"error": f"unable to load model: {path} is damaged"})
    with (
        api.mock([error_response]),
        pytest.raises(ServerError, match=r"\[path\] is damaged") as exc_info,
    ):
        api.create_backend()(TASK)
    assert "ada" not in str(exc_info.value)


@pytest.mark.parametrize("native_tools", [True, False])
def test_describe_model_available_model_reports_tool_support(api, native_tools):
    with api.mock(native_tools=native_tools):
        info = describe_model(api.name)
    assert (info.name, info.native_tools) == (api.name, native_tools)


def test_describe_model_unreachable_server_raises_without_retry(api, waits_s):
    with pytest.raises(InputError, match=r"cannot be reached.*(ollama serve|OPENAI_BASE_URL)"):
        describe_model(api.name)
    assert waits_s == []


def test_describe_model_invalid_address_raises_input_error(api):
    os.environ["OLLAMA_HOST"] = os.environ["OPENAI_BASE_URL"] = "http://127.0.0.1:port"
    with pytest.raises(InputError, match="address"):
        describe_model(api.name)


@pytest.mark.parametrize("name", ["", " ", "openai/", "gemini/"])
def test_describe_model_empty_name_raises_input_error(name):
    with pytest.raises(InputError, match=r"model name '.*' is empty"):
        describe_model(name)


def test_probe_servers_unconfigured_server_is_omitted():
    del os.environ["GEMINI_BASE_URL"]
    with mock_ollama(models=["a", "b:3b"]):
        ollama, openai = probe_servers()
    assert (ollama.server, ollama.error_message) == ("ollama", "")
    assert [model.name for model in ollama.models] == ["a:latest", "b:3b"]
    assert (openai.server, openai.models) == ("openai", [])
    assert "cannot be reached" in openai.error_message


def test_servers_module_import_loads_no_client_library():
    code = "import sys, ghnorth.models.backends.servers\n"
    code += "assert not {'ollama', 'openai'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
