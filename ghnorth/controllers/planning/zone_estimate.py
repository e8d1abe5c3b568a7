"""The estimated state of one zone in one round, and its fault diagnosis."""

from dataclasses import dataclass

from ghnorth.environment.site import ZoneProperties


@dataclass(slots=True)
class ZoneEstimate:
    properties: ZoneProperties
    storage_mm: float
    std_dev_mm: float  # of `storage_mm`
    demand_factor: float  # metered use / crop demand
    baseline_demand_factor: float  # the value before a jump in demand, or 0 if there was none
    flow_fraction: float  # metered flow / nominal flow
    max_flow_fraction: float  # 0 until it is measured
    leak_mm_min: float
    is_sensor_suspect: bool

    @property
    def moisture_pct(self) -> float:
        return self.storage_mm / self.properties.mm_per_point

    def diagnose_fault(self) -> str | None:
        """Return a message to the grower about the suspected fault, or None if there is none."""
        if self.leak_mm_min:
            return "Water flows through the closed valve."
        if self.flow_fraction < 0.6 * (self.max_flow_fraction or 1):
            return "The meter shows too little water: a clog?"
        if self.is_sensor_suspect:
            return "The sensor disagrees with the water balance."
        if self.baseline_demand_factor and self.demand_factor > 1.5 * self.baseline_demand_factor:
            return "The zone suddenly takes far more water: a split pipe?"
        return None
