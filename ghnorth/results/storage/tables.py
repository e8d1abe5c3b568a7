"""The CSV tables, derived from the journal and the stored series."""

import csv
from collections.abc import Callable, Iterator
from datetime import timedelta
from math import isnan
from pathlib import Path
from typing import Any

from ghnorth.results.analysis.groups import RunGroup
from ghnorth.results.analysis.leaderboard import COST_METRICS
from ghnorth.results.analysis.statistics import Estimate, estimate_required_seeds
from ghnorth.results.metrics.definitions import HEADLINE_METRICS, METRICS, READING_ACCURACY
from ghnorth.results.results import Results
from ghnorth.results.storage.outputs import (
    BACKUPS_DIRECTORY,
    back_up_file,
    open_output,
    remove_outputs,
)
from ghnorth.text import escape_spreadsheet_cell

CsvRows = Iterator[list[Any]]  # the header first
SUMMARISED_METRICS = [metric.name for metric in METRICS.values() if metric.is_summarised]
COMPARED_METRICS = [metric.name for metric in HEADLINE_METRICS]
SEED_COUNT_COLUMNS = ("seeds_won", "seeds_lost", "seeds_needed")
DAILY_COLUMNS = ("irrigation_mm", "uptake_mm", "drainage_mm", "storage_mm", "unmet_mm")


def iter_metrics_rows(results: Results) -> CsvRows:
    keys = results.experiment.varied_keys
    yield [
        "scenario",
        "controller",
        "seed",
        "status",
        *results.metric_names,
        *_build_variant_headers(keys),
        "error",
    ]
    for group in results.groups:
        names, variant = _build_name_cells(group), _build_variant_cells(group, keys)
        for record in sorted(
            [*group.records, *group.failed_records], key=lambda record: record.key
        ):
            values = map(record.metrics.get, results.metric_names)
            error = escape_spreadsheet_cell(record.error) if record.error else ""
            yield [
                *names,
                record.key.seed,
                record.status,
                *values,
                record.key.repeat,
                *variant,
                error,
            ]


def iter_days_rows(results: Results) -> CsvRows:
    keys = results.experiment.varied_keys
    weather_columns = ["radiation_mj_m2", "temperature_c"]
    yield [
        "scenario",
        "controller",
        "seed",
        "date",
        "zone",
        *weather_columns,
        *DAILY_COLUMNS,
        *_build_variant_headers(keys),
    ]
    for group in results.groups:
        names, variant, scenario = (
            _build_name_cells(group),
            _build_variant_cells(group, keys),
            group.scenario.scenario,
        )
        dates = [str(scenario.start + timedelta(day)) for day in range(scenario.days)]
        for record in group.records:
            if record.traced:
                series = results.read_series(group.get_run_spec(record))
                days = zip(
                    dates,
                    series.radiation_mj_m2,
                    series.temperature_c,
                    *(getattr(series, name) for name in DAILY_COLUMNS),
                    strict=False,
                )
                head, tail = [*names, record.key.seed], [record.key.repeat, *variant]
                for date, radiation, temperature, *by_zone in days:
                    for zone, depths_mm in enumerate(zip(*by_zone, strict=False), 1):
                        yield [*head, date, zone, radiation, temperature, *depths_mm, *tail]


def iter_summary_rows(results: Results) -> CsvRows:
    keys = results.experiment.varied_keys
    value_columns = ["mean", "low", "high", "seeds", "worst", "gap_to_oracle"]
    yield ["scenario", "controller", "metric", *value_columns, *_build_variant_headers(keys)[1:]]
    for group in results.groups:
        names, variant, oracle = (
            _build_name_cells(group),
            _build_variant_cells(group, keys),
            results.get_oracle_group(group),
        )
        for metric in (name for name in results.metric_names if name in SUMMARISED_METRICS):
            if metric == READING_ACCURACY and not group.get_values_by_seed(metric):
                continue  # the controller read no notes
            gap = (
                group.estimate_difference(oracle, metric).mean
                if oracle and metric in COMPARED_METRICS
                else None
            )
            worst_and_gap = [_nan_to_none(group.find_worst_value(metric)), _nan_to_none(gap)]
            yield [
                *names,
                metric,
                *_build_estimate_cells(group.estimate_mean(metric)),
                *worst_and_gap,
                *variant,
            ]
        yield [
            *names,
            "share_losing_a_zone",
            *_build_estimate_cells(group.estimate_loss_rate()),
            None,
            None,
            *variant,
        ]
        yield [
            *names,
            f"pass^{group.repeats}",
            *_build_estimate_cells(group.estimate_success_rate()),
            None,
            None,
            *variant,
        ]


