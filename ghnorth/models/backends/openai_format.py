"""Messages and replies in OpenAI's chat format, tolerating the deviations of real servers."""

import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from pydantic import AliasChoices, BaseModel, Field, model_validator
from pydantic_core import from_json

from ghnorth.messages import Completion, Message, ToolCall
from ghnorth.models.backends.errors import AttemptError, ResponseError, ends_in_repetition
from ghnorth.models.backends.retries import generate_call_id, sanitize_arguments

_SIGNATURE_FIELDS = {"extra_content", "reasoning_details"}  # Gemini's, and OpenRouter's
_THINKING_FIELDS = ("reasoning_content", "reasoning")  # a server reads one or the other
_ABORTED_REASON = re.compile(r"error|abort|insufficient_system_resource|content_filter|^null$")


# The client does not validate replies, and its types are stricter than real servers.
class _ModelEntry(BaseModel):
    id: str = Field(validation_alias=AliasChoices("id", "name"))


class ModelList(BaseModel):
    data: list[_ModelEntry] | None = Field(validation_alias=AliasChoices("data", "models"))

    @model_validator(mode="before")
    @classmethod
    def _wrap_bare_array(cls, payload: Any) -> Any:
        return {"data": payload} if isinstance(payload, list) else payload


class _ChatChoice(BaseModel):
    message: dict[str, Any] | None = None
    finish_reason: str | None = None


class _Usage(BaseModel):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None


class ChatReply(BaseModel):
    choices: list[_ChatChoice] = Field(min_length=1)
    model: str | None = None
    usage: _Usage | None = None
    system_fingerprint: str | None = None

    @property
    def tokens_in(self) -> int | None:
        """The prompt's token count. A prompt is never empty, so 0 means unknown."""
        return (self.usage and self.usage.prompt_tokens) or None

    @property
    def tokens_out(self) -> int | None:
        """The reply's token count, from `total_tokens`: only that includes Gemini's thinking."""
        usage = self.usage or _Usage()
        if not usage.prompt_tokens:
            return usage.completion_tokens or None
        if usage.total_tokens:
            return max(usage.total_tokens - usage.prompt_tokens, usage.completion_tokens or 0)
        return usage.completion_tokens


def serialize_messages(messages: Sequence[Message]) -> Iterator[dict[str, Any]]:
    pending_call_ids: Iterator[str] = iter(())
    for message_index, message in enumerate(messages):
        payload: dict[str, Any] = {"role": message["role"], "content": message["content"]}
        if thinking := message.get("thinking"):
            payload |= dict.fromkeys(_THINKING_FIELDS, thinking)
        if calls := message.get("calls"):
            payload["tool_calls"] = [
                {
                    "id": call.get("id") or generate_call_id(message_index, index),
                    "type": "function",
                    "function": {
                        "name": call["name"],
                        "arguments": json.dumps(sanitize_arguments(call)),
                    },
                }
                for index, call in enumerate(calls)
            ]
            pending_call_ids = iter([call["id"] for call in payload["tool_calls"]])
        if message["role"] == "tool":
            next_call_id = next(pending_call_ids, "")
            payload["tool_call_id"] = message.get("call_id") or next_call_id
        yield message.get("wire") or payload


def parse_completion(reply: ChatReply, message_index: int) -> Completion:
    message = reply.choices[0].message or {}
    reason = (reply.choices[0].finish_reason or "null").lower()
    completion = Completion(
        content=_extract_text(message.get("content") or message.get("refusal")),
        thinking=_extract_text(message.get("reasoning_content") or message.get("reasoning")),
        tokens_in=reply.tokens_in,
        tokens_out=reply.tokens_out,
    )
    if reason == "null" and ends_in_repetition(completion.content, completion.thinking):
        return replace(completion, finish="malformed")
    if _ABORTED_REASON.search(reason):
        raise AttemptError.from_aborted_reply(f"finish_reason is {reason}")
    # Servers report "stop" with calls and "tool_calls" without, so only the calls are checked.
    calls = message.get("tool_calls") or []
    calls = calls if isinstance(calls, list) else [calls]
    for index, call in enumerate(calls):
        match call:
            case {"function": {"name": str(name)} as function}:
                call["id"] = str(call.get("id") or generate_call_id(message_index, index))
                arguments = parse_call_arguments(function.get("arguments"))
                completion.calls.append(ToolCall(name=name, arguments=arguments, id=call["id"]))
            case _:
                return replace(
                    completion, content=json.dumps(message), calls=[], finish="malformed"
                )
    if any(_SIGNATURE_FIELDS & part.keys() for part in (message, *calls)):
        completion.wire = message
    if reason in ("length", "max_tokens"):
        completion.finish = "length"
    elif reason == "model_length":  # Mistral
        completion.finish = "context_full"
    elif "malformed" in reason:  # Gemini's MALFORMED_FUNCTION_CALL
        completion.finish = "malformed"
    return completion


def parse_response_error(status: int, body: str, retry_after: str) -> ResponseError | None:
    """Return the error in a response, or None if it is a success that holds no error.

    Gateways send a provider's error with status 200, or wrap it in `metadata.raw`.
    """
    error = _find_error(body)
    if error is None:
        return None if status < 300 else ResponseError(status, body, retry_after)
    if status < 300:
        code = str(error.get("code") or error.get("status"))
        status = int(code) if re.fullmatch(r"[45][0-9][0-9]", code) else 200
    match error:
        case {"metadata": {"raw": raw}} if raw:
            relayed_body = raw if isinstance(raw, str) else json.dumps(raw)
            return parse_response_error(status, relayed_body, retry_after) or ResponseError(
                status, relayed_body, retry_after
            )
        case {"message": str(message), "code": str(code)}:
            message = f"{message} [{code}]"
        case {"message": str(message)}:
            pass
        case _:
            message = body
    failed_generation = str(error.get("failed_generation") or "")  # Groq
    return ResponseError(status, message, retry_after, failed_generation)


def _find_error(body: str) -> dict[str, Any] | None:
    try:
        payload = json.loads(body)
    except (ValueError, RecursionError):
        return None
    match payload:
        case {"error": error} | [{"error": error}] if error:
            pass
        case {"choices": [{"error": error}, *_]} if error:
            pass
        case {"message": str()} if "choices" not in payload:
            error = payload
        case _:
            return None
    return error if isinstance(error, dict) else {"message": error}


def _extract_text(content: Any) -> str:
    """Return the text of `content`, which some servers send as a list of parts."""
    match content:
        case str(text) | {"text": str(text)}:
            return text
        case list():
            return "".join(map(_extract_text, content))
    return ""


def parse_call_arguments(arguments: Any) -> Any:
    if not isinstance(arguments, str):
        return {} if arguments is None else arguments
    try:
        return from_json(arguments.strip().encode() or b"{}", allow_inf_nan=False)
    except ValueError:
        return arguments
