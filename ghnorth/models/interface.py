"""The backend interface, implemented by model servers, the mock and custom functions."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from ghnorth.messages import Completion, Message, ToolSchema

MOCK_MODEL_NAME = "stand-in"
RECORDED_PREFIX = "recorded/"  # marks a model whose replies come from a bundled recording
DEFAULT_TIMEOUT_S = 300.0
DEFAULT_REPLY_TOKENS = 1024

ThinkingLevel = bool | Literal["none", "low", "medium", "high"]


@dataclass(frozen=True, slots=True)
class ModelInfo:
    name: str  # including any `openai/` or `gemini/` prefix
    digest: str  # of the weights, or of the server's address if it reports no weights digest
    native_tools: bool

    @property
    def title(self) -> str:
        model_name = self.name.removeprefix(RECORDED_PREFIX)
        return model_name if model_name == self.name else f"{model_name}, recorded"


@dataclass(frozen=True, slots=True)
class SamplingOptions:
    """Request options that are constant for one run."""

    temperature: float = 0.0
    seed: int = 0
    reply_tokens: int = DEFAULT_REPLY_TOKENS
    context_tokens: int = 8192
    think: ThinkingLevel = False
    timeout_s: float = DEFAULT_TIMEOUT_S


@dataclass(slots=True)
class Request:
    """The model's input for one turn.

    At most one of `tools` and `json_schema` is set, because servers drop the calls if both are.
    """

    messages: Sequence[Message]
    tools: Sequence[ToolSchema] = ()
    json_schema: dict[str, Any] | None = None


# Raises ServerError when the server fails. Invalid model output is returned as a Completion.
Backend = Callable[[Request], Completion]
