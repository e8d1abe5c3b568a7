"""The JIT-compiled dynamic programming solver of `mpc` and the oracle. Water is in mm.

A stage is the interval between two rounds. Each zone's storage is discretised into `LEVEL_COUNT`
levels, and backward induction computes the minimum cost-to-go of each level. Only a quota couples
the zones; it is relaxed with a shadow price on each day's water.

A `position` is a storage expressed as a fractional level index. `zones` has one `RootZone` row per
zone. `z` indexes zones and `t` stages.
"""

from typing import NamedTuple

import numpy as np

from ghnorth_sim.hydrology.kernel import RootZone, compute_drain_fraction, compute_outflows
from ghnorth_sim.jit import jit_compile
from ghnorth_sim.weather.sun import FloatArray

LEVEL_COUNT = 64
STEPS_PER_STAGE = 8

# The last axis of `terms`, which is indexed by zone and stage.
MAX_DOSE_MM = 0  # the maximum that one watering delivers to the roots
PRICE_PER_MM = 1  # per mm delivered
QUOTA_L_PER_MM = 2  # quota consumed per mm delivered
FIXED_COST = 3  # the cost of any non-zero dose
STRESS_COST = 4  # per mm of unmet demand
LOSS_COST = 5  # the cost of losing the zone
STD_DEV_MM = 6  # of the storage around its planned value
MIN_DOSE_MM = 7  # the dose that a job requires
SHORTFALL_COST = 8  # per mm below that dose
TERM_COUNT = 9

# The columns of `limits`, which has one row per moisture limit. The cost rises linearly from
# LIMIT_MM to LIMIT_MM + LIMIT_RAMP_MM, so the ramp of a lower limit is negative.
LIMIT_ZONE, LIMIT_STAGE, LIMIT_STEP, LIMIT_MM, LIMIT_RAMP_MM, LIMIT_COST = range(6)
LIMIT_COLUMN_COUNT = 6


class PlanningProblem(NamedTuple):
    zones: FloatArray
    terms: FloatArray
    end_positions: FloatArray  # this and `costs` are from `compute_transitions`
    costs: FloatArray
    credit: FloatArray  # the value per mm of final storage, by zone
    start_storage: FloatArray  # the storage at the first round, by zone


@jit_compile
def _get_root_zone(zones: FloatArray, z: int) -> RootZone:
    a, b, c, d, e, f, g, h, i = zones[z]
    return RootZone(a, b, c, d, e, f, g, h, i)


@jit_compile
def _compute_spacing(zone: RootZone) -> float:
    return (zone.waterlogging_mm - zone.wilting_mm) / (LEVEL_COUNT - 1)


@jit_compile
def _to_position(zone: RootZone, storage: float) -> float:
    return (storage - zone.wilting_mm) / _compute_spacing(zone)


@jit_compile
def _interpolate_at(values: FloatArray, position: float) -> float:
    position = min(max(position, 0.0), LEVEL_COUNT - 1.0)
    lower = min(int(position), LEVEL_COUNT - 2)
    return float(values[lower] + (position - lower) * (values[lower + 1] - values[lower]))


@jit_compile
def compute_transitions(
    zones: FloatArray,
    terms: FloatArray,
    limits: FloatArray,
    demand: FloatArray,
    extra_inflow: FloatArray,
    minutes: FloatArray,
) -> tuple[FloatArray, FloatArray]:
    """Return each stage's end position and cost, indexed by zone, stage and post-watering level.

    `demand` and `extra_inflow` are indexed by zone, stage and step. The innermost loop is over the
    levels, so that it can be vectorised.
    """
    end_positions = np.empty((len(zones), len(minutes), LEVEL_COUNT))
    costs = np.empty((len(zones), len(minutes), LEVEL_COUNT))
    storage, raw_costs = np.empty(LEVEL_COUNT), np.empty(LEVEL_COUNT)
    dry_minutes, changes = np.empty(LEVEL_COUNT), np.empty((STEPS_PER_STAGE, LEVEL_COUNT))
    for z in range(len(zones)):
        zone = _get_root_zone(zones, z)
        for t in range(len(minutes)):
            term, step_minutes = terms[z, t], minutes[t] / STEPS_PER_STAGE
            drain_fraction, stress_cost = (
                compute_drain_fraction(zone, step_minutes),
                term[STRESS_COST],
            )
            for level in range(LEVEL_COUNT):
                storage[level] = zone.wilting_mm + level * _compute_spacing(zone)
                raw_costs[level] = dry_minutes[level] = 0.0
            for step in range(STEPS_PER_STAGE):
                inflow, step_demand = extra_inflow[z, t, step], demand[z, t, step]
                for level in range(LEVEL_COUNT):
                    uptake, drainage = compute_outflows(
                        zone, storage[level], inflow, step_demand, step_minutes, drain_fraction
                    )
                    changes[step, level] = change = inflow - uptake - drainage
                    storage[level] = new_storage = storage[level] + change
                    raw_costs[level] += (step_demand - uptake) * stress_cost
                    dry_minutes[level] += step_minutes if new_storage < zone.lethal_mm else 0.0
            for row in range(len(limits)):
                if limits[row, LIMIT_ZONE] == z and limits[row, LIMIT_STAGE] == t:
                    _add_limit_costs(zone, limits[row], changes, raw_costs)
            for level in range(LEVEL_COUNT):
                end_positions[z, t, level] = _to_position(zone, storage[level])
                # A dry period can span two stages, so each stage allows half of `lethal_minutes`.
                if dry_minutes[level] > 0.5 * min(zone.lethal_minutes, minutes[t]):
                    raw_costs[level] += term[LOSS_COST]
            _smooth_costs(raw_costs, term[STD_DEV_MM] / _compute_spacing(zone), costs[z, t])
    return end_positions, costs


