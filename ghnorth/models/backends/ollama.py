"""Ollama's native API, through the `ollama` package."""

import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial
from typing import Any, Literal

import httpx
import ollama

from ghnorth.errors import InputError
from ghnorth.messages import Completion, Message, ToolCall, ToolSchema
from ghnorth.models.backends.addresses import is_local, read_env_variable
from ghnorth.models.backends.errors import (
    AttemptError,
    ModelMismatchError,
    ResponseError,
    ends_in_repetition,
)
from ghnorth.models.backends.model_names import is_same_model
from ghnorth.models.backends.retries import (
    CHECK_TIMEOUT_S,
    CONNECT_TIMEOUT_S,
    generate_call_id,
    sanitize_arguments,
    wrap_with_retries,
)
from ghnorth.models.interface import Backend, ModelInfo, Request, SamplingOptions
from ghnorth.models.schemas import has_nested_properties, inline_references

_OllamaThinkingLevel = bool | Literal["low", "medium", "high"]
_get_ssl_context = cache(
    httpx.create_ssl_context
)  # loading certificates is most of the cost of a client


class OllamaServer:
    """The server at OLLAMA_HOST."""

    title = "Ollama"

    def list_models(self) -> list[ModelInfo]:
        with _open_check_client() as client:
            models = client.list().models
            return [
                _fetch_model_info(client, model.model or "", model.digest or "") for model in models
            ]

    def describe_model(self, name: str) -> ModelInfo:
        with _open_check_client() as client:
            digests = {model.model or "": model.digest or "" for model in client.list().models}
            for installed_name, digest in digests.items():
                if _normalize_name(installed_name) == _normalize_name(name):
                    return _fetch_model_info(client, name, digest)
        installed = f" It has {', '.join(digests)}." if digests else ""
        raise InputError(f"Ollama has no model '{name}'.{installed} Run: ollama pull {name}")

    def create_backend(self, name: str, sampling: SamplingOptions) -> Backend:
        hint = "Check `ollama serve` and OLLAMA_HOST, then run the same command again."
        get_level = cache(partial(_resolve_thinking_level, name, sampling))
        return wrap_with_retries(
            partial(_send_chat_request, name, sampling, get_level), self.title, hint
        )


def _normalize_name(name: str) -> str:
    short_name = name.lower().removeprefix("registry.ollama.ai/").removeprefix("library/")
    return short_name.removesuffix(":latest")


def _fetch_model_info(client: ollama.Client, name: str, digest: str) -> ModelInfo:
    return ModelInfo(name, digest, native_tools="tools" in (client.show(name).capabilities or ()))


def _resolve_thinking_level(name: str, sampling: SamplingOptions) -> _OllamaThinkingLevel:
    """Return the thinking level. `false` becomes `low` for gpt-oss, which always thinks."""
    if sampling.think and sampling.think != "none":
        return sampling.think
    with _open_client(sampling.timeout_s) as client:
        details = client.show(name).details
    return "low" if details and details.family in ("gptoss", "gpt-oss") else False


def _send_chat_request(
    name: str,
    sampling: SamplingOptions,
    get_level: Callable[[], _OllamaThinkingLevel],
    request: Request,
) -> Completion:
    level = get_level()
    # Older servers default to a penalty of 1.1, which steers a reply away from any name that it
    # must copy from the prompt. Only the schema of a Pydantic reply type has a title.
    penalty = {"repeat_penalty": 1.0} if "title" in (request.json_schema or {}) else {}
    try:
        with _open_client(sampling.timeout_s, request.tools) as client:
            reply = client.chat(
                name,
                [_serialize_message(message) for message in request.messages],
                format=request.json_schema,
                think=level,
                options={
                    "temperature": sampling.temperature,
                    "seed": sampling.seed,
                    "num_predict": sampling.reply_tokens,
                    "num_ctx": sampling.context_tokens,
                    **penalty,
                },
            )
    except _InvalidMessageError as error:
        return error.completion
    if not is_same_model(name, reply.model):
        raise ModelMismatchError(name, reply.model or "", "Request the model that the server runs.")
    completion = _parse_completion(reply, len(request.messages), sampling.context_tokens)
    if not reply.done:
        if not ends_in_repetition(completion.content, completion.thinking):
            raise AttemptError.from_aborted_reply("done is false")
        completion.finish = "malformed"
    return completion


def _serialize_tool(tool: ToolSchema) -> dict[str, Any]:
    """Serialize `tool`. The client's own type strips nested arguments, and Ollama strips `$ref`."""
    if has_nested_properties(tool["parameters"]):
        function = tool | {"parameters": inline_references(tool["parameters"])}
        return {"type": "function", "function": function}
    flat_tool = ollama.Tool.model_validate({"type": "function", "function": tool})
    return flat_tool.model_dump(exclude_none=True)


