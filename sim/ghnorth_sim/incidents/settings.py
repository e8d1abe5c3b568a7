"""The scenario settings for faults, notes and wordings."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from ghnorth_sim.incidents.effects import NOTE_KINDS
from ghnorth_sim.incidents.event_types import (
    JOB_KIND,
    WATER_PERIOD_HOURS,
    CostRange,
    EventType,
    JobSettings,
)
from ghnorth_sim.incidents.types import FAULT_KINDS, INCIDENT_TYPES
from ghnorth_sim.settings_model import (
    MAX_DAYS,
    DayRange,
    HourRange,
    NumberRange,
    OneOrMore,
    SettingsModel,
    TextList,
    ZoneList,
    build_range_validator,
)

Fate = Literal["kept", "postponed", "withdrawn", "unauthorised", "lookalike"]
# The list of an event type's wordings that each fate needs, besides `notes`.
FATE_WORDING_KEYS = {"postponed": "moved", "withdrawn": "cancelled", "lookalike": "lookalikes"}
JOB_POSTPONEMENT_DAYS = 1
POSTPONEMENT_RANGE_DAYS = (1, 2)
REPLANT_OBSERVATION_DAYS = 2  # to observe whether a new planting gets enough water


class IncidentSettings(SettingsModel):
    kind: str
    zones: ZoneList | None = None
    """The zones in which it can occur; the seed selects one. The default is all zones."""
    day: DayRange
    """The day on which it occurs; day 1 is the run's first."""
    size: NumberRange | None = None
    """Its magnitude. The unit depends on the [kind](#kinds-of-fault-and-note)."""
    hours: HourRange | None = None
    chance: float = Field(1, ge=0, le=1)
    """The probability that it occurs on a given seed."""

    @model_validator(mode="after")
    def _validate_size(self) -> Self:
        if not (built_in := NOTE_KINDS.get(self.kind) or INCIDENT_TYPES.get(self.kind)):
            return self  # `NoteSettings.check_event_types` validates the other kinds
        if not (size_range := built_in.size_range):
            if self.size is not None:
                raise ValueError(f"kind '{self.kind}' does not accept size")
            return self
        low, high = size_range
        if self.size is None or not low <= self.size[0] <= self.size[1] <= high:
            raise ValueError(
                f"kind '{self.kind}' needs a size between {low} and {high}, lower bound first"
            )
        return self


class FaultSettings(IncidentSettings):
    """A fault, which begins at a random hour of `day`."""

    kind: Literal[FAULT_KINDS]  # type: ignore[valid-type]
    """The kind of fault."""
    hours: HourRange | None = None
    """Its duration if it is not repaired. By default it lasts until it is reported."""


