"""The gradebook directory. Commands add and update entries, and never delete one."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from ghnorth.errors import InputError
from ghnorth.grading.assignment import Assignment
from ghnorth.grading.batch import format_relative_path, name_submissions, normalize_path
from ghnorth.grading.duplicates import find_duplicates
from ghnorth.grading.gradebook.csv_file import GradebookCsv
from ghnorth.grading.gradebook.entry import GradebookEntry
from ghnorth.grading.gradebook.overview import OVERVIEW_FILE, write_overview
from ghnorth.grading.private_runs import SEEDS_FILE
from ghnorth.grading.validation import REPORTS_DIRECTORY
from ghnorth.inputs.digests import compute_digest
from ghnorth.redaction import redact_value
from ghnorth.reports.formatting import format_list
from ghnorth.results.metrics.score import SCORE_VERSION
from ghnorth.results.storage.directory import ARCHIVE_DIRECTORY, lock_directory
from ghnorth.results.storage.outputs import back_up_file, open_atomic, read_manifest

GRADEBOOK_FILE, ENTRIES_FILE = "gradebook.csv", "entries.json"
_ENTRIES_ADAPTER = TypeAdapter(list[GradebookEntry])


class Gradebook:
    """The entries of a class, stored in `entries.json` and rendered as CSV and HTML."""

    def __init__(
        self,
        output_directory: Path,
        submissions: Sequence[Path],
        assignment: Assignment | None,
        private: bool,
    ) -> None:
        self._directory, self._assignment, self._private = output_directory, assignment, private
        self._config_digest = compute_digest([assignment and assignment.digest, private])
        self._entries = {
            entry.name: entry for entry in _read_entries(output_directory / ENTRIES_FILE)
        }
        GradebookCsv(output_directory / GRADEBOOK_FILE)  # fail early if it is unreadable
        existing_names = {
            normalize_path(output_directory / entry.place): name
            for name, entry in self._entries.items()
        }
        self.names = name_submissions(submissions, existing_names)
        other_names = self._entries.keys() - self.names.values()
        if outdated := sorted(n for n in other_names if self._entries[n].has_outdated_scores):
            raise InputError(
                f"{output_directory} contains scores in percent of the oracle's profit "
                f"({format_list(outdated, 3)}), which cannot be compared with new scores. Nothing "
                "was changed. Convert the assignment's pass marks as docs/graders.md describes. "
                "Then pass those submissions too, or choose another --out."
            )
        if incompatible := sorted(
            name for name in other_names if self._entries[name].terms != self._config_digest
        ):
            raise InputError(
                f"{output_directory} contains results from another assignment, other seeds, other "
                f"wordings or the other command ({format_list(incompatible, 3)}). Nothing "
                "was changed. Pass those submissions too, so that all are graded under the same "
                "conditions, or choose another --out."
            )

    def add_entries(self, entries: list[GradebookEntry]) -> None:
        """Add `entries`. The entry of an existing submission is updated in its current row."""
        # Reload the file, because the user may have edited it since `__init__`.
        csv_file = GradebookCsv(self._directory / GRADEBOOK_FILE)
        if any(entry.has_outdated_scores for entry in self._entries.values()):
            back_up_file(self._directory / ENTRIES_FILE, self._directory / ARCHIVE_DIRECTORY)
        previous_cells = {name: self._build_cells(entry) for name, entry in self._entries.items()}
        entries_by_name = {entry.name: entry for entry in entries}
        for path, name in self.names.items():
            entry, previous = entries_by_name[name], self._entries.get(name)
            entry.place = format_relative_path(path, normalize_path(self._directory))
            entry.terms, entry.score_version = self._config_digest, SCORE_VERSION
            entry.problems, entry.notes = redact_value([entry.problems, entry.notes])
            is_unchanged = (
                previous
                and not previous.has_outdated_scores
                and (previous.terms, previous.fingerprints) == (entry.terms, entry.fingerprints)
            )
            # A server failure must not overwrite the grade of an unchanged submission.
            if not (is_unchanged and entry.result == "not played"):
                self._entries[name] = entry
        duplicates = find_duplicates(
            {name: entry.fingerprints for name, entry in self._entries.items()}
        )
        for name, entry in self._entries.items():
            entry.same_as = duplicates[name]
            # A cell that the user edited is preserved until its computed value changes.
            if csv_file.has_row(name):
                csv_file.update_row(
                    name, _diff_cells(previous_cells.get(name, {}), self._build_cells(entry))
                )
            elif name in entries_by_name:
                csv_file.update_row(name, self._build_cells(entry))

        # The next command updates only cells that differ from ENTRIES_FILE, so save the CSV first.
        csv_file.save()
        all_entries = list(self._entries.values())
        with open_atomic(self._directory / ENTRIES_FILE) as file:
            file.write(_ENTRIES_ADAPTER.dump_json(all_entries).decode())
        write_overview(all_entries, self._assignment, self._private, self._directory)

    def _build_cells(self, entry: GradebookEntry) -> dict[str, Any]:
        slots = self._assignment.file.controllers if self._assignment else {}
        columns = [
            f"{name}.{column}"
            for name, slot in slots.items()
            for column in ("controller", *slot.columns)
        ]
        return {
            "result": entry.result,
            "passed": None if entry.result in ("provisional", "not played") else int(entry.passed),
            "runs_verified": entry.runs,
            **dict.fromkeys(columns) | entry.marks.values,
            "same_as": entry.same_as,
            "problems": " | ".join(entry.findings),
            "notes": " | ".join(entry.notes),
            "report": entry.report,
        }


@contextmanager
def lock_gradebook_directory(output_directory: Path, submissions: Sequence[Path]) -> Iterator[None]:
    """Lock `output_directory` for writing. It must be new, empty or an existing gradebook."""
    for submission in submissions:
        if output_directory.resolve().is_relative_to(submission.resolve()):
            raise InputError(
                f"{output_directory} is inside the submission {submission}. Choose another --out."
            )
    file_names = {path.name for path in output_directory.glob("[!.]*")}
    is_gradebook = file_names & {GRADEBOOK_FILE, ENTRIES_FILE, SEEDS_FILE} or (
        OVERVIEW_FILE in read_manifest(output_directory)
    )
    # An interrupted first command leaves only REPORTS_DIRECTORY.
    if output_directory.is_file() or (file_names - {REPORTS_DIRECTORY} and not is_gradebook):
        raise InputError(f"{output_directory} already contains other files. Choose another --out.")
    with lock_directory(output_directory):
        yield


def _diff_cells(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    """Return the cells of `new` that differ from `old`, with None for each removed column."""
    cells = dict.fromkeys(old) | new
    return {key: value for key, value in cells.items() if key not in old or old[key] != value}


def _read_entries(path: Path) -> list[GradebookEntry]:
    try:
        return _ENTRIES_ADAPTER.validate_json(path.read_bytes()) if path.exists() else []
    except ValidationError:
        raise InputError(
            f"{path} is corrupt. Delete it, and run the command on all submissions again. The "
            f"columns that you added to {GRADEBOOK_FILE} will be preserved."
        ) from None
