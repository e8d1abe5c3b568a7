"""Archiving a controller's stored runs once its code no longer reproduces them."""

import shutil
from collections.abc import Collection
from pathlib import Path

from ghnorth.controllers.spec import ControllerSpec
from ghnorth.inputs.digests import copy_with
from ghnorth.results.analysis.changes import SpecT
from ghnorth.results.results import Results
from ghnorth.results.storage.directory import (
    ARCHIVE_DIRECTORY,
    SERIES_DIRECTORY,
    TRACES_DIRECTORY,
    read_experiment,
    write_experiment,
)
from ghnorth.results.storage.journal import JOURNAL_FILE, serialize_record
from ghnorth.results.storage.outputs import open_atomic
from ghnorth.results.storage.tables import write_tables
from ghnorth.specs.experiment import Experiment

STAGING_DIRECTORY = ".earlier.part"
# Contains N. Written before `earlier/N` is created, and deleted when the move is complete.
PENDING_MARKER_FILE = ".earlier.pending"


def adopt_stored_digests(requested: Experiment, stored: Experiment, directory: Path) -> Experiment:
    """Return `requested` with the digests under which `directory` already stores its runs."""
    scenarios = {scenario.inputs_digest: scenario for scenario in stored.scenarios}
    controllers = {controller.inputs_digest: controller for controller in stored.controllers}
    revision = _get_next_archive_number(directory)

    def adopt_digest(controller: ControllerSpec) -> ControllerSpec:
        if not (match := controllers.get(controller.inputs_digest)):
            return copy_with(controller, revision=revision) if controller.code else controller
        return _with_digest(copy_with(controller, revision=match.revision), match.digest)

    updated_scenarios = [
        _with_digest(scenario, scenarios.get(scenario.inputs_digest, scenario).digest)
        for scenario in requested.scenarios
    ]
    requested = requested.model_copy(update={"scenarios": updated_scenarios})
    return requested.with_controllers(list(map(adopt_digest, requested.controllers)))


def archive_runs(stored: Results, labels: Collection[str]) -> Path | None:
    """Move the runs of the controllers in `labels` to a new `earlier/N`, and return that path.

    If they have no records, create no directory and return None.
    """
    [directory] = stored.directories
    archived = _select_controllers(
        stored, [c for c in stored.experiment.controllers if c.label in labels]
    )
    if not archived.records:
        _remove_runs(stored, archived.experiment)
        return None
    staging, archive = (
        directory / STAGING_DIRECTORY,
        directory / ARCHIVE_DIRECTORY / str(_get_next_archive_number(directory)),
    )
    shutil.rmtree(staging, ignore_errors=True)  # from a process that was killed before the rename
    files = _list_run_files(archived.experiment, directory)
    for file in files:
        (staging / file).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(directory / file, staging / file)
    _write_results(archived, staging)
    if len(files) == 2 * sum(record.traced for record in archived.records.values()):
        write_tables(archived, staging)
    archive.parent.mkdir(exist_ok=True)
    with open_atomic(directory / PENDING_MARKER_FILE) as marker:
        marker.write(archive.name)
    staging.rename(archive)  # the commit point: nothing is removed before it
    complete_pending_move(directory)
    return archive


def complete_pending_move(directory: Path) -> None:
    """Remove the runs that `archive_runs` copied to `earlier/N`, even if it was then killed."""
    if not (marker := directory / PENDING_MARKER_FILE).exists():
        return
    if (archive := directory / ARCHIVE_DIRECTORY / marker.read_text(encoding="utf-8")).exists():
        _remove_runs(Results.from_directory(directory), read_experiment(archive))
    marker.unlink()


def _remove_runs(stored: Results, removed: Experiment) -> None:
    [directory], digests = stored.directories, {c.digest for c in removed.controllers}
    remaining = [c for c in stored.experiment.controllers if c.digest not in digests]
    _write_results(_select_controllers(stored, remaining), directory)
    for file in _list_run_files(removed, directory):
        (directory / file).unlink()


def _list_run_files(experiment: Experiment, directory: Path) -> list[Path]:
    """Return the relative paths of the traces and series of `experiment` in `directory`."""
    return [
        Path(subdirectory, f"{spec.name}{suffix}")
        for spec in experiment.iter_runs()
        for subdirectory, suffix in ((TRACES_DIRECTORY, ".jsonl"), (SERIES_DIRECTORY, ".json"))
        if (directory / subdirectory / f"{spec.name}{suffix}").exists()
    ]


def _with_digest(spec: SpecT, digest: str) -> SpecT:
    return spec if spec.digest == digest else copy_with(spec, original_digest=digest)


def _get_next_archive_number(directory: Path) -> int:
    names = (path.name for path in directory.glob(f"{ARCHIVE_DIRECTORY}/*"))
    return 1 + max((int(name) for name in names if name.isdecimal()), default=0)


def _select_controllers(results: Results, controllers: list[ControllerSpec]) -> Results:
    digests = {controller.digest for controller in controllers}
    batches = [
        batch.model_copy(update={"controllers": selected})
        for batch in results.experiment.batches
        if (selected := [digest for digest in batch.controllers if digest in digests])
    ]
    update = {"controllers": controllers, "batches": batches, "against": None}
    return Results(
        results.experiment.model_copy(update=update), results.records, results.directories
    )


def _write_results(results: Results, directory: Path) -> None:
    # The experiment is written first, because readers ignore the records of runs that it omits.
    write_experiment(results.experiment, directory)
    with open_atomic(directory / JOURNAL_FILE) as file:
        file.writelines(serialize_record(record).decode() for record in results.records.values())
