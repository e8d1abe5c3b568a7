"""Errors of server requests, classified as server failures or as invalid model output."""

import json
import re
from typing import Self

from ghnorth.messages import Completion
from ghnorth.models.backends.model_names import get_base_name
from ghnorth.models.backends.secrets import sanitize_server_text
from ghnorth.models.interface import Request

MAX_BUSY_ATTEMPTS = 7  # the backoff totals 63 s, which exceeds a per-minute rate limit window
MAX_CONNECTION_ATTEMPTS = 3

_CONTEXT_FULL = re.compile(
    r"context.(length|size|window)|(prompt|input) (is )?too long|input token count.*exceeds", re.I
)
_OUTPUT_LIMIT = re.compile(r"output limit was reached|max completion tokens reached", re.I)
_BAD_REPLY = re.compile(
    r"tool_use_failed|json_validate_failed|output_parse_failed"  # Groq
    r"|model (produced|generated) (invalid|output that does not match)"  # OpenAI and llama.cpp
    r"|while expecting start token|tokens remaining in message header"  # vLLM, for gpt-oss
)
# Ollama has one parser per model family. With status 400, these messages refer to the request.
_PARSER_FAILED = re.compile(
    r"pars\w+ tool call|tool call pars|XML syntax error|expected element type"
    r"|failed to parse (XML|JSON(?! schema)|input at pos|function call|arguments|value for)"
    r"|invalid character '|unexpected end of JSON|^invalid format$|token repeat limit"
    r"|tool ['\"].*['\"] (not found|is not declared)|(invalid|incomplete) (GLM )?tool call"
    r"|empty (function|argument) name|mismatched arg_key|is missing for tool"
    r"|Glimmer (function|call|recipient)|Laguna (JSON )?tool call",
    re.I,
)


class AttemptError(Exception):
    """One failed attempt to send a request to a server.

    The message contains no secrets, and completes a sentence that begins "The server".
    """

    def __init__(self, message: str, *, max_attempts: int = 1, hint: str = "") -> None:
        super().__init__(message)
        self.hint = hint  # replaces the default hint to check the address and the key
        self.max_attempts = max_attempts  # including the first attempt

    @classmethod
    def from_connection_error(cls) -> Self:
        return cls("cannot be reached", max_attempts=MAX_CONNECTION_ATTEMPTS)

    @classmethod
    def from_timeout(cls, timeout_s: float) -> Self:
        return cls(f"did not respond within {timeout_s:g} s")

    @classmethod
    def from_invalid_body(cls, body: str) -> Self:
        return cls(
            f"returned an invalid response body ({sanitize_server_text(body)})",
            max_attempts=MAX_CONNECTION_ATTEMPTS,
        )

    @classmethod
    def from_aborted_reply(cls, reason: str) -> Self:
        return cls(
            f"aborted its reply ({sanitize_server_text(reason)})",
            max_attempts=MAX_CONNECTION_ATTEMPTS,
        )


class ModelMismatchError(AttemptError):
    """A reply from another model than the requested one."""

    def __init__(self, requested: str, served: str, hint: str) -> None:
        super().__init__(
            f"responded with the model '{sanitize_server_text(get_base_name(served))}', "
            f"not '{requested}'",
            hint=hint,
        )


class ResponseError(AttemptError):
    """An error response. `status` is 200 if it came in a successful response, with no code.

    `server_message` is the server's error text, and `model_output` any model output in the
    response. Both are unsanitized, and may contain secrets.
    """

    def __init__(
        self, status: int, server_message: str, retry_after: str = "", model_output: str = ""
    ) -> None:
        # A 401 body often quotes part of the key, which masking the full key would miss.
        reason = (
            "the key was not accepted" if status == 401 else sanitize_server_text(server_message)
        )
        is_busy = status in (408, 429) or status >= 500
        max_attempts = (
            MAX_BUSY_ATTEMPTS if is_busy else MAX_CONNECTION_ATTEMPTS if status == 200 else 1
        )
        super().__init__(f"returned status {status} ({reason})", max_attempts=max_attempts)
        self.status, self.server_message, self.retry_after = status, server_message, retry_after
        self.model_output = model_output

    def to_completion(self) -> Completion | None:
        """Return the equivalent completion if the model caused this error, or else None."""
        if self.status not in (200, 400, 413, 422, 500):  # a 429's text can match _CONTEXT_FULL
            return None
        if _OUTPUT_LIMIT.search(f"{self.server_message} {self.model_output}"):
            return Completion(finish="length")
        if _BAD_REPLY.search(self.server_message) or (
            self.status == 500 and _PARSER_FAILED.search(self.server_message)
        ):
            raw = re.search(r"raw='(.*)', err=", self.server_message, re.DOTALL)
            return Completion(raw[1] if raw else self.model_output, finish="malformed")
        if self.status != 500 and _CONTEXT_FULL.search(self.server_message):
            return Completion(finish="context_full", tokens_in=0, tokens_out=0)  # no inference ran
        return None


def ends_in_repetition(*outputs: str) -> bool:
    """Whether any of `outputs` ends in one repeated token, as when Ollama aborts a generation.

    It aborts after 30 repeats, ignoring whitespace, and older versions report no error.
    """
    suffixes = (output[-2000:][::-1] for output in outputs)
    return any(
        suffix[:20].isspace() or re.match(r"(.{1,40}?)\1{19}", "".join(suffix.split()))
        for suffix in suffixes
        if len(suffix) >= 20
    )


def has_answer_in_thinking(request: Request, completion: Completion) -> bool:
    """Whether the server applied the reply schema to the thinking, and left the content empty."""
    has_output = completion.content.strip() or completion.calls
    if not request.json_schema or has_output or completion.finish != "stop":
        return False
    try:
        return isinstance(json.loads(completion.thinking), dict)
    except (ValueError, RecursionError):
        return False
