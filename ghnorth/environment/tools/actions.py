"""The tool implementations. The first paragraph of each docstring is sent to the model."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Any

from pydantic import Field, StringConstraints

from ghnorth.environment.schedule import RoundSchedule
from ghnorth.environment.tools.arithmetic import evaluate_expression
from ghnorth.environment.tools.policy import WateringPolicy
from ghnorth.environment.tools.tool import Tool
from ghnorth_sim.hydrology.valves import ValveState
from ghnorth_sim.weather.forecast import FORECAST_DAYS, Forecast
from ghnorth_sim.world import World

Minutes = Annotated[float, Field(gt=0)]
Topic = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True)]


@dataclass(slots=True)
class Valve:
    state: ValveState
    flow_l_min: float
    metered_l: float  # cumulative since the start of the run
    drained_l: float  # cumulative
    open_minutes: float  # cumulative


@dataclass(slots=True)
class ValveReadings:
    zones: dict[int, Valve]
    pump_pressure: bool
    quota_left_l: float | None


class Actions:
    """The tool implementations for one run. The executor validates each call beforehand."""

    def __init__(
        self,
        world: World,
        policy: WateringPolicy,
        schedule: RoundSchedule,
        guidance: dict[str, str],
    ) -> None:
        self._world, self._policy, self._schedule = world, policy, schedule
        self._guidance = guidance

    def read_moisture(self, zone: int | None = None) -> dict[int, float | None]:
        """Reads the moisture of every zone."""
        world = self._world
        readings = world.sensors.read_moisture(world.soil.get_moisture_pct(), world.clock.minute)
        return readings if zone is None else {zone: readings[zone]}

    def get_forecast(
        self, days: Annotated[int, Field(ge=1, le=FORECAST_DAYS)] | None = None
    ) -> Forecast:
        """Tells the weather, and how much water each zone will use today and in the coming week."""
        return self._world.get_forecast(days or 1)

    def read_valves(self) -> ValveReadings:
        """Reads the valves, the water meters, the drains and the pump."""
        valves = self._world.valves
        zones = {
            zone: Valve(
                valves.get_state(zone), *meters, round(100 * valves.get_open_minutes(zone)) / 100
            )
            for zone, meters in enumerate(self._world.meters.read_zones(), 1)
        }
        return ValveReadings(zones, valves.has_pressure, self._policy.compute_remaining_quota_l())

    def irrigate(self, zone: int, minutes: Minutes) -> str:
        """Waters a zone for so many minutes. Its valve then closes by itself."""
        self._policy.charge_minutes(zone, minutes)
        is_open = self._world.valves.request_watering(zone, minutes)
        return f"zone {zone} {'open' if is_open else 'queued'} for {minutes:.3g} min"

    def close_valve(self, zone: int) -> str:
        """Cancels a zone's watering. It cannot stop a leak."""
        unused_minutes = self._world.valves.close_valve(zone)
        self._policy.refund_minutes(zone, unused_minutes)
        if unused_minutes:
            return f"The watering of zone {zone} is cancelled."
        return f"Zone {zone} was not being watered, so nothing has changed."

    def send_message(
        self,
        text: Annotated[str, Field(min_length=1, max_length=2000)],
        zone: int | None = None,
    ) -> str:
        """Calls the grower out to repair a fault: in the zone that you give, or else at the pump.

        The result is the same for a false alarm, so that it does not reveal whether a fault exists.
        """
        self._world.request_visit(zone)
        return "sent"

    def lookup_guidance(self, topic: Topic) -> str:
        """Gives the grower's advice on a crop, or on heat, rain, sensors or valves."""
        return self._guidance[topic]

    def calculate(self, expression: Annotated[str, Field(max_length=200)]) -> float:
        """Works out a sum with + - * / and brackets."""
        return evaluate_expression(expression)

    def check_again(self, hours: Annotated[float, Field(ge=0.25, le=24)]) -> str:
        """Adds an extra round, between 0.25 and 24 hours from now."""
        self._schedule.add_extra_round(self._world.clock.minute, 60 * hours)
        return f"extra round in {hours:g} h"


TOOL_NAMES = tuple(name for name in vars(Actions) if not name.startswith("_"))
OPTIONAL_TOOLS = ("lookup_guidance", "calculate", "check_again")
STANDARD_TOOLS = tuple(name for name in TOOL_NAMES if name not in OPTIONAL_TOOLS)


@lru_cache(maxsize=16)
def build_tools(zones: range, topics: tuple[str, ...]) -> dict[str, Tool]:
    """Return all tools by name, restricted to `zones` and the guidance `topics`."""
    choices: dict[str, Collection[Any]] = {"zone": zones, "topic": topics}
    return {name: Tool(getattr(Actions, name), choices) for name in TOOL_NAMES}
