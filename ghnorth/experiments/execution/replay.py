"""Replays a stored run without a model server, user input or custom code."""

from collections.abc import Iterable, Sequence

from ghnorth.environment.run import Run, RunResult
from ghnorth.errors import ReplayMismatchError
from ghnorth.experiments.execution.episode_runner import EpisodeRunner, EventCallback, create_run
from ghnorth.models.reply_log import ReplyLog
from ghnorth.results.results import Results
from ghnorth.specs.experiment import RunSpec
from ghnorth.trace import (
    Annotation,
    Call,
    ChatEvent,
    Ending,
    Event,
    InjectedEvent,
    Review,
    RoundEnded,
    RoundStarted,
)


def replay_run(
    spec: RunSpec,
    trace: Sequence[Event],
    on_event: EventCallback | None = None,
    rerun_controller: bool = True,
) -> RunResult:
    """Simulate the stored run `spec` again. `trace` is empty if none was stored.

    A built-in controller is rerun on the recorded replies, unless `rerun_controller` is false. For
    any other controller, the recorded calls are applied.
    """
    if not (rerun_controller and spec.controller.can_rerun):
        return apply_events(create_run(spec, on_event), trace)
    is_mock = spec.controller.model_source == "mock"  # its replies are computed again
    reply_log = ReplyLog.from_events(e for e in trace if not is_mock or isinstance(e, Review))
    backend = None if is_mock else lambda _: reply_log.replay_reply
    return EpisodeRunner(spec, None, on_event, backend, reply_log.replay_review).run_to_end()


def load_trace(results: Results, spec: RunSpec) -> list[Event]:
    """Return the trace of `spec`. A built-in script's is simulated if it was not stored."""
    return (
        results.read_trace(spec) if results.records[spec.key].traced else replay_run(spec, []).trace
    )


def apply_events(run: Run, trace: Iterable[Event]) -> RunResult:
    """Apply the calls and other inputs in `trace` to a new `run`, and return its result."""
    for event in trace:
        if isinstance(event, RoundStarted):
            if run.round or not run.start_next_round():
                raise ReplayMismatchError(f"round {event.round} is not on the schedule")
        elif isinstance(event, Call | RoundEnded) and not run.active_round:
            raise ReplayMismatchError(f"a '{event.event}' event is outside any round")
        elif isinstance(event, Call):
            run.call_tool(event.name, event.arguments, event.by, event.asked_review)
        elif isinstance(event, RoundEnded):
            run.end_round(Ending(event.ending, event.text), event.fallback)
        elif isinstance(event, Review):
            run.submit_review(event)
        elif isinstance(event, InjectedEvent):
            run.inject_event(event)
        elif isinstance(event, ChatEvent):
            run.record_chat(event)
        elif isinstance(event, Annotation):
            run.record_event(event)
    if run.round or run.start_next_round():
        raise ReplayMismatchError("the trace stops before the run's end")
    return run.get_result()
