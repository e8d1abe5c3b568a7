"""Layouts and faults of the files that weather stations and data loggers write."""

from datetime import date

import numpy as np
import pytest

from ghnorth.errors import InputError
from support.weather_samples import (
    RADIATION_W_M2,
    assert_matches_sample,
    build_hourly_lines,
    compute_daily_mj_m2,
)

TOA5_HEADER = (
    '"TOA5","Field","CR300","7","CR300.Std.10","CPU:met.CR300","9","Table1"\n'
    '"TIMESTAMP","RECORD","AirT","RH","Slr"\n"TS","RN","Deg C","%","{unit}"\n"","","Avg","Smp",""'
)
TOA5_OPTIONS = {"radiation_column": "Slr", "temperature_column": "AirT", "humidity_column": "RH"}
DAVIS_OPTIONS = {
    "radiation_column": "Solar Rad.",
    "radiation_unit": "W/m2",
    "temperature_column": "Temp Out",
    "temperature_unit": "C",
    "humidity_column": "Out Hum",
}
NIGHT_HOURS = [*range(6), *range(19, 24)]


def replace_cells(lines, day_indices, hours, value, column_index=3):
    for day_index in day_indices:
        for hour in hours:
            cells = lines[1 + 24 * day_index + hour].split(",")
            cells[column_index] = value
            lines[1 + 24 * day_index + hour] = ",".join(cells)
    return lines


def build_davis_rows(wind_speed="3.1"):
    header = ",,Temp,Wind,Out,Solar,Hi Solar\nDate,Time,Out,Speed,Hum,Rad.,Rad."
    row = "{time:%d/%m/%y,%H:%M},{temperature},3.1,70,{radiation},1200"
    rows = [line.split(",") for line in "\n".join(build_hourly_lines(row, header)).split("\n")]
    rows[14][3] = wind_speed
    return rows


def build_daily_lines(totals_mj_m2, month=6):
    rows = [f"2025-{month:02}-{13 + i},4,{total}" for i, total in enumerate(totals_mj_m2)]
    return ["date,temp_c,ghi (MJ/m2)", *rows]


@pytest.mark.parametrize("delimiter", ",;\t")
def test_read_weather_headings_with_spaces_needs_no_options(load_weather, delimiter):
    header = "Time,Outside Temperature (°C),Outside Humidity (%),Solar Radiation (W/m2)"
    assert_matches_sample(
        load_weather([line.replace(",", delimiter) for line in build_hourly_lines(header=header)])
    )


def test_read_weather_unknown_headings_with_spaces_lists_full_names(load_weather):
    with pytest.raises(InputError, match="are: Time, Roof Temperature, Roof Humidity, Roof Radi"):
        load_weather(
            build_hourly_lines(header="Time,Roof Temperature,Roof Humidity,Roof Radiation")
        )


def test_read_weather_daily_toa5_assigns_midnight_to_previous_day(load_weather):
    rows = ['"2025-06-14 00:00:00",1,18,70,25', '"2025-06-15 00:00:00",2,18,70,9']
    result = load_weather([TOA5_HEADER.format(unit="MJ/m^2"), *rows], **TOA5_OPTIONS)
    assert result.start == date(2025, 6, 13)
    assert compute_daily_mj_m2(result) == pytest.approx([25, 9])


def test_read_weather_hourly_toa5_treats_timestamps_as_period_ends(load_weather):
    lines = build_hourly_lines(
        '"{time}",{hour},{temperature},70,{radiation}', TOA5_HEADER.format(unit="W/m^2"), offset_h=1
    )
    assert_matches_sample(load_weather(lines, **TOA5_OPTIONS))
    assert_matches_sample(load_weather("\n".join(lines).replace("\n", "\n\n"), **TOA5_OPTIONS))
    with pytest.raises(InputError, match=r"columns are: TIMESTAMP.*Slr \(W/m\^2\)"):
        load_weather(lines)


