"""The formats that pvlib reads: EPW, TMY3, SolarAnywhere, NSRDB and PVGIS."""

import csv
import re
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ghnorth.errors import InputError
from ghnorth.inputs.weather.sunlight import compute_site_shift_h
from ghnorth.inputs.weather.table import WeatherTable

SI_UNITS = {"radiation_unit": "W/m2", "temperature_unit": "C"}
LOCAL_END_TIMESTAMPS = {"stamps": "end", "clock_shift_h": 0}


def read_known_format(lines: list[str]) -> WeatherTable | None:
    """Read `lines` with pvlib. Return None if pvlib does not support their format."""
    head = "\n".join(lines[:30])
    reader = next(
        (read for pattern, read in READERS.items() if re.match(pattern, head, re.I)), None
    )
    if reader is None:
        return None
    try:
        # Undo spreadsheet changes: pvlib requires commas, decimal points, no quotes and no padding.
        rows = csv.reader(lines, delimiter=max(",;\t|", key=head.count))
        cells = ([c.strip().replace(",", ".").removesuffix(".0") for c in row] for row in rows)
        lines = [",".join(row).rstrip(",") for row in cells]
        table = reader(lines)
        line_numbers = [number for number, line in enumerate(lines, 1) if line[:1].isdigit()]
        return table._replace(cells=table.cells.set_axis(line_numbers[-len(table.cells) :]))
    except (ValueError, LookupError, TypeError, AttributeError, csv.Error) as error:
        if reader is _read_epw:  # EPW has no column names, so `read_table` would fail too
            cause = str(error).partition(". ")[0]
            raise InputError(f"this EPW file is corrupt ({cause}). Download it again.") from None
        return None


def _call_pvlib(function_name: str, lines: list[str], **arguments: Any) -> Any:
    from pvlib import iotools  # slow to import

    with TemporaryDirectory() as directory:  # some of its readers take only a path
        path = Path(directory, "weather.csv")
        path.write_text("\n".join(lines), encoding="ascii", errors="backslashreplace")
        return getattr(iotools, function_name)(path, **arguments)


def _read_epw(lines: list[str]) -> WeatherTable:
    location = [line for line in lines[:30] if line.upper().startswith("LOCATION")]
    rows = [line for line in lines if line[:1].isdigit()]
    data, site = _call_pvlib(
        "read_epw", [location[0], *["," * 34] * 7, *rows]
    )  # 8 lines, 35 fields
    detected_options = SI_UNITS | LOCAL_END_TIMESTAMPS | {"latitude_deg": site["latitude"]}
    if site["data_type"] == "ECMWF/ERA":  # PVGIS names the local zone, but writes UTC
        detected_options["clock_shift_h"] = compute_site_shift_h(0, site["longitude"])
    return WeatherTable(data.drop(columns="minute"), detected_options, is_typical_year=True)


def _read_tmy3(lines: list[str]) -> WeatherTable:
    data, site = _call_pvlib("read_tmy3", lines, map_variables=False)
    return WeatherTable(
        data, LOCAL_END_TIMESTAMPS | {"latitude_deg": site["latitude"]}, is_typical_year=True
    )


def _read_solaranywhere(lines: list[str]) -> WeatherTable:
    data, site = _call_pvlib("read_solaranywhere", lines, map_variables=False)
    detected_options = {
        "radiation_column": "Global Horizontal Irradiance (GHI) W/m2",
        "temperature_column": "AmbientTemperature (deg C)",
        "date_order": "month-first",
        "stamps": "end" if site.get("Averaging Method") == "End of Period" else "start",
    }
    return WeatherTable(
        data, detected_options | {"clock_shift_h": 0, "latitude_deg": site["latitude"]}
    )


def _read_nsrdb(lines: list[str]) -> WeatherTable:
    data, site = _call_pvlib("read_nsrdb_psm4", lines, map_variables=False)
    names = {name: f"{name} ({unit})" for name in data if (unit := site.get(f"{name} Units"))}
    shift_h = site["Local Time Zone"] - site["Time Zone"]
    detected_options = {"clock_shift_h": shift_h, "latitude_deg": site["Latitude"]}
    return WeatherTable(data.rename(columns=names), detected_options)


def _read_pvgis(lines: list[str]) -> WeatherTable:
    is_typical_year = "month,year" in lines[:30]
    function_name = "read_pvgis_tmy" if is_typical_year else "read_pvgis_hourly"
    data, metadata = _call_pvlib(function_name, lines, map_variables=False)
    site = metadata["inputs"]
    if re.match(r"0 deg", site.get("Slope", "")):  # a horizontal panel receives global radiation
        data["G(h)"] = data.filter(regex=r"^G.?\(i\)").sum(axis=1, skipna=False)
    shift_h = compute_site_shift_h(0, site["longitude"])
    detected_options = SI_UNITS | {"clock_shift_h": shift_h, "latitude_deg": site["latitude"]}
    return WeatherTable(
        data.reset_index().rename(columns={"RH": "RH (%)"}), detected_options, is_typical_year
    )


# Maps a pattern for the start of a file to the reader of that format.
READERS = {
    r"(.*\n)*\W*data periods": _read_epw,
    r".*\n\W*date.*ghi source": _read_tmy3,
    r".*\n\W*observationtime\(lst\)": _read_solaranywhere,
    r"\W*source\W+location id": _read_nsrdb,
    r"\W*latitude \(decimal degrees\):": _read_pvgis,
}
