"""A live session: a run in progress, and the user's interventions in it.

Each intervention is idempotent.
"""

from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path

from ghnorth.controllers.agents.agent import ToolCallingPattern
from ghnorth.controllers.agents.pattern import PatternRuntime
from ghnorth.controllers.agents.prompts import GOAL
from ghnorth.controllers.agents.toolbox import Tools
from ghnorth.environment.episode import run_episode
from ghnorth.errors import InputError, ServerError
from ghnorth.experiments.execution.episode_runner import EpisodeRunner, create_run_backend
from ghnorth.experiments.execution.interactive import has_user_actions, save_runs
from ghnorth.inputs.digests import copy_with
from ghnorth.messages import Completion, user
from ghnorth.models.interface import Backend, Request
from ghnorth.reports.report import write_report
from ghnorth.specs.experiment import Experiment
from ghnorth.text import replace_unprintable
from ghnorth.trace import (
    CallReleased,
    Event,
    FaultInjected,
    NoteInjected,
    Review,
    TaskAnswered,
    TaskRequested,
)
from ghnorth.web.baseline_run import BaselineRun, RoundPhase, RunPosition
from ghnorth.web.pending_request import PendingRequest
from ghnorth.web.session import Session
from ghnorth.web.view import Json
from ghnorth_sim.incidents.types import FAULT_KINDS, INCIDENT_TYPES

LOCK_TIMEOUT_S = 2.0
CHAT_PROMPT = (
    f"{GOAL} For now, do only what the request asks, with tools if it needs them. Then answer."
)


