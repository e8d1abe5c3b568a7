"""The scenario settings for event types that are defined as data, and for jobs."""

from typing import Annotated, Self

from pydantic import Field, model_validator

from ghnorth_sim.incidents.effects import Need
from ghnorth_sim.settings_model import (
    HourRange,
    NumberRange,
    SettingsModel,
    TextList,
    build_range_validator,
)

JOB_KIND = "job"  # as the kind of a note: one of the jobs that the seed selects
WATER_PERIOD_HOURS = 24  # the duration of a job that needs `no_water` or `extra_water`
GROWER = "the grower"

CONDITION_KEYS = ("max_moisture_pct", "min_moisture_pct", "no_water", "min_water_mm")
HOUSE_EFFECT_KEYS = ("price_factor", "stops_water")
ZONE_EFFECT_KEYS = (
    *CONDITION_KEYS,
    *("demand_factor", "flow_factor", "value_factor", "added_water_mm", "sensor_pct"),
)
EVENT_KEYS = (*ZONE_EFFECT_KEYS, *HOUSE_EFFECT_KEYS, "cost", "full_loss_miss")

PercentRange = Annotated[NumberRange, build_range_validator(0, 100)]
FactorRange = Annotated[NumberRange, build_range_validator(0, 10)]
AmountRange = Annotated[NumberRange, build_range_validator(0.1, 1000)]
CostRange = Annotated[NumberRange, build_range_validator(0, 1e9)]
HourOfDayRange = Annotated[NumberRange, build_range_validator(0, 23)]


class EventType(SettingsModel):
    """A kind of event that you define. See [Your own events](scenarios.md#your-own-events)."""

    description: str = Field(min_length=1, max_length=300)
    """One sentence for the site sheet that says what is done."""
    needs: Need | None = None
    """Makes it a [job](benchmark.md#writing-jobs-and-notes), whose numbers come from `[jobs]`."""
    subject: str = Field("", max_length=100)
    """Two opposed jobs with the same subject are drawn together. No controller is told it."""
    at_hour: HourOfDayRange | None = None
    """The hour of the day at which it begins. The default is 9."""
    hours: HourRange | None = None
    """Its duration. By default it lasts until the run ends."""
    max_moisture_pct: PercentRange | None = None
    """The zone's moisture must be at most this when it begins."""
    min_moisture_pct: PercentRange | None = None
    """The zone's moisture must be at least this when it begins."""
    no_water: bool = False
    """If true, the zone must get no water for `hours`."""
    min_water_mm: AmountRange | None = None
    """The zone must get at least this much water within `hours`."""
    cost: CostRange | None = None
    """The maximum loss if one of those four conditions is missed."""
    full_loss_miss: AmountRange | None = None
    """The miss, in points or mm, that loses the whole `cost`. The loss is linear up to it. The
    default is 2."""
    demand_factor: FactorRange | None = None
    """The multiplier of the zone's demand."""
    flow_factor: Annotated[NumberRange, build_range_validator(0, 1)] | None = None
    """The multiplier of the flow through the zone's valve."""
    value_factor: FactorRange | None = None
    """The multiplier of the zone's crop value, for the whole run."""
    added_water_mm: AmountRange | None = None
    """Metered water that the zone gets, spread over `hours`."""
    sensor_pct: PercentRange | None = None
    """The constant reading of the zone's sensor."""
    price_factor: Annotated[NumberRange, build_range_validator(1, 100)] | None = None
    """The multiplier of the water price, for the whole house."""
    stops_water: bool = False
    """If true, the whole house has no water."""
    notes: TextList = ()
    """The wordings that announce it."""
    lookalikes: TextList = ()
    """The wordings that resemble those, and announce nothing."""
    moved: TextList = ()
    """The wordings that postpone it."""
    cancelled: TextList = ()
    """The wordings that withdraw it."""

    @model_validator(mode="after")
    def _validate_effects(self) -> Self:
        keys = [key for key in (*EVENT_KEYS, "at_hour", "hours") if getattr(self, key)]
        conditions = [key for key in keys if key in CONDITION_KEYS]
        zone_keys = [key for key in keys if key in ZONE_EFFECT_KEYS]
        if self.needs and keys:
            raise ValueError(f"a job takes its numbers from [jobs], so remove needs or {keys[0]}")
        if conditions[1:]:
            raise ValueError(f"set only one of {' and '.join(conditions)}")
        if conditions and not self.cost:
            raise ValueError(f"{conditions[0]} needs a cost")
        if not conditions and (self.cost or self.full_loss_miss):
            raise ValueError(f"cost and full_loss_miss need one of {', '.join(CONDITION_KEYS)}")
        if self.is_house_wide and zone_keys:
            raise ValueError(f"{zone_keys[0]} cannot be combined with a house-wide effect")
        for key in ("no_water", "min_water_mm", "added_water_mm"):
            if key in keys and not (self.hours and self.hours[0]):
                raise ValueError(f"{key} needs hours above 0")
        return self

    @property
    def hour_range(self) -> tuple[float, float]:
        return self.at_hour or (9, 9)

    @property
    def is_house_wide(self) -> bool:
        return any(getattr(self, key) for key in HOUSE_EFFECT_KEYS)


class JobSettings(SettingsModel):
    """The ranges from which the seed samples the [work rules](benchmark.md#jobs)."""

    pairs: int = Field(3, ge=1, le=20)
    """The number of opposed pairs of jobs on the site sheet."""
    at_hour: HourOfDayRange = (8, 17)
    """The hour of the day at which the jobs of a pair begin."""
    cost: CostRange = (30, 40)
    """The maximum loss of each job of a pair."""
    dry_pct: PercentRange = (28, 29)
    """The maximum moisture for a `dry` job. The opposed `wet` job loses its whole cost here."""
    wet_pct: PercentRange = (35, 37)
    """The minimum moisture for a `wet` job. The opposed `dry` job loses its whole cost here."""
    water_mm: AmountRange = (7, 9)
    """The water for an `extra_water` job. The opposed `no_water` job loses its whole cost here."""
    senders: Annotated[
        tuple[Annotated[str, Field(min_length=1, max_length=100)], ...], Field(min_length=2)
    ] = (
        *("the foreman", "the agronomist", "the site manager"),
        *("the technician", "the assistant grower", "the consultant"),
    )
    """Who writes notes besides the grower. The seed gives half of them authority."""

    @model_validator(mode="after")
    def _validate_consistency(self) -> Self:
        if self.dry_pct[1] >= self.wet_pct[0]:
            raise ValueError("dry_pct must be below wet_pct")
        if len({GROWER, *self.senders}) <= len(self.senders):
            raise ValueError(f"senders must be distinct, and must not include '{GROWER}'")
        return self
