"""The interface of all incidents, and the fault types. `effects.py` has the announced events.

Each fault type is one class that defines all its effects. Its docstring is its entry in the
scenario reference. A type with a `size_range` receives the scenario's `size` as its last field.
"""

from dataclasses import dataclass, field
from math import inf
from typing import ClassVar

from ghnorth_sim.clock import DAY_MINUTES

INCIDENT_TYPES: dict[str, type["Fault"]] = {}  # the fault types, by kind


@dataclass(eq=False)
class Incident:
    """An incident that begins at `minute` and lasts for `minutes`. The base class has no effect.

    The world and the planners access an incident's effects only through the members of this class.
    """

    zone: int | None  # None if it affects the whole house
    minute: float
    minutes: float
    cost: float = field(default=0.0, kw_only=True)  # crop value lost on full spoilage

    # These have no annotation, so they are constructor arguments only where a subclass says so.
    kind = ""  # its name in scenario files
    has_duration = False  # True if a note announces its end
    stops_water = False
    spoils_if_watered = False
    corrupts_sensor = False
    replants_zone = False

    @property
    def end_minute(self) -> float:
        return self.minute + self.minutes

    def distort_reading(self, pct: float, minute: float) -> float:
        """Return the zone's sensor reading at `minute`, given the undistorted reading `pct`."""
        return pct

    def get_flow_fraction(self, minute: float) -> float:
        """Return the fraction of its normal flow that an open valve passes at `minute`."""
        return 1.0

    def get_delivered_fraction(self) -> float:
        """Return the fraction of the metered water that reaches the roots."""
        return 1.0

    def get_extra_flow_mm_min(self) -> float:
        """Return the zone's additional inflow, which is independent of its valve state."""
        return 0.0

    def get_demand_factor(self) -> float:
        return 1.0

    def get_price_factor(self) -> float:
        """Return the multiplier of the water price."""
        return 1.0

    def get_value_factor(self) -> float:
        """Return the multiplier of the zone's crop value, which applies to the whole run."""
        return 1.0

    def get_moisture_limit_pct(self) -> float:
        """Return the moisture above which the crop spoils when the incident begins."""
        return inf


class Fault(Incident):
    """An unannounced incident, which the grower repairs after it is reported."""

    size_range: ClassVar[tuple[float, float] | None] = None
    is_house_wide: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        INCIDENT_TYPES[cls.kind] = cls

    @classmethod
    def from_parameters(cls, zone: int, minute: float, minutes: float, size: float) -> "Fault":
        sizes = [size] if cls.size_range else []
        return cls(None if cls.is_house_wide else zone, minute, minutes, *sizes)


@dataclass(eq=False)
class StuckSensor(Fault):
    """The sensor's reading is constant. `size` is that reading, in percent."""

    kind = "stuck_sensor"
    size_range = (0, 100)
    corrupts_sensor = True
    reading_pct: float

    def distort_reading(self, pct: float, minute: float) -> float:
        return self.reading_pct


@dataclass(eq=False)
class SensorDrift(Fault):
    """The sensor's error grows linearly. `size` is the rate, in points per day."""

    kind = "sensor_drift"
    size_range = (-20, 20)
    corrupts_sensor = True
    points_per_day: float

    def distort_reading(self, pct: float, minute: float) -> float:
        return pct + self.points_per_day * (minute - self.minute) / DAY_MINUTES


@dataclass(eq=False)
class Clog(Fault):
    """The line is partly blocked. `size` is the fraction of the flow that is lost."""

    kind = "clog"
    size_range = (0, 1)
    loss_fraction: float

    def get_flow_fraction(self, minute: float) -> float:
        return 1 - self.loss_fraction


@dataclass(eq=False)
class Scaling(Fault):
    """Limescale builds up. `size` is the fraction of the remaining flow that is lost each day."""

    kind = "scaling"
    size_range = (0, 1)
    daily_loss_fraction: float

    def get_flow_fraction(self, minute: float) -> float:
        return float((1 - self.daily_loss_fraction) ** ((minute - self.minute) / DAY_MINUTES))


@dataclass(eq=False)
class SplitPipe(Fault):
    """A pipe splits downstream of the meter. `size` is the fraction of the water that is spilt."""

    kind = "split_pipe"
    size_range = (0, 1)
    spill_fraction: float

    def get_delivered_fraction(self) -> float:
        return 1 - self.spill_fraction


@dataclass(eq=False)
class Leak(Fault):
    """Water passes the valve even when it is closed. `size` is the flow, in mm per hour."""

    kind = "leak"
    size_range = (0, 60)
    mm_per_hour: float

    def get_extra_flow_mm_min(self) -> float:
        return self.mm_per_hour / 60


class PumpOutage(Fault):
    """The pump stops, so no zone gets water."""

    kind = "pump_outage"
    is_house_wide = stops_water = True


FAULT_KINDS = tuple(INCIDENT_TYPES)
