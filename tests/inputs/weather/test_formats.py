import sys
from datetime import date, datetime, timedelta
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
from pydantic import ValidationError

from ghnorth.errors import InputError
from ghnorth.inputs.weather.options import WeatherFileSettings
from ghnorth.inputs.weather.reader import read_weather
from support.weather_samples import (
    RADIATION_W_M2,
    TEMPERATURE_C,
    assert_matches_sample,
    build_hourly_lines,
    compute_daily_mj_m2,
)

TMY3_PATH = Path(find_spec("pvlib").origin).parent / "data" / "723170TYA.CSV"
OPEN_METEO_HEADER = (
    "latitude,longitude,elevation,utc_offset_seconds,timezone\n52.5,13.4,38.0,3600,CET\n\n"
)
PVGIS_HEADER = (
    "Latitude (decimal degrees): 0\nLongitude (decimal degrees): 30\nElevation (m): 250\n"
)
STATION_LINES = build_hourly_lines(
    "  260,{time:%Y%m%d},   {hour},  {tenths},  {radiation},   -1,   70",
    "T = temperature (0.1 C), Q = radiation (J/cm2)\n\n# STN,YYYYMMDD,  HH,   T,   Q,  RH,   U\n",
    radiation_scale=0.36,
)


def load_tmy3(start, days):
    return read_weather(TMY3_PATH, WeatherFileSettings(), start, days, 0)


def build_epw_lines(
    row="{time:%Y,%m,%d},{hour},0,?,{temperature},5,70,99000,0,0,300,{radiation},1,2", **options
):
    header = "LOCATION,Town,-,NLD,-,0,52.0,5.0,1,2\nCOMMENTS 1,\nDATA PERIODS,1,1,Data,Sunday,1/1"
    return build_hourly_lines(row, header, **options)


def build_nasa_power_header(unit):
    return (
        "-BEGIN HEADER-\nLocation: Latitude  52.0   Longitude 5.0\n"
        f"ALLSKY_SFC_SW_DWN   Irradiance ({unit}) \nT2M   Temperature (C) \nRH2M   Humidity (%) \n"
        "-END HEADER-\n"
    )


def test_read_weather_tmy3_starts_on_june_first_and_matches_pvlib():
    from pvlib.iotools import read_tmy3

    expected = read_tmy3(TMY3_PATH)[0].iloc[151 * 24 : 165 * 24]
    result = load_tmy3(None, 14)
    assert result.start == date(2025, 6, 1)
    (warning,) = result.warnings
    assert warning.endswith("Time (HH:MM), GHI (W/m^2), Dry-bulb (C), RHum (%).")
    np.testing.assert_allclose(result.weather.radiation_w_m2.ravel(), expected["ghi"])
    np.testing.assert_allclose(result.weather.temperature_c.ravel(), expected["temp_air"])
    np.testing.assert_allclose(result.weather.humidity_pct.ravel(), expected["relative_humidity"])


def test_read_weather_typical_year_wraps_at_new_year():
    year = compute_daily_mj_m2(load_tmy3(date(2025, 1, 1), 365))
    assert list(compute_daily_mj_m2(load_tmy3(date(1999, 12, 31), 2))) == [year[-1], year[0]]


def test_read_weather_typical_year_leap_day_repeats_february_28():
    last_of_february, first_of_march = compute_daily_mj_m2(load_tmy3(date(2025, 2, 28), 2))
    leap = compute_daily_mj_m2(load_tmy3(date(2028, 2, 28), 3))
    assert list(leap) == [last_of_february, last_of_february, first_of_march]


def test_read_weather_shifted_typical_year_keeps_all_hours():
    shifted = read_weather(
        TMY3_PATH, WeatherFileSettings(clock_shift_h=8), date(2025, 1, 1), 365, 0
    )
    unshifted = load_tmy3(date(2025, 1, 1), 365).weather.temperature_c.ravel()
    np.testing.assert_allclose(shifted.weather.temperature_c.ravel(), np.roll(unshifted, 8))


