"""Updates a results directory: archives stale runs and backfills missing metrics."""

import re
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from itertools import chain
from pathlib import Path

from ghnorth.experiments.execution.replay import replay_run
from ghnorth.experiments.execution.scheduler import (
    Parallelism,
    is_io_bound,
    run_cpu_bound,
    run_io_bound,
)
from ghnorth.experiments.execution.workers import build_run_output
from ghnorth.inputs.digests import copy_with
from ghnorth.results.metrics.definitions import METRICS, RETIRED_METRICS
from ghnorth.results.results import Results
from ghnorth.results.storage.archive import (
    adopt_stored_digests,
    archive_runs,
    complete_pending_move,
)
from ghnorth.results.storage.directory import (
    TRACES_DIRECTORY,
    ResultsWriter,
    merge_experiments,
    read_experiment,
)
from ghnorth.specs.experiment import Experiment, RunSpec
from ghnorth.text import format_command, format_count


def invalidate_stale_runs(
    requested: Experiment, directory: Path, parallelism: Parallelism, notify: Callable[[str], None]
) -> Experiment:
    """Archive the runs in `directory` that the current code would not reproduce.

    Returns `requested` with the digests under which `directory` stores the remaining runs.
    """
    complete_pending_move(directory)
    experiment = adopt_stored_digests(requested, read_experiment(directory), directory)
    custom_controllers = [controller for controller in experiment.controllers if controller.code]
    stale_labels = {c.label for c in read_experiment(directory).controllers if not c.is_current}
    stale_labels &= {controller.label for controller in experiment.controllers}
    if not custom_controllers and not stale_labels:
        return experiment
    stored = Results.from_directory(directory)
    # Raises on a conflict before anything is archived.
    merge_experiments(stored.experiment, experiment, directory)
    rerunnable_by_digest = {}
    for stored_spec in stored.experiment.controllers:  # includes variants that were not requested
        candidates = [spec for spec in custom_controllers if spec.label == stored_spec.label]
        candidates = [
            spec for spec in candidates if spec.digest == stored_spec.digest
        ] or candidates
        if unchanged := [spec for spec in candidates if spec.files == stored_spec.files]:
            rerunnable_by_digest[stored_spec.digest] = copy_with(
                stored_spec, code=unchanged[0].code
            )
        elif candidates:
            stale_labels.add(stored_spec.label)
    specs_by_label: defaultdict[str, list[RunSpec]] = defaultdict(list)
    for group in stored.groups:
        controller = rerunnable_by_digest.get(group.controller.digest)
        if controller and group.records and controller.label not in stale_labels:
            specs = (
                replace(group.get_run_spec(record), controller=controller)
                for record in group.records
            )
            specs_by_label[controller.label] += specs
    for label, stored_runs in specs_by_label.items():
        notify(
            f"Running {label} again, to check its {format_count(len(stored_runs), 'stored run')}."
        )
        if not _is_reproducible(stored_runs, stored, parallelism):
            stale_labels.add(label)
    if stale_labels and (archive_directory := archive_runs(stored, stale_labels)):
        command = format_command(["ghnorth", "report", str(archive_directory), str(directory)])
        notify(
            f"{', '.join(sorted(stale_labels))}: the code or its results have changed. "
            f"The earlier runs are kept. To compare: {command}"
        )
    return adopt_stored_digests(requested, read_experiment(directory), directory)


def backfill_metrics(writer: ResultsWriter) -> None:
    """Recompute the metrics of stored runs that lack one, so that all have the same columns."""
    ok_records = (record for record in writer.records.values() if record.status == "ok")
    names = METRICS.keys() - set(RETIRED_METRICS)
    if not (incomplete := {r.key: r for r in ok_records if names - r.metrics.keys()}):
        return
    stored = Results(writer.experiment, writer.records, [writer.directory])
    for spec in writer.experiment.iter_runs():
        if (record := incomplete.get(spec.key)) and (record.traced or spec.controller.is_current):
            trace = stored.read_trace(spec) if record.traced else []
            result = replay_run(spec, trace, rerun_controller=not trace)
            output = build_run_output(spec, result, record.traced)
            output.record.metrics = record.metrics | output.record.metrics  # keeps retired metrics
            writer.write_runs([output])


def _is_reproducible(specs: list[RunSpec], stored: Results, parallelism: Parallelism) -> bool:
    """Rerun the custom code of `specs`, and return whether it reproduces the traces in `stored`.

    A digest cannot determine this, because the code may read any file.
    """
    if any(spec.needs_person for spec in specs):
        return False
    specs_by_key = {spec.key: spec for spec in specs}
    if any(map(is_io_bound, specs)):
        output_batches = run_io_bound(specs, parallelism, stored.directories[0])
    else:
        output_batches = run_cpu_bound(specs, parallelism, trace_scripts=True)
    with closing(output_batches):
        for output in chain.from_iterable(output_batches):
            path = (
                stored.directories[0]
                / TRACES_DIRECTORY
                / f"{specs_by_key[output.record.key].name}.jsonl"
            )
            if not path.exists() or _strip_latency(path.read_bytes()) != _strip_latency(
                output.trace
            ):
                return False
    return True


def _strip_latency(trace: bytes) -> list[bytes]:
    return re.sub(rb'"latency_s":[^,}]*', b"", trace).splitlines()
