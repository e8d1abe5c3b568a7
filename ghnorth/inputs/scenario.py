"""The scenario model: the world settings, plus the rules that apply to every controller."""

from datetime import time
from typing import Annotated, Literal

from pydantic import Field

from ghnorth.inputs.weather.options import WeatherFileSettings
from ghnorth_sim.settings import WorldSettings
from ghnorth_sim.settings_model import SettingsModel

MIN_ROUND_GAP_MINUTES = 6
Tier = Literal["routine", "inference", "judgement"]
EveryHours = Annotated[float, Field(ge=MIN_ROUND_GAP_MINUTES / 60, le=24 * 31)]


class RoundSettings(SettingsModel):
    """When rounds start, unless a controller sets its own schedule."""

    at: time = time(6)
    """The time of day of the first round."""
    every_hours: EveryHours = 24
    """The hours between rounds."""


class LimitSettings(SettingsModel):
    """The limits that the executor enforces. Minutes count on the day they are accepted."""

    max_minutes: float = Field(30, gt=0, le=1440)
    """The maximum duration of one watering."""
    daily_minutes: float = Field(60, gt=0, le=1440)
    """The maximum minutes of watering per zone per day."""
    daily_quota_l: float | None = Field(None, ge=0)
    """The maximum water per day for the greenhouse, computed from the valves' nominal flow."""
    extra_rounds_per_day: int = Field(4, ge=0, le=96)
    """The maximum number of rounds that `check_again` can add per day."""


class GuardSettings(SettingsModel):
    """The checks that protect against a bad call. Turn one off to see what it prevents."""

    max_minutes: bool = True
    """Refuse a watering over `limits.max_minutes`."""
    daily_minutes: bool = True
    """Refuse a watering that takes a zone past `limits.daily_minutes`."""
    open_valve: bool = True
    """Refuse to water a zone that is already being watered."""
    repeats: bool = True
    """End an agent's round as `stuck` when it keeps repeating its calls."""


class ReviewSettings(SettingsModel):
    """Who authorises a watering that is held."""

    hold_over_minutes: float | None = Field(None, ge=0)
    """Hold every watering longer than this."""
    reviewer: Literal["grower", "person"] = "grower"
    """Who decides: the simulated grower, or a person at the terminal."""
    delay_minutes: float = Field(45, ge=0, le=10_080)
    """The delay between holding a watering and the decision on it."""


class Scenario(WorldSettings):
    question: str = Field("", max_length=500)
    """The question that the scenario tests."""
    tier: Tier | None = None
    """The benchmark tier that the scenario belongs to."""
    rounds: RoundSettings = Field(default_factory=RoundSettings)
    limits: LimitSettings = Field(default_factory=LimitSettings)
    guards: GuardSettings = Field(default_factory=GuardSettings)
    review: ReviewSettings = Field(default_factory=ReviewSettings)
    weather_file: WeatherFileSettings = Field(default_factory=WeatherFileSettings)

    @property
    def may_have_bulletins(self) -> bool:
        return bool(self.forecast.bulletin or self.notes)

    @property
    def disabled_guards(self) -> list[str]:
        return [name for name, is_enabled in self.guards if not is_enabled]
