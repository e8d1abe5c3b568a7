"""Checks that a bundled recording matches a planned run, or a stored one."""

from collections.abc import Sequence

from ghnorth.errors import ReplayMismatchError
from ghnorth.experiments.execution.episode_runner import EpisodeRunner
from ghnorth.models.reply_log import HashedReply, ReplyLog, build_hashed_replies
from ghnorth.results.storage.bundled_recordings import find_bundled_replies
from ghnorth.specs.experiment import Experiment, RunSpec
from ghnorth.trace import Event


def is_recorded(spec: RunSpec) -> bool:
    """Return whether a bundled recording matches the inputs and all requests of `spec`."""
    replies = find_bundled_replies(spec)
    return replies is not None and matches_replies(spec, replies)


def matches_replies(spec: RunSpec, replies: Sequence[HashedReply]) -> bool:
    """Return whether executing `spec` makes exactly the requests that `replies` answer."""
    if not (spec.scenario.is_current and spec.controller.is_current):
        return False
    try:
        result = EpisodeRunner(spec, backend=lambda _: ReplyLog(replies).replay_reply).run_to_end()
    except ReplayMismatchError:
        return False
    return len(build_hashed_replies(result.trace)) == len(replies)


def find_unrecorded_run(experiment: Experiment) -> RunSpec | None:
    """Return the first run that uses a recorded model and matches no recording."""
    if not any(controller.model_source == "recording" for controller in experiment.controllers):
        return None
    runs = (spec for spec in experiment.iter_runs() if spec.controller.model_source == "recording")
    return next((spec for spec in runs if not is_recorded(spec)), None)


def find_recording_mismatch(spec: RunSpec, trace: Sequence[Event]) -> str | None:
    """Return an error message if `spec` uses a recorded model and `trace` does not match it."""
    if spec.controller.model_source != "recording":
        return None
    if (replies := find_bundled_replies(spec)) is None:
        return "its model is marked as recorded, but no bundled recording matches this run."
    if build_hashed_replies(trace) != replies:
        return "its replies are not those of the recording that is bundled with ghnorth."
    return None
