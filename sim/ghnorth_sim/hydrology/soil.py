"""The root zones, and the ledger of all water that enters and leaves them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ghnorth_sim.clock import DAY_MINUTES
from ghnorth_sim.hydrology import kernel
from ghnorth_sim.settings import Crop, Medium
from ghnorth_sim.weather.sun import FloatArray


@dataclass(frozen=True, slots=True, eq=False)
class Ledger:
    """The water balance in mm, indexed by hour and zone."""

    irrigation_mm: FloatArray  # leaks included
    uptake_mm: FloatArray  # evaporation included
    drainage_mm: FloatArray  # seepage and spilt water included
    unmet_mm: FloatArray  # demand lost to drought, waterlogging or death
    storage_mm: FloatArray  # at the hour's end
    start_mm: FloatArray  # by zone


class Soil:
    def __init__(
        self, plantings: Sequence[tuple[Medium, Crop]], demand_mm: FloatArray, step_minutes: float
    ) -> None:
        self.zones = zones = np.zeros(len(plantings), kernel.ZONE_DTYPE)
        zones[list(kernel.RootZone._fields)] = [
            tuple(build_root_zone(*planting)) for planting in plantings
        ]
        zones["storage_mm"] = [medium.start_pct * medium.depth_mm / 100 for medium, _ in plantings]
        zones["delivered_fraction"], zones["loss_minute"] = 1.0, kernel.ALIVE
        self._demand_mm = demand_mm
        self._step_minutes = float(step_minutes)
        self._ledger_records = np.zeros(demand_mm.shape, kernel.LEDGER_DTYPE)
        self.minute = 0.0
        # Views of the kernel's fields, indexed by zone.
        self.storage_mm: FloatArray = zones["storage_mm"]
        self.inflow_mm_min: FloatArray = zones["inflow_mm_min"]
        self.delivered_fraction: FloatArray = zones["delivered_fraction"]
        self.metered_mm: FloatArray = zones["metered_mm"]
        self._pct_per_mm: FloatArray = np.array([100 / medium.depth_mm for medium, _ in plantings])
        irrigation, uptake, drainage, unmet, storage = (
            self._ledger_records[name] for name in kernel.LEDGER_FIELDS
        )
        self.ledger = Ledger(irrigation, uptake, drainage, unmet, storage, self.storage_mm.copy())
        self.losses: list[tuple[float, int]] = []  # (minute, zone)

    def advance_to(self, minute: float) -> None:
        start_minute = self.minute
        if minute > start_minute:
            self.minute = minute
            if kernel.advance_zones(
                self.zones,
                self._demand_mm,
                self._ledger_records,
                start_minute,
                minute,
                self._step_minutes,
            ):
                loss_minutes = self.zones["loss_minute"].tolist()
                self.losses += sorted(
                    (loss_minute, zone)
                    for zone, loss_minute in enumerate(loss_minutes, 1)
                    if loss_minute > start_minute
                )

    def get_moisture_pct(self) -> FloatArray:
        return self.storage_mm * self._pct_per_mm

    def find_lost_zones(self) -> list[int]:
        return [int(z) + 1 for z in np.flatnonzero(self.zones["loss_minute"] != kernel.ALIVE)]

    def replant_zone(self, zone: int) -> None:
        self.zones["loss_minute"][zone - 1] = kernel.ALIVE
        self.zones["dry_minutes"][zone - 1] = 0


def build_root_zone(medium: Medium, crop: Crop) -> kernel.RootZone:
    mm_per_point = medium.depth_mm / 100
    wilting_mm = medium.wilting_pct * mm_per_point
    stress_begins_mm = medium.stress_begins_pct * mm_per_point
    return kernel.RootZone(
        wilting_mm,
        stress_begins_mm,
        medium.capacity_pct * mm_per_point,
        (medium.saturation_pct - medium.air_margin_pct) * mm_per_point,
        medium.saturation_pct * mm_per_point,
        medium.drain_minutes,
        medium.seepage_mm_day / DAY_MINUTES,
        wilting_mm + crop.lethal_ks * (stress_begins_mm - wilting_mm) if crop.lethal_ks else 0.0,
        60 * crop.lethal_hours,
    )
