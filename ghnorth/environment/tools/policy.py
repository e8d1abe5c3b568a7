"""The watering policy: which calls are allowed, refused or held for review."""

from collections import defaultdict
from copy import copy
from math import floor, inf

from ghnorth.environment.tools.tool import Refusal
from ghnorth.inputs.scenario import Scenario
from ghnorth_sim.clock import DAY_MINUTES
from ghnorth_sim.world import World

LIMIT_TOLERANCE = 1e-9  # absorbs floating-point error in sums that equal a limit


class WateringPolicy:
    def __init__(self, scenario: Scenario, world: World) -> None:
        limits, guards = scenario.limits, scenario.guards
        self._max_minutes = limits.max_minutes if guards.max_minutes else DAY_MINUTES
        self._daily_minutes = limits.daily_minutes if guards.daily_minutes else inf
        self._quota_l, self._requires_closed_valve = limits.daily_quota_l, guards.open_valve
        self._hold_over_minutes = scenario.review.hold_over_minutes
        self._world = world
        self._l_per_minute = {n: z.flow_l_min for n, z in enumerate(world.zones, 1)}
        self._day = 0.0
        self._minutes_today: defaultdict[int, float] = defaultdict(float)
        self.held_zones: list[int] = []

    def check_limits(self, zone: int, minutes: float) -> None:
        """Raise Refusal if watering `zone` for `minutes` would exceed a limit."""
        if minutes > self._max_minutes:
            raise Refusal(
                f"{minutes:g} minutes is too long. At most {self._max_minutes:g} are allowed."
            )
        if self._requires_closed_valve:
            if self._world.valves.get_state(zone) != "closed":
                raise Refusal(
                    f"Zone {zone} already has a watering, and takes no other until that has run."
                )
            if zone in self.held_zones:
                raise Refusal(f"Zone {zone} already has a watering that waits for review.")
        remaining = self._daily_minutes - self._get_minutes_today()[zone]
        if minutes > remaining + LIMIT_TOLERANCE:
            raise Refusal(
                f"Zone {zone} has {_floor_to_tenth(remaining):g} of its "
                f"{self._daily_minutes:g} minutes left today."
            )
        if self._quota_l is not None:
            remaining = (self._quota_l - self._compute_litres_today()) / self._l_per_minute[zone]
            if minutes > remaining + LIMIT_TOLERANCE:
                raise Refusal(
                    f"Today's quota leaves {_floor_to_tenth(remaining):g} minutes for zone {zone}."
                )

    def copy_with_waterings(self, minutes_by_zone: dict[int, float]) -> "WateringPolicy":
        """Return a copy with `minutes_by_zone` charged and no held zones."""
        policy = copy(self)
        policy._minutes_today, policy.held_zones = self._minutes_today.copy(), []
        for zone, minutes in minutes_by_zone.items():
            policy.charge_minutes(zone, minutes)
        return policy

    def needs_review(self, minutes: float) -> bool:
        return self._hold_over_minutes is not None and minutes > self._hold_over_minutes

    def charge_minutes(self, zone: int, minutes: float) -> None:
        self._get_minutes_today()[zone] += minutes

    def refund_minutes(self, zone: int, minutes: float) -> None:
        today = self._get_minutes_today()
        today[zone] = max(today[zone] - minutes, 0)

    def compute_remaining_quota_l(self) -> float | None:
        return (
            None
            if self._quota_l is None
            else _floor_to_tenth(self._quota_l - self._compute_litres_today())
        )

    def _compute_litres_today(self) -> float:
        return sum(
            minutes * self._l_per_minute[zone]
            for zone, minutes in self._get_minutes_today().items()
        )

    def _get_minutes_today(self) -> defaultdict[int, float]:
        day = self._world.clock.minute // DAY_MINUTES
        if day != self._day:
            self._day = day
            self._minutes_today.clear()
        return self._minutes_today


def _floor_to_tenth(amount: float) -> float:
    """Round `amount` down to one decimal place, with a minimum of 0."""
    return max(floor(10 * amount + LIMIT_TOLERANCE), 0) / 10
