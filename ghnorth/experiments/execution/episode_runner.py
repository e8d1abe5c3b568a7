"""Builds the run, the controller and the model of a `RunSpec`, and executes its episode."""

import os
from collections.abc import Callable
from zlib import crc32

from ghnorth.controllers.human import prompt_for_review
from ghnorth.controllers.registry import BASELINE_SCRIPTS
from ghnorth.controllers.settings import ControllerContext, ModelSettings
from ghnorth.environment.episode import Episode, run_episode
from ghnorth.environment.greenhouse import Controller, Greenhouse
from ghnorth.environment.reviews import HeldCall
from ghnorth.environment.run import Run, RunResult, ToolCallLimitError
from ghnorth.errors import InputError
from ghnorth.models.backends.custom import create_custom_backend
from ghnorth.models.backends.mock import MockBackend
from ghnorth.models.backends.secrets import mask_completion
from ghnorth.models.backends.servers import connect_model
from ghnorth.models.interface import DEFAULT_TIMEOUT_S, Backend, SamplingOptions
from ghnorth.models.metered import Model, RoundInterrupt
from ghnorth.models.reply_log import ReplyLog
from ghnorth.redaction import register_secrets
from ghnorth.results.storage.bundled_recordings import find_bundled_replies
from ghnorth.specs.experiment import RunSpec
from ghnorth.trace import Ending, Event, Review, to_ending

EventCallback = Callable[[Event], None]


def create_run(spec: RunSpec, on_event: EventCallback | None = None, outline: bool = False) -> Run:
    scenario, controller = spec.scenario.scenario, spec.controller
    round_minutes = controller.options.compute_round_minutes(scenario)
    weather = spec.scenario.weather
    return Run(
        scenario,
        spec.seed,
        weather,
        round_minutes,
        controller.tools,
        on_event,
        controller.interface,
        outline,
    )


class EpisodeRunner(Episode):
    """The episode of `spec`, with its controller, model and fallback.

    `reply_log` supplies logged replies and reviews, and stores new ones. `backend` overrides the
    model's backend, `reviewer` the terminal prompt, and `create_controller` the controller factory.
    """

    def __init__(
        self,
        spec: RunSpec,
        reply_log: ReplyLog | None = None,
        on_event: EventCallback | None = None,
        backend: Callable[[Run], Backend] | None = None,
        reviewer: Callable[[HeldCall], Review] = prompt_for_review,
        create_controller: Callable[[ControllerContext], Controller] | None = None,
        outline: bool = False,
    ) -> None:
        self._spec, self._reply_log, self._reviewer = spec, reply_log or ReplyLog(), reviewer
        for code in spec.controller.code.values():
            register_secrets(code.secrets)  # this may be a worker process
        super().__init__(create_run(spec, on_event, outline))
        self.model: Model | None = None
        options = spec.controller.runtime_options
        if isinstance(options, ModelSettings):
            self.model = Model(
                backend(self.run) if backend else create_run_backend(spec, self.run),
                options.protocol == "native",
                options.max_turns,
                options.max_tokens,
                self.run.record_event,
                self._reply_log,
            )
            if options.fallback:
                self.fallback = BASELINE_SCRIPTS[options.fallback]().create_controller(
                    ControllerContext(self.run, self.greenhouse)
                )
        loaders = {use: code.load_callable for use, code in spec.controller.code.items()}
        self.context = ControllerContext(
            self.run, self.greenhouse, self.model, spec.controller.instructions, loaders
        )
        self._controller = (create_controller or options.create_controller)(self.context)

    def run_to_end(self) -> RunResult:
        between_rounds = self._review_held_calls if self._spec.needs_reviewer else None
        with self.context.resources:
            return run_episode(self, self.call_controller, between_rounds)

    def call_controller(self, greenhouse: Greenhouse) -> Ending:
        """Call the controller for the current round, with a new model budget."""
        if self.model:
            self.model.start_round()
        try:
            return to_ending(self._controller(greenhouse))
        except RoundInterrupt as interrupt:
            return interrupt.ending
        except ToolCallLimitError as error:
            if not (self.model and self._spec.controller.capabilities.is_replayable):
                raise  # a bug in the controller, not model behaviour
            return Ending("stuck", str(error))

    def _review_held_calls(self) -> None:
        for call in self.run.held_calls:
            if not (review := self._reply_log.pop_review()):
                review = self._reviewer(call)
                self._reply_log.append(review)
            self.run.submit_review(review)


def compute_sampling_seed(spec: RunSpec) -> int:
    return crc32(f"{spec.seed} {spec.repeat}".encode()) >> 1  # servers take a signed 32-bit seed


def create_run_backend(spec: RunSpec, run: Run) -> Backend:
    controller, options = spec.controller, spec.controller.options
    assert isinstance(options, ModelSettings)
    seed = compute_sampling_seed(spec)
    if controller.model is None or controller.model_source == "mock":
        return MockBackend(run, seed, options.mistakes, options.mistake_rate, controller.kind)
    if controller.model_source == "recording":
        return ReplyLog(find_bundled_replies(spec) or []).replay_reply
    if model_code := controller.code.get("model"):
        custom_backend = create_custom_backend(model_code.load_callable())
        return lambda request: mask_completion(custom_backend(request))
    sampling = SamplingOptions(
        options.temperature,
        seed,
        options.reply_tokens,
        options.context_tokens,
        options.think,
        get_model_timeout_s(),
    )
    return connect_model(controller.model, sampling)


def get_model_timeout_s() -> float:
    """Return the timeout of a model request, from GHNORTH_MODEL_TIMEOUT_S.

    It is not a controller setting, because settings are part of a run's name: raising the timeout
    would invalidate finished runs.
    """
    text = os.environ.get("GHNORTH_MODEL_TIMEOUT_S", str(DEFAULT_TIMEOUT_S))
    if not text.replace(".", "", 1).isdecimal() or not float(text):
        raise InputError(f"GHNORTH_MODEL_TIMEOUT_S is '{text}'. Set it to a number of seconds.")
    return float(text)