def test_read_weather_epw_hour_1_starts_at_midnight(load_weather):
    assert_matches_sample(load_weather(build_epw_lines(start=datetime(2006, 6, 1))))


def test_read_weather_epw_missing_codes_are_interpolated(load_weather):
    lines = build_epw_lines(start=datetime(2006, 6, 1))
    lines[9] = "2006,6,1,9,0,?,99.9,99.9,999,99000,0,0,300,9999,1,2"
    assert_matches_sample(load_weather(lines))


def test_read_weather_epw_with_leap_day_keeps_its_values(load_weather):
    lines = build_epw_lines(start=datetime(2020, 2, 28), radiation_scale=0.2)
    lines[25:] = build_epw_lines(start=datetime(2020, 2, 29), days=1, radiation_scale=0.1)[1:]
    first, second = compute_daily_mj_m2(load_weather(lines, date(2032, 2, 28)))
    assert second == pytest.approx(first / 2)


def test_read_weather_epw_from_spreadsheet_parses_and_reports_invalid_cells(load_weather):
    text = "\n".join(build_epw_lines(start=datetime(2006, 6, 1)))
    assert_matches_sample(load_weather("My site\n" + text.replace(",", ";").replace(".", ",")))
    with pytest.raises(InputError, match="'warm' on line 5"):
        load_weather(text.replace(",11.0,", ",warm,"))
    with pytest.raises(InputError, match="EPW file is corrupt"):
        load_weather(text.replace("2006,06,02", "2006,06,31"))


def test_read_weather_declared_local_time_is_not_shifted(load_weather):
    lines = build_epw_lines(
        "{time:%Y,%m,%d},{hour},0,?,20,5,70,99000,0,0,300,{radiation}", start=datetime(2006, 6, 1)
    )
    shifted_radiation = [*RADIATION_W_M2[2:], 0, 0]
    lines[1:] = [
        f"{row.rsplit(',', 1)[0]},{shifted_radiation[index % 24]}"
        for index, row in enumerate(lines[1:])
    ]
    np.testing.assert_allclose(load_weather(lines).weather.radiation_w_m2, [shifted_radiation] * 2)


def test_read_weather_pvgis_epw_is_shifted_from_utc(load_weather):
    text = "\n".join(build_epw_lines(start=datetime(2006, 6, 1))).replace(
        "-,0,52.0,5.0", "ECMWF/ERA,0,45,8"
    )
    np.testing.assert_allclose(
        load_weather(text).weather.radiation_w_m2[1], np.roll(RADIATION_W_M2, 1)
    )


def test_read_weather_tmy3_with_title_is_typical_year(load_weather):
    result = load_weather("Greensboro\n" + TMY3_PATH.read_text(encoding="utf-8"))
    assert result.start == date(2025, 6, 1)
    assert list(compute_daily_mj_m2(result)) == list(compute_daily_mj_m2(load_tmy3(None, 2)))


def test_read_weather_solaranywhere_uses_month_first_period_ends(load_weather):
    header = (
        '0,Town,NA,-5,44.4,-73.2,41,"LatLon Resolution: 0.01 / Averaging Method: End of Period"\n'
        "ObservationTime(LST),Global Horizontal Irradiance (GHI) W/m2,"
        "AmbientTemperature (deg C),Relative Humidity (%)"
    )
    lines = build_hourly_lines(
        "{time:%m/%d/%Y %H:%M},{radiation},{temperature},70",
        header,
        datetime(2021, 6, 1),
        offset_h=1,
    )
    assert load_weather(lines).start == date(2021, 6, 1)
    assert_matches_sample(load_weather(lines))


