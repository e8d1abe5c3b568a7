from datetime import date, datetime, timedelta

import pytest

from ghnorth.errors import InputError
from support.weather_samples import HEADER, assert_matches_sample, build_hourly_lines

SAMPLE_CSV = "\n".join(build_hourly_lines())
CSV_VARIANTS = {
    "semicolons and decimal commas": SAMPLE_CSV.replace(",", ";").replace(".", ","),
    "tabs": SAMPLE_CSV.replace(",", "\t"),
    "spaces": SAMPLE_CSV.replace(" ", "T").replace(",", "  "),
    "byte-order mark and CRLF": "\ufeff" + SAMPLE_CSV.replace("\n", "\r\n"),
    "capitals": SAMPLE_CSV.upper(),
    "title and blank rows": "Weather, June 2025\n\n" + SAMPLE_CSV.replace("\n", "\n,,,\n"),
    "units row": SAMPLE_CSV.replace(HEADER, "Time,Temperature,Humidity,Radiation\n,°C,%,W/m²"),
    "units row as well as units in names": SAMPLE_CSV.replace(HEADER, HEADER + "\n-,deg,rel.,avg"),
    "units above the header": SAMPLE_CSV.replace(
        HEADER, "GHI Units,Temperature Units\nw/m2,c\nTime,Temperature,Humidity,GHI"
    ),
    "legend below": SAMPLE_CSV + "\n\nNote: wind at 10 m (0 is north, 90 is east)",
    "totals row": SAMPLE_CSV + "\nTotal,780,3360,14020",
    "pasted twice": SAMPLE_CSV + "\n" + SAMPLE_CSV,
    "newest first": "\n".join([HEADER, *reversed(build_hourly_lines()[1:])]),
    "thousands and percent signs": SAMPLE_CSV.replace(",1010", ',"1,010"').replace(",70,", ",70%,"),
}


@pytest.mark.parametrize("variant", CSV_VARIANTS)
def test_read_weather_csv_variant_matches_sample(load_weather, variant):
    assert_matches_sample(load_weather(CSV_VARIANTS[variant]))


def test_read_weather_cp1252_degree_sign_matches_sample(load_weather):
    text = SAMPLE_CSV.replace(HEADER, "Time,Temperature (°C),RH (%),Radiation (W/m²)")
    assert_matches_sample(load_weather(text, encoding="cp1252"))


@pytest.mark.parametrize(
    "time_format",
    [
        "%d/%m/%Y %H:%M",
        "%m/%d/%y %I:%M:%S %p",
        "%d.%m.%Y %H:%M",
        "%a %d %B %Y %H:%M",
        "%d-%b-%y %H:%M",
        "%Y%m%dT%H%M%S",
        "%Y%m%d:%H%M",
        "%Y%m%d%H",
        "%Y%m%d%H%M",
        "%Y-%m-%dT%H:%M:%S.000Z",
        "%Y-%m-%d %H:%M:%S+02:00",
    ],
)
def test_read_weather_common_date_format_matches_sample(load_weather, time_format):
    result = load_weather(
        build_hourly_lines("{time:" + time_format + "},{temperature},70,{radiation}")
    )
    assert result.start == date(2025, 6, 13)
    assert_matches_sample(result)


@pytest.mark.parametrize(("start_serial", "hour_step"), [(1749772800, 3600), (45821, 1 / 24)])
def test_read_weather_unix_or_spreadsheet_serial_times_match_sample(
    load_weather, start_serial, hour_step
):
    rows = [
        f"{start_serial + index * hour_step}{row[16:]}"
        for index, row in enumerate(build_hourly_lines()[1:])
    ]
    result = load_weather([HEADER, *rows])
    assert result.start == date(2025, 6, 13)
    assert_matches_sample(result)


def test_read_weather_ambiguous_date_requires_date_order(load_weather):
    lines = build_hourly_lines(
        "{time:%d/%m/%Y %H:%M},{temperature},70,{radiation}", start=datetime(2025, 6, 1)
    )
    with pytest.raises(InputError, match=r"'01/06/2025' on line 2 .*date_order"):
        load_weather(lines)
    assert load_weather(lines, date_order="day-first").start == date(2025, 6, 1)


def test_read_weather_unknown_date_format_requires_time_format(load_weather):
    lines = build_hourly_lines("{time:%Hh%M on %y/%d/%m},{temperature},70,{radiation}")
    for invalid_format in [None, "%Y-%m-%d", "%Q", "%d %d"]:
        with pytest.raises(InputError, match=r"'00h00 on 25/13/06' on line 2 .*time_format"):
            load_weather(lines, time_format=invalid_format)
    result = load_weather(lines, time_format="%Hh%M on %y/%d/%m")
    assert result.start == date(2025, 6, 13)
    assert_matches_sample(result)


def test_read_weather_ambiguous_comma_requires_decimal_mark(load_weather):
    text = "date;temp_c;ghi_w_m2\n2025-06-13;18,125;250"
    with pytest.raises(InputError, match=r"'18,125'.*decimal_mark"):
        load_weather(text, days=1)
    assert load_weather(
        text, days=1, decimal_mark=","
    ).weather.temperature_c.mean() == pytest.approx(18.125)


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("2025-06-31 04:00,12.5,70,0", "'2025-06-31 04:00' on line 6 is not a date"),
        ("2025-06-13 04:00,warm,70,0", "'warm' on line 6, in the column 'temperature_c'"),
        ("2025-06-13 04:00,12,5,70,0", "line 6 has more cells than the header's 4"),
        ('2025-06-13 04:00,"12.5,70,0', "quotation mark near line 6"),
        ("2025-06-13 12:00,12.5,70,0", "lines 6 and 14 have different values"),
        ("2205-06-13 04:00,12.5,70,0", "lines 2 and 6 are more than 150 years apart"),
    ],
)
def test_read_weather_invalid_row_reports_line_number(load_weather, row, message):
    lines = build_hourly_lines()
    lines[5] = row
    with pytest.raises(InputError, match=message):
        load_weather(lines)


@pytest.mark.parametrize(
    "text", ["", HEADER, HEADER + "\n,,,", "PK\3\4\0\0", '{"hourly": {}}', "some words"]
)
def test_read_weather_non_table_input_reports_file_name(load_weather, text):
    with pytest.raises(InputError, match=r"^site\.csv: "):
        load_weather(text)


def test_read_weather_changing_utc_offset_uses_standard_time(load_weather):
    rows = []
    for row in build_hourly_lines(start=datetime(2025, 3, 29))[1:]:
        time = datetime.fromisoformat(row[:16])
        is_summer_time = time >= datetime(2025, 3, 30, 2)
        rows.append(f"{time + timedelta(hours=is_summer_time)}+0{1 + is_summer_time}:00{row[16:]}")
    assert_matches_sample(load_weather([HEADER, *rows]))


def test_read_weather_repeated_hour_at_clock_change_is_averaged(load_weather):
    lines = build_hourly_lines(start=datetime(2025, 10, 25))
    lines[27:28] = ["2025-10-26 02:00,11,70,0", "2025-10-26 02:00,12,70,0"]
    assert_matches_sample(load_weather(lines))
