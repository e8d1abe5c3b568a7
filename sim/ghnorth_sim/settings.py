"""The settings of a world. Each class is one table of a scenario file."""

from datetime import date
from math import ceil
from typing import Annotated, Self, get_args

from pydantic import Field, model_validator

from ghnorth_sim.incidents.effects import NOTE_KINDS, Need
from ghnorth_sim.incidents.event_types import JOB_KIND, EventType, JobSettings
from ghnorth_sim.incidents.settings import FaultSettings, NoteSettings, Wording
from ghnorth_sim.incidents.types import FAULT_KINDS
from ghnorth_sim.settings_model import MAX_DAYS, DayRange, OneOrMore, Percent, SettingsModel

MAX_ZONES = 64


class Climate(SettingsModel):
    """The weather generator. A weather file replaces it."""

    latitude_deg: float = Field(52, ge=-90, le=90)
    """The latitude, which sets the sun's path. With a weather file, it only limits how bright a
    spell can be."""
    mean_temperature_c: float = Field(10.5, ge=-30, le=40)
    """The mean outdoor temperature over the year."""
    seasonal_swing_c: float = Field(7.5, ge=0, le=30)
    """The difference between the midsummer temperature and that mean."""
    clearness: float = Field(0.46, ge=0.2, le=0.74)
    """The fraction of top-of-atmosphere radiation that reaches the ground on a median day."""
    dryness_c: float = Field(1, ge=0, le=40)
    """How far the dew point lies below the night's lowest temperature."""


class Spell(SettingsModel):
    """A period of unusual weather, applied to generated weather or a weather file."""

    day: DayRange
    """The first day; day 1 is the run's first."""
    days: DayRange
    """The duration in days."""
    sun_factor: float = Field(1, ge=0, le=10)
    """The multiplier of the radiation. The result is limited to that of a clear sky."""
    warmer_c: float = Field(0, ge=-30, le=30)
    """The offset that is added to the temperature."""
    rain_chance_pct: Percent | None = None
    """The rain chance that the forecast gives for these days."""
    announced: bool = True
    """If false, the forecast does not show the spell."""


class House(SettingsModel):
    """The greenhouse: its indoor climate, how much its zones differ, its pump and its repairs."""

    light_transmission: float = Field(0.7, gt=0, le=1)
    """The fraction of outdoor radiation that reaches the crop."""
    heating_c: float = Field(18, ge=-20, le=35)
    """The minimum indoor temperature, which the heating maintains."""
    min_humidity_pct: Percent = 55
    """The minimum indoor humidity, which the crop and misting maintain."""
    max_humidity_pct: Percent = 88
    """The maximum indoor humidity, which venting maintains."""
    zone_spread: float = Field(0.06, ge=0, le=0.3)
    """Standard deviation of a zone's demand around its crop's, as a fraction."""
    flow_spread: float = Field(0, ge=0, le=0.3)
    """Standard deviation of a valve's actual flow around its nominal flow, as a fraction."""
    max_open_valves: int = Field(3, ge=1, le=MAX_ZONES)
    """The maximum number of valves that are open at once. Further waterings are queued."""
    repair_hours: float = Field(12, ge=0, le=24 * MAX_DAYS)
    """The time from a message about a real fault to its repair."""

    @model_validator(mode="after")
    def _validate_humidity_range(self) -> Self:
        if self.min_humidity_pct > self.max_humidity_pct:
            raise ValueError(
                f"min_humidity_pct ({self.min_humidity_pct:g}) must not exceed "
                f"max_humidity_pct ({self.max_humidity_pct:g})"
            )
        return self


class ForecastSettings(SettingsModel):
    """The forecast, issued each midnight for today and six days more."""

    error: float = Field(0.1, ge=0, le=2)
    """Standard deviation of today's radiation error, as a fraction. It doubles at three days
    ahead."""
    bulletin: str = Field("", max_length=2000)
    """Text that comes with the forecast."""
    bulletin_day: DayRange = (1, 1)
    """The first day on which the bulletin appears."""


class SensorSettings(SettingsModel):
    """The moisture sensors. Errors are in points of water content."""

    bias_pct: float = Field(1, ge=0, le=20)
    """Standard deviation of each sensor's fixed offset."""
    noise_pct: float = Field(0.3, ge=0, le=20)
    """Standard deviation of the noise, which is sampled each hour."""
    dropout_chance: float = Field(0, ge=0, le=1)
    """The probability that a sensor gives no reading in a given hour."""


