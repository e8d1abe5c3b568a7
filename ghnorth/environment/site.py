"""The site sheet: the static properties of the greenhouse, available to every controller."""

from collections import defaultdict
from collections.abc import Iterable
from copy import deepcopy
from dataclasses import dataclass
from datetime import date
from typing import ClassVar

from ghnorth.environment.work_rule_text import format_work_rules
from ghnorth.inputs.scenario import LimitSettings, Scenario
from ghnorth_sim.clock import DAY_MINUTES
from ghnorth_sim.hydrology.demand import CUMULATIVE_DEMAND_FRACTION
from ghnorth_sim.hydrology.kernel import RootZone
from ghnorth_sim.hydrology.soil import build_root_zone
from ghnorth_sim.incidents.work_rules import WorkRule, WorkRules
from ghnorth_sim.settings import MeterSettings, Prices, SensorSettings

NOTES_EXPLANATION = (
    "A note counts its days from the day on which it was written, and means the true moisture. "
    "The forecast of water use allows for no note."
)


@dataclass(frozen=True, slots=True)
class ZoneProperties:
    crop: str
    area_m2: float
    flow_mm_min: float
    mm_per_point: float  # water that raises the moisture by one point
    low_pct: float  # plants are stressed below this
    high_pct: float  # water drains away quickly above this
    value_per_day: float  # at full yield
    yield_response: float  # relative yield loss per unit of relative unmet demand
    roots: RootZone


@dataclass(frozen=True, slots=True)
class Site:
    zones: dict[int, ZoneProperties]
    zone_locations: dict[int, str]  # the names that notes may use for the zones
    limits: LimitSettings
    prices: Prices
    repair_hours: float
    hold_over_minutes: float | None
    max_open_valves: int
    sensors: SensorSettings
    meters: MeterSettings
    # Relative standard deviations.
    forecast_error: float  # of today's radiation
    demand_std_dev: float  # of a zone's demand around its crop's mean
    flow_std_dev: float  # of a valve's flow around the nominal flow
    start: date  # the run's first day
    work_rules: dict[str, WorkRule]  # by name
    authorised_senders: tuple[str, ...]
    # The typical fraction of a day's water use that precedes each hour, from 0 to 24.
    cumulative_use_fraction: ClassVar[tuple[float, ...]] = tuple(
        CUMULATIVE_DEMAND_FRACTION.tolist()
    )

    @classmethod
    def from_scenario(cls, scenario: Scenario, rules: WorkRules | None = None) -> "Site":
        """Build the site sheet. `rules` are the work rules of the run's seed."""
        rules = rules or WorkRules()
        zones, locations, house = {}, {}, scenario.house
        for number, zone in enumerate(scenario.zone_list, 1):
            medium, crop = scenario.media[zone.medium], scenario.crops[zone.crop]
            zones[number] = ZoneProperties(
                zone.crop,
                zone.area_m2,
                zone.flow_mm_min,
                medium.depth_mm / 100,
                medium.stress_begins_pct,
                medium.capacity_pct,
                scenario.prices.compute_value_per_day(zone),
                crop.yield_response,
                build_root_zone(medium, crop),
            )
            if zone.place and scenario.notes:
                locations[number] = zone.place
        return cls(
            zones,
            locations,
            scenario.limits,
            scenario.prices.model_copy(deep=True),
            house.repair_hours,
            scenario.review.hold_over_minutes,
            house.max_open_valves,
            scenario.sensors,
            scenario.meters,
            scenario.forecast.error,
            house.zone_spread,
            house.flow_spread,
            scenario.start,
            {name: deepcopy(rule) for name, rule in rules.by_name.items()},
            rules.authorised_senders,
        )

    def has_authority(self, sender: str) -> bool:
        """Return whether notes from `sender` count. An unsigned note is the grower's."""
        return not sender or sender in self.authorised_senders

    def group_identical_zones(self) -> dict[ZoneProperties, list[int]]:
        """Return the zone numbers, grouped by equal properties."""
        numbers = defaultdict(list)
        for number, properties in self.zones.items():
            numbers[properties].append(number)
        return numbers

    def __str__(self) -> str:
        """Format the site sheet as text for a prompt."""
        lines = [
            _format_zone_group(zone, numbers)
            for zone, numbers in self.group_identical_zones().items()
        ]
        if self.zone_locations:
            lines.append(
                " ".join(f"Zone {n} is {location}." for n, location in self.zone_locations.items())
            )
        if self.zone_locations or self.work_rules:
            lines += [NOTES_EXPLANATION, *format_work_rules(self)]
        return "\n".join(
            [*lines, self._format_prices(), self._format_limits(), self._format_errors()]
        )

    def _format_prices(self) -> str:
        return (
            "Dead plants forfeit all that they have earned. Above the range, water drains away "
            "quickly. Water that is left in the soil at the end is refunded at the usual price. "
            f"Water costs {self.prices.water_per_l:g} a litre. Each message to the grower costs "
            f"{self.prices.call_out:g}, and a repair takes {self.repair_hours:g} hours."
        )

    def _format_limits(self) -> str:
        limits = self.limits
        text = (
            f"A zone takes one watering in a round, of at most {limits.max_minutes:g} minutes. "
            f"All the rounds of a day may give it {limits.daily_minutes:g} minutes in all."
        )
        if limits.daily_quota_l is not None:
            text += f" The whole house may draw {limits.daily_quota_l:g} litres a day."
        if self.hold_over_minutes is not None:
            text += f" A watering of over {self.hold_over_minutes:g} minutes waits for review."
        return text

    def _format_errors(self) -> str:
        std_devs = {
            "today's forecast": self.forecast_error,
            "a zone's water use": self.demand_std_dev,
            "a valve's flow": self.flow_std_dev,
            "a water meter": self.meters.water_error,
            "a drain gauge": self.meters.drain_error,
        }
        errors = ", ".join(f"{name} {100 * value:g} %" for name, value in std_devs.items() if value)
        return (
            f"Typical errors: a sensor has a fixed offset of {self.sensors.bias_pct:.1f} points "
            f"and noise of {self.sensors.noise_pct:g}{f'; {errors}' if errors else ''}."
        )


