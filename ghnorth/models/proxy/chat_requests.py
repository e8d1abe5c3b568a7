"""The server side of OpenAI's chat format: request parsing and response serialization."""

import json
from typing import Literal, Self

from pydantic import BaseModel, Field, ValidationError, model_validator

from ghnorth.messages import Completion, Message, ToolCall, ToolSchema
from ghnorth.models.backends.openai_format import parse_call_arguments, serialize_messages
from ghnorth.models.proxy.server import BadRequestError, Json


class _TextPart(BaseModel):
    text: str


class _Function(BaseModel):
    name: str
    description: str | None = None
    parameters: Json | None = None
    arguments: str = ""


class _FunctionWrapper(BaseModel):
    """The wrapper that OpenAI's format puts around a tool, a tool call or a tool choice."""

    id: str = ""
    function: _Function


class _Message(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: list[_TextPart] | str | None = None
    tool_calls: list[_FunctionWrapper] | None = None
    tool_call_id: str = ""

    def to_message(self) -> Message:
        parts = self.content or ""
        message: Message = {
            "role": "system" if self.role == "developer" else self.role,
            "content": parts if isinstance(parts, str) else "\n".join(p.text for p in parts),
        }
        if self.role == "tool":
            message["call_id"] = self.tool_call_id
        if self.tool_calls:
            message["calls"] = [
                ToolCall(
                    name=c.function.name,
                    arguments=parse_call_arguments(c.function.arguments),
                    id=c.id,
                )
                for c in self.tool_calls
            ]
        return message


class _JsonSchema(BaseModel):
    value: Json = Field(alias="schema")


class _ResponseFormat(BaseModel):
    type: Literal["text", "json_object", "json_schema"] = "text"
    json_schema: _JsonSchema | None = None


class ChatRequest(BaseModel):
    """A framework's chat request.

    Its model name and sampling fields are ignored, because the run's settings override them.
    """

    messages: list[_Message] = Field(min_length=1)
    tools: list[_FunctionWrapper] | None = None
    tool_choice: Literal["auto", "none", "required"] | _FunctionWrapper | None = None
    response_format: _ResponseFormat | None = None
    stop: list[str] | str | None = None
    stream: bool | None = None
    n: Literal[1] | None = None

    @classmethod
    def from_json(cls, body: bytes) -> Self:
        try:
            return cls.model_validate_json(body)
        except ValidationError as error:
            detail = error.errors()[0]
            location = ".".join(map(str, detail["loc"][:3])) or "the request"
            if location.endswith(".content"):
                raise BadRequestError(f"{location}: a message can contain only text.") from None
            raise BadRequestError(f"{location}: {detail['msg']}.") from None

    @model_validator(mode="after")
    def _check_tools_or_format(self) -> Self:
        if self.tool_schemas and self.json_schema:
            raise ValueError(
                "set either tools or response_format: servers drop calls if both are set"
            )
        return self

    @property
    def tool_schemas(self) -> list[ToolSchema]:
        functions = [tool.function for tool in self.tools or () if self.tool_choice != "none"]
        if isinstance(self.tool_choice, _FunctionWrapper):
            functions = [f for f in functions if f.name == self.tool_choice.function.name]
        return [
            ToolSchema(
                name=function.name,
                description=function.description or "",
                parameters={"type": "object", "properties": {}} | (function.parameters or {}),
            )
            for function in functions
        ]

    @property
    def needs_call(self) -> bool:
        return self.tool_choice not in (None, "auto", "none")

    @property
    def json_schema(self) -> Json | None:
        response_format = self.response_format or _ResponseFormat()
        if response_format.json_schema:
            return response_format.json_schema.value
        return None if response_format.type == "text" else {"type": "object"}

    def truncate_at_stop(self, text: str) -> str:
        for stop in filter(None, [self.stop] if isinstance(self.stop, str) else self.stop or ()):
            text = text.partition(stop)[0]
        return text

    def build_response(
        self, reply_index: int, message: Message, completions: list[Completion]
    ) -> tuple[str, str]:
        """Return the response body and its content type. A stream consists of a single chunk."""
        [payload] = serialize_messages([message])
        finish = "length" if completions[-1].finish == "length" else "stop"
        choice = {"index": 0, "finish_reason": "tool_calls" if "tool_calls" in payload else finish}
        tokens_in = sum(completion.tokens_in or 0 for completion in completions)
        tokens_out = sum(completion.tokens_out or 0 for completion in completions)
        usage = {
            "prompt_tokens": tokens_in,
            "completion_tokens": tokens_out,
            "total_tokens": tokens_in + tokens_out,
        }
        body: Json = {
            "id": f"reply-{reply_index}",
            "created": 0,
            "model": "ghnorth",
            "usage": usage,
        }
        if not self.stream:
            body |= {"object": "chat.completion", "choices": [choice | {"message": payload}]}
            return json.dumps(body), "application/json"
        for index, call in enumerate(payload.get("tool_calls", ())):
            call["index"] = index
        body |= {"object": "chat.completion.chunk", "choices": [choice | {"delta": payload}]}
        return f"data: {json.dumps(body)}\n\ndata: [DONE]\n\n", "text/event-stream"
