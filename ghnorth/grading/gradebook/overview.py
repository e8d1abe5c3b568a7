"""The gradebook's HTML page, which lists failed and duplicate submissions first."""

from collections import Counter
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined

from ghnorth.experiments.verification.verify import VERIFICATION_CAVEAT
from ghnorth.grading.assignment import PROPOSED_COLUMN, Assignment
from ghnorth.grading.gradebook.entry import RESULT_DESCRIPTIONS, GradebookEntry
from ghnorth.inputs.seeds import format_seeds
from ghnorth.reports.formatting import format_metric_label
from ghnorth.results.metrics.score import SCORE_DEFINITION
from ghnorth.results.storage.outputs import write_output
from ghnorth.text import format_count, replace_unprintable

OVERVIEW_FILE = "overview.html"


def format_result_counts(entries: list[GradebookEntry]) -> str:
    counts = Counter(entry.result for entry in entries).most_common()
    results = ", ".join(f"{result} ({count})" for result, count in counts)
    return f"The results of {format_count(len(entries), 'submission')}: {results}."


def write_overview(
    entries: list[GradebookEntry],
    assignment: Assignment | None,
    private: bool,
    output_directory: Path,
) -> None:
    environment = Environment(
        loader=PackageLoader("ghnorth.grading"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    used_results = {entry.result for entry in entries}
    html = environment.get_template(OVERVIEW_FILE).render(
        assignment=assignment,
        private=private,
        seeds=format_seeds(assignment.seeds) if assignment else "",
        slots=assignment.file.controllers if assignment else {},
        proposed_column=PROPOSED_COLUMN,
        format_metric_label=format_metric_label,
        format_count=format_count,
        entries=sorted(
            entries, key=lambda entry: (entry.is_accepted, not entry.same_as, entry.name)
        ),
        result_counts=format_result_counts(entries),
        result_descriptions={
            result: description
            for result, description in RESULT_DESCRIPTIONS.items()
            if result in used_results
        },
        score_definition=SCORE_DEFINITION,
        verification_caveat=VERIFICATION_CAVEAT,
    )
    write_output(output_directory, OVERVIEW_FILE, replace_unprintable(html))