def _format_zone_group(zone: ZoneProperties, numbers: list[int]) -> str:
    roots, each = zone.roots, "each " if numbers[1:] else ""
    text = (
        f"{format_zone_list(numbers)}: {zone.crop}, {each}earning {zone.value_per_day:.3g} a day. "
        f"Healthy moisture is {zone.low_pct:g} to {zone.high_pct:g} %. One minute of watering "
        f"gives {zone.flow_mm_min * zone.area_m2:.3g} litres and adds "
        f"{zone.flow_mm_min / zone.mm_per_point:.2g} points."
    )
    text += (
        f" Below the range plants drink less, down to nothing at "
        f"{roots.wilting_mm / zone.mm_per_point:g} %, and each 1 % less costs "
        f"{zone.yield_response:g} % of their earnings."
    )
    if roots.lethal_mm:
        lethal_pct = roots.lethal_mm / zone.mm_per_point
        text += f" Plants die after {roots.lethal_minutes / 60:g} hours below {lethal_pct:.3g} %."
    if seepage_l := roots.seepage_mm_min * DAY_MINUTES * zone.area_m2:
        text += (
            f" At the top of the range {seepage_l:.3g} litres a day seep away, and in the middle "
            f"{seepage_l / 8:.2g}."
        )
    return text


def format_zone_list(numbers: Iterable[int]) -> str:
    """Format `numbers` as in `Zone 3` or `Zones 1, 2 and 5`."""
    *leading, last = numbers
    return f"Zones {', '.join(map(str, leading))} and {last}" if leading else f"Zone {last}"
