"""Options for a weather file whose format, columns or units cannot be detected."""

from typing import Annotated, Literal

from pydantic import Field

from ghnorth_sim.settings_model import OneOrMore, SettingsModel

MeanUnit = Literal["W/m2", "kW/m2", "Ly/day"]
SumUnit = Literal["Wh/m2", "kWh/m2", "J/m2", "kJ/m2", "MJ/m2", "J/cm2", "Ly"]


class WeatherFileSettings(SettingsModel):
    """Measured weather. A file in a [known format](weather-files.md) needs only `path`."""

    path: str | None = None
    """The weather file. Without one, the weather is generated."""
    time_columns: Annotated[tuple[str, ...], OneOrMore, Field(max_length=5)] = ()
    """The columns that give the time: one column of timestamps; or the date and the time of day; or
    the year, month and day, and optionally the hour and minute."""
    time_format: str | None = None
    """How the times are written, in `strptime` codes such as `%d.%m.%Y %Hh%M`. Several time columns
    are joined with spaces."""
    radiation_column: str | None = None
    """The column of global radiation on a level surface outdoors."""
    temperature_column: str | None = None
    """The column of mean air temperature outdoors."""
    min_temperature_column: str | None = None
    """The column of each day's lowest temperature, in a daily file."""
    max_temperature_column: str | None = None
    """The column of each day's highest temperature, in a daily file."""
    humidity_column: str | None = None
    """The column of relative humidity outdoors."""
    dew_point_column: str | None = None
    """The column of the dew point outdoors, used to compute the humidity if it has no column."""
    radiation_unit: Literal[MeanUnit, SumUnit] | None = None
    """The unit of the radiation, overriding the file's. W, kW and Ly/day are means over a
    row's period, and the others are sums over it. Ly stands for langleys."""
    temperature_unit: Literal["C", "0.1 C", "F", "K"] | None = None
    """The unit of all the temperature columns, overriding the file's."""
    humidity_unit: Literal["%", "fraction"] | None = None
    """The unit of the humidity, overriding the file's."""
    date_order: Literal["day-first", "month-first"] | None = None
    """How to parse 01/02/2025, if every date in the file is ambiguous."""
    decimal_mark: Literal[".", ","] | None = None
    """How to parse 1,234, if every number in the file is ambiguous."""
    stamps: Literal["start", "end"] | None = None
    """Whether a row's timestamp is the start or the end of its period. The default is the format's
    convention, or `end` if hours run from 1 to 24, and otherwise `start`. Required for daily rows
    with a timestamp of 00:00."""
    clock_shift_h: int | None = Field(None, ge=-24, le=24)
    """Hours to add to the file's clock: for a file in UTC, the greenhouse's UTC offset. By
    default it is read from the file's header, or else estimated from the hour of peak radiation."""
    latitude_deg: float | None = Field(None, ge=-90, le=90)
    """Degrees north, overriding the file's. It sets the day length for daily data, and how
    much radiation is plausible."""
