from datetime import date, datetime

import numpy as np
import pytest

from ghnorth.errors import InputError
from ghnorth.inputs.weather.options import WeatherFileSettings
from ghnorth.inputs.weather.reader import read_weather
from support.weather_samples import (
    RADIATION_W_M2,
    assert_matches_sample,
    build_hourly_lines,
    compute_daily_mj_m2,
)


@pytest.mark.parametrize("start", [datetime(2024, 2, 28), datetime(2024, 12, 30)])
def test_read_weather_across_leap_day_or_new_year_matches_sample(load_weather, start):
    assert_matches_sample(load_weather(build_hourly_lines(start=start, days=3), days=3), days=3)


def test_read_weather_without_start_uses_first_complete_day(load_weather):
    lines = build_hourly_lines(days=3)
    del lines[1:10]
    assert load_weather(lines).start == date(2025, 6, 14)


@pytest.mark.parametrize("start", [date(2025, 6, 12), date(2025, 6, 14), date(9999, 12, 31)])
def test_read_weather_start_outside_file_reports_covered_range(load_weather, start):
    with pytest.raises(InputError, match="cover 2025-06-13 to 2025-06-14"):
        load_weather(build_hourly_lines(), start)


def test_read_weather_lookahead_past_data_repeats_last_complete_day(load_weather):
    result = load_weather("date,temp_c,ghi (MJ/m2)\n2025-06-13,18,20\n2025-06-14,18,9", None, 1, 3)
    assert compute_daily_mj_m2(result) == pytest.approx([20, 9, 9, 9])


def test_read_weather_short_gap_is_interpolated_with_warning(load_weather):
    lines = build_hourly_lines()
    lines[2:5] = ["2025-06-13 01:00,-999,n/a,", "2025-06-13 03:00,250,70,0"]
    result = load_weather(lines)
    assert_matches_sample(result)
    assert result.warnings == (
        "In site.csv, missing or invalid values were interpolated on 2025-06-13: "
        "2 of radiation, 3 of temperature, 2 of humidity.",
    )


def test_read_weather_long_gap_raises_only_if_run_includes_it(load_weather):
    lines = build_hourly_lines(days=4)
    del lines[58:62]
    with pytest.raises(InputError, match="on 2025-06-15 there is a long gap"):
        load_weather(lines, days=4)
    assert_matches_sample(load_weather(lines, days=2, lookahead_days=2), days=4)


@pytest.mark.parametrize("utc_offset_h", [-8, -3, 2, 9, 12])
def test_read_weather_utc_timestamps_are_shifted_to_local_time(load_weather, utc_offset_h):
    result = load_weather(build_hourly_lines(offset_h=-utc_offset_h))
    assert_matches_sample(result)
    assert result.start == date(2025, 6, 13)
    assert f"shifted by {utc_offset_h:+d} h" in result.warnings[0]


def test_read_weather_daylight_saving_and_cloudy_mornings_are_not_shifted(load_weather):
    lines = build_hourly_lines(offset_h=1)
    for index in [*range(7, 13), *range(31, 37)]:
        lines[index] = lines[index].rsplit(",", 1)[0] + ",40"
    assert not any("shifted" in warning for warning in load_weather(lines).warnings)


@pytest.mark.parametrize("option", [{"stamps": "end"}, {"clock_shift_h": -1}])
def test_read_weather_explicit_clock_option_shifts_timestamps(load_weather, option):
    assert_matches_sample(load_weather(build_hourly_lines(offset_h=1), **option))


@pytest.mark.parametrize("latitude_deg", [None, 52])
@pytest.mark.parametrize("factor", [0.001, 0.1, 10, 1000])
def test_read_weather_wrong_radiation_unit_raises(load_weather, factor, latitude_deg):
    with pytest.raises(InputError, match="radiation_unit"):
        load_weather(build_hourly_lines(radiation_scale=factor), latitude_deg=latitude_deg)
    daily = f"date,temp_c,ghi (MJ/m2)\n2025-06-13,18,{25 * factor}\n2025-06-14,17,{9 * factor}"
    with pytest.raises(InputError, match="radiation_unit"):
        load_weather(daily, latitude_deg=latitude_deg)


def test_read_weather_radiation_above_top_of_atmosphere_raises(load_weather):
    with pytest.raises(InputError, match="top of the atmosphere"):
        load_weather("date,temp_c,ghi (MJ/m2)\n2025-12-21,3,20", days=1, latitude_deg=52)


def test_read_weather_fahrenheit_labelled_celsius_raises(load_weather):
    with pytest.raises(InputError, match="temperature_unit"):
        load_weather(build_hourly_lines("{time},75,70,{radiation}"))


