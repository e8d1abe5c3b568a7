"""Builds an experiment from a request, and validates every run before any is executed."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import product
from typing import Any

from ghnorth.controllers.resolver import resolve_controller
from ghnorth.controllers.selector import ControllerSelector
from ghnorth.controllers.spec import ControllerSpec
from ghnorth.errors import InputError, suggest_name
from ghnorth.experiments.cost import compute_max_turns
from ghnorth.experiments.execution.episode_runner import get_model_timeout_s
from ghnorth.experiments.recording_checks import find_unrecorded_run
from ghnorth.inputs.digests import copy_with
from ghnorth.inputs.scenario import Scenario
from ghnorth.inputs.scenario_bounds import check_run_size
from ghnorth.inputs.scenario_files import load_scenario
from ghnorth.inputs.seeds import MAX_RUNS, parse_seeds
from ghnorth.inputs.suites import Suite
from ghnorth.inputs.value_parsing import to_stored_value
from ghnorth.models.backends.servers import describe_model
from ghnorth.models.interface import MOCK_MODEL_NAME, RECORDED_PREFIX, ModelInfo
from ghnorth.redaction import redact_setting
from ghnorth.results.storage.bundled_recordings import (
    get_recorded_model_info,
    load_bundled_recordings,
)
from ghnorth.specs.experiment import Experiment, ScenarioSpec
from ghnorth.specs.request import ExperimentRequest
from ghnorth.specs.sweep_file import merge_sweep_file

DEFAULT_CONTROLLERS = ("cron", "threshold", "balance", "agent", "oracle")
DEFAULT_SEED_COUNT = 10
REAL_MODEL_SEEDS, REAL_MODEL_DAYS = 3, 7  # real models are slow on laptops


class MissingRecordingError(InputError):
    """A run uses a recorded model, but no recording matches it."""


def build_experiment(request: ExperimentRequest) -> Experiment:
    """Build the experiment of `request`, reading its files and looking up its models."""
    if _is_default_compare(request) and (recording := load_bundled_recordings().get("compare")):
        # The scripts use the recording's days and seeds, so that every difference is paired.
        recorded_experiment = recording.experiment
        with suppress(MissingRecordingError):
            return _build_from_request(
                request.with_options(
                    model=recording.model.name,
                    seeds=recorded_experiment.request.seeds,
                    days=recorded_experiment.scenarios[0].scenario.days,
                )
            )
    return _build_from_request(merge_sweep_file(request))


def look_up_model(name: str) -> ModelInfo:
    return (
        get_recorded_model_info(name) if name.startswith(RECORDED_PREFIX) else describe_model(name)
    )


def _is_default_compare(request: ExperimentRequest) -> bool:
    default_request = ExperimentRequest(scenarios=request.scenarios, against=request.against)
    return request.scenarios in ([], ["baseline"]) and dict(request) == dict(default_request)


def _build_from_request(request: ExperimentRequest) -> Experiment:
    scenario_vary = {
        k: v for k, v in request.vary.items() if _get_root_key(k) in Scenario.model_fields
    }
    controllers = _resolve_controllers(
        request, {k: v for k, v in request.vary.items() if k not in scenario_vary}
    )
    has_real_model = any(c.model_source in ("server", "recording") for c in controllers)
    scenarios = require_unique(
        ScenarioSpec.from_loaded(
            load_scenario(
                name, request.overrides | point, REAL_MODEL_DAYS if has_real_model else None
            ),
            _redact_varied_values(point),
        )
        for name in request.scenarios or ["baseline"]
        for point in _expand_grid(scenario_vary)
    )
    default_seed_count = REAL_MODEL_SEEDS if has_real_model else DEFAULT_SEED_COUNT
    seeds = default_seed_count if request.seeds is None else request.seeds
    return assemble_experiment(request.with_options(seeds=seeds), scenarios, controllers)


def assemble_experiment(
    request: ExperimentRequest,
    scenarios: list[ScenarioSpec],
    controllers: list[ControllerSpec],
    suite: Suite | None = None,
) -> Experiment:
    """Combine the specs into an experiment. Raise InputError if it cannot be executed."""
    get_model_timeout_s()
    runs_per_seed = sum(request.repeats if c.model else 1 for c in controllers)
    run_count = len(parse_seeds(request.seeds or 1)) * len(scenarios) * runs_per_seed
    if run_count > MAX_RUNS:
        raise InputError(f"The experiment has {run_count:,} runs, over the limit of {MAX_RUNS:,}.")
    for scenario, controller in product(scenarios, controllers):
        round_count = len(controller.options.compute_round_minutes(scenario.scenario))
        if not round_count:
            raise InputError(f"'{controller.label}' has no scheduled round in {scenario.title}.")
        check_run_size(scenario.scenario, round_count, f"'{controller.label}' in {scenario.title}")

    experiment = Experiment.from_request(request.to_stored(), scenarios, controllers, suite)
    experiment.check_against()
    if spec := find_unrecorded_run(experiment):
        raise MissingRecordingError(
            f"No recording matches {spec.title}. A recording is valid only for its original "
            "scenario, days, seeds, prompt and settings. `ghnorth replay` lists them."
        )
    return experiment


def compute_total_max_turns(experiment: Experiment) -> int:
    """Return the turn count of all runs if every round reaches `max_turns`."""
    max_turns_by_pair: dict[tuple[str, str], int] = {}
    total = 0
    for spec in experiment.iter_runs():
        if spec.controller.model:
            if (pair := spec.key[:2]) not in max_turns_by_pair:
                max_turns_by_pair[pair] = compute_max_turns(spec)
            total += max_turns_by_pair[pair]
    return total


def _resolve_controllers(
    request: ExperimentRequest, vary: Mapping[str, Sequence[Any]]
) -> list[ControllerSpec]:
    """Resolve the controllers in `request`, with a variant for each combination in `vary`.

    A key `NAME.setting` varies only the controllers whose label or kind is NAME.
    """
    if request.command in ("mcp", "gymnasium"):
        return [resolve_external_controller(request)]
    get_model_info = cache(look_up_model)
    specs, controller_names = [], set()
    for argument in request.controllers or DEFAULT_CONTROLLERS:
        selector = ControllerSelector.from_any(argument)
        selector_names = {name.lower() for name in selector.names}
        controller_names |= selector_names
        controller_vary = {
            k: v for k, v in vary.items() if k.rpartition(".")[0].lower() in selector_names
        }
        for point in _expand_grid(controller_vary):
            variant = selector.with_settings({k.rpartition(".")[2]: v for k, v in point.items()})
            spec = resolve_controller(variant, request.model, get_model_info)
            specs.append(copy_with(spec, varied=_redact_varied_values(point)))

    for key in vary:
        if key.rpartition(".")[0].lower() not in controller_names:
            hint = suggest_name(_get_root_key(key), [*Scenario.model_fields, *controller_names])
            raise InputError(
                f"vary {key}: this is neither a scenario key nor CONTROLLER.setting for a "
                f"controller in this sweep. {hint}"
            )
    if request.model not in (None, MOCK_MODEL_NAME) and not any(spec.model for spec in specs):
        raise InputError(
            "--model is set, but none of these controllers uses a model. Add -c agent."
        )
    if request.repeats > 1 and not any(spec.model for spec in specs):
        raise InputError(
            f"--repeats is {request.repeats}, but none of these controllers uses a model."
        )
    return require_unique(specs)


def resolve_external_controller(request: ExperimentRequest) -> ControllerSpec:
    """Return the spec of an MCP client or a Gymnasium policy, with the settings of `human`."""
    settings = request.model_dump(include={"label", "tools"}, exclude_none=True)
    return copy_with(
        resolve_controller(
            ControllerSelector("human", settings, request.command), None, describe_model
        ),
        kind="outside",
    )


def require_unique(specs: Iterable[Any]) -> list[Any]:
    spec_list, titles, digests = list(specs), set(), set()
    for spec in spec_list:
        if spec.title in titles or spec.digest in digests:
            raise InputError(f"'{spec.title}' is specified twice. Remove one, or rename it.")
        titles.add(spec.title)
        digests.add(spec.digest)
    return spec_list


def _expand_grid(vary: Mapping[str, Sequence[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(vary, values, strict=True)) for values in product(*vary.values())]


def _get_root_key(key: str) -> str:
    return key.partition(".")[0].lower()


def _redact_varied_values(values: Mapping[str, Any]) -> dict[str, Any]:
    return {key: redact_setting(key, to_stored_value(value)) for key, value in values.items()}