@jit_compile
def _add_limit_costs(
    zone: RootZone, limit: FloatArray, changes: FloatArray, costs: FloatArray
) -> None:
    """Add the cost of `limit` to `costs`. `changes` is the storage change by step and level."""
    for level in range(LEVEL_COUNT):
        storage = zone.wilting_mm + level * _compute_spacing(zone)
        for step in range(STEPS_PER_STAGE):
            storage += changes[step, level] * min(max(limit[LIMIT_STEP] - step, 0.0), 1.0)
        fraction = min(max((storage - limit[LIMIT_MM]) / limit[LIMIT_RAMP_MM], 0.0), 1.0)
        costs[level] += fraction * limit[LIMIT_COST]


# Gauss-Hermite points and weights, for the mean of a function of a normal variable.
_NORMAL_QUADRATURE = tuple(
    (float(sigmas), float(weight / np.sqrt(2 * np.pi)))
    for sigmas, weight in zip(*np.polynomial.hermite_e.hermegauss(7), strict=True)
)


@jit_compile
def _smooth_costs(costs: FloatArray, std_dev: float, expected: FloatArray) -> None:
    """Write to `expected` the mean of `costs` under a normal error of `std_dev` levels."""
    for level in range(LEVEL_COUNT):
        expected[level] = 0.0 if std_dev else costs[level]
    if std_dev:
        for sigmas, weight in _NORMAL_QUADRATURE:
            for level in range(LEVEL_COUNT):
                expected[level] += weight * _interpolate_at(costs, level + sigmas * std_dev)


@jit_compile
def _compute_shortfall_cost(term: FloatArray, dose: float) -> float:
    return float(term[SHORTFALL_COST] * max(term[MIN_DOSE_MM] - dose, 0.0))


@jit_compile
def _find_best_dose(
    cost_to_go: FloatArray, spacing: float, term: FloatArray, position: float, price: float
) -> tuple[float, float]:
    """Return the optimal dose and its total cost. `cost_to_go` is by post-watering level."""
    best_dose = 0.0
    min_cost = _interpolate_at(cost_to_go, position) + _compute_shortfall_cost(term, 0.0)
    for level in range(max(int(position) + 1, 0), LEVEL_COUNT):
        dose, future_cost = (level - position) * spacing, cost_to_go[level]
        if dose >= term[MAX_DOSE_MM]:
            dose, future_cost = (
                term[MAX_DOSE_MM],
                _interpolate_at(cost_to_go, position + term[MAX_DOSE_MM] / spacing),
            )
        cost = future_cost + dose * price + term[FIXED_COST] + _compute_shortfall_cost(term, dose)
        if cost < min_cost - 1e-9:
            best_dose, min_cost = dose, cost
        if dose == term[MAX_DOSE_MM]:
            break
    return best_dose, min_cost


@jit_compile
def _compute_min_costs(
    cost_to_go: FloatArray, spacing: float, term: FloatArray, price: float, min_costs: FloatArray
) -> None:
    """Write to `min_costs` the cost of `_find_best_dose` for all levels, in O(n log n) time."""
    if term[MIN_DOSE_MM]:  # the cost is not linear in the dose, so search from each level
        for level in range(LEVEL_COUNT):
            min_costs[level] = _find_best_dose(cost_to_go, spacing, term, float(level), price)[1]
        return
    max_dose, fixed_cost = term[MAX_DOSE_MM] / spacing, term[FIXED_COST]  # in levels
    for level in range(LEVEL_COUNT):
        min_costs[level] = cost_to_go[level]
    # Each pass doubles `covered`, the largest evaluated dose in whole levels.
    covered, max_shift = 0, min(int(max_dose), LEVEL_COUNT - 1)
    while covered < max_shift:
        shift = min(covered + 1, max_shift - covered)
        cost, shifted = shift * spacing * price, min_costs[shift:]
        for level in range(len(shifted)):
            min_costs[level] = min(min_costs[level], shifted[level] + cost)
        covered += shift
    # The maximum dose ends between two levels.
    cost, fraction, shifted = (
        term[MAX_DOSE_MM] * price,
        max_dose - max_shift,
        cost_to_go[max_shift:],
    )
    for level in range(len(shifted) - 1):
        future_cost = shifted[level] + fraction * (shifted[level + 1] - shifted[level])
        min_costs[level] = min(min_costs[level], future_cost + cost)
    for level in range(LEVEL_COUNT):
        min_costs[level] = min(cost_to_go[level], min_costs[level] + fixed_cost)


