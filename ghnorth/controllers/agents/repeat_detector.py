"""Detection of repeated tool calls."""

from ghnorth.messages import ToolCall

REPEAT_WARNING = (
    "You made these calls before, and have done nothing new since. Move on, or end the round."
)


class RepeatDetector:
    """Detects repeated tool calls within one round.

    A turn that only repeats earlier calls sets `warning`, and a second consecutive one is a loop. A
    new call may change the results of earlier calls, so it resets the detection.
    """

    def __init__(self, enabled: bool = True) -> None:
        self._enabled = enabled
        self._round_calls: list[tuple[str, object]] = []
        self._recent_calls: list[tuple[str, object]] = []  # since the latest new call
        self.warning = ""

    def detect_loop(self, calls: list[ToolCall]) -> bool:
        turn_calls = [(call["name"], call["arguments"]) for call in calls]
        if new_calls := [call for call in turn_calls if call not in self._round_calls]:
            self._round_calls += new_calls
            self._recent_calls = []
        is_repeat = self._enabled and all(call in self._recent_calls for call in turn_calls)
        self._recent_calls += turn_calls
        previous_warning, self.warning = self.warning, REPEAT_WARNING if is_repeat else ""
        return bool(previous_warning and is_repeat)