class NoteSettings(IncidentSettings):
    """A note that is posted at the start of `day`, and the event that it announces."""

    kind: str
    """The kind of event: a [built-in one](#kinds-of-fault-and-note), a name under `event_types`,
    or `job` for any of the seed's jobs."""
    day: DayRange
    """The day on which the note is posted; day 1 is the run's first."""
    lead_days: Annotated[NumberRange, build_range_validator(0, 6)] = (0, 0)
    """The number of whole days from the note to the day of the event."""
    after_hours: float = Field(9, ge=0, le=24 * MAX_DAYS)
    """The hours from the start of that day until the event."""
    hours: HourRange | None = None
    """The duration of the event, for the kinds that have one."""
    cost: CostRange | None = None
    """The crop value at risk, for the kinds that can spoil a crop."""
    fate: Annotated[tuple[Fate, ...], OneOrMore, Field(min_length=1)] = ("kept",)
    """The seed selects one. With `postponed` or `withdrawn`, a second note follows on the next day.
    An `unauthorised` note comes from someone without authority, and its event does not occur.
    A `lookalike` note announces nothing; the built-in kinds have none."""
    bulletin: bool = False
    """If true, it is posted with the forecast, and not with the round's task."""
    count: int = Field(1, ge=1, le=1000)
    """The number of notes to sample from this table."""
    wording: TextList = ()
    """Custom wordings, of which the seed selects one. The default is the shared `wordings`."""

    @model_validator(mode="after")
    def _validate_keys(self) -> Self:
        if note_kind := NOTE_KINDS.get(self.kind):
            for key, is_required in (
                ("hours", note_kind.needs_hours),
                ("cost", note_kind.needs_cost),
            ):
                if is_required != (getattr(self, key) is not None):
                    raise ValueError(
                        f"kind '{self.kind}' {'needs' if is_required else 'does not accept'} {key}"
                    )
            if "lookalike" in self.fate:
                raise ValueError(f"kind '{self.kind}' does not accept the fate lookalike")
        if {"postponed", "withdrawn"} & set(self.fate) and self.lead_days[0] < 1:
            raise ValueError(
                "lead_days must be at least 1 if fate is postponed or withdrawn, "
                f"got {self.lead_days[0]:g}"
            )
        return self

    @property
    def has_work_rule(self) -> bool:
        """Whether the site sheet states the event's numbers, so that the note does not."""
        return self.kind not in NOTE_KINDS

    @property
    def required_wordings(self) -> set[str]:
        if self.has_work_rule:
            return set()
        required = {str(fate) for fate in self.fate if fate != "kept"}
        return required | {self.kind} if required or not self.wording else required

    def check_event_types(self, event_types: dict[str, EventType], location: str) -> None:
        """Raise ValueError unless `event_types` defines all that this note with a rule needs."""
        is_job = self.kind == JOB_KIND
        selectable = [name for name, event_type in event_types.items() if not event_type.needs]
        if not is_job and self.kind not in selectable:
            kinds = ", ".join([*NOTE_KINDS, JOB_KIND, *selectable])
            raise ValueError(f"{location}.kind: '{self.kind}' is not one of {kinds}")
        for key in ("size", "hours", "cost", "after_hours", *(["wording"] if is_job else [])):
            if getattr(self, key) != NoteSettings.model_fields[key].default:
                raise ValueError(
                    f"{location}: kind '{self.kind}' does not accept {key}, because "
                    f"[{'jobs' if is_job else f'event_types.{self.kind}'}] defines the event"
                )
        keys = [FATE_WORDING_KEYS.get(fate) for fate in self.fate]
        keys += [] if self.wording else ["notes"]
        for name in sorted(event_types.keys() - selectable) if is_job else [self.kind]:
            for key in filter(None, keys):
                if not getattr(event_types[name], key):
                    raise ValueError(f"{location} needs event_types.{name}.{key}, which is empty")

    def compute_latest_end_day(self, event_types: dict[str, EventType], jobs: JobSettings) -> float:
        """Return the latest possible end of the event, in days from the start of the run."""
        note_kind = NOTE_KINDS.get(self.kind)
        if not {"kept", "postponed"} & set(self.fate) or (note_kind and not note_kind.has_effect):
            return 0
        days = self.day[1] - 1 + self.lead_days[1]
        if "postponed" in self.fate:
            days += POSTPONEMENT_RANGE_DAYS[1] if note_kind else JOB_POSTPONEMENT_DAYS
        if note_kind:
            days += REPLANT_OBSERVATION_DAYS if note_kind.template.replants_zone else 0
            return days + (self.after_hours + (self.hours[1] if self.hours else 0)) / 24
        if event_type := event_types.get(self.kind):
            return days + (event_type.hour_range[1] + (event_type.hours or (0, 0))[1]) / 24
        return days + (jobs.at_hour[1] + WATER_PERIOD_HOURS) / 24


class Wording(SettingsModel):
    """The templates for one kind of note, or one fate. See [Notes](benchmark.md#notes)."""

    notes: Annotated[TextList, Field(min_length=1)]
    """The seed selects one, and its placeholders are replaced with the event's values."""
    subjects: Annotated[TextList, Field(min_length=1)] = ("that plan",)
    """The phrases that refer to the event in a note that postpones or withdraws it."""
