"""Request handling shared by all servers: retries, latency measurement and tool call ids."""

from contextlib import suppress
from contextvars import ContextVar
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from time import perf_counter, sleep, time
from typing import Any

from tenacity import RetryCallState, Retrying, retry_if_exception_type

from ghnorth.errors import ServerError
from ghnorth.messages import Completion, ToolCall
from ghnorth.models.backends.errors import AttemptError, ResponseError, has_answer_in_thinking
from ghnorth.models.backends.secrets import mask_completion
from ghnorth.models.interface import Backend, Request

CHECK_TIMEOUT_S = 5.0  # for pre-run checks, which need no inference
CONNECT_TIMEOUT_S = 10.0
MAX_BACKOFF_S = 60.0


@dataclass(slots=True)
class CancellationToken:
    """Cancellation token for a model request in another thread."""

    last_error: str = ""  # the message of the latest failed attempt
    is_cancelled: bool = False  # if True, no further attempt is made


CANCELLATION_TOKEN: ContextVar[CancellationToken] = ContextVar("cancellation_token")


def wrap_with_retries(send_request: Backend, server_title: str, hint: str) -> Backend:
    """Return a backend that retries `send_request` and measures its latency.

    After the last attempt it raises a ServerError that ends with the error's hint, or with `hint`.
    """

    def attempt_request(request: Request) -> Completion:
        if CANCELLATION_TOKEN.get(CancellationToken()).is_cancelled:
            raise AttemptError("was not called, because the request was cancelled")
        start_time = perf_counter()
        try:
            completion = send_request(request)
        except ResponseError as error:
            if (result := error.to_completion()) is None:
                raise
            completion = result
        if has_answer_in_thinking(request, completion):
            raise AttemptError(
                "returned the JSON reply as thinking, with empty content",
                hint="Turn off the model's thinking on the server, or set protocol=native.",
            )
        completion.latency_s = perf_counter() - start_time
        return mask_completion(completion)

    def report_error(state: RetryCallState) -> None:
        CANCELLATION_TOKEN.get(
            CancellationToken()
        ).last_error = f"{server_title} {_get_error(state)}."

    def complete_request(request: Request) -> Completion:
        retrying = Retrying(
            retry=retry_if_exception_type(AttemptError),
            stop=lambda state: state.attempt_number >= _get_error(state).max_attempts,
            wait=_compute_backoff_s,
            before_sleep=report_error,
            sleep=sleep,
            reraise=True,
        )
        try:
            return retrying(attempt_request, request)
        except AttemptError as error:
            raise ServerError(f"{server_title} {error}. {error.hint or hint}") from None

    return complete_request


def generate_call_id(message_index: int, call_index: int) -> str:
    """Return an id for a call that has none, unique within the conversation."""
    return f"call_{message_index}_{call_index}"


def sanitize_arguments(call: ToolCall) -> dict[str, Any]:
    """Return the arguments of `call`, or `{}` if they are not an object, which servers reject."""
    return call["arguments"] if isinstance(call["arguments"], dict) else {}


def _get_error(state: RetryCallState) -> AttemptError:
    error = state.outcome and state.outcome.exception()
    assert isinstance(error, AttemptError)
    return error


def _compute_backoff_s(state: RetryCallState) -> float:
    wait_s = 2.0 ** (state.attempt_number - 1)
    if isinstance(error := _get_error(state), ResponseError):
        with suppress(ValueError):  # Retry-After is seconds or a date: RFC 9110, section 10.2.3
            wait_s = float(error.retry_after)
        with suppress(ValueError):
            wait_s = parsedate_to_datetime(error.retry_after).timestamp() - time()
    return min(max(0.0, wait_s), MAX_BACKOFF_S)
