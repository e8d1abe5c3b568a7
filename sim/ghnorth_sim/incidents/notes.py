"""A note with its ground truth, and the reading of a note."""

from dataclasses import dataclass
from typing import Literal, get_args

from ghnorth_sim.incidents.effects import Event

Change = Literal["new", "moved", "cancelled"]


@dataclass(frozen=True, slots=True)
class Reading:
    """What a note says, whoever sent it. `job` is a name in `site.work_rules`, or None."""

    job: str | None = None
    change: Change = "new"

    def __post_init__(self) -> None:
        if self.change not in get_args(Change) or not isinstance(self.job, str | None):
            raise ValueError(
                "Reading.job must be a str or None, and Reading.change one of "
                f"{', '.join(get_args(Change))}, got {self.job!r} and {self.change!r}."
            )


@dataclass(frozen=True, slots=True)
class WorldNote:
    """A note that is visible from `posted_minute` to `expiry_minute`."""

    posted_minute: float
    expiry_minute: float
    text: str
    is_bulletin: bool
    sender: str = ""  # empty unless the note is about a work rule
    # The ground truth of the note, which no contestant receives.
    announced_incident: Event | None = None
    cancelled_incident: Event | None = None
    reading: Reading = Reading()

    @property
    def signed_text(self) -> str:
        return f"From {self.sender}: {self.text}" if self.sender else self.text