class MeterSettings(SettingsModel):
    """The water meters, the gauges on the drains, and the sun sensor on the roof."""

    water_error: float = Field(0, ge=0, le=0.3)
    """Standard deviation of each water meter's fixed error, as a fraction."""
    drain_error: float = Field(0.1, ge=0, le=0.3)
    """Standard deviation of each drain gauge's fixed error, as a fraction."""
    drain_step_mm: float = Field(0.2, gt=0, le=100)
    """The resolution of a drain gauge."""
    sun_error: float = Field(0.03, ge=0, le=0.3)
    """Standard deviation of the sun sensor's fixed error, as a fraction."""


class Prices(SettingsModel):
    """The crop values and costs. Every controller receives them."""

    water_per_l: float = Field(0.02, ge=0)
    """The price of a litre."""
    call_out: float = Field(5, ge=0)
    """The price of each visit that a message causes."""
    crops: dict[str, Annotated[float, Field(ge=0)]] = {}
    """The value per square metre per day at full yield, by crop name."""
    other_crops: float = Field(0.3, ge=0)
    """The value per square metre per day of any crop that is not in `crops`."""

    def compute_value_per_day(self, zone: "Zone") -> float:
        return self.crops.get(zone.crop, self.other_crops) * zone.area_m2


class Medium(SettingsModel):
    """A growing medium. Moisture is the percentage of the medium's volume that is water."""

    depth_mm: float = Field(ge=10, le=5000)
    """The depth that holds water within reach of the roots."""
    wilting_pct: Percent
    """Plants take up no water at or below this moisture."""
    stress_begins_pct: Percent
    """Plants take up less than they need below this moisture. The healthy range begins here."""
    capacity_pct: Percent
    """Water above this moisture drains away. The healthy range ends here."""
    saturation_pct: Percent
    """Water above this moisture runs off at once."""
    start_pct: Percent
    """The moisture when the run starts."""
    drain_minutes: float = Field(ge=1, le=100_000)
    """The drainage time constant: in this time, 63 % of the water above capacity drains away."""
    seepage_mm_day: float = Field(0, ge=0, le=100)
    """The daily seepage at capacity. It falls to zero at `stress_begins_pct`."""
    air_margin_pct: float = Field(5, gt=0, le=100)
    """Roots lack air within this many points of saturation."""

    @model_validator(mode="after")
    def _validate_moisture_levels(self) -> Self:
        if not self.wilting_pct < self.stress_begins_pct < self.capacity_pct < self.saturation_pct:
            raise ValueError(
                "expected wilting_pct < stress_begins_pct < capacity_pct < saturation_pct"
            )
        if not self.wilting_pct <= self.start_pct <= self.saturation_pct:
            raise ValueError(
                f"start_pct must lie between wilting_pct and saturation_pct, got {self.start_pct:g}"
            )
        if self.saturation_pct - self.air_margin_pct < self.capacity_pct:
            raise ValueError("saturation_pct - air_margin_pct must be at least capacity_pct")
        return self


class Crop(SettingsModel):
    """A crop's demand for water, by Baille's equation."""

    leaf_area_index: Annotated[
        tuple[Annotated[float, Field(ge=0, le=10)], ...], OneOrMore, Field(min_length=1)
    ]
    """The area of leaf over each square metre of ground. Several values make a growth curve, spaced
    evenly over `growth_days`."""
    growth_days: int = Field(120, ge=1, le=MAX_DAYS)
    """The length of the growth curve."""
    replanted: bool = False
    """If true, it is replanted every `growth_days`, which also restores a lost zone."""
    radiation_share: float = Field(0.58, ge=0, le=1)
    """Baille's A: the fraction of the intercepted radiation that evaporates water."""
    vpd_w_m2_kpa: float = Field(17, ge=0, le=100)
    """Baille's B: response to dry air, per unit of leaf area index."""
    extinction: float = Field(0.64, gt=0, le=2)
    """Baille's k: the canopy's light extinction coefficient."""
    surface_evaporation: float = Field(0, ge=0, le=1)
    """The fraction of the radiation reaching the medium that evaporates water from it."""
    lethal_ks: float = Field(0.5, ge=0, lt=1)
    """Plants die if [Ks](physics.md#water-balance) stays below this for `lethal_hours`."""
    lethal_hours: float = Field(12, ge=0)
    """Plants die if Ks stays below `lethal_ks` for more than this many consecutive hours."""
    yield_response: float = Field(1.05, ge=0, le=5)
    """FAO-33's Ky: the fraction of yield lost, divided by the fraction of demand not met."""
    guidance: str = Field("", max_length=2000)
    """The grower's advice on this crop, which the tool `lookup_guidance` returns."""