@pytest.mark.parametrize("timestamp", ["2025-06-{} 00:00:00", "6/{}/25 12:00 AM", "202506{}0000"])
def test_read_weather_daily_midnight_timestamps_requires_stamps(load_weather, timestamp):
    lines = ["time,temp_c,ghi (MJ/m2)", *(f"{timestamp.format(day)},18,25" for day in (14, 15))]
    with pytest.raises(InputError, match=r"line 2 is ambiguous.*weather_file\.stamps"):
        load_weather(lines)
    assert load_weather(lines, stamps="start").start == date(2025, 6, 14)
    assert load_weather(lines, stamps="end").start == date(2025, 6, 13)


@pytest.mark.parametrize("value", ["999.9", "999", "250"])
def test_read_weather_daylight_value_at_night_is_interpolated(load_weather, value):
    result = load_weather(replace_cells(build_hourly_lines(days=3), [1], [0, 1, 2], value), days=3)
    assert_matches_sample(result, days=3)
    assert result.warnings[0].endswith("interpolated on 2025-06-14: 3 of radiation.")


@pytest.mark.parametrize("value", ["", "NaN", "999.9", "-9.9"])
def test_read_weather_missing_nights_returns_zero_with_warning(load_weather, value):
    result = load_weather(
        replace_cells(build_hourly_lines(days=3), range(3), NIGHT_HOURS, value), days=3
    )
    assert_matches_sample(result, days=3)
    assert "radiation is missing in 33 night hours" in result.warnings[0]


def test_read_weather_daylight_value_in_every_night_raises(load_weather):
    with pytest.raises(InputError, match="top of the atmosphere"):
        load_weather(replace_cells(build_hourly_lines(), range(2), NIGHT_HOURS, "999"))


def test_read_weather_missing_nights_and_one_missing_day_raises(load_weather):
    lines = replace_cells(build_hourly_lines(days=3), range(3), NIGHT_HOURS, "")
    with pytest.raises(InputError, match="on 2025-06-14 there is a long gap in radiation"):
        load_weather(replace_cells(lines, [1], range(24), ""), days=3)


def test_read_weather_always_missing_afternoons_raises(load_weather):
    with pytest.raises(InputError, match="no day has radiation"):
        load_weather(
            replace_cells(build_hourly_lines(), range(2), [*NIGHT_HOURS, *range(14, 19)], "")
        )


@pytest.mark.parametrize(("column_index", "value"), [(3, "-9.9"), (3, "-2"), (3, "0"), (1, "-9.9")])
def test_read_weather_sentinel_in_daytime_is_interpolated(load_weather, column_index, value):
    # The values at 09:00 are the means of those at 08:00 and 10:00.
    result = load_weather(replace_cells(build_hourly_lines(), [1], [9], value, column_index))
    assert_matches_sample(result)
    assert "interpolated on 2025-06-14: 1 of" in result.warnings[0]


def test_read_weather_minus_9_9_in_frost_is_kept(load_weather):
    lines = replace_cells(
        build_hourly_lines("{time},-8,70,{radiation}"), [1], [12], "-9.9", column_index=1
    )
    assert load_weather(lines).weather.temperature_c[1, 12] == -9.9


@pytest.mark.parametrize("latitude_deg", [None, 52])
def test_read_weather_daily_zero_in_june_is_interpolated(load_weather, latitude_deg):
    result = load_weather(build_daily_lines([20, 0, 10]), days=3, latitude_deg=latitude_deg)
    assert compute_daily_mj_m2(result) == pytest.approx([20, 15, 10])
    assert result.warnings[-1].endswith("interpolated on 2025-06-14: 1 of radiation.")


@pytest.mark.parametrize("value", ["0", "0.4"])
def test_read_weather_hourly_zero_days_in_june_raises_only_if_run_includes_them(
    load_weather, value
):
    lines = replace_cells(build_hourly_lines(days=5), [2, 3, 4], range(24), value)
    assert_matches_sample(load_weather(lines))
    with pytest.raises(InputError, match="on 2025-06-15 there is a long gap in radiation"):
        load_weather(lines, days=3)


