"""The JIT-compiled water balance of the root zones. Water is in mm and time in minutes."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ghnorth_sim.jit import jit_compile
from ghnorth_sim.weather.sun import FloatArray

RecordArray = NDArray[Any]  # a structured array; compiled code reads its fields as attributes


class RootZone(NamedTuple):
    """The hydraulic parameters of a zone."""

    wilting_mm: float
    stress_begins_mm: float
    capacity_mm: float
    waterlogging_mm: float
    saturation_mm: float
    drain_minutes: float
    seepage_mm_min: float  # at capacity
    lethal_mm: float  # plants die if storage stays below this...
    lethal_minutes: float  # ...for longer than this


def build_float_fields(*names: str) -> list[tuple[str, type]]:
    """Return a NumPy dtype specification with one float field for each of `names`."""
    return [(name, float) for name in names]


ZONE_DTYPE = np.dtype(
    build_float_fields(
        *RootZone._fields,
        "storage_mm",
        "inflow_mm_min",
        "delivered_fraction",  # of the inflow
        "metered_mm",
        "drained_mm",
        "dry_minutes",
        "loss_minute",  # or ALIVE
        "drain_fraction",  # for a step of the current length
    ),
    align=True,
)
ALIVE = -1.0
# The ledger record of one zone and hour. `storage` is the value at the end of the hour.
LEDGER_FIELDS = ("irrigation", "uptake", "drainage", "unmet", "storage")
LEDGER_DTYPE = np.dtype(build_float_fields(*LEDGER_FIELDS), align=True)


@jit_compile
def compute_drain_fraction(root_zone: RootZone, minutes: float) -> float:
    """Return the fraction of the water above capacity that drains in `minutes`."""
    return -math.expm1(-minutes / root_zone.drain_minutes)


@jit_compile
def compute_outflows(
    zone: RootZone,
    storage: float,
    inflow: float,
    step_demand: float,
    minutes: float,
    drain_fraction: float,
) -> tuple[float, float]:
    """Return the uptake and the drainage of a zone in one step.

    `drain_fraction` is from `compute_drain_fraction`, which is too slow to call in every step.
    """
    # Uptake is evaluated at the midpoint of the step, for second-order accuracy.
    midpoint = storage + 0.5 * inflow
    stress_factor = 1.0
    if midpoint < zone.stress_begins_mm:  # Ks: FAO-56 eq. 84
        span = zone.stress_begins_mm - zone.wilting_mm
        stress_factor = (midpoint - zone.wilting_mm) / (span + 0.5 * step_demand)
    elif midpoint > zone.waterlogging_mm:
        span = zone.saturation_mm - zone.waterlogging_mm
        stress_factor = max(zone.saturation_mm - midpoint, 0.0) / span
    uptake = max(min(step_demand * stress_factor, storage + inflow - zone.wilting_mm), 0.0)

    midpoint -= 0.5 * uptake
    storage += inflow - uptake
    drainage = 0.0
    if midpoint > zone.capacity_mm:
        drainage = min(
            (midpoint - zone.capacity_mm) * drain_fraction, max(storage - zone.capacity_mm, 0.0)
        )
    if midpoint > zone.stress_begins_mm:
        wetness = (midpoint - zone.stress_begins_mm) / (zone.capacity_mm - zone.stress_begins_mm)
        seepage = zone.seepage_mm_min * minutes * min(wetness, 1.0) ** 3
        drainage += min(seepage, max(storage - drainage - zone.stress_begins_mm, 0.0))
    return uptake, max(drainage, storage - zone.saturation_mm)


@jit_compile
def advance_zones(
    zones: RecordArray,
    demand: FloatArray,
    ledger: RecordArray,
    start: float,
    end: float,
    step_minutes: float,
) -> bool:
    """Advance `zones` from `start` to `end` at constant inflow. Return True if a zone was lost.

    Steps lie on a fixed grid and are truncated at `end`, so valve time is integrated exactly.
    `demand` is in mm per hour. `demand` and `ledger` are indexed by hour and zone.
    """
    any_zone_lost = False
    step_start, minutes = start, 0.0
    step_index = int(start / step_minutes)
    while step_start < end:
        hour = min(int((step_index + 0.5) * step_minutes / 60), len(demand) - 1)
        step_index += 1
        step_end = min(step_index * step_minutes, end)
        if step_end - step_start != minutes:
            minutes = step_end - step_start
            for z in range(len(zones)):
                zones[z].drain_fraction = compute_drain_fraction(zones[z], minutes)
        for z in range(len(zones)):
            zone, entry = zones[z], ledger[hour, z]
            step_demand = demand[hour, z] * minutes * (1 / 60)
            metered = zone.inflow_mm_min * minutes
            inflow = metered * zone.delivered_fraction
            live_demand = step_demand if zone.loss_minute == ALIVE else 0.0
            storage = zone.storage_mm
            uptake, drainage = compute_outflows(
                zone, storage, inflow, live_demand, minutes, zone.drain_fraction
            )
            storage = storage + inflow - uptake - drainage

            if storage >= zone.lethal_mm:
                zone.dry_minutes = 0.0
            else:
                zone.dry_minutes += minutes
                if zone.dry_minutes > zone.lethal_minutes and zone.loss_minute == ALIVE:
                    zone.loss_minute = step_end
                    any_zone_lost = True

            zone.storage_mm = entry.storage = storage
            zone.metered_mm += metered
            zone.drained_mm += drainage
            entry.irrigation += metered
            entry.uptake += uptake
            entry.drainage += drainage + metered - inflow
            entry.unmet += step_demand - uptake
        step_start = step_end
    return any_zone_lost
