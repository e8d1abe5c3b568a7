"""Loopback mocks of the Ollama and OpenAI HTTP APIs.

    reply = MockReply(calls=[("irrigate", {"zone": 3, "minutes": 10})])
    with mock_ollama([reply, "Done."]) as server:
        ...  # use the model "mock"
    assert server.requests[1]["messages"][-1]["role"] == "tool"

A mock sets the environment variables for its address, so subprocesses use it too. `responses` is a
list, whose last item repeats, or a function of the request body. A response is a string, a
MockReply, a RawResponse, HANG or DROP.
"""

import json
import os
import socket
import threading
from contextlib import contextmanager
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest.mock import patch

HANG = object()  # send no response until the mock closes
DROP = object()  # close the connection without a response
DIGEST = "d1" * 32


@dataclass
class MockReply:
    """A model reply, serialized for either API. `calls` holds (name, arguments) pairs."""

    content: str = ""
    calls: list = field(default_factory=list)
    finish: str = "stop"
    thinking: str = ""
    tokens_in: int = 100
    tokens_out: int = 10
    model: str | None = None  # the name that the response reports


@dataclass
class RawResponse:
    """A literal HTTP response. A body that is not a string is sent as JSON."""

    status: int
    body: object = ""
    headers: dict = field(default_factory=dict)


class MockServer(ThreadingHTTPServer):
    """Records the body and the headers of each chat request in `requests` and `headers`."""

    def __init__(self, responses, models, native_tools):
        super().__init__(("127.0.0.1", 0), Handler)
        self.responses, self.models, self.native_tools = responses, models, native_tools
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.headers = [], []
        self.shutdown_event, self.lock = threading.Event(), threading.Lock()

    def get_response(self, body, headers):
        with self.lock:
            turn_index = len(self.requests)
            self.requests.append(body)
            self.headers.append({name.lower(): value for name, value in headers.items()})
        if callable(self.responses):
            response = self.responses(body)
        else:
            response = self.responses[min(turn_index, len(self.responses) - 1)]
        response = MockReply(response) if isinstance(response, str) else response
        return (
            RawResponse(200, self.serialize_reply(response, turn_index))
            if isinstance(response, MockReply)
            else response
        )

    def validate_request(self, body):
        if {body["model"], body["model"].removesuffix(":latest")}.isdisjoint(self.models):
            return self.build_error(404, f"model '{body['model']}' not found")
        if body.get("tools") and not self.native_tools:
            return self.build_error(400, f"{body['model']} does not support tools")
        return None


class MockOllama(MockServer):
    family = "llama"

    def route_request(self, path, body, headers):
        match path:
            case "/api/tags":
                names = [name if ":" in name else f"{name}:latest" for name in self.models]
                return RawResponse(
                    200, {"models": [{"model": name, "digest": DIGEST} for name in names]}
                )
            case "/api/show":
                capabilities = ["completion", "tools"] if self.native_tools else ["completion"]
                details = {"model_info": {}, "capabilities": capabilities}
                details["details"] = {"family": self.family}
                return self.validate_request(body) or RawResponse(200, details)
            case "/api/chat":
                return self.validate_request(body) or self.get_response(body, headers)
        return RawResponse(404, "404 page not found")

    def build_error(self, status, text):
        return RawResponse(status, {"error": text})

    def serialize_reply(self, reply, turn_index):
        message = {"role": "assistant", "content": reply.content, "thinking": reply.thinking}
        if reply.calls:
            message["tool_calls"] = [
                {"function": {"name": name, "arguments": arguments}}
                for name, arguments in reply.calls
            ]
        return {
            "model": reply.model,
            "message": message,
            "done": True,
            "done_reason": reply.finish,
            "prompt_eval_count": reply.tokens_in,
            "eval_count": reply.tokens_out,
        }


