"""Create the bundled recordings of real models in ghnorth/recorded/.

    python benchmarks/record.py NAME          run it on Ollama, into results/, and pack it
    python benchmarks/record.py NAME DIR...   pack it from complete results directories

An interrupted run resumes, and finished runs are not executed again.
"""

import argparse
import gzip
import subprocess
import sys
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from ghnorth.controllers.selector import ControllerSelector
from ghnorth.controllers.spec import ControllerSpec
from ghnorth.errors import InputError, suggest_name
from ghnorth.experiments.recording_checks import matches_replies
from ghnorth.inputs.digests import copy_with
from ghnorth.inputs.scenario_files import load_scenario
from ghnorth.inputs.suites import load_suite
from ghnorth.models.interface import RECORDED_PREFIX, ModelInfo
from ghnorth.models.reply_log import build_hashed_replies
from ghnorth.results.analysis.groups import RunGroup
from ghnorth.results.joining import load_results
from ghnorth.results.results import Results
from ghnorth.results.storage import bundled_recordings
from ghnorth.results.storage.bundled_recordings import BundledRecording
from ghnorth.specs.experiment import Experiment, ScenarioSpec
from ghnorth.specs.request import ExperimentRequest

GRANITE = "granite3.3:2b"
THRIFTY_PROMPT_PATH = Path(__file__).resolve().parents[1] / "examples" / "thrifty.txt"
LESSON_COMMAND = ("compare", "--seeds", "1")


@dataclass(frozen=True)
class Recipe:
    about: str
    directory: str  # recipes with the same directory share their runs
    command: tuple[str, ...]
    controllers: tuple[str, ...] = ()  # if empty, the command's defaults
    model: str = GRANITE


RECIPES = {
    "compare": Recipe(
        "Granite 3.3 2B in the default comparison.", "compare", ("compare",), ("agent",)
    ),
    "bench-hybrid-granite": Recipe(
        "Granite 3.3 2B as hybrid on the quick suite.", "bench", ("bench",), ("hybrid",)
    ),
    "loop": Recipe(
        "What the loop buys: an agent that sees each result, against one call a round.",
        "lessons",
        LESSON_COMMAND,
        ("agent", "single-call"),
    ),
    "interface": Recipe(
        "What the interface buys: the same facts in sentences, and as terse JSON.",
        "lessons",
        LESSON_COMMAND,
        ("agent", "agent:interface=raw"),
    ),
    "prompt": Recipe(
        "What a prompt changes: the built-in one, against one that says to save water.",
        "lessons",
        LESSON_COMMAND,
        ("agent", f"agent:prompt={THRIFTY_PROMPT_PATH}"),
    ),
}


def build_recording(
    results: Results, about: str, model: str, labels: Collection[str] = ()
) -> BundledRecording:
    """Extract the runs of `model` from `results`: all of them, or those with one of `labels`.

    It includes every seed that all those controllers share, so seeds cannot be selected by score.
    """
    groups = _select_groups(results, model, labels)
    originals = {group.controller.digest: group.controller for group in groups}
    specs = list(results.experiment.iter_runs())
    seeds = set.intersection(
        *({spec.seed for spec in specs if spec.controller.digest == d} for d in originals)
    )
    request = results.experiment.request.with_options(
        controllers=[controller.typed for controller in originals.values()],
        seeds=seeds,
        repeats=1,
        against=None,
    )
    scenarios = {group.scenario.digest: group.scenario for group in groups}
    current_scenarios = {
        digest: _load_current_scenario(scenario, request) for digest, scenario in scenarios.items()
    }
    original_experiment = Experiment.from_request(
        request, list(scenarios.values()), list(originals.values())
    )

    replies = []
    for spec in original_experiment.iter_runs():
        record = results.records.get(spec.key)
        if not record or record.status != "ok":
            raise InputError(f"{spec.title} has not finished. Run its command again first.")
        replies.append(build_hashed_replies(results.read_trace(spec)))
        if not matches_replies(
            replace(spec, scenario=current_scenarios[spec.scenario.digest]), replies[-1]
        ):
            raise InputError(f"{spec.title} is stale: the current code sends other requests.")

    controllers = list(map(_to_recorded_controller, originals.values()))
    request = request.with_options(model=RECORDED_PREFIX + model, models=[])
    if request.suite:
        request = request.with_options(model=None, models=[RECORDED_PREFIX + model])
    experiment = Experiment.from_request(request, list(current_scenarios.values()), controllers)
    return BundledRecording(about=about, experiment=experiment, replies=replies)