def test_read_weather_nsrdb_in_utc_is_shifted_to_local_time(load_weather):
    header = (
        "Source,Location ID,Latitude,Longitude,Time Zone,Elevation,Local Time Zone,"
        "GHI Units,Temperature Units\nNSRDB,1,40.5,-108.5,0,2168,-7,w/m2,c\n"
        "Year,Month,Day,Hour,Minute,Temperature,Relative Humidity,GHI"
    )
    result = load_weather(
        build_hourly_lines("{time:%Y,%m,%d,%H},30,{temperature},70,{radiation}", header, offset_h=7)
    )
    assert_matches_sample(result)
    assert "shifted by -7 h" in result.warnings[0]


def test_read_weather_pvgis_typical_year_is_shifted_by_longitude(load_weather):
    header = PVGIS_HEADER + "month,year\n" + "".join(f"{m},{2005 + m}\n" for m in range(1, 13))
    times = [datetime(2025, 1, 1) + timedelta(hours=index) for index in range(8760)]
    rows = [
        f"{2005 + t.month}{t:%m%d:%H%M},{TEMPERATURE_C[(t.hour + 2) % 24]},70,"
        f"{RADIATION_W_M2[(t.hour + 2) % 24]}"
        for t in times
    ]
    assert_matches_sample(
        load_weather([header + "time(UTC),T2m,RH,G(h)", *rows, "", "T2m: 2-m air temperature"])
    )


def test_read_weather_pvgis_series_requires_zero_slope(load_weather):
    header = (
        PVGIS_HEADER + "Radiation database: SARAH\nSlope: 0 deg.\ntime,Gb(i),Gd(i),Gr(i),T2m,Int"
    )
    row = "{time:%Y%m%d:%H}10,{radiation},{radiation},0,{temperature},0"
    text = "\n".join(build_hourly_lines(row, header, offset_h=-2, radiation_scale=0.5))
    np.testing.assert_allclose(load_weather(text).weather.radiation_w_m2, [RADIATION_W_M2] * 2)
    with pytest.raises(InputError, match="slope of 0"):
        load_weather(text.replace("Slope: 0", "Slope: 30"))


def test_read_weather_utc_header_is_shifted_by_longitude(load_weather):
    names = "time,temperature_2m (°C),relative_humidity_2m (%),shortwave_radiation (W/m²)"
    assert_matches_sample(
        load_weather(
            build_hourly_lines(header=OPEN_METEO_HEADER.replace("3600,CET", "0,GMT") + names)
        )
    )
    nasa = build_nasa_power_header("Wh/m^2").replace(
        "5.0", "13.4\nDates: 06/12/2025 through 06/14/2025 in UTC"
    )
    names = nasa + "YEAR,MO,DY,HR,T2M,RH2M,ALLSKY_SFC_SW_DWN"
    assert_matches_sample(
        load_weather(
            build_hourly_lines(
                "{time:%Y,%m,%d,%H},{temperature},70,{radiation}", names, offset_h=-1
            )
        )
    )


def test_read_weather_generic_table_does_not_import_pvlib(load_weather, monkeypatch):
    monkeypatch.setitem(sys.modules, "pvlib", None)
    assert_matches_sample(load_weather(build_hourly_lines(start=datetime(2011, 6, 13))))


def test_read_weather_open_meteo_with_two_tables_uses_hourly_period_ends(load_weather):
    names = "time,temperature_2m (°C),relative_humidity_2m (%),shortwave_radiation (W/m²)"
    lines = build_hourly_lines(
        "{time:%Y-%m-%dT%H:%M},{temperature},70,{radiation}", OPEN_METEO_HEADER + names, offset_h=1
    )
    assert_matches_sample(
        load_weather([*lines, "", "time,shortwave_radiation_sum (MJ/m²)", "2025-06-13,25.2"])
    )


