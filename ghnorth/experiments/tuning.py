"""Tunes a script's settings on the training seeds, by an iteratively refined grid search."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from itertools import product
from math import ceil, floor, log10
from typing import Any

import numpy as np

from ghnorth.controllers.custom.controller import get_setting_parameters
from ghnorth.controllers.resolver import load_user_code, resolve_controller
from ghnorth.controllers.scripts.simple import Cron
from ghnorth.controllers.selector import ControllerSelector, format_selector
from ghnorth.controllers.spec import ControllerSpec
from ghnorth.errors import InputError
from ghnorth.experiments.builder import build_experiment
from ghnorth.experiments.execution.scheduler import Parallelism, run_cpu_bound
from ghnorth.inputs.seeds import TRAINING_SEEDS
from ghnorth.inputs.value_parsing import to_stored_value
from ghnorth.models.backends.servers import describe_model
from ghnorth.results.analysis.groups import RunGroup
from ghnorth.specs.experiment import RunSpec, ScenarioSpec
from ghnorth.specs.request import ExperimentRequest

PASS_COUNT = 3
POINTS_BY_DIMENSIONS = {1: 13, 2: 7, 3: 5}  # along each setting, in each pass
SearchRange = tuple[float, float]  # int bounds restrict the search to integers


@dataclass(frozen=True, slots=True)
class TuningResult:
    selector: ControllerSelector
    score: float  # the mean over the scenarios
    stress_pct: float  # in the scenario where it is highest
    excess_stress_pct: float  # over the limit, if there is one

    @property
    def sort_key(self) -> tuple[float, float]:
        """Orders the best result first: lowest excess stress, then highest score."""
        return self.excess_stress_pct, -self.score


def tune_controller(
    request: ExperimentRequest,
    selector: ControllerSelector,
    ranges: Mapping[str, SearchRange],
    max_stress_pct: float,
    training_seed_count: int,
    parallelism: Parallelism,
    on_pass: Callable[[TuningResult], None],
) -> TuningResult:
    """Find the settings with the highest mean score.

    Settings in `selector` stay fixed. A non-empty `ranges` replaces the script's default search
    ranges.
    """
    experiment = build_experiment(request.with_options(controllers=[selector]))
    untuned = experiment.controllers[0]
    axes, to_settings = _build_search_space(untuned, selector, ranges, experiment.scenarios[0])
    seeds = TRAINING_SEEDS[:training_seed_count]
    point_count = POINTS_BY_DIMENSIONS.get(len(axes), 3)
    results_by_point: dict[tuple[float, ...], TuningResult] = {}
    window = axes
    for _ in range(PASS_COUNT):
        grid = product(
            *(
                _compute_grid_points(bounds, point_count, axis)
                for bounds, axis in zip(window, axes, strict=True)
            )
        )
        candidates = {
            p: selector.with_settings(to_settings(p)) for p in grid if p not in results_by_point
        }
        controllers = [
            resolve_controller(candidate, None, describe_model) for candidate in candidates.values()
        ]
        groups = {
            (s.digest, c.digest): RunGroup(s, c) for c in controllers for s in experiment.scenarios
        }
        # Runs of one seed are consecutive, so that they share its cached weather.
        combinations = product(experiment.scenarios, seeds, controllers)
        specs = [RunSpec(scenario, controller, seed) for scenario, seed, controller in combinations]
        for outputs in run_cpu_bound(specs, parallelism, trace_scripts=False):
            for output in outputs:
                if output.record.error:
                    raise InputError(f"'{untuned.label}' failed: {output.record.error}")
                groups[output.record.key[:2]].records.append(output.record)
        for (point, candidate), controller in zip(candidates.items(), controllers, strict=True):
            candidate_groups = [groups[s.digest, controller.digest] for s in experiment.scenarios]
            results_by_point[point] = _evaluate_candidate(
                candidate, candidate_groups, max_stress_pct
            )

        best_point = min(results_by_point, key=lambda point: results_by_point[point].sort_key)
        on_pass(results_by_point[best_point])
        steps = [(high - low) / (point_count - 1) for low, high in window]
        window = [
            (max(centre - step, low), min(centre + step, high))
            for centre, step, (low, high) in zip(best_point, steps, axes, strict=True)
        ]
    return results_by_point[best_point]


def _compute_grid_points(window: SearchRange, point_count: int, axis: SearchRange) -> list[float]:
    """Return the grid values in `window`, rounded to a hundredth of `axis` or finer."""
    low, high = axis
    points: list[float] = np.linspace(*window, point_count).tolist()
    if isinstance(low, int):
        return sorted({round(point) for point in points})
    decimals = max(2, 2 - floor(log10(high - low or 1)))
    return sorted({min(max(round(point, decimals), low), high) for point in points})


def _cast_range(spec: ControllerSpec, key: str, bounds: SearchRange) -> SearchRange:
    """Return `bounds` as ints if the setting `key` is an integer, or else as floats.

    An unannotated parameter is an integer if its default and both bounds are ints.
    """
    annotation: Any = None
    code = spec.code.get("controller")
    if code and (parameter := get_setting_parameters(load_user_code(code)).get(key)):
        annotation = parameter.annotation
        if annotation is parameter.empty and all(
            type(n) is int for n in (parameter.default, *bounds)
        ):
            annotation = int
    elif field := type(spec.options).model_fields.get(key.lower()):
        annotation = field.annotation
    if annotation not in (int, int | None, "int", "int | None"):
        return float(bounds[0]), float(bounds[1])
    if ceil(bounds[0]) > floor(bounds[1]):
        raise InputError(
            f"--fit {key}: the setting is an integer, but {bounds[0]}..{bounds[1]} contains none."
        )
    return ceil(bounds[0]), floor(bounds[1])


def _build_search_space(
    spec: ControllerSpec,
    selector: ControllerSelector,
    ranges: Mapping[str, SearchRange],
    scenario_spec: ScenarioSpec,
) -> tuple[list[SearchRange], Callable[[tuple[float, ...]], dict[str, Any]]]:
    """Return the range of each axis, and a function that converts a point to settings."""
    if spec.model or not (spec.capabilities.is_baseline or spec.capabilities.runs_user_code):
        raise InputError(f"'{spec.label}' is not a script. Use `sweep --vary` for its settings.")
    default_ranges = getattr(spec.options, "tuning_ranges", {})
    search_ranges = dict(ranges) or {
        key: bounds for key, bounds in default_ranges.items() if key not in selector.settings
    }
    search_ranges = {key: _cast_range(spec, key, bounds) for key, bounds in search_ranges.items()}
    if not search_ranges:
        raise InputError(f"'{spec.label}' has no setting to tune. Pass --fit KEY=LOW..HIGH.")
    if isinstance(spec.options, Cron) and list(search_ranges) == ["minutes"]:  # one axis per crop
        scenario = scenario_spec.scenario
        crops = [
            scenario.zone_list[n - 1].crop for n in spec.options.zones or scenario.zone_numbers
        ]
        unique_crops = list(dict.fromkeys(crops))
        return (
            [search_ranges["minutes"]] * len(unique_crops),
            lambda point: {"minutes": [point[unique_crops.index(crop)] for crop in crops]},
        )
    return list(search_ranges.values()), lambda point: dict(zip(search_ranges, point, strict=True))


def _evaluate_candidate(
    selector: ControllerSelector, groups: list[RunGroup], max_stress_pct: float
) -> TuningResult:
    for group in groups:
        if not group.has_score:
            raise InputError(
                f"There is no score to tune for in {group.scenario.title}, because its crop has no "
                "value. Set prices.crops above 0."
            )
    score = sum(group.estimate_mean("score").mean for group in groups) / len(groups)
    stress_pct = max(group.estimate_mean("stress_pct").mean for group in groups)
    selector_text = format_selector(to_stored_value(selector.target), selector.settings)
    return TuningResult(
        replace(selector, typed=selector_text),
        score,
        stress_pct,
        max(stress_pct - max_stress_pct, 0),
    )
