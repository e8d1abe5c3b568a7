"""Matching of a submission's controllers to the slots of an assignment."""

from collections.abc import Iterator
from typing import Any

from ghnorth.grading.assignment import Assignment
from ghnorth.inputs.seeds import format_seeds
from ghnorth.models.interface import MOCK_MODEL_NAME
from ghnorth.reports.formatting import format_list
from ghnorth.results.analysis.groups import RunGroup
from ghnorth.results.results import Results
from ghnorth.specs.experiment import ScenarioSpec

MAX_LISTED_DIFFERENCES = 5
# Messages for the settings whose values are too long to print.
LONG_VALUE_MESSAGES = {
    "prompt": "its prompt is not the assignment's",
    "wordings": "its notes have other wordings",
    "event_types": "its jobs or event types are not the assignment's",
    "weather": "its weather is not the assignment's",
}


def match_slots(results: Results, assignment: Assignment) -> tuple[dict[str, RunGroup], list[str]]:
    """Return the matching group by slot name, and the error messages of the unmatched slots."""
    expected = assignment.scenario
    differences = {
        actual.digest: _diff_scenarios(actual, expected) for actual in results.experiment.scenarios
    }
    closest = min(results.experiment.scenarios, key=lambda actual: len(differences[actual.digest]))
    if closest_differences := differences[closest.digest]:
        hint = "" if closest.name == expected.name else f" It was run on '{closest.name}'."
        details = "; ".join(closest_differences[:MAX_LISTED_DIFFERENCES])
        return {}, [
            f"Its scenario differs from the assignment's '{expected.name}': {details}.{hint}"
        ]

    unmatched_groups = [group for group in results.groups if not differences[group.scenario.digest]]
    slots = assignment.file.controllers
    groups_by_slot, error_messages = {}, []
    # Match the most constrained slots first, which leaves fewer candidates for the others.
    for name in sorted(slots, key=lambda name: (len(slots[name].kind), len(slots[name].free))):
        mismatches = {
            group: list(_iter_mismatches(group, name, assignment))
            for group in _find_candidates(unmatched_groups, name, assignment)
        }
        matches = [group for group in mismatches if not mismatches[group]]
        if not mismatches:
            error_messages.append(
                f"{name}: there is no controller of kind {' or '.join(slots[name].kind)}."
            )
        elif not matches:
            error_messages += [
                f"{name}: {mismatch}." for mismatch in min(mismatches.values(), key=len)
            ]
        elif len(matches) > 1:
            error_messages.append(
                f"{name}: {len(matches)} controllers match "
                f"({format_list((group.controller.title for group in matches), 4)}), but only "
                f"one can be graded. Submit one, or set label={name} on one of them."
            )
        else:
            groups_by_slot[name] = matches[0]
            unmatched_groups.remove(matches[0])
    return {name: groups_by_slot[name] for name in slots if name in groups_by_slot}, error_messages


def _find_candidates(groups: list[RunGroup], name: str, assignment: Assignment) -> list[RunGroup]:
    """Return the groups of an allowed kind for slot `name`.

    Groups whose label is `name` take precedence. Groups labelled for another slot are excluded.
    """
    slots = assignment.file.controllers
    candidates = [group for group in groups if group.controller.kind in slots[name].kind]
    labelled = [group for group in candidates if group.controller.label.lower() == name]
    return labelled or [group for group in candidates if not _has_slot_label(group, assignment)]


def _has_slot_label(group: RunGroup, assignment: Assignment) -> bool:
    slot = assignment.file.controllers.get(group.controller.label.lower())
    return slot is not None and group.controller.kind in slot.kind


def _diff_scenarios(actual: ScenarioSpec, expected: ScenarioSpec) -> list[str]:
    def dump_settings(spec: ScenarioSpec) -> dict[str, Any]:
        ignored_keys = {"question", "tier", "weather_file"}
        settings = spec.scenario.model_dump(mode="json", exclude=ignored_keys)
        return settings | {"weather": spec.weather_digest}

    return list(_diff_settings(dump_settings(actual), dump_settings(expected)))


def _diff_settings(
    actual: dict[str, Any], expected: dict[str, Any], prefix: str = ""
) -> Iterator[str]:
    """Yield a message for each differing setting, and one for a table that only one side has."""
    for key in expected | actual:
        name, actual_value, expected_value = f"{prefix}{key}", actual.get(key), expected.get(key)
        if actual_value == expected_value:
            continue
        if name in LONG_VALUE_MESSAGES:
            yield LONG_VALUE_MESSAGES[name]
        elif expected_value is None:
            yield f"it sets {name}, which the assignment does not"
        elif actual_value is None:
            yield f"it does not set {name}"
        elif isinstance(actual_value, dict) and isinstance(expected_value, dict):
            yield from _diff_settings(actual_value, expected_value, f"{name}.")
        else:
            yield f"{name} is {actual_value}, but must be {expected_value}"


def _iter_mismatches(group: RunGroup, name: str, assignment: Assignment) -> Iterator[str]:
    controller, allowed_models = group.controller, assignment.file.models
    expected = assignment.fixed_settings[name, controller.kind]
    actual = controller.options.model_dump(mode="json")
    actual |= {"prompt": controller.instructions, "tools": sorted(actual.get("tools", ()))}
    yield from _diff_settings({key: actual[key] for key in expected}, expected)
    if missing_seeds := set(assignment.seeds) - set(group.seeds):
        yield f"it has no finished run on seeds {format_seeds(missing_seeds)}"
    if not controller.is_current:
        yield "it was run with an earlier version of this controller"
    if controller.by_hand:
        yield "it was run on the live page, where a person can intervene"
    if controller.model_source == "recording":
        yield "its replies come from a bundled recording, so no model was run"
    elif controller.model:
        model, allowed_names = (
            _normalize_model_name(controller.model.name),
            [_normalize_model_name(entry) for entry in allowed_models],
        )
        if model not in allowed_names and (
            allowed_names or model == MOCK_MODEL_NAME or model.startswith("own/")
        ):
            yield (
                f"its model is {model}, but must be "
                f"{' or '.join(allowed_models) or 'one on a server'}"
            )


def _normalize_model_name(model: str) -> str:
    return model.strip().lower().removesuffix(":latest")