def test_read_weather_daily_fahrenheit_preserves_total_extremes_and_mean(load_weather):
    result = load_weather(
        OPEN_METEO_HEADER + "time,temperature_2m_max (°F),temperature_2m_min (°F),"
        "temperature_2m_mean (°F),shortwave_radiation_sum (MJ/m²)\n2024-06-21,77,50,60.8,24.5",
        days=1,
    )
    day = result.weather.temperature_c[0]
    assert result.start == date(2024, 6, 21)
    assert compute_daily_mj_m2(result) == pytest.approx([24.5])
    assert (day.min(), day.mean(), day.max()) == pytest.approx((10, 16, 25), abs=0.01)
    assert np.count_nonzero(result.weather.radiation_w_m2) == 16  # Berlin's longest day: 16.8 h
    assert result.weather.humidity_pct.max() == pytest.approx(100)
    assert any("humidity was estimated" in warning for warning in result.warnings)


@pytest.mark.parametrize(("unit", "scale"), [("Wh/m^2", 1), ("MJ/hr", 0.0036)])
def test_read_weather_nasa_power_hourly_uses_header_units(load_weather, unit, scale):
    names = build_nasa_power_header(unit) + "YEAR,MO,DY,HR,T2M,RH2M,ALLSKY_SFC_SW_DWN"
    assert_matches_sample(
        load_weather(
            build_hourly_lines(
                "{time:%Y,%m,%d,%H},{temperature},70,{radiation}", names, radiation_scale=scale
            )
        )
    )


@pytest.mark.parametrize(("unit", "mj"), [("kW-hr/m^2/day", 3.6), ("MJ/m^2/day", 1)])
def test_read_weather_nasa_power_daily_interpolates_gap_and_preserves_mean_humidity(
    load_weather, unit, mj
):
    rows = "2024,60,5,95,2\n2024,61,6,60,-999\n2024,62,7,60,4"
    result = load_weather(
        build_nasa_power_header(unit) + "YEAR,DOY,T2M,RH2M,ALLSKY_SFC_SW_DWN\n" + rows, days=3
    )
    assert result.start == date(2024, 2, 29)
    assert compute_daily_mj_m2(result) == pytest.approx([2 * mj, 3 * mj, 4 * mj])
    assert result.weather.humidity_pct.mean(axis=1) == pytest.approx([95, 60, 60])
    assert result.weather.humidity_pct.max() == pytest.approx(100)


def test_read_weather_monthly_data_raises(load_weather):
    with pytest.raises(InputError, match="monthly data are too coarse"):
        load_weather(
            build_nasa_power_header("MJ/m^2/day")
            + "PARAMETER,YEAR,JAN,FEB\nALLSKY_SFC_SW_DWN,2015,1.8,2.6"
        )
    with pytest.raises(InputError, match="31 days apart are too coarse"):
        load_weather("date,temp_c,ghi_w_m2\n2025-01-01,3,40\n2025-02-01,4,70")


def test_read_weather_missing_radiation_suggests_download(load_weather):
    with pytest.raises(InputError, match=r"site\.csv: radiation is missing.*shortwave_radiation"):
        load_weather(
            build_hourly_lines(
                "{time},{temperature}", OPEN_METEO_HEADER + "time,temperature_2m (°C)"
            )
        )


def test_read_weather_dew_point_without_humidity_computes_humidity(load_weather):
    result = load_weather(
        build_hourly_lines("{time},20,10,{radiation}", "time,temp_c,dew_point_c,ghi_w_m2")
    )
    # FAO-56 table 2.3: 1.228 kPa at 10 C, 2.338 kPa at 20 C.
    np.testing.assert_allclose(result.weather.humidity_pct, 100 * 1.228 / 2.338, atol=0.05)


def test_read_weather_single_letter_columns_require_options(load_weather):
    with pytest.raises(InputError, match=r"radiation_column.*STN, YYYYMMDD"):
        load_weather(STATION_LINES)
    with pytest.raises(InputError, match="radiation_unit"):
        load_weather(STATION_LINES, radiation_column="Q", temperature_column="T")


