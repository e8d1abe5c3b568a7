"""Adaptations of an OpenAI-format request, each applied after a server rejects the original."""

import json
import re
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any, NamedTuple

from ghnorth.inputs.digests import compute_digest
from ghnorth.models.backends.errors import ResponseError

RequestBody = dict[str, Any]


class Adaptation(NamedTuple):
    name: str  # stored in the trace
    error_pattern: str  # matches the server errors that this adaptation resolves
    transform: Callable[[RequestBody], None]


def _rename_reply_limit(body: RequestBody) -> None:
    body["max_completion_tokens"] = body.pop("max_tokens")


def _drop_temperature(body: RequestBody) -> None:
    if body["temperature"] == 0:  # any other value is set by the user, and must not be dropped
        del body["temperature"]


def _drop_field(field: str, body: RequestBody) -> None:
    for part in (body, *body["messages"]):
        part.pop(field, None)


def _disable_reasoning(body: RequestBody) -> None:
    if "tools" in body:
        body.setdefault("reasoning_effort", "none")  # a level that the user chose is kept


def _add_empty_thinking(body: RequestBody) -> None:
    for message in body["messages"]:
        if message["role"] == "assistant":
            message.setdefault("reasoning_content", "")


def _add_call_signatures(body: RequestBody) -> None:
    """Add Gemini's placeholder signature to a call that was parsed from text."""
    placeholder = {"google": {"thought_signature": "skip_thought_signature_validator"}}
    for message in body["messages"]:
        if calls := message.get("tool_calls"):
            calls[0].setdefault("extra_content", placeholder)


def _shorten_call_ids(body: RequestBody) -> None:
    for message in body["messages"]:
        for call in message.get("tool_calls") or ():
            call["id"] = compute_digest(call["id"])[:9]
        if message["role"] == "tool":
            message["tool_call_id"] = compute_digest(message["tool_call_id"])[:9]


def _move_schema_to_prompt(body: RequestBody) -> None:
    if "response_format" in body:
        schema = json.dumps(body["response_format"]["json_schema"]["schema"])
        body["messages"][0]["content"] += f"\nReply with JSON that fits this schema: {schema}"
        body["response_format"] = {"type": "json_object"}


def _join_user_messages(body: RequestBody) -> None:
    joined = body["messages"][:1]
    for message in body["messages"][1:]:
        if message["role"] == "user" and joined[-1]["role"] in ("user", "tool"):
            joined[-1]["content"] += f"\n\n{message['content']}"
        else:
            joined.append(message)
    body["messages"] = joined


def _convert_system_to_user(body: RequestBody) -> None:
    for message in body["messages"]:
        if message["role"] == "system":
            message["role"] = "user"
    _join_user_messages(body)


_RESPONSE_FORMAT_ERROR = (
    r"response.?(format|schema)|json.(schema|object|mode)|structured output|grammar"
)
_SYSTEM_ROLE_ERROR = r"system role|support 'system'|developer instruction|roles must alternate"
WITHOUT_RESPONSE_FORMAT = frozenset({"the schema in the prompt", "no response_format"})

# Adaptations are tried and applied in this order.
ADAPTATIONS = (
    Adaptation("max_completion_tokens", "max_completion_tokens", _rename_reply_limit),
    Adaptation("the server's own temperature", r"\btemperature\b", _drop_temperature),
    Adaptation("no seed", r"\bseed\b", partial(_drop_field, "seed")),
    Adaptation("no thinking with tools", r"reasoning.effort.*\bnone\b", _disable_reasoning),
    Adaptation("empty thinking", "reasoning_content.*(passed back|missing)", _add_empty_thinking),
    Adaptation(
        "no reasoning_content", "reasoning_content", partial(_drop_field, "reasoning_content")
    ),
    Adaptation("no reasoning", r"""['".]reasoning\b""", partial(_drop_field, "reasoning")),
    Adaptation("placeholder signatures", "thought.signature", _add_call_signatures),
    Adaptation("short call ids", "tool call id.*length of 9", _shorten_call_ids),
    Adaptation("the schema in the prompt", _RESPONSE_FORMAT_ERROR, _move_schema_to_prompt),
    Adaptation(
        "no response_format", _RESPONSE_FORMAT_ERROR, partial(_drop_field, "response_format")
    ),
    Adaptation("joined messages", "after role 'tool'|roles must alternate", _join_user_messages),
    Adaptation("no system role", _SYSTEM_ROLE_ERROR, _convert_system_to_user),
)


def apply_adaptations(body: RequestBody, applied_names: frozenset[str]) -> RequestBody:
    body = deepcopy(body)
    for adaptation in ADAPTATIONS:
        if adaptation.name in applied_names:
            adaptation.transform(body)
    return body


def find_adaptation(
    error: ResponseError, body: RequestBody, applied_names: frozenset[str]
) -> str | None:
    """Return the name of the first adaptation that matches `error` and changes `body`, or None."""
    if error.status not in (200, 400, 422, 500):  # llama.cpp returns 500 for a template error
        return None
    rejected_body = apply_adaptations(body, applied_names)
    for name, error_pattern, _ in ADAPTATIONS:
        if (
            re.search(error_pattern, error.server_message, re.I)
            and apply_adaptations(body, applied_names | {name}) != rejected_body
        ):
            return name
    return None
