"""Backend tests against a real Ollama server with `smol`. `source .ci/ollama` provides one."""

import json
import os

import ollama
import pytest

from ghnorth.errors import InputError, ServerError
from ghnorth.models.backends.servers import connect_model, describe_model
from ghnorth.models.interface import Request, SamplingOptions

HOST = os.getenv("GHNORTH_TEST_OLLAMA")
pytestmark = pytest.mark.skipif(not HOST, reason="needs a real Ollama: set GHNORTH_TEST_OLLAMA")
parametrize_apis = pytest.mark.parametrize("name", ["smol", "openai/smol"])


@pytest.fixture(autouse=True)
def real_server(monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", HOST)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{HOST}/v1")


def build_messages(*contents):
    roles = ["user", "assistant"]
    return [{"role": roles[n % 2], "content": content} for n, content in enumerate(contents)]


def send_request(name, request, **sampling):
    return connect_model(describe_model(name), SamplingOptions(**{"reply_tokens": 24} | sampling))(
        request
    )


@parametrize_apis
def test_backend_short_question_answers_and_stops(name):
    reply = send_request(
        name, Request(build_messages("What is 1 + 1? Answer briefly.")), reply_tokens=100
    )
    assert (reply.finish, "2" in reply.content, "<|" in reply.content) == ("stop", True, False)
    assert reply.tokens_in > 0 and reply.tokens_out > 0


@parametrize_apis
def test_backend_reply_limit_reached_finishes_with_length(name):
    reply = send_request(name, Request(build_messages("Tell a long story.")), reply_tokens=3)
    assert (reply.finish, reply.tokens_out) == ("length", 3)


@parametrize_apis
def test_backend_json_schema_constrains_reply(name):
    zone = {"type": "integer", "enum": [4, 5]}
    schema = {"type": "object", "properties": {"zone": zone}, "required": ["zone"]}
    reply = send_request(name, Request(build_messages("Pick a zone, in JSON."), json_schema=schema))
    assert json.loads(reply.content)["zone"] in (4, 5)


@parametrize_apis
def test_describe_model_small_model_has_no_native_tools(name):
    assert not describe_model(name).native_tools


@parametrize_apis
def test_describe_model_missing_model_raises_input_error(name):
    with pytest.raises(InputError, match=r"ollama pull smoll|'openai/smol:latest'"):
        describe_model(f"{name}l")


@parametrize_apis
def test_backend_prompt_exceeds_context_returns_context_full(name):
    messages = build_messages("water " * 9000, "OK.", "Go on.")
    unguarded = ollama.Client(HOST, timeout=120).chat("smol", messages, options={"num_predict": 1})
    assert unguarded.prompt_eval_count < 100
    assert send_request(name, Request(messages), reply_tokens=1).finish == "context_full"


def test_truncation_check_prompt_fits_reports_no_context_full(monkeypatch):
    monkeypatch.setattr("ghnorth.models.backends.openai._MAX_UNCHECKED_CHARACTERS", 0)
    reply = send_request(
        "openai/smol", Request(build_messages("Water zone 3.", "OK.", "Go on.")), reply_tokens=1
    )
    assert reply.finish != "context_full"


def test_backend_context_fills_during_reply_returns_context_full():
    request = Request(build_messages("water " * 235 + "Tell a long story."))
    reply = send_request("smol", request, context_tokens=256, reply_tokens=100)
    assert (reply.finish, reply.tokens_out > 0) == ("context_full", True)


def test_backend_thinking_unsupported_raises_server_error():
    with pytest.raises(ServerError, match="does not support thinking"):
        send_request("smol", Request(build_messages("Hello.")), think=True)
