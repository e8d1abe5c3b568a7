"""Conversion to hourly weather: disaggregate daily values, and estimate missing quantities."""

from datetime import date

import numpy as np

from ghnorth_sim.weather.sun import (
    DAILY_TEMPERATURE_SHAPE,
    HOUR_MIDPOINTS,
    FloatArray,
    compute_extraterrestrial_w_m2,
)
from ghnorth_sim.weather.types import Weather, compute_humidity_pct, compute_saturation_kpa

ASSUMED_RANGE_C = 8.0
TWELVE_HOUR_DAY = np.maximum(np.cos(np.pi * (HOUR_MIDPOINTS - 12) / 12), 0)
NORMALIZED_TEMPERATURE = (DAILY_TEMPERATURE_SHAPE - DAILY_TEMPERATURE_SHAPE.min()) / np.ptp(
    DAILY_TEMPERATURE_SHAPE
)


def build_hourly_weather(
    values: dict[str, FloatArray], start_date: date, latitude_deg: float | None
) -> tuple[Weather, list[str]]:
    """Return the weather and its warnings. `values` have shape (days, 24) or (days, 1)."""
    radiation, warnings = values["radiation"], []
    is_daily = radiation.shape[1] == 1
    if is_daily:
        radiation = _disaggregate_radiation(radiation, start_date, latitude_deg)
        warnings.append("daily values were spread over the hours, keeping their totals and means.")
        if latitude_deg is None:
            warnings.append(
                "a day length of 12 hours was assumed; set weather_file.latitude_deg to change it."
            )

    if "min_temperature" in values:
        low, high = values["min_temperature"], values["max_temperature"]
        mean = values.get("temperature", (low + high) / 2)
        temperature = _disaggregate_temperature(low, mean, high) if is_daily else mean
    elif is_daily:
        temperature = values["temperature"] + ASSUMED_RANGE_C * (
            NORMALIZED_TEMPERATURE - NORMALIZED_TEMPERATURE.mean()
        )
        warnings.append(f"temperature was assumed to range over {ASSUMED_RANGE_C:g} C each day.")
    else:
        temperature = values["temperature"]

    if (humidity := values.get("humidity")) is None:
        dew_point = values.get("dew_point", temperature.min(axis=1, keepdims=True))  # FAO-56 eq. 48
        humidity = compute_humidity_pct(compute_saturation_kpa(dew_point), temperature)
    elif is_daily:
        humidity = _disaggregate_humidity(humidity, temperature)
    if not values.keys() & {"humidity", "dew_point"}:
        warnings.append(
            "no humidity column was found, so humidity was estimated from each day's lowest "
            "temperature. If there is one, set weather_file.humidity_column or dew_point_column."
        )
    return Weather(radiation, temperature, humidity), warnings


def _disaggregate_radiation(
    mean_w_m2: FloatArray, start_date: date, latitude_deg: float | None
) -> FloatArray:
    shape = TWELVE_HOUR_DAY[None, :]
    if latitude_deg is not None:  # polar-night days keep the 12-hour shape, for their twilight
        sun_w_m2 = compute_extraterrestrial_w_m2(start_date, len(mean_w_m2), latitude_deg)
        shape = np.where(sun_w_m2.any(axis=1, keepdims=True), sun_w_m2, shape)
    return np.asarray(mean_w_m2 * shape / shape.mean(axis=1, keepdims=True))


def _disaggregate_temperature(low: FloatArray, mean: FloatArray, high: FloatArray) -> FloatArray:
    """Fit an exponent to the standard daily curve, to preserve `low`, `mean` and `high`."""
    exponents = np.geomspace(20, 0.05, 200)
    mean_fraction = (mean - low) / np.maximum(high - low, 1e-9)
    exponent = np.interp(
        mean_fraction, (NORMALIZED_TEMPERATURE ** exponents[:, None]).mean(axis=1), exponents
    )
    curve = low + (high - low) * NORMALIZED_TEMPERATURE**exponent
    return np.asarray(curve + mean - curve.mean(axis=1, keepdims=True))


def _disaggregate_humidity(mean_pct: FloatArray, temperature_c: FloatArray) -> FloatArray:
    """Assume a constant vapour pressure during each day, such that the mean is `mean_pct`."""
    shape = 1 / compute_saturation_kpa(temperature_c)
    humidity = mean_pct * shape / shape.mean(axis=1, keepdims=True)
    # Reduce the amplitude where the maximum would exceed 100 %.
    amplitude = np.maximum(humidity.max(axis=1, keepdims=True) - mean_pct, 1e-9)
    return np.asarray(
        mean_pct + (humidity - mean_pct) * np.minimum((100 - mean_pct) / amplitude, 1)
    )
