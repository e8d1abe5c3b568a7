"""Joining results directories: seed ranges are pooled, and differing specs become variants."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from ghnorth.controllers.spec import ControllerSpec
from ghnorth.inputs.digests import copy_with
from ghnorth.results.analysis.caveats import Caveat
from ghnorth.results.analysis.changes import HASH_KEYS, ExperimentDiff, SpecT
from ghnorth.results.metrics.definitions import is_same_value
from ghnorth.results.results import Results
from ghnorth.results.storage.directory import ARCHIVE_DIRECTORY
from ghnorth.results.storage.journal import RunRecord
from ghnorth.specs.experiment import (
    Experiment,
    RunKey,
    ScenarioSpec,
    diff_mappings,
    get_comparable_fields,
)
from ghnorth.text import format_count

MAX_VARIANT_VALUE_LENGTH = 60  # characters; a longer setting is omitted from a variant's title


def load_results(directories: Sequence[Path], against: str | None = None) -> Results:
    directories = list({directory.resolve(): directory for directory in directories}.values())
    parts, names = (
        [Results.from_directory(directory) for directory in directories],
        _build_directory_labels(directories),
    )
    if len(parts) == 1:
        if not against:
            return parts[0]
        experiment = parts[0].experiment.model_copy(update={"against": against})
        experiment.check_against()
        return Results(experiment, parts[0].records, directories)
    records: dict[RunKey, RunRecord] = {}
    origins: dict[str, tuple[ControllerSpec, *tuple[Path, ...]]] = {}
    versions: defaultdict[str, list[ControllerSpec]] = defaultdict(list)  # by the stored digest
    conflict_count = 0
    for index, part in enumerate(parts):
        # Custom code can produce different results from the same source; that is a new revision.
        latest_revision = max(
            (c.revision for p in parts for c in p.experiment.controllers), default=1
        )
        revised = {}
        for controller in (c for c in part.experiment.controllers if c.code_uses):
            candidates = versions[controller.digest]
            match = next((c for c in candidates if _can_pool(c, controller, part, records)), None)
            if match is None:
                match = (
                    copy_with(controller, revision=latest_revision + 1, original_digest="")
                    if candidates
                    else controller
                )
                candidates.append(match)
            if match.digest != controller.digest:
                revised[controller.digest] = match
            origins[match.digest] = (*origins.get(match.digest, (controller,)), part.directories[0])
        parts[index] = part = _replace_controllers(part, revised) if revised else part
        # A run that is in two directories counts once; the first successful record is used.
        for key, record in part.records.items():
            if key not in records or (records[key].status, record.status) == ("error", "ok"):
                records[key] = record
            else:
                conflict_count += _has_conflict(records[key], record)
    experiments = [part.experiment for part in parts]
    joined = Experiment(
        against=against or experiments[0].against,
        batches=[
            batch.model_copy(update={"scenarios": [s.digest for s in experiment.scenarios]})
            for experiment in experiments
            for batch in experiment.batches
        ],
        scenarios=_disambiguate_specs(names, [experiment.scenarios for experiment in experiments]),
        controllers=_disambiguate_specs(
            names, [experiment.controllers for experiment in experiments]
        ),
    )
    joined.check_against()
    results = Results(joined, records, directories)
    results.origins = origins
    if not results.leaderboard:  # on a leaderboard, each directory is an entry, not a revision
        pairs = zip(pairwise(names), pairwise(experiments), strict=True)
        diffs = (
            ExperimentDiff.from_experiments(labels, *pair, results.groups) for labels, pair in pairs
        )
        results.changes = [diff for diff in diffs if diff]
    if conflict_count:
        text = (
            f"{format_count(conflict_count, 'run')} appeared in more than one directory, with "
            "different results. Only the first directory's results are used here."
        )
        results.caveats.insert(0, Caveat(text, is_warning=True))
    return results


def _can_pool(
    earlier: ControllerSpec, later: ControllerSpec, part: Results, records: dict[RunKey, RunRecord]
) -> bool:
    """Return whether the runs of `later` in `part` can join those of `earlier` in `records`.

    Results that predate the field have an empty `state_digest`, which matches any.
    """
    states = {earlier.state_digest, later.state_digest} - {""}
    return len(states) < 2 and not any(
        _has_conflict(records.get(key._replace(controller=earlier.digest)), record)
        for key, record in part.records.items()
        if key.controller == later.digest
    )


def _has_conflict(first: RunRecord | None, second: RunRecord) -> bool:
    """Return whether both records completed and their metrics differ."""
    if first is None or "error" in (first.status, second.status):
        return False
    metric_names = first.metrics.keys() & second.metrics.keys() - {"model_seconds"}
    return not all(
        is_same_value(first.metrics[name], second.metrics[name]) for name in metric_names
    )


def _replace_controllers(part: Results, revised: dict[str, ControllerSpec]) -> Results:
    """Return a copy of `part` with its controllers replaced by digest from `revised`."""
    controllers = {old.digest: revised.get(old.digest, old) for old in part.experiment.controllers}
    batches = [
        batch.model_copy(update={"controllers": [controllers[d].digest for d in batch.controllers]})
        for batch in part.experiment.batches
    ]
    update = {"controllers": list(controllers.values()), "batches": batches}
    records = [
        replace(record, key=key._replace(controller=controllers[key.controller].digest))
        for key, record in part.records.items()
    ]
    experiment = part.experiment.model_copy(update=update)
    return Results(experiment, {record.key: record for record in records}, part.directories)


def _build_directory_labels(directories: list[Path]) -> list[str]:
    """Return the shortest path suffix that uniquely identifies each of `directories`."""
    paths = [directory.resolve().parts for directory in directories]
    names = []
    for path in paths:
        depth = 2 if path[-2:-1] == (ARCHIVE_DIRECTORY,) else 1
        while sum(other[-depth:] == path[-depth:] for other in paths) > 1:
            depth += 1
        names.append("/".join(path[-depth:]))
    return names


def _disambiguate_specs(directories: list[str], specs: list[list[SpecT]]) -> list[SpecT]:
    """Deduplicate `specs`, which has one list for each of `directories`.

    Specs that share a name but differ become variants, as in a sweep.
    """
    specs_by_name: defaultdict[str, dict[str, SpecT]] = defaultdict(dict)
    first_directory: dict[str, str] = {}
    for directory, directory_specs in zip(directories, specs, strict=True):
        for spec in directory_specs:
            name = spec.name if isinstance(spec, ScenarioSpec) else spec.label
            specs_by_name[name].setdefault(spec.digest, spec)
            first_directory.setdefault(spec.digest, directory)
    unique_specs = []
    for name, by_digest in specs_by_name.items():
        variants = list(by_digest.values())
        if len({spec.title for spec in variants}) < len(variants):
            prefix = "" if isinstance(variants[0], ScenarioSpec) else f"{name}."
            values = _drop_opaque_values(diff_mappings(*map(get_comparable_fields, variants)))
            if len(set(map(str, values))) < len(variants):
                for spec, variant_values in zip(variants, values, strict=True):
                    # This key appears in variant titles and CSV columns.
                    variant_values["folder"] = first_directory[spec.digest]
            variants = [
                copy_with(spec, varied={prefix + k: v for k, v in varied.items()})
                for spec, varied in zip(variants, values, strict=True)
            ]
        unique_specs += variants
    return unique_specs


def _drop_opaque_values(mappings: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Omit digests and long values, which are less informative than the directory name."""
    long_keys = {
        key
        for mapping in mappings
        for key in mapping
        if len(str(mapping[key])) > MAX_VARIANT_VALUE_LENGTH
    }
    return [
        {k: v for k, v in mapping.items() if k not in {*HASH_KEYS, *long_keys}}
        for mapping in mappings
    ]
