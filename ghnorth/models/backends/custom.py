"""A backend that wraps a custom model function."""

from collections.abc import Callable
from time import perf_counter
from typing import Any

from ghnorth.messages import Completion
from ghnorth.models.interface import Backend, Request


def create_custom_backend(function: Callable[..., Any]) -> Backend:
    """Return a backend that calls `function(messages, tools)`.

    `function` returns a string, or a list of calls in the format `{"name": ..., "arguments": ...}`.
    """

    def complete_request(request: Request) -> Completion:
        start_time = perf_counter()
        match function([message.copy() for message in request.messages], list(request.tools)):
            case Completion() as completion:
                return completion
            case str(text):
                return Completion(text, latency_s=perf_counter() - start_time)
            case list(calls) if all(isinstance(call, dict) and "name" in call for call in calls):
                return Completion(
                    calls=[
                        {"name": str(c["name"]), "arguments": c.get("arguments", {}), "id": f"c{n}"}
                        for n, c in enumerate(calls)
                    ],
                    latency_s=perf_counter() - start_time,
                )
            case other:
                raise TypeError(
                    "A model function must return a string or a list of "
                    f"{{'name': ..., 'arguments': ...}}, got {type(other).__name__}."
                )

    return complete_request