def _select_groups(results: Results, model: str, labels: Collection[str]) -> list[RunGroup]:
    groups = [
        group
        for group in results.groups
        if group.controller.model_source == "server" and group.controller.settings["model"] == model
    ]
    if not groups:
        raise InputError(f"These results contain no run of {model} on a server.")
    available_labels = [_get_base_label(group.controller) for group in groups]
    for label in set(labels) - set(available_labels):
        raise InputError(
            f"These results contain no run of '{label}'. {suggest_name(label, available_labels)}"
        )
    groups = [
        group for group in groups if not labels or _get_base_label(group.controller) in labels
    ]
    for group in groups:
        controller, scenario = group.controller, group.scenario
        needs_human = controller.by_hand or scenario.scenario.review.reviewer == "person"
        if controller.code_uses or scenario.weather_digest or needs_human:
            raise InputError(
                f"{controller.title} cannot be recorded, because its runs need custom code, "
                "a weather file or human input."
            )
    return groups


def _get_base_label(controller: ControllerSpec) -> str:
    """Return the label of `controller` without the model name that `bench` appends."""
    return controller.label.removesuffix(f" ({controller.settings['model']})")


def _load_current_scenario(stored: ScenarioSpec, request: ExperimentRequest) -> ScenarioSpec:
    """Load the current version of the built-in scenario `stored`.

    The recorded replies remain valid for it if it produces the same requests.
    """
    overrides = request.overrides | stored.varied | {"days": stored.scenario.days}
    if request.suite:
        overrides["wordings"] = load_suite(request.suite).wordings
    return ScenarioSpec.from_loaded(load_scenario(stored.name, overrides), stored.varied)


def _to_recorded_controller(controller: ControllerSpec) -> ControllerSpec:
    original_model = controller.model
    assert original_model
    model = ModelInfo(
        RECORDED_PREFIX + original_model.name, original_model.digest, original_model.native_tools
    )
    return copy_with(
        controller,
        label=_get_base_label(controller),
        model=model,
        settings=controller.settings | {"model": model.name},
        original_digest="",
    )


def run_recipe(recipe: Recipe, model: str, controllers: list[str]) -> Path:
    directory = Path("results", f"record-{recipe.directory}")
    flags = [flag for controller in controllers for flag in ("-c", controller)]
    command = [*recipe.command, *flags, "--model", model, "--out", str(directory)]
    subprocess.run([sys.executable, "-m", "ghnorth", *command], check=True)
    return directory


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("name", choices=RECIPES)
    parser.add_argument("directories", nargs="*", type=Path, metavar="DIR")
    parser.add_argument("--model", help="Overrides the recipe's model.")
    parser.add_argument(
        "-c", dest="controllers", action="append", help="Overrides the recipe's controllers."
    )
    options = parser.parse_args(arguments)

    recipe = RECIPES[options.name]
    model, controllers = options.model or recipe.model, options.controllers or [*recipe.controllers]
    try:
        results = load_results(options.directories or [run_recipe(recipe, model, controllers)])
        labels = [ControllerSelector.from_text(controller).names[0] for controller in controllers]
        recording = build_recording(results, recipe.about, model, labels)
    except InputError as error:
        parser.error(str(error))
    path = (
        bundled_recordings.RECORDINGS_DIRECTORY
        / f"{options.name}{bundled_recordings.RECORDING_SUFFIX}"
    )
    size = path.write_bytes(gzip.compress(recording.model_dump_json().encode(), mtime=0))
    reply_count = sum(map(len, recording.replies))
    print(f"{path}: {len(recording.replies)} runs, {reply_count:,} replies, {size:,} bytes.")


if __name__ == "__main__":
    main()
