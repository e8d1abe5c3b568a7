"""A submission's gradebook entry, and the descriptions of its possible results."""

from dataclasses import dataclass, field
from typing import Annotated

from pydantic import Field

from ghnorth.controllers.spec import ControllerSpec
from ghnorth.grading.duplicates import Fingerprints
from ghnorth.grading.pass_marks import Marks
from ghnorth.results.metrics.score import SCORE_VERSION

RESULT_DESCRIPTIONS = {
    "passed": "The submission matches the assignment, and reaches every pass mark.",
    "provisional": "The submitted runs reach every pass mark. Only `ghnorth grade` can "
    "show that the student's code or model performs as well.",
    "verified": "A new simulation reproduces every number. There was no assignment.",
    "below the mark": "The submission matches the assignment, but misses a pass mark.",
    "code failed": "On a private seed, the student's code raised an error or exceeded a limit.",
    "not played": "The controllers could not be run, for example because the model's server "
    "failed. This is not the student's error. Run the same command again to resume.",
    "not as assigned": "The scenario, seeds, model or settings differ from the assignment, or a "
    "slot does not have exactly one controller.",
    "incomplete": "A run failed, or a run or a file is missing. The existing data is unmodified.",
    "tables differ": "The runs are verified, but a CSV file does not match them. It was edited, "
    "or saved from a spreadsheet. The marks are computed from the runs.",
    "differs": "A stored number, action, reply or input is inconsistent with the other data. It "
    "was edited, or written by another release of ghnorth.",
    "other physics": "The physics version or random stream differs, so nothing was verified.",
    "unreadable": "The submission is corrupt, too large or too slow to verify, or does not contain "
    "exactly one results directory.",
}


@dataclass(slots=True)
class GradebookEntry:
    name: str
    result: str  # a key of RESULT_DESCRIPTIONS
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    runs: int = 0  # the number of verified runs
    marks: Marks = field(default_factory=Marks)
    fingerprints: Fingerprints = field(default_factory=dict)
    same_as: str = ""
    report: str = ""  # the report's path, relative to the gradebook directory
    place: str = ""  # the submission's path, relative to the gradebook directory
    terms: str = ""  # the digest of the assignment, seeds and wordings used for grading
    score_version: int = 1  # the definition of the scores in `marks`; format 2 did not store it
    holds_results: bool = True  # False if no results directory was found
    # Keyed by slot name. Non-empty only between validation and the runs on the private seeds.
    pending_controllers: Annotated[dict[str, ControllerSpec], Field(exclude=True)] = field(
        default_factory=dict
    )

    @property
    def passed(self) -> bool:
        return self.result in ("verified", "passed")

    @property
    def is_accepted(self) -> bool:
        """Whether the result is `verified`, `passed` or `provisional`."""
        return self.passed or self.result == "provisional"

    @property
    def has_outdated_scores(self) -> bool:
        return self.score_version != SCORE_VERSION and any(
            column.endswith(".score") for column in self.marks.values
        )

    @property
    def findings(self) -> list[str]:
        return [*self.problems, *self.marks.missed.values()]

    def set_result_if_verified(self, result: str) -> None:
        """Set `result`, unless verification or an earlier check has already set a failure."""
        if self.result == "verified":
            self.result = result
