"""Time series of a run, stored so that the plots and `days.csv` need no simulation."""

from dataclasses import dataclass

import numpy as np

from ghnorth.environment.run import RunResult
from ghnorth.results.metrics.run_summary import RunSummary
from ghnorth.trace import RoundStarted
from ghnorth_sim.weather.sun import MJ_PER_WATT_HOUR, FloatArray

DailyZoneValues = list[list[float]]


@dataclass(slots=True)
class Series:
    # By day, outdoors.
    radiation_mj_m2: list[float]
    temperature_c: list[float]
    # By day and zone.
    irrigation_mm: DailyZoneValues
    uptake_mm: DailyZoneValues
    drainage_mm: DailyZoneValues
    unmet_mm: DailyZoneValues
    storage_mm: DailyZoneValues
    # By zone, then hour from the first midnight.
    moisture_pct: list[list[float]]
    # By zone.
    stress_pct: list[float]
    # By round: totals from its start to the next round's, at a resolution of one hour.
    round_water_l: list[float]
    round_drainage_l: list[float]
    round_stress_pct: list[float]  # its share of the run's stress_pct


def build_series(result: RunResult) -> Series:
    scenario, ledger = result.scenario, result.ledger
    summary = RunSummary(result)
    days, area_m2 = scenario.days, summary.area_m2
    depth_mm = np.array([scenario.media[zone.medium].depth_mm for zone in scenario.zone_list])
    round_start_hours = [int(e.minute // 60) for e in result.trace if isinstance(e, RoundStarted)]

    def sum_by_day(hourly: FloatArray) -> DailyZoneValues:
        sums: DailyZoneValues = hourly.reshape(days, 24, -1).sum(axis=1).tolist()
        return sums

    def sum_by_round(hourly: FloatArray) -> list[float]:
        cumulative = np.concatenate([[0], hourly.cumsum()])
        return np.diff(cumulative[[*round_start_hours, -1]]).round(4).tolist()  # type: ignore[no-any-return]

    return Series(
        (result.weather.radiation_w_m2[:days].sum(axis=1) * MJ_PER_WATT_HOUR).tolist(),
        result.weather.temperature_c[:days].mean(axis=1).tolist(),
        sum_by_day(ledger.irrigation_mm),
        sum_by_day(ledger.uptake_mm),
        sum_by_day(ledger.drainage_mm),
        sum_by_day(ledger.unmet_mm),
        ledger.storage_mm[23::24].tolist(),
        (100 * np.vstack([ledger.start_mm, ledger.storage_mm]) / depth_mm).round(1).T.tolist(),
        summary.zone_stress_pct.tolist(),
        sum_by_round(ledger.irrigation_mm @ area_m2),
        sum_by_round(ledger.drainage_mm @ area_m2),
        sum_by_round(ledger.unmet_mm @ summary.stress_pct_per_mm / len(area_m2)),
    )
