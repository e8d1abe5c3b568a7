"""A round: one invocation of the controller, with its inputs."""

from dataclasses import dataclass
from datetime import datetime

from ghnorth.environment.notes import Note
from ghnorth_sim.events import JobOutcome, Visit


@dataclass(slots=True)
class Round:
    number: int  # 1-based
    time: datetime
    hours_to_next: float
    notes: list[str]  # posted since the previous round
    notes_in_force: list[str]  # all active notes, each with its date
    reviews: list[str]  # the outcomes of held calls
    visits: list[Visit]  # the outcomes of `send_message` calls
    new_notes: list[Note]  # the notes and bulletins that were posted since the previous round
    job_outcomes: list[JobOutcome]  # since the previous round
    lost_zones: list[int]  # empty unless the site has work rules
    task: str = ""  # the other fields, formatted as text
