"""A water-balance controller with state estimation and fault reporting."""

from typing import ClassVar

from pydantic import Field

from ghnorth.controllers.planning.estimator import Estimator
from ghnorth.controllers.scripts.dosing import compute_watering_minutes
from ghnorth.controllers.settings import ControllerContext, ScriptSettings
from ghnorth.environment.greenhouse import Controller, Greenhouse
from ghnorth_sim.weather.forecast import FORECAST_DAYS

MIN_WATERING_MINUTES = 1.0


class Balance(ScriptSettings):
    """Waters by the forecast demand, cross-checks sensors and meters, and reports faults."""

    version: ClassVar = 2
    tuning_ranges: ClassVar = {"reserve": (0, 0.9), "safety": (0.8, 1.8)}

    reserve: float = Field(0.2, ge=0, le=1)
    """The fraction of a zone's healthy range that should remain at the next round."""
    safety: float = Field(1.1, ge=0, le=5)
    """The multiplier of the forecast demand."""

    def create_controller(self, context: ControllerContext) -> Controller:
        estimator = Estimator(context.greenhouse)

        def refill_zones(greenhouse: Greenhouse) -> None:
            days = max(greenhouse.hours_to_next_round / 24, 1)
            estimator.update_estimates(greenhouse, min(round(days), FORECAST_DAYS))
            estimator.report_pump(greenhouse)
            valves, doses_mm = estimator.valves, {}
            reserve, factor = self.reserve, estimator.forecast_factor * self.safety
            for number, zone in estimator.zones.items():
                if number not in estimator.reported_zones and (diagnosis := zone.diagnose_fault()):
                    estimator.report_fault(greenhouse, number, diagnosis)
                properties = zone.properties
                low, high = properties.roots.stress_begins_mm, properties.roots.capacity_mm
                use_mm = (
                    estimator.daily_demand_mm[properties.crop] * days * zone.demand_factor * factor
                )
                deficit_mm = min(low + reserve * (high - low) + use_mm, high) - zone.storage_mm
                can_water = valves.pump_pressure and valves.zones[number].state == "closed"
                if can_water and deficit_mm >= MIN_WATERING_MINUTES * properties.flow_mm_min:
                    doses_mm[number] = deficit_mm / zone.flow_fraction  # at the nominal flow
            for number, minutes in compute_watering_minutes(
                doses_mm, greenhouse.site, valves.quota_left_l
            ).items():
                greenhouse.irrigate(number, minutes)

        return refill_zones