class LiveSession(Session):
    def __init__(self, experiment: Experiment) -> None:
        spec, baseline_spec = experiment.iter_runs()
        self._experiment = experiment
        self._chat_request = ""
        self._pending_request: PendingRequest | None = None
        self._reviewed_calls: dict[int, Json] = {}  # reviewed calls that are not released yet
        self._saved_event_count = 0
        self._runner = EpisodeRunner(
            spec,
            on_event=self._handle_event,
            backend=lambda run: partial(self._request_completion, create_run_backend(spec, run)),
        )
        options = spec.controller.options
        self._agent = options if isinstance(options, ToolCallingPattern) else None
        self.tools = self._agent and self._agent.build_toolbox(self._runner.context)
        super().__init__(spec, baseline_spec, self._runner.run)

    def get_state(self, since: int) -> Json:
        pending = self._pending_request
        return super().get_state(since) | {
            "takes_requests": self.tools is not None,
            "prompt": self.spec.controller.instructions,
            "decided": list(self._reviewed_calls.values()),
            "waited_s": pending and int(pending.elapsed_s),
            "retrying": replace_unprintable(pending.retry_message) if pending else "",
            "unsaved": len(self.run.trace) > self._saved_event_count,
        }

    def stop(self) -> None:
        super().stop()
        self.cancel_model_request()

    def cancel_model_request(self) -> None:
        """Cancel the pending model request. Nothing is recorded, and the next step retries it."""
        if (pending := self._pending_request) and pending.cancel():
            self.pacer.set_pace("pause")

    def submit_chat_request(self, text: str) -> None:
        if not self.tools:
            raise InputError("Only an agent with tools takes requests. Start a run with 'agent'.")
        with self._lock_for_intervention():
            if self.status != "ready" or self.pacer.busy or self._chat_request:
                raise InputError("The agent is busy. Finish the round first.")
            self._chat_request = replace_unprintable(text)
        self.pacer.set_pace("round")

    def submit_review(self, review: Review) -> None:
        """Apply `review` to its held call. An approval with different minutes becomes an edit."""
        with self._lock_for_intervention():
            call = next((call for call in self.run.held_calls if call.number == review.held), None)
            if call is None:
                if self._reviewed_calls.get(review.held, {}).get("given") == review:
                    return
                raise InputError(f"Held call {review.held} is not waiting for a decision.")
            effective_review = replace(review, minutes=None)
            if review.decision != "reject":
                minutes = call.minutes if review.minutes is None else review.minutes
                self.run.check_review(call.number, minutes)
                if review.decision == "edit" or minutes != call.minutes:
                    effective_review = replace(review, decision="edit")
            self.run.submit_review(effective_review)
            row = {"held": call.number, "zone": call.zone, "minutes": call.minutes}
            self._reviewed_calls[call.number] = row | {"given": review, "review": effective_review}

    def inject_fault(self, fault: FaultInjected) -> None:
        if fault.kind in FAULT_KINDS:
            fault = replace(
                fault, zone=None if INCIDENT_TYPES[fault.kind].is_house_wide else fault.zone or 1
            )
        with self._lock_for_intervention():
            active_faults = {(item.kind, item.zone) for item in self.run.world.active_incidents}
            if (fault.kind, fault.zone) not in active_faults:
                self.run.inject_event(replace(fault, minute=self._position.minute))

    def inject_note(self, text: str, days: float) -> None:
        text = " ".join(replace_unprintable(text).split())  # a note is one line of the task
        with self._lock_for_intervention():
            note = NoteInjected(text, days, self._position.minute)
            if note not in (event for _, event in self._baseline.events):
                self.run.inject_event(note)

    def save_results(self, output_directory: Path | None) -> Path:
        if not has_user_actions(self.run):
            raise InputError("There is nothing to save yet. Step a turn or a round first.")
        event_count = len(self.run.trace)
        # Use a new instance, because the displayed baseline must not advance past the main run.
        baseline = BaselineRun(self.baseline_spec, self._baseline.events)
        baseline.advance_to(RunPosition(baseline.run.world.end_minute, RoundPhase.AFTER))
        main_controller, baseline_controller = self._experiment.controllers
        experiment = self._experiment.with_controllers(
            [main_controller, copy_with(baseline_controller, by_hand=bool(baseline.events))]
        )
        directory = save_runs(experiment, [self.run, baseline.run], output_directory, write_report)
        self._saved_event_count = event_count
        return directory

    def _execute_run(self) -> None:
        with self._runner.context.resources:
            self._wait_for_round()
            self._runner.reset()
            self._process_chat_requests()  # after `reset`, because tools need a first round
            run_episode(self._runner, self._runner.call_controller, self._pause_between_rounds)

    def _pause_between_rounds(self) -> None:
        self._wait_for_round()
        self._process_chat_requests()

    def _wait_for_round(self) -> None:
        if self.run.held_calls:
            self.pacer.pause("play")
        super()._wait_for_round()

    def _process_chat_requests(self) -> None:
        while self._chat_request and self._agent and self.tools:
            self._answer_chat_request(self._agent.build_runtime(self._runner.context), self.tools)
            self._wait_for_round()

    def _answer_chat_request(self, runtime: PatternRuntime, tools: Tools) -> None:
        text, self._chat_request = self._chat_request, ""
        self.run.record_chat(TaskRequested(text))
        runtime.model.start_round(needs_call=False)
        task = f"It is {self._runner.greenhouse.time:%A, %H:%M}. The grower asks: {text}"
        ending = runtime.run_loop(
            runtime.model, tools, [runtime.build_system_prompt(CHAT_PROMPT), user(task)]
        )
        self.run.record_chat(TaskAnswered(ending.name, ending.text))

    def _request_completion(self, backend: Backend, request: Request) -> Completion:
        """Send `request` to `backend`. After an error or a cancellation, retry at the next step."""
        while True:
            self._wait_for_turn()
            self.error_message, self._pending_request = "", PendingRequest(backend, request)
            try:
                with self._release_lock("asking the model"):
                    return self._pending_request.reply.result()
            except ServerError as error:
                self.error_message = replace_unprintable(f"{error} Step again to retry.")
            except CancelledError:
                self.error_message = "The model request was cancelled. Step again to retry."
            finally:
                self._pending_request = None
            self.pacer.pause()

    def _handle_event(self, event: Event) -> None:
        super()._handle_event(event)
        if isinstance(event, CallReleased):
            self._reviewed_calls.pop(event.held, None)

    @contextmanager
    def _lock_for_intervention(self) -> Iterator[None]:
        if not self._lock.acquire(timeout=LOCK_TIMEOUT_S):
            raise InputError("The controller's code is still running. Retry in a moment.")
        try:
            if self.status in ("finished", "failed"):
                raise InputError("This run has ended. Start a new one.")
            yield
        finally:
            self._lock.release()