class MockOpenAI(MockServer):
    def route_request(self, path, body, headers):
        match path, body:
            case "/v1/models", _:
                return RawResponse(200, {"data": [{"id": name} for name in self.models]})
            case "/v1/chat/completions", {"tools": [{"function": {"name": "ping"}}]}:
                # The pre-run check consumes no response, and is not recorded.
                return self.validate_request(body) or RawResponse(
                    200, self.serialize_reply(MockReply("OK"), 0)
                )
            case "/v1/chat/completions", _:
                return self.validate_request(body) or self.get_response(body, headers)
        return RawResponse(404, "404 page not found")

    def build_error(self, status, text):
        return RawResponse(status, {"error": {"message": text}})

    def serialize_reply(self, reply, turn_index):
        message = {"role": "assistant", "content": reply.content or None}
        if reply.thinking:
            message["reasoning_content"] = reply.thinking
        for index, (name, arguments) in enumerate(reply.calls):
            serialized = arguments if isinstance(arguments, str) else json.dumps(arguments)
            function = {"name": name, "arguments": serialized}
            call = {"id": f"id-{turn_index}-{index}", "type": "function", "function": function}
            message.setdefault("tool_calls", []).append(call)
        return {
            "model": reply.model,
            "choices": [{"index": 0, "message": message, "finish_reason": reply.finish}],
            "usage": {"prompt_tokens": reply.tokens_in, "completion_tokens": reply.tokens_out},
        }


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request_body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        response = self.server.route_request(
            self.path, json.loads(request_body or "{}"), self.headers
        )
        if response is HANG:
            self.server.shutdown_event.wait()
        elif response is not DROP:
            body = (
                response.body if isinstance(response.body, str) else json.dumps(response.body)
            ).encode()
            headers = {"Content-Type": "application/json", "Content-Length": len(body)}
            self.send_response(response.status)
            for name, value in (headers | response.headers).items():
                self.send_header(name, str(value))
            self.end_headers()
            self.wfile.write(body)

    do_GET = do_POST

    def log_message(self, *_):
        pass


@contextmanager
def _run_server(server, environment):
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    with server, patch.dict(os.environ, environment):
        try:
            yield server
        finally:
            server.shutdown_event.set()
            server.shutdown()


def mock_ollama(responses=("OK",), *, models=("mock",), native_tools=True):
    """Serve a mock Ollama at OLLAMA_HOST, with the model `mock`."""
    server = MockOllama(responses, models, native_tools)
    return _run_server(server, {"OLLAMA_HOST": server.url, "OLLAMA_API_KEY": ""})


def mock_openai(responses=("OK",), *, models=("mock",), native_tools=True, prefix="openai", key=""):
    """Serve a mock OpenAI-compatible API, with the model `{prefix}/mock`."""
    server = MockOpenAI(responses, models, native_tools)
    variable_prefix = prefix.upper()
    return _run_server(
        server,
        {f"{variable_prefix}_BASE_URL": f"{server.url}/v1", f"{variable_prefix}_API_KEY": key},
    )


@contextmanager
def mock_unreachable_servers():
    """Point every server variable at a bound loopback port that refuses connections."""
    with socket.socket() as bound_socket:
        bound_socket.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{bound_socket.getsockname()[1]}"
        variables = ["OLLAMA_HOST", "OPENAI_BASE_URL", "GEMINI_BASE_URL"]
        with patch.dict(os.environ, dict.fromkeys(variables, url)):
            yield url


@contextmanager
def skip_backoff():
    """Skip the retry backoff in this process, and yield the list of skipped waits in seconds."""
    waits_s = []
    with patch("ghnorth.models.backends.retries.sleep", waits_s.append):
        yield waits_s


def irrigate_zone_three(minutes):
    """Return a response function for any protocol: one `irrigate` call, then a final answer."""

    def respond(body):
        has_replied = any(message["role"] == "assistant" for message in body["messages"])
        return (
            "Done."
            if has_replied
            else MockReply(calls=[("irrigate", {"zone": 3, "minutes": minutes})])
        )

    return respond
