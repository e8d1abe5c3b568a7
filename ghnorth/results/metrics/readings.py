"""The comparison of an extractor's readings with the ground truth of the notes."""

from collections.abc import Collection, Iterable, Sequence
from typing import NamedTuple

from ghnorth.trace import NoteRead
from ghnorth_sim.incidents.notes import Reading, WorldNote


class GradedNote(NamedTuple):
    note: WorldNote
    reading: Reading | None  # None if the extractor was not called on the note, or raised

    @property
    def is_correct(self) -> bool:
        """Whether the job is correct and, if the note names a job, the change is too."""
        reading, expected = self.reading, self.note.reading
        return reading is not None and (reading == expected if expected.job else not reading.job)


def grade_notes(
    notes: Sequence[WorldNote],
    events: Iterable[NoteRead],
    authorised_senders: Collection[str],
    end_minute: float,
) -> list[GradedNote]:
    """Pair each note of `authorised_senders` with its reading. Return [] if `events` is empty.

    `notes` is in the order of posting. The other notes need no reading, or are unsigned and so are
    not about a work rule.
    """
    if not (readings := {event.note: Reading(event.job, event.change) for event in events}):
        return []
    return [
        GradedNote(note, readings.get(number))
        for number, note in enumerate(notes, 1)
        if note.sender in authorised_senders and note.posted_minute < end_minute
    ]
