"""Simple rule-based controllers."""

from collections.abc import Sequence
from itertools import cycle
from typing import Annotated, ClassVar, Self

from pydantic import Field, model_validator

from ghnorth.controllers.scripts.dosing import compute_watering_minutes
from ghnorth.controllers.settings import ControllerContext, ScriptSettings
from ghnorth.environment.greenhouse import Controller, Greenhouse
from ghnorth.environment.schedule import compute_cron_rounds, compute_regular_rounds
from ghnorth.errors import InputError
from ghnorth.inputs.scenario import EveryHours, Scenario
from ghnorth_sim.settings_model import OneOrMore, Percent, ZoneList
from ghnorth_sim.weather.forecast import FORECAST_DAYS, Forecast

Minutes = Annotated[float, Field(ge=0, le=1440)]


class Never(ScriptSettings):
    """Never waters."""

    def create_controller(self, context: ControllerContext) -> Controller:
        return lambda greenhouse: None


class Cron(ScriptSettings):
    """Waters for fixed minutes at fixed times, and reads nothing."""

    tuning_ranges: ClassVar = {"minutes": (1, 30)}

    schedule: str | None = None
    """A cron expression, such as "0 6,14 * * *". Without one, it waters once a day."""
    zones: ZoneList | None = None
    """The zones that it waters. By default it waters all of them."""
    minutes: Annotated[tuple[Minutes, ...], OneOrMore] = (10,)
    """The watering duration: one value, or one for each of `zones`."""

    @model_validator(mode="after")
    def _validate_schedule(self) -> Self:
        if self.schedule and self.every_hours:
            raise ValueError("set schedule or every_hours, not both")
        return self

    def compute_round_minutes(self, scenario: Scenario) -> Sequence[float]:
        zones = self.zones or scenario.zone_numbers
        if max(zones) > len(scenario.zones):
            raise InputError(f"cron: zones: there is no zone {max(zones)}.")
        if len(self.minutes) not in (1, len(zones)):
            raise InputError(
                f"cron: minutes must have 1 value or {len(zones)} (one per zone), "
                f"got {len(self.minutes)}."
            )
        if self.schedule is None:
            return compute_regular_rounds(scenario, self.every_hours or 24)
        return compute_cron_rounds(self.schedule, scenario.start, scenario.days)

    def create_controller(self, context: ControllerContext) -> Controller:
        zones = self.zones or context.greenhouse.site.zones

        def water_zones(greenhouse: Greenhouse) -> None:
            for zone, minutes in zip(zones, cycle(self.minutes)):
                if minutes:
                    greenhouse.irrigate(zone, minutes)

        return water_zones


class Threshold(ScriptSettings):
    """Reads every sensor and waters the zones that are too dry."""

    tuning_ranges: ClassVar = {"below": (24, 40), "minutes": (4, 30)}

    below: Percent = 30
    """It waters a zone whose reading is below this, in percent."""
    minutes: float = Field(15, gt=0, le=1440)
    """The duration of each watering."""

    def create_controller(self, context: ControllerContext) -> Controller:
        def water_dry_zones(greenhouse: Greenhouse) -> None:
            for zone, moisture_pct in greenhouse.read_moisture().items():
                if moisture_pct < self.below:
                    greenhouse.irrigate(zone, self.minutes)

        return water_dry_zones


class Thermostat(ScriptSettings):
    """Checks hourly, and gives a dry zone a short pulse in each round until it is moist again."""

    tuning_ranges: ClassVar = {"below": (26, 38), "band": (0.5, 6), "minutes": (1, 10)}

    every_hours: EveryHours | None = 1
    """Time between rounds."""
    below: Percent = 32
    """It starts to water a zone whose reading is below this, in percent."""
    band: Percent = 3
    """It stops once the reading is this many points above `below`."""
    minutes: float = Field(4, gt=0, le=1440)
    """The length of each pulse."""

    def create_controller(self, context: ControllerContext) -> Controller:
        is_watering = dict.fromkeys(context.greenhouse.site.zones, False)

        def pulse_dry_zones(greenhouse: Greenhouse) -> None:
            for zone, moisture_pct in greenhouse.read_moisture().items():
                is_watering[zone] = moisture_pct < self.below + (
                    self.band if is_watering[zone] else 0
                )
                if is_watering[zone]:
                    greenhouse.irrigate(zone, self.minutes)

        return pulse_dry_zones


class Feedforward(ScriptSettings):
    """Gives each zone the water that the forecast says it uses, and reads no sensor."""

    tuning_ranges: ClassVar = {"factor": (0.8, 1.5)}

    factor: float = Field(1, ge=0, le=5)
    """The dose, as a multiple of the forecast demand until the next round."""

    def create_controller(self, context: ControllerContext) -> Controller:
        def water_by_forecast(greenhouse: Greenhouse) -> None:
            days = greenhouse.hours_to_next_round / 24
            forecast = greenhouse.get_forecast(min(max(round(days), 1), FORECAST_DAYS))
            _irrigate_by_demand(greenhouse, forecast, self.factor * days / len(forecast.days))

        return water_by_forecast


class Radiation(ScriptSettings):
    """Checks hourly, and waters each time the accumulated radiation reaches a threshold."""

    tuning_ranges: ClassVar = {"step_mj_m2": (0.5, 8), "factor": (0.8, 1.5)}

    every_hours: EveryHours | None = 1
    """Time between rounds."""
    step_mj_m2: float = Field(2, gt=0, le=100)
    """The radiation that must accumulate between two waterings."""
    factor: float = Field(1.05, ge=0, le=5)
    """The dose, as a multiple of each crop's forecast demand for the accumulated radiation."""

    def create_controller(self, context: ControllerContext) -> Controller:
        watered_mj_m2 = 0.0

        def water_by_radiation(greenhouse: Greenhouse) -> None:
            nonlocal watered_mj_m2
            forecast = greenhouse.get_forecast()
            [today], sun_mj_m2 = forecast.days, forecast.measured_sun_mj_m2 - watered_mj_m2
            if sun_mj_m2 >= self.step_mj_m2 and today.sun_mj_m2:
                watered_mj_m2 += sun_mj_m2
                _irrigate_by_demand(greenhouse, forecast, self.factor * sun_mj_m2 / today.sun_mj_m2)

        return water_by_radiation


def _irrigate_by_demand(greenhouse: Greenhouse, forecast: Forecast, factor: float) -> None:
    """Give each zone `factor` times its total demand in `forecast`, within the limits."""
    site = greenhouse.site
    doses_mm = {
        number: factor * sum([day.demand_mm[properties.crop] for day in forecast.days])
        for number, properties in site.zones.items()
    }
    has_quota = site.limits.daily_quota_l is not None
    quota_left_l = greenhouse.read_valves().quota_left_l if has_quota else None
    for zone, minutes in compute_watering_minutes(doses_mm, site, quota_left_l).items():
        greenhouse.irrigate(zone, minutes)
