"""Preserves the order of a reply's tool calls when a framework executes them in several threads."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from threading import Condition
from typing import Any

from ghnorth.messages import ToolCall

CALL_ORDER_TIMEOUT_S = 1.0  # after this, an earlier call that has not arrived is skipped


class CallOrder:
    """Blocks each call until the preceding calls in the model's reply have been executed.

    The order determines which zone waits for the pump and which exceeds the quota. This class only
    delays calls. The framework decides whether a call is executed at all.
    """

    def __init__(self) -> None:
        self._condition = Condition()
        self._expected: dict[int, ToolCall] = {}  # by index in the reply
        self._waiting: set[int] = set()

    def set_expected_calls(self, calls: Sequence[ToolCall]) -> None:
        with self._condition:
            self._expected = dict(enumerate(calls))

    @contextmanager
    def wait_for_earlier_calls(self, name: str, arguments: dict[str, Any]) -> Iterator[None]:
        with self._condition:
            unclaimed = (index for index in self._expected if index not in self._waiting)
            index = next(
                (i for i in unclaimed if _is_same_call(self._expected[i], name, arguments)), -1
            )
            self._waiting.add(index)
            try:
                while min(self._expected, default=index) < index:
                    if not self._condition.wait(CALL_ORDER_TIMEOUT_S):
                        self._skip_missing_before(index)
                yield
            finally:
                self._waiting.discard(index)
                self._expected.pop(index, None)
                self._condition.notify_all()

    def _skip_missing_before(self, index: int) -> None:
        for missing in [i for i in self._expected if i < index and i not in self._waiting]:
            del self._expected[missing]
        self._condition.notify_all()


def _is_same_call(call: ToolCall, name: str, arguments: dict[str, Any]) -> bool:
    """Return whether the framework's `name` and `arguments` match the model's `call`.

    The framework may have filled in defaults, and coerced "3" to 3 or 3.0.
    """
    if call["name"] != name or not isinstance(expected := call["arguments"], dict):
        return False
    return all(
        str(value).removesuffix(".0") == str(expected.get(key)).removesuffix(".0")
        for key, value in arguments.items()
    )
