"""The weather forecast, with an error that grows with lead time."""

from dataclasses import dataclass
from datetime import timedelta

import numpy as np

from ghnorth_sim.hydrology.demand import compute_demand_mm, compute_indoor_climate
from ghnorth_sim.random_streams import create_rng, sample_integer
from ghnorth_sim.settings import Spell, WorldSettings
from ghnorth_sim.weather.generator import apply_spells
from ghnorth_sim.weather.sun import MJ_PER_WATT_HOUR
from ghnorth_sim.weather.types import Weather

FORECAST_DAYS = 7
LOOKAHEAD_DAYS = FORECAST_DAYS - 1  # days of weather required after the end of a run
DEMAND_RADIATION_SENSITIVITY = 0.8  # relative demand change per relative radiation change


@dataclass(slots=True)
class ForecastDay:
    date: str
    sun_mj_m2: float
    temperature_c: float
    rain_chance_pct: int
    demand_mm: dict[str, float]  # by crop


@dataclass(slots=True)
class Forecast:
    days: tuple[ForecastDay, ...]  # today first
    bulletin: str
    measured_sun_mj_m2: float  # the sun sensor's total since the start of the run


class Forecaster:
    def __init__(
        self,
        settings: WorldSettings,
        seed: int,
        base_weather: Weather,
        spells: list[tuple[Spell, slice]],
    ) -> None:
        announced = [(spell, days) for spell, days in spells if spell.announced]
        expected = apply_spells(base_weather, announced, settings)
        climate = compute_indoor_climate(expected, settings.house)
        rain_pct = np.clip(4 * (expected.humidity_pct.mean(axis=1) - 66), 0, 95)
        for spell, days in announced:
            if spell.rain_chance_pct is not None:
                rain_pct[days] = spell.rain_chance_pct

        # The arrays below are indexed by issue day, then lead day.
        lead_days = np.arange(FORECAST_DAYS)
        day = np.arange(settings.days)[:, None] + lead_days
        std_dev = settings.forecast.error * (1 + lead_days / 3)
        samples = create_rng(seed, "forecast").standard_normal((settings.days, 2, FORECAST_DAYS))
        sun_error = np.exp(std_dev * samples[:, 0] - std_dev**2 / 2)  # log-normal, with mean 1
        demand_error = 1 + DEMAND_RADIATION_SENSITIVITY * (sun_error - 1)
        self._crops = sorted({zone.crop for zone in settings.zone_list})
        columns = [
            expected.radiation_w_m2.sum(axis=1)[day] * MJ_PER_WATT_HOUR * sun_error,
            expected.temperature_c.mean(axis=1)[day] + 10 * std_dev * samples[:, 1],
            rain_pct[day],
            *(
                compute_demand_mm(climate, settings.crops[crop]).sum(axis=1)[day] * demand_error
                for crop in self._crops
            ),
        ]
        self._table = np.stack(columns, axis=-1).round(1)
        self._dates = [str(settings.start + timedelta(offset)) for offset in range(len(rain_pct))]
        self._bulletin = settings.forecast.bulletin
        self._bulletin_day = sample_integer(
            create_rng(seed, "bulletin"), settings.forecast.bulletin_day
        )

    def get_days(self, day: int, day_count: int) -> tuple[ForecastDay, ...]:
        """Return `day_count` days of the forecast that is issued on `day` (zero-based)."""
        return tuple(
            ForecastDay(
                date, sun, temperature, round(rain), dict(zip(self._crops, demands_mm, strict=True))
            )
            for date, (sun, temperature, rain, *demands_mm) in zip(
                self._dates[day : day + day_count],
                self._table[day, :day_count].tolist(),
                strict=True,
            )
        )

    def get_bulletin(self, day: int) -> str:
        return self._bulletin if day + 1 >= self._bulletin_day else ""
