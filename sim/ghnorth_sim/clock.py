"""A SimPy event queue that advances the water balance before each event."""

from collections.abc import Callable

import simpy

DAY_MINUTES = 1440
TIME_TOLERANCE_MINUTES = 1e-7  # SimPy sums delays, so event times have rounding errors


class Clock:
    def __init__(self, advance_to: Callable[[float], None]) -> None:
        self._env = simpy.Environment()
        self._advance_to = advance_to
        self.minute = 0.0

    def schedule_at(self, minute: float, callback: Callable[[], None]) -> None:
        delay = minute - self._env.now
        timeout = simpy.Timeout(self._env, delay if delay > 0 else 0)
        timeout.callbacks.append(lambda _: callback())

    def run_until(self, minute: float) -> None:
        """Process all events up to and including `minute`; `env.run(until)` excludes it."""
        env, advance_to = self._env, self._advance_to
        while (event_minute := env.peek()) <= minute + TIME_TOLERANCE_MINUTES:
            if event_minute > self.minute:
                self.minute = float(event_minute) if event_minute < minute else minute
                advance_to(self.minute)
            env.step()
        self.minute = minute
        advance_to(minute)
