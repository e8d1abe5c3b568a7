"""The bundled recordings: replies from real models for a few runs."""

import gzip
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path

from ghnorth.errors import InputError, suggest_name
from ghnorth.inputs.digests import compute_digest
from ghnorth.models.interface import ModelInfo
from ghnorth.models.reply_log import HashedReply
from ghnorth.specs.experiment import Experiment, RunSpec, StoredModel

RECORDINGS_DIRECTORY = Path(__file__).parents[2] / "recorded"
RECORDING_SUFFIX = ".json.gz"


class BundledRecording(StoredModel):
    about: str  # a one-sentence description
    experiment: Experiment  # every controller in it has the same recorded model
    replies: list[list[HashedReply]]  # for each of the experiment's runs, in order

    @property
    def model(self) -> ModelInfo:
        model = self.experiment.controllers[0].model
        assert model
        return model

    @cached_property
    def replies_by_inputs(self) -> dict[str, list[HashedReply]]:
        return dict(
            zip(map(_compute_inputs_digest, self.experiment.iter_runs()), self.replies, strict=True)
        )


@cache
def load_bundled_recordings() -> dict[str, BundledRecording]:
    return {
        path.name.removesuffix(RECORDING_SUFFIX): BundledRecording.model_validate_json(
            gzip.decompress(path.read_bytes())
        )
        for path in sorted(RECORDINGS_DIRECTORY.glob(f"*{RECORDING_SUFFIX}"))
    }


def get_recorded_model_info(name: str) -> ModelInfo:
    """Return the recorded model `name`. Its digest joins those of all its recorded builds."""
    models = [recording.model for recording in load_bundled_recordings().values()]
    if not (builds := [model for model in models if model.name == name]):
        hint = suggest_name(name, [model.name for model in models])
        raise InputError(f"There is no recorded model '{name}'. {hint}")
    return replace(builds[0], digest="+".join(sorted({build.digest for build in builds})))


def find_bundled_replies(spec: RunSpec) -> list[HashedReply] | None:
    """Return the replies of a recorded run with the same inputs as `spec`, or None."""
    inputs_digest = _compute_inputs_digest(spec)
    matches = (
        recording.replies_by_inputs.get(inputs_digest)
        for recording in load_bundled_recordings().values()
        if recording.model.name == spec.controller.settings["model"]
    )
    return next(
        (replies for replies in matches if replies is not None), None
    )  # a run may have 0 turns


def _compute_inputs_digest(spec: RunSpec) -> str:
    """Hash the inputs of `spec`, except the controller's label, which does not affect the run."""
    controller = spec.controller
    return compute_digest(
        [
            spec.scenario.inputs_digest,
            controller.model_dump(
                include={"kind", "version", "instructions", "code_uses", "by_hand"}
            ),
            controller.options.model_dump(mode="json"),
            spec.seed,
            spec.repeat,
        ]
    )
