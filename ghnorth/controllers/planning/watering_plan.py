"""Profit-maximising watering plans: builds the stage terms and solves the planning problem."""

from collections.abc import Iterable
from math import floor, inf
from statistics import median

import numpy as np

from ghnorth.controllers.planning import dynamic_programming
from ghnorth.controllers.planning.dynamic_programming import (
    FIXED_COST,
    LIMIT_COLUMN_COUNT,
    LOSS_COST,
    MAX_DOSE_MM,
    MIN_DOSE_MM,
    PRICE_PER_MM,
    QUOTA_L_PER_MM,
    SHORTFALL_COST,
    STD_DEV_MM,
    STEPS_PER_STAGE,
    STRESS_COST,
    TERM_COUNT,
    PlanningProblem,
)
from ghnorth.controllers.planning.quota import compute_shadow_prices
from ghnorth.environment.site import Site
from ghnorth_sim.clock import DAY_MINUTES
from ghnorth_sim.incidents.effects import MOISTURE_NEEDS, Event
from ghnorth_sim.incidents.types import Incident
from ghnorth_sim.weather.sun import FloatArray

WATERING_WINDOW_MINUTES = 60
QUOTA_ITERATIONS = 12
MIN_RAMP_MM = 1e-6


def compute_step_boundaries(rounds: FloatArray) -> FloatArray:
    """Return the start minute of every step of every stage, followed by the end minute."""
    steps = np.arange(STEPS_PER_STAGE * (len(rounds) - 1) + 1) / STEPS_PER_STAGE
    return np.interp(steps, np.arange(len(rounds)), rounds)


