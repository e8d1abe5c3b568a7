"""Small synthetic weather files with known expected values."""

from datetime import datetime, timedelta

import numpy as np

HEADER = "time,temperature_c,humidity_pct,radiation_w_m2"
RADIATION_W_M2 = (
    [0] * 6 + [50, 200, 400, 600, 800, 950, 1010, 950, 800, 600, 400, 200, 50] + [0] * 5
)
TEMPERATURE_C = [10.5 + hour / 2 for hour in range(24)]


def build_hourly_lines(
    row="{time:%Y-%m-%d %H:%M},{temperature},70,{radiation}",
    header=HEADER,
    start=datetime(2025, 6, 13),
    days=2,
    offset_h=0,
    radiation_scale=1,
):
    """Return CSV lines that repeat the sample day, with timestamps shifted by `offset_h`."""
    return [header] + [
        row.format(
            time=start + timedelta(hours=index + offset_h),
            hour=index % 24 + 1,
            temperature=TEMPERATURE_C[index % 24],
            tenths=round(TEMPERATURE_C[index % 24] * 10),
            radiation=RADIATION_W_M2[index % 24] * radiation_scale,
        )
        for index in range(24 * days)
    ]


def assert_matches_sample(result, days=2):
    np.testing.assert_allclose(result.weather.radiation_w_m2, [RADIATION_W_M2] * days)
    np.testing.assert_allclose(result.weather.temperature_c, [TEMPERATURE_C] * days)
    np.testing.assert_allclose(result.weather.humidity_pct, 70)


def compute_daily_mj_m2(result):
    return result.weather.radiation_w_m2.sum(axis=1) * 3600 / 1e6