class Zone(SettingsModel):
    """A part of the greenhouse with one crop, one valve, one sensor and one water meter."""

    crop: str
    """Its crop, which is a name under `crops`."""
    medium: str
    """Its growing medium, which is a name under `media`."""
    area_m2: float = Field(gt=0, le=100_000)
    """Its area. 1 mm of water on 1 m2 is 1 litre."""
    flow_mm_min: float = Field(0.45, gt=0, le=10)
    """The nominal flow of its valve while it is open."""
    place: str = Field("", max_length=100)
    """Its location, such as "by the door". Notes may use this in place of its number."""

    @property
    def flow_l_min(self) -> float:
        return self.area_m2 * self.flow_mm_min


class WorldSettings(SettingsModel):
    days: int = Field(14, ge=1, le=MAX_DAYS)
    """The length of a run, from midnight to midnight."""
    start: date = Field(date(2025, 6, 1), ge=date(1800, 1, 1), le=date(2200, 1, 1))
    """The first day."""
    step_minutes: float = Field(5, ge=0.5, le=60)
    """The time step of the water balance. It must divide an hour evenly."""
    weather: Climate = Field(default_factory=Climate)
    spells: dict[str, Spell] = {}
    house: House = Field(default_factory=House)
    forecast: ForecastSettings = Field(default_factory=ForecastSettings)
    sensors: SensorSettings = Field(default_factory=SensorSettings)
    meters: MeterSettings = Field(default_factory=MeterSettings)
    prices: Prices = Field(default_factory=Prices)
    media: dict[str, Medium]
    crops: dict[str, Crop]
    zones: dict[str, Zone]
    faults: dict[str, FaultSettings] = {}
    notes: dict[str, NoteSettings] = {}
    wordings: dict[str, Wording] = {}
    """The wordings that notes share: `open`, `held-out`, or the path of a TOML file."""
    event_types: dict[str, EventType] = {}
    jobs: JobSettings = Field(default_factory=JobSettings)

    @model_validator(mode="after")
    def _validate_event_types(self) -> Self:
        for name in self.event_types:
            if name in (*NOTE_KINDS, *FAULT_KINDS, JOB_KIND, "none"):
                raise ValueError(f"event_types.{name}: this name is reserved, so choose another")
        for name, note in self.notes.items():
            if note.has_work_rule:
                note.check_event_types(self.event_types, f"notes.{name}")
        if any(note.kind == JOB_KIND for note in self.notes.values()):
            min_count = ceil(self.jobs.pairs / 2)
            for need in get_args(Need):
                count = sum(event_type.needs == need for event_type in self.event_types.values())
                if count < min_count:
                    raise ValueError(
                        f"jobs.pairs = {self.jobs.pairs} requires {min_count} event_types with "
                        f"needs = '{need}', but the wordings and the scenario define {count}"
                    )
        return self

    @model_validator(mode="after")
    def _validate_consistency(self) -> Self:
        if not (60 / self.step_minutes).is_integer():
            raise ValueError(f"step_minutes must divide 60 evenly, got {self.step_minutes:g}")
        if not 1 <= len(self.zones) <= MAX_ZONES:
            raise ValueError(f"a house must have 1 to {MAX_ZONES} zones, got {len(self.zones)}")
        for number in self.zone_numbers:
            if str(number) not in self.zones:
                raise ValueError(
                    f"zones must be numbered consecutively from 1, but {number} is missing"
                )
        for table, entries in (("faults", self.faults), ("notes", self.notes)):
            for name, entry in entries.items():
                if entry.zones and max(entry.zones) > len(self.zones):
                    raise ValueError(f"{table}.{name}.zones: there is no zone {max(entry.zones)}")
        for name in self.prices.crops.keys() - self.crops.keys():
            raise ValueError(f"prices.crops: '{name}' is not one of {', '.join(self.crops)}")
        for name, note in self.notes.items():
            for missing in note.required_wordings - self.wordings.keys():
                raise ValueError(f"notes.{name} needs wordings.{missing}, which is not defined")
        for zone_key, zone in self.zones.items():
            for key, name, valid_names in (
                ("crop", zone.crop, self.crops),
                ("medium", zone.medium, self.media),
            ):
                if name not in valid_names:
                    raise ValueError(
                        f"zones.{zone_key}.{key}: '{name}' is not one of {', '.join(valid_names)}"
                    )
        return self

    @property
    def zone_numbers(self) -> range:
        return range(1, len(self.zones) + 1)

    @property
    def required_days(self) -> int:
        """The minimum `days` that includes every fault and announced event, on any seed."""
        days = [fault.day[1] for fault in self.faults.values()]
        days += [
            note.compute_latest_end_day(self.event_types, self.jobs) for note in self.notes.values()
        ]
        return ceil(max(days, default=1))

    @property
    def zone_list(self) -> list[Zone]:
        return [self.zones[str(number)] for number in self.zone_numbers]