@pytest.mark.parametrize("latitude_deg", [None, 52])
@pytest.mark.parametrize("row", ["2025-01-13,28,85,4.5", "2025-03-13,35,85,18"])
def test_read_weather_winter_fahrenheit_labelled_celsius_requires_unit(
    load_weather, row, latitude_deg
):
    text, options = "date,temp_c,rh_pct,ghi (MJ/m2)\n" + row, {"latitude_deg": latitude_deg}
    with pytest.raises(InputError, match="temperature_unit to F"):
        load_weather(text, days=1, **options)
    raw_value = float(row.split(",")[1])
    for unit, celsius in [("F", (raw_value - 32) / 1.8), ("C", raw_value)]:
        result = load_weather(text, days=1, temperature_unit=unit, **options)
        assert result.weather.temperature_c.mean() == pytest.approx(celsius)


def test_read_weather_low_daily_radiation_requires_latitude(load_weather):
    text = "date,temp_c,ghi (MJ/m2)\n2025-12-13,6,2.5\n2025-12-14,5,1.1"
    with pytest.raises(InputError, match="latitude_deg"):
        load_weather(text)
    assert compute_daily_mj_m2(load_weather(text, latitude_deg=52)) == pytest.approx([2.5, 1.1])
    with pytest.raises(InputError, match="radiation_unit"):
        load_weather(text, latitude_deg=-35)


def test_read_weather_low_hourly_radiation_with_short_days_is_accepted(load_weather):
    radiation = (
        [0] * 8 + [20, 80, 150, 190, 190, 150, 80, 20] + [0] * 8
    )  # 3.2 MJ/m2: clear, at 52 N
    rows = [f"2025-12-13 {hour}:00,5,{value}" for hour, value in enumerate(radiation)]
    result = load_weather(["time,temp_c,ghi_w_m2", *rows], days=1)
    np.testing.assert_allclose(result.weather.radiation_w_m2, [radiation])


def test_read_weather_fractional_humidity_requires_unit(load_weather):
    lines = build_hourly_lines("{time},{temperature},0.7,{radiation}")
    with pytest.raises(InputError, match="humidity_unit to fraction"):
        load_weather(lines)
    assert_matches_sample(load_weather(lines, humidity_unit="fraction"))


@pytest.mark.parametrize(
    ("row", "latitude_deg"),
    [
        ("2025-07-10,47,4,32", 36),  # a desert
        ("2025-01-10,-62,70,0.6", 63),  # Siberia
        ("2025-12-21,-25,60,42", -90),  # the South Pole at midsummer
        ("2025-12-21,-8,80,0.02", 70),  # twilight in the polar night
        ("2025-12-21,4,100,0", 70),  # no demand at all
    ],
)
def test_read_weather_real_extremes_are_accepted(load_weather, row, latitude_deg):
    result = load_weather(
        "date,temp_c,rh_pct,ghi (MJ/m2)\n" + row, days=1, latitude_deg=latitude_deg
    )
    weather = result.weather
    means = (
        weather.temperature_c.mean(),
        weather.humidity_pct.mean(),
        compute_daily_mj_m2(result)[0],
    )
    assert means == pytest.approx(tuple(map(float, row.split(",")[1:])))


def test_read_weather_slightly_out_of_range_values_are_clipped(load_weather):
    weather = load_weather(
        [line.replace(",70,0", ",102,-3") for line in build_hourly_lines()]
    ).weather
    np.testing.assert_allclose(weather.radiation_w_m2[0], RADIATION_W_M2)
    assert weather.humidity_pct.max() == 100


def test_read_weather_mutated_result_or_edited_file_returns_fresh_values(load_weather):
    load_weather(build_hourly_lines()).weather.humidity_pct[:] = 0
    assert_matches_sample(load_weather(build_hourly_lines()))
    assert (
        load_weather(
            [row.replace(",70,", ",80,") for row in build_hourly_lines()]
        ).weather.humidity_pct.min()
        == 80
    )


def test_read_weather_missing_or_oversized_file_raises(tmp_path):
    path = tmp_path / "big.csv"
    with pytest.raises(InputError, match=r"big\.csv: cannot be read"):
        read_weather(path, WeatherFileSettings(), None, 1, 0)
    with path.open("wb") as file:
        file.truncate(100_000_001)
    with pytest.raises(InputError, match="100 MB"):
        read_weather(path, WeatherFileSettings(), None, 1, 0)


def test_read_weather_year_of_radiation_scaled_by_tenth_raises(load_weather):
    rows = [f"2025,{day},8,{1.1 - np.cos(day / 58):.2f}" for day in range(1, 366)]
    with pytest.raises(InputError, match=r"brightest day has only 2\.1 MJ/m2"):
        load_weather(["year,doy,temp_c,ghi (MJ/m2)", *rows])
