"""The tables of reading accuracy, and of each note's ground truth beside its reading."""

from collections.abc import Iterator

from ghnorth.reports.diagnostics.run_selection import TracedRun, get_traced_records
from ghnorth.reports.document import Block, Paragraph, Table
from ghnorth.reports.event_text import format_reading
from ghnorth.reports.formatting import truncate_text
from ghnorth.reports.sections.metrics_table import MAX_TABLE_ROWS, format_mean
from ghnorth.results.analysis.groups import RunGroup
from ghnorth.results.metrics.definitions import READING_ACCURACY
from ghnorth.results.results import Results
from ghnorth_sim.clock import DAY_MINUTES

MAX_NOTE_TABLES, MAX_NOTE_ROWS, MAX_NOTE_CHARACTERS = 6, 20, 300


def build_accuracy_table(results: Results) -> Table | None:
    """Return each group's reading accuracy, or None if no run has a reading."""
    if not (groups := _filter_readers(results)):
        return None
    rows = [
        [_format_title(results, group), format_mean(group, READING_ACCURACY)]
        for group in groups[:MAX_TABLE_ROWS]
    ]
    caption = "Reading the notes" + " (summary.csv has more rows)" * (len(groups) > len(rows))
    return Table(caption, ["controller", "read right, %"], rows)


def build_readings(results: Results) -> Iterator[Block]:
    """Yield the accuracy table, then the notes of each traced group's least accurate run."""
    if not (accuracy_table := build_accuracy_table(results)):
        return
    yield Paragraph(
        "A note is read right if its job is right, and whether it is new, moved or cancelled. Only "
        "notes whose sender has a say are counted. Notes are listed for the least accurate run of "
        f"up to {MAX_NOTE_TABLES} rows that have traces."
    )
    yield accuracy_table
    runs = []
    for group in _filter_readers(results):
        records = [
            r for r in get_traced_records(group) if r.metrics.get(READING_ACCURACY) is not None
        ]
        if records:
            worst_record = min(records, key=lambda record: record.metrics[READING_ACCURACY])
            runs.append(TracedRun(results, group, worst_record))
    runs.sort(key=lambda run: run.record.metrics[READING_ACCURACY])
    yield from (_build_note_table(r) for r in runs[:MAX_NOTE_TABLES] if r.timeline.graded_notes)


def _build_note_table(run: TracedRun) -> Table:
    """Return the notes of `run`, misread first. A benchmark's held-out texts are omitted."""
    graded_notes = sorted(run.timeline.graded_notes, key=lambda graded: graded.is_correct)
    headings = ["day", "meant", "read as", "right", "note"]
    if any(batch.suite for batch in run.results.experiment.batches):
        headings.remove("note")
    rows = [
        [
            f"{1 + graded.note.posted_minute // DAY_MINUTES:.0f}",
            format_reading(graded.note.reading),
            format_reading(graded.reading),
            "yes" if graded.is_correct else "no",
            truncate_text(graded.note.text, MAX_NOTE_CHARACTERS),
        ][: len(headings)]
        for graded in graded_notes[:MAX_NOTE_ROWS]
    ]
    caption = (
        f"{_format_title(run.results, run.group)}, seed {run.record.key.seed}: "
        f"{sum(graded.is_correct for graded in graded_notes)} of {len(graded_notes)} read right"
    )
    if len(rows) < len(graded_notes):
        caption += f" (the first {len(rows)} rows)"
    return Table(caption, headings, rows, len(headings))


def _filter_readers(results: Results) -> list[RunGroup]:
    return [group for group in results.groups if group.get_values_by_seed(READING_ACCURACY)]


def _format_title(results: Results, group: RunGroup) -> str:
    suffix = f" in {group.scenario.title}" if results.groups_by_scenario[1:] else ""
    return group.controller.title + suffix
