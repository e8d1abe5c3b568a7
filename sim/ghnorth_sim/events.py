"""World events, and the results of jobs and of the grower's visits."""

from dataclasses import dataclass
from typing import Literal

WorldEventType = Literal[
    "began", "ended", "repaired", "note posted", "false alarm", "zone lost", "spoiled"
]


@dataclass(slots=True)
class WorldEvent:
    """A state change in the world. `kind` is the incident's kind, or empty if there is none."""

    minute: float
    what: WorldEventType
    zone: int | None
    kind: str = ""
    event: Literal["happened"] = "happened"


@dataclass(frozen=True, slots=True)
class Visit:
    """The result of a call-out. `repaired` lists the kinds of the repaired faults."""

    zone: int | None
    repaired: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class JobOutcome:
    """What a job cost. `measured` is the zone's moisture in percent, or its water in mm."""

    job: str
    zone: int
    measured: float
    loss: float