def _serialize_message(message: Message) -> dict[str, Any]:
    return message.get("wire") or {
        "role": message["role"],
        "content": message["content"],
        "thinking": message.get("thinking"),
        "tool_calls": [
            {"function": {"name": call["name"], "arguments": sanitize_arguments(call)}}
            for call in message.get("calls", ())
        ],
        "tool_name": message.get("name"),
    }


def _parse_completion(
    reply: ollama.ChatResponse, message_index: int, context_tokens: int
) -> Completion:
    functions = [call.function for call in reply.message.tool_calls or ()]
    completion = Completion(
        content=reply.message.content or "",
        calls=[
            ToolCall(
                name=function.name,
                arguments=dict(function.arguments),
                id=generate_call_id(message_index, index),
            )
            for index, function in enumerate(functions)
        ],
        thinking=reply.message.thinking or "",
        tokens_in=reply.prompt_eval_count or None,
        tokens_out=reply.eval_count,
    )
    if reply.done_reason == "length":  # also reported when the context fills during generation
        is_full = (completion.tokens_in or 0) + (completion.tokens_out or 0) >= context_tokens
        completion.finish = "context_full" if is_full else "length"
    return completion


class _InvalidMessageError(Exception):
    """A chat reply whose message the client rejects, such as one with a string for arguments."""

    def __init__(self, reply: dict[str, Any]) -> None:
        self.completion = Completion(
            json.dumps(reply["message"]),
            finish="malformed",
            tokens_in=reply.get("prompt_eval_count") or None,
            tokens_out=reply.get("eval_count"),
        )


@contextmanager
def _open_check_client() -> Iterator[ollama.Client]:
    """Open a client for pre-run checks, and convert any AttemptError to an InputError."""
    try:
        with _open_client(CHECK_TIMEOUT_S) as client:
            yield client
    except AttemptError as error:
        location = "at OLLAMA_HOST" if read_env_variable("OLLAMA_HOST") else "on this machine"
        raise InputError(
            f"Ollama {location} {error}. Install it from https://ollama.com/download, or set "
            "OLLAMA_HOST to its address. To start it, run: ollama serve"
        ) from None


@contextmanager
def _open_client(timeout_s: float, tools: Sequence[ToolSchema] = ()) -> Iterator[ollama.Client]:
    """Open a client for one thread, and convert each of its errors to an AttemptError."""
    responses: list[httpx.Response] = []  # the client's errors omit the headers and the body
    host, key = read_env_variable("OLLAMA_HOST") or "127.0.0.1", read_env_variable("OLLAMA_API_KEY")
    serialized_tools = [_serialize_tool(tool) for tool in tools]
    try:
        client = ollama.Client(
            host,
            headers={"authorization": f"Bearer {key}"} if key else None,
            trust_env=not is_local(host),  # the environment's proxies
            timeout=httpx.Timeout(timeout_s, connect=min(timeout_s, CONNECT_TIMEOUT_S)),
            auth=partial(_disable_truncation, tools=serialized_tools),
            event_hooks={"response": [responses.append]},
            verify=_get_ssl_context(),
        )
    except (ValueError, httpx.InvalidURL):
        raise AttemptError("has no valid address, such as http://127.0.0.1:11434") from None
    try:
        with client:
            yield client
    except (httpx.ReadTimeout, httpx.WriteTimeout):
        raise AttemptError.from_timeout(timeout_s) from None
    except (ConnectionError, httpx.RequestError):
        raise AttemptError.from_connection_error() from None
    except (ollama.ResponseError, ValueError, TypeError, AttributeError):
        # The client raises the last three for a body that is not the expected JSON.
        if not responses:
            raise
        raise _build_response_error(responses[-1]) from None


def _build_response_error(response: httpx.Response) -> Exception:
    server_message = response.text
    with suppress(ValueError):
        match response.json():
            case {"message": dict(), "done": True} as reply if response.is_success:
                return _InvalidMessageError(reply)
            case {"error": str(error)}:
                server_message = error
    if response.is_success:
        return AttemptError.from_invalid_body(server_message)
    return ResponseError(
        response.status_code, server_message, response.headers.get("retry-after", "")
    )


def _disable_truncation(request: httpx.Request, tools: list[dict[str, Any]]) -> httpx.Request:
    """Make a full context an error: by default Ollama drops the oldest messages, even the task.

    The client's `chat` has neither field, and `auth` is httpx's public way to rebuild a request.
    `tools` are added here too, so that the client cannot strip them.
    """
    if not request.url.path.endswith("/api/chat"):
        return request
    return httpx.Request(
        request.method,
        request.url,
        headers={key: value for key, value in request.headers.items() if key != "content-length"},
        json=json.loads(request.content) | {"tools": tools, "truncate": False, "shift": False},
        extensions=request.extensions,  # these hold the timeout
    )