@jit_compile
def solve_problem(
    problem: PlanningProblem, shadow_prices: FloatArray
) -> tuple[FloatArray, FloatArray, float]:
    """Solve `problem` with one shadow price per stage.

    Return the minimum cost-to-go by zone, stage and post-watering level; the quota use of each
    stage; and the total cost. The last two are for the optimal policy from `start_storage`.
    """
    zones, terms, end_positions, costs, credit, start_storage = problem
    stage_count = len(shadow_prices)
    cost_to_go, entry_cost = (
        np.empty((len(zones), stage_count, LEVEL_COUNT)),
        np.empty(LEVEL_COUNT),
    )
    used_l, total_cost = np.zeros(stage_count), 0.0
    for z in range(len(zones)):
        zone = _get_root_zone(zones, z)
        spacing = _compute_spacing(zone)
        for level in range(LEVEL_COUNT):
            entry_cost[level] = -credit[z] * level * spacing
        for t in range(stage_count - 1, -1, -1):
            term = terms[z, t]
            # A zone is lost only once, so LOSS_COST bounds its cost-to-go. With uncertainty, every
            # stage counts the same risk, so the bound is raised to avoid abandoning the zone.
            max_cost = term[LOSS_COST] * (1 if term[STD_DEV_MM] == 0 else stage_count)
            for level in range(LEVEL_COUNT):
                future_cost = _interpolate_at(entry_cost, end_positions[z, t, level])
                cost_to_go[z, t, level] = min(costs[z, t, level] + future_cost, max_cost)
            price = term[PRICE_PER_MM] + shadow_prices[t] * term[QUOTA_L_PER_MM]
            _compute_min_costs(cost_to_go[z, t], spacing, term, price, entry_cost)

        position = _to_position(zone, start_storage[z])
        for t in range(stage_count):
            term = terms[z, t]
            price = term[PRICE_PER_MM] + shadow_prices[t] * term[QUOTA_L_PER_MM]
            dose, cost = _find_best_dose(cost_to_go[z, t], spacing, term, position, price)
            total_cost += cost if t == 0 else 0.0
            used_l[t] += dose * term[QUOTA_L_PER_MM]
            position = _interpolate_at(end_positions[z, t], position + dose / spacing)
    return cost_to_go, used_l, total_cost


@jit_compile
def compute_doses(
    zones: FloatArray,
    all_terms: FloatArray,
    all_costs_to_go: FloatArray,
    stage: int,
    start_storage: FloatArray,
    quota_l: float,
) -> FloatArray:
    """Return each zone's dose in `stage`. `all_costs_to_go` is from `solve_problem`."""
    terms, cost_to_go = all_terms[:, stage], all_costs_to_go[:, stage]
    doses, required_l = np.zeros(len(zones)), 0.0
    for z in range(len(zones)):
        zone, term = _get_root_zone(zones, z), terms[z]
        position = _to_position(zone, start_storage[z])
        doses[z] = _find_best_dose(
            cost_to_go[z], _compute_spacing(zone), term, position, term[PRICE_PER_MM]
        )[0]
        required_l += doses[z] * term[QUOTA_L_PER_MM]
    if required_l <= quota_l:
        return doses

    # Allocate the quota greedily, to the dose increment with the highest saving per litre.
    doses = np.zeros(len(zones))
    while True:
        best_saving, best_zone, best_increment = 1e-12, -1, 0.0
        for z in range(len(zones)):
            zone, term, storage = (_get_root_zone(zones, z), terms[z], start_storage[z] + doses[z])
            max_increment = min(term[MAX_DOSE_MM] - doses[z], quota_l / term[QUOTA_L_PER_MM])
            current_cost = _interpolate_at(cost_to_go[z], _to_position(zone, storage)) - (
                term[FIXED_COST] if doses[z] == 0 else 0.0
            )
            current_cost += _compute_shortfall_cost(term, doses[z])
            increment = 0.0
            while increment < max_increment - 1e-9:
                increment = min(increment + 0.5 * _compute_spacing(zone), max_increment)
                saving = (
                    current_cost
                    - _interpolate_at(cost_to_go[z], _to_position(zone, storage + increment))
                    - increment * term[PRICE_PER_MM]
                    - _compute_shortfall_cost(term, doses[z] + increment)
                )
                if saving / (increment * term[QUOTA_L_PER_MM]) > best_saving:
                    best_saving, best_zone, best_increment = (
                        saving / (increment * term[QUOTA_L_PER_MM]),
                        z,
                        increment,
                    )
        if best_zone < 0:
            return doses
        doses[best_zone] += best_increment
        quota_l -= best_increment * terms[best_zone, QUOTA_L_PER_MM]
