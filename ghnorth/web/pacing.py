"""Synchronization of the session's worker thread with the page's step, play and pause buttons."""

from threading import Condition
from typing import Literal

Pace = Literal["pause", "turn", "round", "play", "end"]
STEP_TIMEOUT_S = 0.25


class SessionStoppedError(BaseException):
    """Unwinds a replaced session's worker. It bypasses `except Exception` in custom code."""


class Pacer:
    def __init__(self) -> None:
        self.pace: Pace = "pause"
        self.busy = False
        self._is_stopped = False
        self._condition = Condition()

    def set_pace(self, pace: Pace) -> None:
        """Set `pace`, and wait briefly so that a fast step completes before the HTTP response."""
        with self._condition:
            if not self._is_stopped:
                self.pace, self.busy = pace, self.busy or pace != "pause"
                self._condition.notify_all()
            if pace != "play":
                self._condition.wait_for(lambda: not self.busy, STEP_TIMEOUT_S)

    def stop(self) -> None:
        with self._condition:
            self.pace, self.busy, self._is_stopped = "pause", False, True
            self._condition.notify_all()

    def pause(self, *from_paces: Pace) -> None:
        with self._condition:
            if not from_paces or self.pace in from_paces:
                self.pace = "pause"

    def wait_until_resumed(self, play_delay_s: float = 0) -> None:
        """Block while the pace is `pause`, and for up to `play_delay_s` while it is `play`."""
        with self._condition:
            self._condition.wait_for(lambda: self.pace != "play", play_delay_s)
            while self.pace == "pause":
                if self._is_stopped:
                    raise SessionStoppedError
                self.busy = False
                self._condition.notify_all()
                self._condition.wait()