def test_read_weather_zero_days_in_polar_night_requires_latitude(load_weather):
    lines = build_daily_lines([0, 0], month=12)
    assert not load_weather(lines, latitude_deg=70).weather.radiation_w_m2.any()
    for latitude_deg in (None, -35):
        with pytest.raises(InputError, match="latitude_deg puts it in the polar night"):
            load_weather(lines, latitude_deg=latitude_deg)


@pytest.mark.parametrize(
    ("name", "options"),
    [("Tdew", {}), ("d2m", {}), ("Dew Point Temperature", {}), ("TD", {"dew_point_column": "TD"})],
)
def test_read_weather_dew_point_column_gives_humidity(load_weather, name, options):
    lines = build_hourly_lines("{time},20,10,{radiation}", f"time,temp,{name},ghi_w_m2")
    result = load_weather(lines, temperature_unit="C", **options)
    # FAO-56 table 2.3: 1.228 kPa at 10 C, 2.338 kPa at 20 C.
    np.testing.assert_allclose(result.weather.humidity_pct, 100 * 1.228 / 2.338, atol=0.05)


def test_read_weather_dew_point_option_overrides_recognised_humidity(load_weather):
    lines = build_hourly_lines("{time},20,20,5,{radiation}", "time,temp_c,TD (C),rh_pct,ghi_w_m2")
    np.testing.assert_allclose(load_weather(lines, dew_point_column="TD").weather.humidity_pct, 100)


@pytest.mark.parametrize("wind_speed", ["3.1", "", "3.1000000000000005"])
def test_read_weather_fixed_width_with_empty_or_overlong_cell_keeps_columns(
    load_weather, wind_speed
):
    lines = ["".join(f"{cell:>10}" for cell in row) for row in build_davis_rows(wind_speed)]
    assert_matches_sample(load_weather([*lines[:2], "-" * 70, *lines[2:]], **DAVIS_OPTIONS))


def test_read_weather_fixed_width_with_title_and_misaligned_row_keeps_values(load_weather):
    rows = [line.split(",") for line in build_daily_lines([20, 15, 10])[1:]]
    lines = ["".join(f"{cell:>11}" for cell in row) for row in [["date", "temp_c", "ghi"], *rows]]
    lines[2] = lines[2].replace(" 15", "  15")
    result = load_weather(["Station latitude 52", *lines], days=3, radiation_unit="MJ/m2")
    assert compute_daily_mj_m2(result) == pytest.approx([20, 15, 10])
    assert np.count_nonzero(result.weather.radiation_w_m2[0]) == 16  # the day length at 52 N


def test_read_weather_tab_separated_header_of_two_rows_joins_names(load_weather):
    assert_matches_sample(
        load_weather(["\t".join(row) for row in build_davis_rows()], **DAVIS_OPTIONS)
    )


@pytest.mark.parametrize("step_min", [10, 30, 60])
def test_read_weather_unpadded_hhmm_returns_times_of_day(load_weather, step_min):
    rows = [
        f"2025,164,{100 * hour + minute},{radiation},20"
        for hour, radiation in enumerate(RADIATION_W_M2)
        for minute in range(0, 60, step_min)
    ]
    result = load_weather(["Year,DOY,PST,GHI [W/m^2],Air Temperature [deg C]", *rows], days=1)
    assert result.start == date(2025, 6, 13)
    np.testing.assert_allclose(result.weather.radiation_w_m2, [RADIATION_W_M2])


def test_read_weather_station_number_first_uses_named_date_column(load_weather):
    result = load_weather("WBANNO,LST_DATE,temp_c,ghi (MJ/m2)\n45821,20240301,8,12", days=1)
    assert result.start == date(2024, 3, 1)


def test_read_weather_numeric_first_column_without_time_name_lists_columns(load_weather):
    text = "Record,Datum,temp_c,ghi (MJ/m2)\n45821,20240301,8,12\n45822,20240302,8,12"
    with pytest.raises(InputError, match=r"time_columns\. The columns are: Record, Datum"):
        load_weather(text)
    assert load_weather(text, time_columns="Datum").start == date(2024, 3, 1)
