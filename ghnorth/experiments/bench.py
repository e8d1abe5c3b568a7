"""Builds the benchmark experiment from a suite, the built-in scripts and a request."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path

from ghnorth.controllers.resolver import ModelInfoLookup, ModelSelector, resolve_controller
from ghnorth.controllers.selector import ControllerSelector
from ghnorth.controllers.spec import ControllerSpec
from ghnorth.experiments.builder import (
    assemble_experiment,
    look_up_model,
    require_unique,
    resolve_external_controller,
)
from ghnorth.experiments.recording_checks import is_recorded
from ghnorth.inputs.digests import copy_with
from ghnorth.inputs.seeds import parse_seeds
from ghnorth.inputs.suites import DEFAULT_SUITE, load_suite
from ghnorth.results.storage.bundled_recordings import load_bundled_recordings
from ghnorth.specs.experiment import Experiment, RunSpec, ScenarioSpec
from ghnorth.specs.request import ExperimentRequest

BENCHMARK_SCRIPTS = (
    "cron",
    "threshold",
    "feedforward",
    "radiation",
    "balance",
    "mpc",
    "keywords",
    "informed",
    "oracle",
)
BENCHMARK_PATTERNS = ("agent", "hybrid")


def build_benchmark(request: ExperimentRequest) -> Experiment:
    suite, get_model_info = load_suite(request.suite or DEFAULT_SUITE), cache(look_up_model)
    seeds = parse_seeds(request.seeds or suite.seeds)
    loaded_scenarios = suite.load_scenarios(Path(request.suite or DEFAULT_SUITE).parent)
    scenarios = require_unique(map(ScenarioSpec.from_loaded, loaded_scenarios))
    default_specs = [
        resolve_controller(ControllerSelector.from_text(name), None, get_model_info)
        for name in BENCHMARK_SCRIPTS
    ]
    for model in dict.fromkeys(
        recording.model.name for recording in load_bundled_recordings().values()
    ):
        for selector in map(ControllerSelector.from_text, BENCHMARK_PATTERNS):
            spec = _resolve_with_model(selector, model, get_model_info)
            spec_seeds = suite.extend_seeds(seeds) if spec.capabilities.has_few_turns else seeds
            if all(is_recorded(RunSpec(s, spec, seed)) for seed in spec_seeds for s in scenarios):
                default_specs.append(spec)
    default_digests = {spec.digest for spec in default_specs}
    requested_specs = [
        spec
        for spec in _resolve_requested_controllers(request, get_model_info)
        if spec.digest not in default_digests
    ]
    request = request.with_options(suite=suite.name, seeds=seeds)
    return assemble_experiment(
        request, scenarios, require_unique([*default_specs, *requested_specs]), suite.to_stored()
    )


def iter_suite_mismatches(experiment: Experiment) -> Iterator[str]:
    """Yield an error for each stored suite that differs from the built-in suite of its name."""
    stored_suites = {batch.suite.title: batch.suite for batch in experiment.batches if batch.suite}
    actual_digests = {scenario.inputs_digest for scenario in experiment.scenarios}
    for title, stored_suite in stored_suites.items():
        if not stored_suite.is_built_in:
            continue  # its file is not stored, but its scenarios are
        suite = load_suite(stored_suite.name)
        expected_digests = {
            ScenarioSpec.from_loaded(loaded).inputs_digest for loaded in suite.load_scenarios()
        }
        if suite.version == stored_suite.version and (
            suite != stored_suite or expected_digests != actual_digests
        ):
            yield f"The results name {title}, but their scenarios or seeds are not that suite's."


def _resolve_requested_controllers(
    request: ExperimentRequest, get_model_info: ModelInfoLookup
) -> list[ControllerSpec]:
    """Resolve the controllers in `request`.

    Each `--model` is paired with each controller that needs a model, or with each of
    `BENCHMARK_PATTERNS` if there is no such controller.
    """
    if request.command == "mcp":
        return [resolve_external_controller(request)]
    specs, model_selectors = [], []
    for selector in map(ControllerSelector.from_any, request.controllers):
        spec = resolve_controller(
            selector, request.models[0] if request.models else None, get_model_info
        )
        if request.models and spec.model and "model" not in map(str.lower, selector.settings):
            model_selectors.append(selector)
        else:
            specs.append(spec)
    for selector in model_selectors or map(ControllerSelector.from_text, BENCHMARK_PATTERNS):
        specs += [_resolve_with_model(selector, model, get_model_info) for model in request.models]
    return specs


def _resolve_with_model(
    selector: ControllerSelector, model: ModelSelector, get_model_info: ModelInfoLookup
) -> ControllerSpec:
    """Resolve `selector` with `model`.

    The label includes the model's title, so that several models can share a results directory.
    """
    spec = resolve_controller(selector, model, get_model_info)
    assert spec.model
    return copy_with(spec, label=f"{spec.label} ({spec.model.title})")
