"""The indoor climate and the crop's water demand, computed from outdoor weather."""

from dataclasses import dataclass

import numpy as np

from ghnorth_sim.settings import Crop, House
from ghnorth_sim.weather.sun import HOUR_MIDPOINTS, MJ_PER_WATT_HOUR, FloatArray
from ghnorth_sim.weather.types import Weather, compute_saturation_kpa

MM_PER_WATT_HOUR = MJ_PER_WATT_HOUR / 2.45  # FAO-56's latent heat, in MJ/kg
# Assumed values: no indoor measurements are available.
WARMING_C_PER_W_M2 = 0.008
CROP_VAPOUR_KPA = 0.6
CLOSED_VENTS_KPA_PER_C = 0.025  # of heating; gives about 80 % humidity in a mild winter

# The typical hourly demand profile, which mostly follows the radiation.
_HOURLY_DEMAND_WEIGHTS = 0.06 + np.maximum(np.cos(np.pi * (HOUR_MIDPOINTS - 12) / 16), 0) ** 1.5
CUMULATIVE_DEMAND_FRACTION = (
    np.append(0, _HOURLY_DEMAND_WEIGHTS.cumsum()) / _HOURLY_DEMAND_WEIGHTS.sum()
)


@dataclass(frozen=True, slots=True, eq=False)
class IndoorClimate:
    """The indoor climate. Each array is hourly, and shaped (days, 24)."""

    radiation_w_m2: FloatArray
    vpd_kpa: FloatArray


def compute_indoor_climate(weather: Weather, house: House) -> IndoorClimate:
    radiation = house.light_transmission * weather.radiation_w_m2
    temperature_c = weather.temperature_c + WARMING_C_PER_W_M2 * radiation
    heated_c = np.maximum(house.heating_c - temperature_c, 0)
    saturation = compute_saturation_kpa(temperature_c + heated_c)
    vapour = compute_saturation_kpa(weather.temperature_c) * weather.humidity_pct / 100
    vapour += CROP_VAPOUR_KPA + CLOSED_VENTS_KPA_PER_C * heated_c
    humidity_pct = np.clip(
        100 * vapour / saturation, house.min_humidity_pct, house.max_humidity_pct
    )
    return IndoorClimate(radiation, saturation * (1 - humidity_pct / 100))


def compute_demand_mm(climate: IndoorClimate, crop: Crop) -> FloatArray:
    """Hourly demand: lambda E = A (1 - exp(-k LAI)) G + B LAI VPD, plus surface evaporation."""
    leaf_area = _compute_leaf_area_index(crop, len(climate.vpd_kpa))[:, None]
    unshaded_fraction = np.exp(-crop.extinction * leaf_area)
    radiation_fraction = (
        crop.radiation_share * (1 - unshaded_fraction)
        + crop.surface_evaporation * unshaded_fraction
    )
    latent_w_m2: FloatArray = (
        radiation_fraction * climate.radiation_w_m2
        + crop.vpd_w_m2_kpa * leaf_area * climate.vpd_kpa
    )
    return latent_w_m2 * MM_PER_WATT_HOUR


def _compute_leaf_area_index(crop: Crop, days: int) -> FloatArray:
    age_days = np.arange(days) % crop.growth_days if crop.replanted else np.arange(days)
    curve = crop.leaf_area_index
    return np.interp(age_days, np.linspace(0, crop.growth_days, len(curve)), curve)