class WateringPlan:
    """Plans the waterings of all zones. Arrays are indexed by zone, stage and step.

    `rounds` holds the minute of each round, followed by the end minute of the plan. A lost zone
    forfeits `days_at_risk` days of crop value.
    """

    def __init__(
        self,
        site: Site,
        rounds: FloatArray,
        demand_mm: FloatArray,
        flow_mm_min: FloatArray,
        days_at_risk: float,
    ) -> None:
        zones, limits = list(site.zones.values()), site.limits
        self._site, self._rounds, self._days_at_risk = site, rounds, days_at_risk
        self._root_zones = np.array([zone.roots for zone in zones])
        self._area_m2 = np.array([zone.area_m2 for zone in zones])
        self._stage_minutes = np.diff(rounds)
        self._step_boundaries = compute_step_boundaries(rounds)
        # The daily limits are shared by all stages that begin on the same day.
        self._stage_days = (rounds[:-1] // DAY_MINUTES - rounds[0] // DAY_MINUTES).astype(int)
        stages_per_day = np.bincount(self._stage_days)[self._stage_days]
        self._max_minutes = np.minimum(limits.max_minutes, limits.daily_minutes / stages_per_day)

        ones = np.ones(demand_mm.shape[:2])
        self.demand_mm, self.extra_mm = demand_mm, np.zeros_like(demand_mm)
        self.flow_mm_min = flow_mm_min[:, None] * ones  # through the meter
        self.delivered_fraction = ones.copy()
        self.std_dev_mm = 0 * ones
        self._quota_fraction = ones[0].copy()  # of the day's quota, if that is binding
        self._price = site.prices.water_per_l * ones[0]
        self._value_per_day = np.array([zone.value_per_day for zone in zones])
        self._terms = np.zeros((*ones.shape, TERM_COUNT))
        self._penalty_per_mm = 0 * ones  # for water that a job forbids
        self._limits: list[tuple[float, ...]] = []  # the rows of `compute_transitions`

    def apply_incidents(self, incidents: Iterable[Incident], changes_demand: bool = True) -> None:
        """Add the effects of `incidents` to the plan's inputs.

        Pass `changes_demand=False` if `demand_mm` already includes their demand factors.
        """
        starts = self._rounds[:-1]
        for incident in incidents:
            is_active = (starts >= incident.minute) & (starts < incident.end_minute)
            self._price[is_active] *= incident.get_price_factor()
            if incident.stops_water:
                self.flow_mm_min[:, is_active] = 0
            if incident.zone is None:
                continue
            z = incident.zone - 1
            minutes = np.diff(np.clip(self._step_boundaries, incident.minute, incident.end_minute))
            minutes = minutes.reshape(-1, STEPS_PER_STAGE)
            self.extra_mm[z] += incident.get_extra_flow_mm_min() * minutes
            if changes_demand:
                active_fraction = minutes / (self._stage_minutes[:, None] / STEPS_PER_STAGE)
                self.demand_mm[z] *= 1 + (incident.get_demand_factor() - 1) * active_fraction
            self.flow_mm_min[z, is_active] *= [
                incident.get_flow_fraction(m) for m in starts[is_active]
            ]
            self.delivered_fraction[z, is_active] *= incident.get_delivered_fraction()
            self._value_per_day[z] *= incident.get_value_factor()
            if isinstance(incident, Event) and incident.need in MOISTURE_NEEDS:
                self._add_moisture_limit(incident, z)
            elif isinstance(incident, Event) and incident.need:
                self._add_water_terms(incident, z)

    def add_reserve(self, days: float, chance_per_day: float) -> None:
        """Add the expected loss from an outage of `days` that can begin after any stage."""
        plan_days = (self._rounds[-1] - self._rounds[0]) / DAY_MINUTES
        chances = (chance_per_day * self._stage_minutes / DAY_MINUTES).tolist()
        for z, zone in enumerate(self._site.zones.values()):
            reserve_mm = max(days * float(self.demand_mm[z].sum()) / plan_days, MIN_RAMP_MM)
            level_mm = max(zone.roots.lethal_mm, zone.roots.wilting_mm) + reserve_mm
            loss = float(self._value_per_day[z]) * self._days_at_risk
            self._limits += [
                (z, t, STEPS_PER_STAGE, level_mm, -reserve_mm, chance * loss)
                for t, chance in enumerate(chances)
            ]

    def _add_moisture_limit(self, event: Event, z: int) -> None:
        starts = self._rounds[:-1]
        if starts[0] < event.minute < self._rounds[-1]:
            t = int(np.searchsorted(starts, event.minute)) - 1
            step = STEPS_PER_STAGE * ((event.minute - starts[t]) / self._stage_minutes[t])
            mm_per_point = self._site.zones[z + 1].mm_per_point
            ramp_mm = max(event.full_loss_miss * mm_per_point, MIN_RAMP_MM)
            limit_pct, sign = (
                (event.max_moisture_pct, 1) if event.need == "dry" else (event.min_moisture_pct, -1)
            )
            self._limits.append((z, t, step, limit_pct * mm_per_point, sign * ramp_mm, event.cost))

    def _add_water_terms(self, event: Event, z: int) -> None:
        starts, terms = self._rounds[:-1], self._terms[z]
        cost_per_mm = event.cost / max(event.full_loss_miss, MIN_RAMP_MM)
        if event.no_water:
            stages = (starts > event.minute - WATERING_WINDOW_MINUTES) & (starts < event.end_minute)
            if event.full_loss_miss:
                self._penalty_per_mm[z, stages] += cost_per_mm
            else:
                terms[stages, FIXED_COST] += event.cost
            return
        # The water is divided equally among the period's stages, including those outside the plan.
        stages = (starts >= event.minute) & (starts < event.end_minute)
        stage_count = max(stages.sum(), event.minutes // self._stage_minutes.max(), 1)
        dose_mm = event.min_water_mm / stage_count
        terms[stages, MIN_DOSE_MM] = np.maximum(terms[stages, MIN_DOSE_MM], dose_mm)
        terms[stages, SHORTFALL_COST] += cost_per_mm

    def solve_plan(
        self,
        storage_mm: FloatArray,
        quota_left_l: float | None = None,
        iterations: int = QUOTA_ITERATIONS,
    ) -> float:
        """Optimise the waterings from `storage_mm`, and return the total cost.

        `iterations` is the number of shadow price updates if the quota is binding.
        """
        terms, root_zones, stage_days = self._update_terms(), self._root_zones, self._stage_days
        limits = np.array(self._limits, float).reshape(-1, LIMIT_COLUMN_COUNT)
        end_positions, costs = dynamic_programming.compute_transitions(
            root_zones, terms, limits, self.demand_mm, self.extra_mm, self._stage_minutes
        )
        credit = self._site.prices.water_per_l * self._area_m2
        problem = PlanningProblem(root_zones, terms, end_positions, costs, credit, storage_mm)
        self._shadow_prices = np.zeros(len(stage_days))
        self._cost_to_go, used_l, cost = dynamic_programming.solve_problem(
            problem, self._shadow_prices
        )
        extra_cost = float(self._area_m2 @ self.extra_mm.sum(axis=2) @ self._price)
        if (daily_l := self._site.limits.daily_quota_l) is None:
            return cost + extra_cost
        quota_l = np.full(stage_days[-1] + 1, daily_l)
        quota_l[0] = daily_l if quota_left_l is None else quota_left_l
        if (np.bincount(stage_days, used_l) <= quota_l).all():
            return cost + extra_cost

        stress_per_l = median((terms[:, 0, STRESS_COST] / self._area_m2).tolist())
        daily_prices, planned_l = compute_shadow_prices(
            problem, stage_days, quota_l, used_l, stress_per_l / 5, iterations
        )
        planned_l += 1e-9
        self._shadow_prices, self._quota_fraction = (
            daily_prices[stage_days],
            planned_l / np.bincount(stage_days, planned_l)[stage_days],
        )
        # Limit each zone's dose to the quota that is allocated to the stage.
        stage_quota_l = np.where(daily_prices > 0, quota_l, inf)[stage_days] * self._quota_fraction
        capped_terms = terms.copy()
        capped_terms[..., MAX_DOSE_MM] = np.minimum(
            terms[..., MAX_DOSE_MM], stage_quota_l / terms[..., QUOTA_L_PER_MM]
        )
        self._cost_to_go, _, cost = dynamic_programming.solve_problem(
            problem._replace(terms=capped_terms), self._shadow_prices
        )
        return cost + extra_cost - float(daily_prices @ quota_l)

    def compute_minutes(
        self, stage: int, storage_mm: FloatArray, quota_left_l: float | None
    ) -> dict[int, float]:
        """Return each zone's watering minutes in `stage`. Call `solve_plan` first."""
        quota_l = inf if quota_left_l is None else quota_left_l
        if self._shadow_prices[stage]:
            # Reserve the quota that is allocated to the day's later stages.
            remaining_fractions = self._quota_fraction[stage:][
                self._stage_days[stage:] == self._stage_days[stage]
            ]
            quota_l *= self._quota_fraction[stage] / remaining_fractions.sum()
        doses_mm = dynamic_programming.compute_doses(
            self._root_zones, self._terms, self._cost_to_go, stage, storage_mm, quota_l
        )
        delivered_mm_min = self._delivered_mm_min[:, stage].tolist()
        return {
            zone: minutes
            for zone, (mm, mm_min) in enumerate(
                zip(doses_mm.tolist(), delivered_mm_min, strict=True), 1
            )
            if mm and (minutes := floor(100 * mm / mm_min + 1e-9) / 100)
        }

    def _update_terms(self) -> FloatArray:
        terms, zones = self._terms, self._site.zones.values()
        self._delivered_mm_min = delivered_mm_min = self.flow_mm_min * self.delivered_fraction
        minutes_per_mm = 1 / np.maximum(delivered_mm_min, 1e-9)
        terms[..., MAX_DOSE_MM] = delivered_mm_min * self._max_minutes
        metered_l_per_mm = self._area_m2[:, None] * self.flow_mm_min * minutes_per_mm
        terms[..., PRICE_PER_MM] = metered_l_per_mm * self._price + self._penalty_per_mm
        nominal_l_min = np.array([[zone.area_m2 * zone.flow_mm_min] for zone in zones])
        terms[..., QUOTA_L_PER_MM] = nominal_l_min * minutes_per_mm

        # Yield falls in proportion to the unmet fraction of the total demand.
        days = (self._rounds[-1] - self._rounds[0]) / DAY_MINUTES
        daily_mm = np.maximum(self.demand_mm.sum(axis=(1, 2)) / days, 1e-9)
        response = np.array([zone.yield_response for zone in zones])
        terms[..., STRESS_COST] = (self._value_per_day * response / daily_mm)[:, None]
        terms[..., LOSS_COST] = (self._value_per_day * self._days_at_risk)[:, None]
        terms[..., STD_DEV_MM] = self.std_dev_mm
        return terms
