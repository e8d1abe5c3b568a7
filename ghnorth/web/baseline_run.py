"""The baseline script's run, which is synchronized with the clock of the main run."""

from collections import deque
from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

from ghnorth.experiments.execution.episode_runner import EpisodeRunner
from ghnorth.specs.experiment import RunSpec
from ghnorth.trace import InjectedEvent


class RoundPhase(IntEnum):
    """The order of an event within a minute, relative to that minute's round."""

    BEFORE = 0
    DURING = 1
    AFTER = 2


class RunPosition(NamedTuple):
    minute: float
    phase: RoundPhase


class BaselineRun:
    """Runs the baseline script, and injects each event at its position in the main run."""

    def __init__(
        self, spec: RunSpec, events: Iterable[tuple[RunPosition, InjectedEvent]] = ()
    ) -> None:
        self.events = list(events)  # sorted by position
        self._runner = EpisodeRunner(spec)
        self.run = self._runner.run
        self._round_minutes = deque(self.run.round_minutes)
        self._injected_count = 0

    def advance_to(self, target: RunPosition) -> None:
        for position, event in self.events[self._injected_count :]:
            if position <= target:
                self._run_rounds_until(position)
                self.run.inject_event(event)
                self._injected_count += 1
        self._run_rounds_until(target)
        # The water balance is updated at every full hour, so stopping there changes no result.
        clock = self.run.world.clock
        clock.run_until(max(clock.minute, target.minute // 60 * 60))

    def _run_rounds_until(self, position: RunPosition) -> None:
        # `Episode.step` also advances the clock, so it cannot stop between two rounds.
        run = self.run
        while True:
            if run.round and RunPosition(run.world.clock.minute, RoundPhase.AFTER) <= position:
                run.end_round(self._runner.call_controller(self._runner.greenhouse))
            elif (
                not run.round
                and self._round_minutes
                and RunPosition(self._round_minutes[0], RoundPhase.DURING) <= position
            ):
                self._round_minutes.popleft()
                run.start_next_round()
            else:
                return
