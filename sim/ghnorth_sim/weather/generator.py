"""The weather generator, and spells that modify any weather."""

from itertools import accumulate

import numpy as np

from ghnorth_sim.random_streams import create_rng, sample_integer
from ghnorth_sim.settings import Spell, WorldSettings
from ghnorth_sim.weather.sun import (
    DAILY_TEMPERATURE_SHAPE,
    FloatArray,
    compute_days_of_year,
    compute_extraterrestrial_w_m2,
)
from ghnorth_sim.weather.types import Weather, compute_humidity_pct, compute_saturation_kpa

OVERCAST, CLEAR = 0.12, 0.77  # clearness; FAO-56 eq. 37 gives about 0.75 for a clear sky
WARMEST_DAY = 205  # day of the year, in the northern hemisphere


def generate_weather(settings: WorldSettings, seed: int, days: int) -> Weather:
    """Generate autocorrelated weather in which bright days are warmer and drier than dull ones."""
    climate = settings.weather
    samples = create_rng(seed, "weather").standard_normal((days, 2))
    brightness, warmth = (
        _compute_ar1_series(samples[:, 0], 0.55),
        _compute_ar1_series(samples[:, 1], 0.75),
    )

    odds = (climate.clearness - OVERCAST) / (CLEAR - climate.clearness) * np.exp(1.1 * brightness)
    clearness = (OVERCAST + (CLEAR - OVERCAST) * odds / (1 + odds))[:, None]

    season = np.cos(2 * np.pi * (compute_days_of_year(settings.start, days) - WARMEST_DAY) / 365)
    season *= np.copysign(climate.seasonal_swing_c, climate.latitude_deg)
    mean_c = (climate.mean_temperature_c + season + 2.2 * warmth + 0.8 * brightness)[:, None]
    range_c = 2 + 15 * clearness
    temperature_c = mean_c + range_c * DAILY_TEMPERATURE_SHAPE
    vapour_kpa = compute_saturation_kpa(mean_c - range_c / 2 - climate.dryness_c)  # FAO-56 eq. 48

    return Weather(
        clearness * compute_extraterrestrial_w_m2(settings.start, days, climate.latitude_deg),
        temperature_c,
        compute_humidity_pct(vapour_kpa, temperature_c),
    )


def _compute_ar1_series(samples: FloatArray, autocorrelation: float) -> FloatArray:
    """Return an AR(1) series of unit variance, from standard normal `samples`."""
    noise_scale = (1 - autocorrelation**2) ** 0.5
    return np.array(
        list(
            accumulate(
                samples.tolist(),
                lambda previous, sample: autocorrelation * previous + noise_scale * sample,
            )
        )
    )


def sample_spells(settings: WorldSettings, seed: int) -> list[tuple[Spell, slice]]:
    """Return each spell with the slice of days that it covers for `seed`."""
    spells = []
    for name, spell in sorted(settings.spells.items()):
        rng = create_rng(seed, f"spells.{name}")
        first_day = sample_integer(rng, spell.day) - 1
        spells.append((spell, slice(first_day, first_day + sample_integer(rng, spell.days))))
    return spells


def apply_spells(
    weather: Weather, spells: list[tuple[Spell, slice]], settings: WorldSettings
) -> Weather:
    if not spells:
        return weather
    radiation, temperature = weather.radiation_w_m2.copy(), weather.temperature_c.copy()
    vapour_kpa = compute_saturation_kpa(temperature) * weather.humidity_pct / 100
    extraterrestrial = compute_extraterrestrial_w_m2(
        settings.start, len(radiation), settings.weather.latitude_deg
    )
    for spell, days in spells:
        clear_sky_factor = (
            CLEAR * extraterrestrial[days].sum(axis=1) / np.maximum(radiation[days].sum(axis=1), 1)
        )
        radiation[days] *= np.minimum(spell.sun_factor, np.maximum(clear_sky_factor, 1))[:, None]
        temperature[days] += spell.warmer_c
    return Weather(radiation, temperature, compute_humidity_pct(vapour_kpa, temperature))
