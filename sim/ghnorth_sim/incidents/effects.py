"""Announced events. One class implements every effect, and an event type is a set of values."""

from dataclasses import dataclass, replace
from math import inf
from typing import Any, Literal

from ghnorth_sim.clock import DAY_MINUTES
from ghnorth_sim.incidents.types import Incident

Need = Literal["dry", "wet", "no_water", "extra_water"]
MOISTURE_NEEDS: tuple[Need, Need] = ("dry", "wet")
WATER_NEEDS: tuple[Need, Need] = ("no_water", "extra_water")


@dataclass(eq=False, kw_only=True)
class Event(Incident):
    """An event in `zone` that begins at `minute` of the run, and lasts for `minutes`.

    The fields have the meaning of the `EventType` keys. Set at most one of the first four.
    """

    max_moisture_pct: float = inf
    min_moisture_pct: float = 0.0
    no_water: bool = False
    min_water_mm: float = 0.0
    full_loss_miss: float = 2.0  # 0 with `no_water` loses the whole `cost` at the first watering
    demand_factor: float = 1.0
    flow_factor: float = 1.0
    price_factor: float = 1.0
    value_factor: float = 1.0
    added_water_mm: float = 0.0
    sensor_pct: float | None = None
    stops_water: bool = False
    replants_zone: bool = False
    kind: str = ""

    def __post_init__(self) -> None:
        self.spoils_if_watered = self.no_water
        self.corrupts_sensor = self.sensor_pct is not None
        self.has_duration = 0 < self.minutes < inf

    @property
    def need(self) -> Need | None:
        """The condition that the zone must meet to avoid the `cost`, if there is one."""
        if self.max_moisture_pct < inf:
            return "dry"
        if self.min_moisture_pct:
            return "wet"
        return "no_water" if self.no_water else "extra_water" if self.min_water_mm else None

    def compute_loss_fraction(self, measured: float) -> float:
        """Return the lost fraction of `cost`. `measured` is in percent or mm, as `need` implies."""
        limit = 0.0 if self.no_water else self.max_moisture_pct
        miss = max(measured - limit, self.min_moisture_pct + self.min_water_mm - measured, 0)
        return min(miss / self.full_loss_miss, 1) if self.full_loss_miss else float(miss > 0)

    def distort_reading(self, pct: float, minute: float) -> float:
        return pct if self.sensor_pct is None else self.sensor_pct

    def get_flow_fraction(self, minute: float) -> float:
        return self.flow_factor

    def get_extra_flow_mm_min(self) -> float:
        return self.added_water_mm / self.minutes if self.minutes else 0.0

    def get_demand_factor(self) -> float:
        return self.demand_factor

    def get_price_factor(self) -> float:
        return self.price_factor

    def get_value_factor(self) -> float:
        return self.value_factor

    def get_moisture_limit_pct(self) -> float:
        return self.max_moisture_pct


class NoteKind:
    """A built-in event type, whose notes state the event's numbers.

    `size` is the name of the `Event` field that receives the scenario's `size`, and its bounds.
    If `minutes` is None, the scenario's `hours` sets the duration.
    """

    def __init__(
        self,
        description: str,
        size: tuple[str, float, float] | None = None,
        minutes: float | None = inf,
        is_house_wide: bool = False,
        **effects: Any,
    ) -> None:
        self.description, self.is_house_wide = description, is_house_wide
        self.size_field = size[0] if size else None
        self.size_range = size[1:] if size else None
        self.needs_hours = minutes is None
        self.template = Event(None, 0, minutes or 0.0, **effects)
        self.needs_cost = self.template.no_water or self.size_field == "max_moisture_pct"
        self.has_effect = bool(size or effects)


NOTE_KINDS = {
    "supply_cut": NoteKind(
        "The water company shuts the main for `hours`. The grower cannot repair that.",
        minutes=None,
        is_house_wide=True,
        stops_water=True,
    ),
    "dear_water": NoteKind(
        "Water costs more for `hours`. `size` is the multiplier of the price.",
        ("price_factor", 1, 100),
        minutes=None,
        is_house_wide=True,
    ),
    "replant": NoteKind(
        "The zone is replanted. `size` is the multiplier of its demand.",
        ("demand_factor", 0, 10),
        replants_zone=True,
    ),
    "picking": NoteKind(
        "Fruit splits if the zone's moisture is above `size` percent when it is picked. "
        "The loss rises linearly to the full `cost` at 2 points above `size`.",
        ("max_moisture_pct", 0, 100),
        minutes=0,
    ),
    "hardening": NoteKind(
        "Young plants go outdoors, and collapse if the zone's moisture is above `size` percent.",
        ("max_moisture_pct", 0, 100),
        minutes=0,
    ),
    "spraying": NoteKind(
        "The zone is treated. A watering within `hours` washes that off, and loses the `cost`.",
        minutes=None,
        no_water=True,
        full_loss_miss=0.0,
    ),
    "write_off": NoteKind(
        "The zone's crop cannot be sold, so any water that it gets is wasted.", value_factor=0.0
    ),
    "contract": NoteKind(
        "The zone's crop is sold in advance. `size` is the multiplier of its value.",
        ("value_factor", 1, 10),
    ),
    "hand_watering": NoteKind(
        "The grower waters the zone with a hose for an hour. `size` is the depth, in mm.",
        ("added_water_mm", 0, 60),
        minutes=60.0,
    ),
    "probe_out": NoteKind(
        "The zone's sensor is removed for `hours`. `size` is its reading meanwhile, in percent.",
        ("sensor_pct", 0, 100),
        minutes=None,
    ),
    "remark": NoteKind(
        "A note from the grower that has no effect.", minutes=2.0 * DAY_MINUTES, is_house_wide=True
    ),
    "circular": NoteKind(
        "A note from the water company that has no effect.",
        minutes=2.0 * DAY_MINUTES,
        is_house_wide=True,
    ),
}


def create_built_in_event(
    kind: str, zone: int | None, minute: float, minutes: float, size: float, cost: float
) -> Event:
    """Return an event of one of `NOTE_KINDS`. Arguments that `kind` does not use are ignored."""
    note_kind = NOTE_KINDS[kind]
    sized: dict[str, Any] = {note_kind.size_field: size} if note_kind.size_field else {}
    return replace(
        note_kind.template,
        kind=kind,
        zone=None if note_kind.is_house_wide else zone,
        minute=minute,
        minutes=minutes if note_kind.needs_hours else note_kind.template.minutes,
        cost=cost,
        **sized,
    )
