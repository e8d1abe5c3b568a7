"""Validation of one submission. None of the submitted code is executed."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from ghnorth.controllers.registry import BUILT_IN_CONTROLLERS
from ghnorth.errors import InputError
from ghnorth.experiments.verification.verify import verify_directory
from ghnorth.grading.assignment import Assignment
from ghnorth.grading.duplicates import compute_fingerprints
from ghnorth.grading.gradebook.entry import GradebookEntry
from ghnorth.grading.pass_marks import compute_marks
from ghnorth.grading.slots import match_slots
from ghnorth.grading.submission import find_results_directory
from ghnorth.inputs.digests import compute_digest
from ghnorth.results.results import Results
from ghnorth.results.storage.tables import write_tables
from ghnorth.text import slugify

REPORTS_DIRECTORY = "reports"


@dataclass(frozen=True, slots=True)
class SubmissionJob:
    submission: Path
    name: str
    assignment: Assignment | None = None
    output_directory: Path | None = None  # the gradebook directory
    has_private_runs: bool = False  # if True, the marks and the report come from the private runs

    def get_report_directory(self, *inputs: object) -> Path:
        """Return the report directory. A digest of `inputs` in its name prevents collisions."""
        assert self.output_directory
        return (
            self.output_directory
            / REPORTS_DIRECTORY
            / f"{slugify(self.name)}-{compute_digest([self.name, *inputs])[:8]}"
        )


def validate_submission(job: SubmissionJob, temp_directory: Path | None = None) -> GradebookEntry:
    """Verify one submission, and check it against `job.assignment` if that is set.

    Exceptions are recorded in the entry's `problems`. A zip is extracted under `temp_directory`.
    """
    directory = None
    try:
        with TemporaryDirectory(dir=temp_directory) as extract_directory:
            directory = find_results_directory(job.submission, Path(extract_directory))
            entry = _validate_directory(job, directory)
    except Exception as error:
        error_message = (
            str(error) if isinstance(error, InputError) else f"Validation failed: {error!r}"
        )
        entry = GradebookEntry(
            job.name, "unreadable", [error_message], holds_results=directory is not None
        )
    entry.problems = [text.replace(f"{directory}{os.sep}", "")[:500] for text in entry.problems]
    return entry


def _validate_directory(job: SubmissionJob, directory: Path) -> GradebookEntry:
    verification = verify_directory(directory)
    entry = GradebookEntry(job.name, verification.outcome, verification.error_messages)
    if not (results := verification.results):
        return entry
    entry.runs = sum(len(group.records) for group in results.groups)
    entry.fingerprints = compute_fingerprints(results)
    if job.assignment:
        _check_assignment(job.assignment, results, entry, job.has_private_runs)
    if not job.has_private_runs:
        entry.notes = list(dict.fromkeys(_iter_notes(results)))
        if job.output_directory and entry.runs:
            add_report(entry, results, job.get_report_directory(), f"{job.name}, as submitted")
    return entry


def _check_assignment(
    assignment: Assignment, results: Results, entry: GradebookEntry, has_private_runs: bool
) -> None:
    groups_by_slot, error_messages = match_slots(results, assignment)
    controllers = {name: group.controller for name, group in groups_by_slot.items()}
    if error_messages:
        entry.problems += error_messages
        entry.set_result_if_verified("not as assigned")
    if has_private_runs:
        entry.pending_controllers = {} if error_messages else controllers
        return
    entry.marks = compute_marks(results, groups_by_slot, assignment)
    is_provisional = any(spec.code_uses or spec.has_live_model for spec in controllers.values())
    entry.set_result_if_verified(
        "below the mark" if entry.marks.missed else "provisional" if is_provisional else "passed"
    )


def add_report(entry: GradebookEntry, results: Results, directory: Path, title: str) -> None:
    from ghnorth.reports.report import write_report  # matplotlib is slow to import

    try:
        write_tables(results, directory)
        write_report(results, directory, title)
        entry.report = f"{REPORTS_DIRECTORY}/{directory.name}/report.html"
    except Exception as error:  # such as a full disk, which must not change the result
        entry.notes.append(f"The report could not be written: {error!r}")


def _iter_notes(results: Results) -> Iterator[str]:
    """Yield warnings about `results` that do not affect the entry's result."""
    for group in results.groups:
        controller, label = group.controller, group.controller.label
        if (
            label_kind := label.partition(":")[0].lower()
        ) in BUILT_IN_CONTROLLERS and label_kind != controller.kind:
            yield f"'{label}' is only a label: this controller is of kind {controller.kind}."
        if controller.by_hand:
            yield f"{label}: it was run on the live page, where a person can intervene."
        elif not controller.can_rerun:
            yield f"{label}: its recorded calls were replayed, but their origin is unverified."
        if controller.model_source == "mock":
            yield f"{label}: its model is the stand-in, which is not a language model."
    # Failed and missing runs are already reported in the entry's `problems`.
    if not results.has_failed_runs and not results.missing_run_count:
        yield from (caveat.text for caveat in results.caveats if caveat.is_warning)
