"""One run on the page. It executes in a worker thread, so a model cannot block HTTP requests."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from threading import Lock, Thread
from time import monotonic
from uuid import uuid4

from ghnorth.controllers.custom.user_code import format_user_error
from ghnorth.environment.run import Run
from ghnorth.errors import ReplayMismatchError
from ghnorth.results.analysis.caveats import MOCK_MODEL_NOTE
from ghnorth.specs.experiment import RunSpec
from ghnorth.text import replace_unprintable
from ghnorth.trace import Event, InjectedEvent, RoundStarted
from ghnorth.web.baseline_run import BaselineRun, RoundPhase, RunPosition
from ghnorth.web.log import EventLog
from ghnorth.web.pacing import Pacer, SessionStoppedError
from ghnorth.web.view import Json, build_view

PLAY_DELAY_S_PER_DAY = 0.7
MAX_VIEW_AGE_S = 0.2  # while the worker is busy
MAX_GROWER_LINES = 50


class Session(ABC):
    """Base class of live and stored sessions. `run` must send its events to `_handle_event`."""

    def __init__(self, spec: RunSpec, baseline_spec: RunSpec, run: Run) -> None:
        self.id = uuid4().hex
        self.spec, self.baseline_spec, self.run = spec, baseline_spec, run
        self.pacer = Pacer()
        self.log = EventLog(run)
        self.status = "ready"  # or: in a round, asking the model, finished, failed
        self.error_message = ""
        self._lock = Lock()  # guards `run`; the worker releases it whenever it waits
        self._baseline = BaselineRun(baseline_spec)
        self._has_started = False
        self._hours_to_next_round = 0.0
        self._refresh_view()
        Thread(target=self._run_worker, daemon=True).start()

    def get_state(self, since: int) -> Json:
        """Return the page state, with the log lines from index `since`."""
        controller, scenario = self.spec.controller, self.spec.scenario.scenario
        busy = self.pacer.busy  # read first: once it is false, the rest is up to date
        if self._is_stale and self._lock.acquire(timeout=MAX_VIEW_AGE_S):
            try:
                self._refresh_view()
            finally:
                self._lock.release()
        return {
            "run": self.id,
            "busy": busy,
            "pace": self.pacer.pace,
            "status": self.status,
            "problem": self.error_message,
            "titles": [controller.title, self.baseline_spec.controller.title],
            "question": scenario.question,
            "days": scenario.days,
            "note": MOCK_MODEL_NOTE if controller.model_source == "mock" else "",
            "turns": self.log.turn_count,
            "messages": len(self.log.outbox),
            "grower": self.log.grower_lines[-MAX_GROWER_LINES:],
            **self._view,
            "lines": self.log.lines[since:],
        }

    def stop(self) -> None:
        self.pacer.stop()

    @abstractmethod
    def _execute_run(self) -> None:
        """Execute the run to its end, and wait for the pacer before each round and turn."""

    def _run_worker(self) -> None:
        with suppress(SessionStoppedError), self._lock:
            try:
                self._execute_run()
                self.log.add_final_lines()
                self._refresh_view()
                self.status = "finished"
            except ReplayMismatchError as error:
                self.status, self.error_message = (
                    "failed",
                    f"The replay differs from the stored run: {error}.",
                )
            except (Exception, SystemExit) as error:
                self.status, self.error_message = (
                    "failed",
                    replace_unprintable(format_user_error(error)),
                )
            self.pacer.stop()

    def _handle_event(self, event: Event) -> None:
        self._is_stale = True
        self.log.add_event(event)
        if isinstance(event, RoundStarted) and self.run.round:
            self._has_started, self._hours_to_next_round = True, self.run.round.hours_to_next
        elif isinstance(event, InjectedEvent):
            position = max(self._position, RunPosition(event.minute or 0, RoundPhase.BEFORE))
            self._baseline.events.append((position, replace(event, minute=position.minute)))

    @property
    def _position(self) -> RunPosition:
        idle_phase = RoundPhase.AFTER if self._has_started else RoundPhase.BEFORE
        phase = RoundPhase.DURING if self.run.round else idle_phase
        return RunPosition(self.run.world.clock.minute, phase)

    def _refresh_view(self) -> None:
        self._baseline.advance_to(self._position)
        self._view = build_view(self.run, self._baseline.run)
        self._is_stale, self._refresh_time = False, monotonic()

    def _wait_for_round(self) -> None:
        if self._has_started:  # the requested step is complete
            self.pacer.pause("turn", "round")
        with self._release_lock("ready"):
            self.pacer.wait_until_resumed(
                PLAY_DELAY_S_PER_DAY * min(self._hours_to_next_round / 24, 1)
            )

    def _wait_for_turn(self) -> None:
        with self._release_lock("in a round"):
            self.pacer.wait_until_resumed()
            self.pacer.pause("turn")

    @contextmanager
    def _release_lock(self, status: str) -> Iterator[None]:
        self._baseline.advance_to(self._position)  # in the worker, so HTTP requests do not block
        if monotonic() - self._refresh_time > MAX_VIEW_AGE_S:
            self._refresh_view()
        self.status = status
        self._lock.release()
        try:
            yield
        finally:
            self._lock.acquire()
            self.status = "in a round"
