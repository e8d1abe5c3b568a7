"""The episode protocol: `reset` and `step` over a `Run`, and the loop that calls them."""

from collections.abc import Callable

from ghnorth.environment.greenhouse import Controller, Greenhouse
from ghnorth.environment.round import Round
from ghnorth.environment.run import Run, RunResult
from ghnorth.trace import ANSWERED, Ending


class Episode:
    """Advances `run` round by round. A `Run` cannot be rewound, so each episode needs a new one."""

    def __init__(self, run: Run) -> None:
        self.run, self.greenhouse = run, Greenhouse(run)
        self.fallback: Controller | None = None  # called after each unfinished round

    def reset(self) -> Round | None:
        """Start the first round, and return it."""
        return self.run.start_next_round()

    def step(
        self, ending: Ending = ANSWERED, between_rounds: Callable[[], None] | None = None
    ) -> Round | None:
        """End the current round, and return the next one, or None at the end of the run.

        `between_rounds` is called after the round has ended and before any time passes.
        """
        fallback = self.fallback if ending.name != "answered" else None
        if fallback:
            fallback(Greenhouse(self.run, actor="fallback"))
        self.run.end_round(ending, fallback is not None)
        if between_rounds:
            between_rounds()
        return self.run.start_next_round()


def run_episode(
    episode: Episode, controller: Controller, between_rounds: Callable[[], None] | None = None
) -> RunResult:
    """Call `controller` in each remaining round of `episode`, the current one included."""
    current_round = episode.run.round or episode.reset()
    while current_round:
        current_round = episode.step(controller(episode.greenhouse) or ANSWERED, between_rounds)
    return episode.run.get_result()