def iter_differences_rows(results: Results) -> CsvRows:
    keys = results.experiment.varied_keys
    value_columns = ["mean", "low", "high", "seeds"]
    yield [
        "scenario",
        "controller",
        "against",
        "metric",
        *value_columns,
        "verdict",
        *SEED_COUNT_COLUMNS,
        *_build_variant_headers(keys)[1:],
    ]
    for verdict in results.pairings:
        group, against = verdict.group, verdict.against
        against_name = (
            against.controller.title if against.controller.varied else against.controller.label
        )
        if against.scenario.digest != group.scenario.digest:
            against_name += f" in {against.scenario.title}"
        rows = {
            m: _build_estimate_cells(group.estimate_difference(against, m))
            for m in results.metric_names
            if m in COMPARED_METRICS
        }
        if verdict.has_scores:
            for name, part in verdict.parts.items():
                rows[f"score_from_{name.replace('-', '_')}"] = _build_estimate_cells(part)
            prices = {"turn_price": verdict.turn_price, "water_price": verdict.water_price}
            for name, price in prices.items():
                if price:
                    rows[f"break_even_{name}"] = [price, None, None, verdict.score.seeds]
        head = [*_build_name_cells(group), escape_spreadsheet_cell(against_name)]
        outcome, score = verdict.outcome if verdict.has_scores else None, verdict.score
        seeds_needed = estimate_required_seeds(score) if outcome == "cannot tell" else None
        seed_counts = [score.seeds_won, score.seeds_lost, seeds_needed]
        variant = _build_variant_cells(group, keys)
        for metric, cells in rows.items():
            counts = seed_counts if outcome and metric == "score" else [None] * len(seed_counts)
            yield [*head, metric, *cells, outcome, *counts, *variant]


def iter_leaderboard_rows(results: Results) -> CsvRows:
    value_columns = ["score", "low", "high", *COST_METRICS, "gain_pct", READING_ACCURACY, "seeds"]
    yield ["controller", "tier", "scenario", *value_columns]
    if not (board := results.leaderboard):
        return
    for entry in board.entries:
        for (tier, scenario), group in entry.groups.items():
            names = map(escape_spreadsheet_cell, (entry.name, tier, scenario))
            *score, seed_count = _build_estimate_cells(group.estimate_mean("score"))
            *costs, accuracy_pct = (
                _nan_to_none(group.estimate_mean(m).mean) for m in (*COST_METRICS, READING_ACCURACY)
            )
            gain_pct = board.compute_gain_pct(entry, tier, scenario)
            yield [*names, *score, *costs, gain_pct, accuracy_pct, seed_count]


LEADERBOARD_FILE = "leaderboard.csv"
CSV_TABLES: dict[str, Callable[[Results], CsvRows]] = {
    "metrics.csv": iter_metrics_rows,
    "days.csv": iter_days_rows,
    "summary.csv": iter_summary_rows,
    "differences.csv": iter_differences_rows,
}


def get_csv_tables(results: Results) -> dict[str, Callable[[Results], CsvRows]]:
    return CSV_TABLES | ({LEADERBOARD_FILE: iter_leaderboard_rows} if results.leaderboard else {})


def has_format_2_tables(results: Results, directory: Path) -> bool:
    """Return whether `results` has rescored runs, and `directory` has no tables that show it."""
    if "oracle_share_pct" not in results.metric_names:
        return False
    if not (path := directory / "metrics.csv").is_file():
        return True
    with path.open("rb") as file:
        return b"oracle_share_pct" not in file.readline()


def write_tables(results: Results, directory: Path) -> None:
    if has_format_2_tables(results, directory):  # their intervals and verdicts are not recomputed
        for name in ("metrics.csv", "summary.csv", "differences.csv", LEADERBOARD_FILE):
            if (directory / name).is_file():
                back_up_file(directory / name, directory / BACKUPS_DIRECTORY)
    if not results.leaderboard:
        remove_outputs(directory, LEADERBOARD_FILE)
    for name, iter_rows in get_csv_tables(results).items():
        with open_output(directory, name) as file:
            csv.writer(file, lineterminator="\n").writerows(iter_rows(results))


def _build_name_cells(group: RunGroup) -> list[str]:
    return [
        escape_spreadsheet_cell(group.scenario.name),
        escape_spreadsheet_cell(group.controller.label),
    ]


def _build_variant_headers(varied_keys: list[str]) -> list[str]:
    return ["repeat", "model", *map(escape_spreadsheet_cell, varied_keys)]


def _build_variant_cells(group: RunGroup, varied_keys: list[str]) -> list[Any]:
    """Return the cells of the model and `varied_keys`. An inapplicable key's cell is None."""
    model, varied = group.controller.model, group.scenario.varied | group.controller.varied
    cells = [model and model.name, *map(varied.get, varied_keys)]
    return [
        c if isinstance(c, int | float | None) else escape_spreadsheet_cell(str(c)) for c in cells
    ]


def _build_estimate_cells(estimate: Estimate) -> list[float | None]:
    return [*map(_nan_to_none, (estimate.mean, estimate.low, estimate.high)), estimate.seeds]


def _nan_to_none(value: float | None) -> float | None:
    return None if value is None or isnan(value) else value
