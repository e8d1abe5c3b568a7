"""Chat message and completion types, independent of the model backend."""

from dataclasses import dataclass, field
from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict


class ToolSchema(TypedDict):
    name: str
    description: str
    parameters: dict[str, Any]  # JSON Schema of an object with flat, scalar properties


class ToolCall(TypedDict):
    name: str
    arguments: Any  # a JSON object, or any invalid value that the model sent
    id: NotRequired[str]


class Message(TypedDict):
    role: Literal["system", "user", "assistant", "tool"]
    content: str
    calls: NotRequired[list[ToolCall]]  # assistant: the requested tool calls
    thinking: NotRequired[str]  # assistant: reasoning text, which some servers require back
    wire: NotRequired[dict[str, Any]]  # assistant: the server's payload, to send back unchanged
    name: NotRequired[str]  # tool: the name of the called tool
    call_id: NotRequired[str]  # tool: the id of the corresponding call


@dataclass(slots=True)
class Completion:
    """One model reply as the server returned it, before parsing."""

    content: str = ""
    calls: list[ToolCall] = field(default_factory=list)
    finish: Literal["stop", "length", "malformed", "context_full"] = "stop"
    thinking: str = ""
    tokens_in: int | None = None  # None if the server reported no usage
    tokens_out: int | None = None
    latency_s: float = 0.0
    wire: dict[str, Any] | None = None
    adaptations: list[str] = field(default_factory=list)  # request changes the server required


def system(content: str) -> Message:
    """Create a system message, which contains the model's instructions."""
    return {"role": "system", "content": content}


def user(content: str) -> Message:
    """Create a user message, such as the round's task."""
    return {"role": "user", "content": content}


def tool_result(call: ToolCall, content: str) -> Message:
    """Create the message that returns the result of `call` to the model."""
    return {"role": "tool", "content": content, "name": call["name"], "call_id": call.get("id", "")}