def test_read_weather_explicit_columns_and_units_match_sample(load_weather):
    columns = {"radiation_column": "q", "temperature_column": "T", "humidity_column": "U"}
    assert_matches_sample(
        load_weather(STATION_LINES, radiation_unit="J/cm2", temperature_unit="0.1 C", **columns)
    )


def test_read_weather_misspelt_column_suggests_name(load_weather):
    with pytest.raises(InputError, match="Did you mean 'humidity_pct'"):
        load_weather(build_hourly_lines(), humidity_column="humidty")


def test_read_weather_two_matching_columns_require_option(load_weather):
    lines = build_hourly_lines(
        "{time},30,{temperature},70,{radiation}", "time,temp_c,air_temp_c,rh_pct,ghi_w_m2"
    )
    with pytest.raises(InputError, match="both match"):
        load_weather(lines)
    assert_matches_sample(load_weather(lines, temperature_column="air_temp_c"))


def test_read_weather_half_hour_sums_become_hourly_means(load_weather):
    rows = [
        f"2025-06-13 {hour}:{minute},20,{radiation * fraction}"
        for hour, radiation in enumerate(RADIATION_W_M2)
        for minute, fraction in [("00", 0.4), ("30", 0.6)]
    ]
    result = load_weather(["time,temp_c,radiation (Wh/m2)", *rows], days=1)
    np.testing.assert_allclose(result.weather.radiation_w_m2, [RADIATION_W_M2])


@pytest.mark.parametrize("stamps", ["start", "end"])
@pytest.mark.parametrize("minutes", [(30, 60, 60), (60, 10, 10), (60, 15, 60)])
def test_read_weather_changing_logger_interval_preserves_sums(load_weather, minutes, stamps):
    rows = ["time,temp_c,radiation (Wh/m2)"]
    for day, step in enumerate(minutes):
        for index in range(0, 1440, step):
            time = datetime(2025, 6, 13 + day) + timedelta(minutes=index + step * (stamps == "end"))
            rows.append(f"{time},20,{RADIATION_W_M2[index // 60] * step / 60}")
    result = load_weather(rows, days=3, stamps=stamps)
    np.testing.assert_allclose(result.weather.radiation_w_m2, [RADIATION_W_M2] * 3)


def test_read_weather_missing_row_preserves_previous_sum(load_weather):
    lines = build_hourly_lines(header="time,temp_c,rh_pct,radiation (Wh/m2)")
    del lines[10]  # 09:00, which lies midway between its neighbours
    assert_matches_sample(load_weather(lines))


@pytest.mark.parametrize("unit", ["Ly", "Ly/day", "langleys"])
def test_read_weather_langleys_convert_as_calories_per_cm2(load_weather, unit):
    result = load_weather(
        f"date,Solar Radiation ({unit}),Temperature (F)\n2021-06-01,500,68", days=1
    )
    assert compute_daily_mj_m2(result) == pytest.approx([500 * 4.184 / 100])


def test_read_weather_months_from_different_years_form_typical_year(load_weather):
    lines = (
        build_hourly_lines(start=datetime(2009, 6, 30), days=1)
        + build_hourly_lines(start=datetime(2014, 7, 1))[1:]
    )
    result = load_weather(lines, days=3)
    assert result.start == date(2025, 6, 30)
    assert_matches_sample(result, days=3)


def test_read_weather_unused_columns_are_listed_in_warning(load_weather):
    result = load_weather(
        build_hourly_lines(
            "{time},{temperature},70,{radiation},3,", "time,temp_c,U,ghi_w_m2,wind,rh_pct"
        )
    )
    assert result.warnings[0] == "In site.csv, these columns were not used: U, wind, rh_pct."


@pytest.mark.parametrize("option", [{"stamps": "End"}, {"radiation_unit": "mj/m2"}])
def test_weather_file_settings_wrong_letter_case_raises(option):
    with pytest.raises(ValidationError):
        WeatherFileSettings(**option)
