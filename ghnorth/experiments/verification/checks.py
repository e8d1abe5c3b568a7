"""The checks of `verify`: values that ghnorth never writes, and mismatched values."""

import csv
from collections.abc import Iterator
from dataclasses import replace
from itertools import compress, zip_longest
from pathlib import Path
from typing import Any

from ghnorth.controllers.agents.agent import ToolCallingPattern
from ghnorth.controllers.registry import CONTROLLER_TYPES, compute_controller_version
from ghnorth.controllers.settings import ModelSettings
from ghnorth.controllers.spec import ControllerSpec
from ghnorth.inputs.files import flatten_table
from ghnorth.inputs.scenario import Scenario
from ghnorth.inputs.validation import validate_model
from ghnorth.results.metrics.definitions import is_same_value
from ghnorth.results.metrics.score import LOST_POINT_METRICS
from ghnorth.results.results import Results
from ghnorth.results.storage.directory import EXPERIMENT_FILE, build_input_files
from ghnorth.results.storage.tables import CsvRows, get_csv_tables, has_format_2_tables
from ghnorth.specs.experiment import Experiment, RunSpec
from ghnorth.text import format_count
from ghnorth.trace import (
    Call,
    ChatEvent,
    Event,
    InjectedEvent,
    Review,
    RoundEnded,
    RoundStarted,
    Turn,
    UsageReported,
)

ROW_KEY_COLUMNS = ("scenario", "controller", "against", "seed", "metric", "date", "zone")
MAX_QUOTED_LENGTH = 60
# The other tables of format 2 rest on its intervals of the score, which are no longer computed.
FORMAT_2_TABLES = ("metrics.csv", "days.csv", "summary.csv")


def iter_experiment_errors(experiment: Experiment) -> Iterator[str]:
    """Yield an error for each value in `experiment.json` that ghnorth could not have written.

    Invalid settings raise InputError.
    """
    for scenario in experiment.scenarios:
        validate_model(Scenario, scenario.settings, f"{EXPERIMENT_FILE}, {scenario.title}")
    planned_digests = {digest for batch in experiment.batches for digest in batch.controllers}
    unlisted_digests = planned_digests - {
        controller.digest for controller in experiment.controllers
    }
    for controller in experiment.controllers:
        if error_message := _find_controller_error(controller):
            yield f"{controller.label}: {error_message}."
        elif controller.digest not in planned_digests:
            yield f"{controller.label}: its settings, prompt, code or label are not those that ran."
            unlisted_digests = set()
    if unlisted_digests:
        yield (
            f"{EXPERIMENT_FILE} does not list "
            f"{format_count(len(unlisted_digests), 'controller')} that ran."
        )
    yield from _iter_title_mismatches(experiment)
    if not planned_digests or not experiment.scenarios:
        yield f"{EXPERIMENT_FILE} plans no runs."


def _iter_title_mismatches(experiment: Experiment) -> Iterator[str]:
    """Yield an error for each sweep variant whose `varied` value differs from its settings.

    Titles are built from `varied`, which no digest covers, so an edit would otherwise pass.
    """
    varied_values = [
        (s.title, key, value, flatten_table(s.settings).get(key.lower()))
        for s in experiment.scenarios
        for key, value in s.varied.items()
    ] + [
        (c.title, key, value, c.settings.get(key.rpartition(".")[2].lower()))
        for c in experiment.controllers
        for key, value in c.varied.items()
    ]
    for title, key, value, actual in varied_values:
        if isinstance(value, int | float) and isinstance(actual, int | float) and value != actual:
            yield f"{title}: varied sets {key} to {value}, but it ran with {actual}."


def _find_controller_error(controller: ControllerSpec) -> str | None:
    if controller.kind not in CONTROLLER_TYPES:
        return f"there is no kind '{controller.kind}'"
    options = validate_model(
        CONTROLLER_TYPES[controller.kind],
        controller.settings,
        f"{EXPERIMENT_FILE}, {controller.label}",
    )
    if controller.version > compute_controller_version(options):
        return f"its version, {controller.version}, is newer than this ghnorth's"
    model = controller.model and controller.model.name
    if model != getattr(options, "model", None):
        return f"its model is {model}, but its settings specify {getattr(options, 'model', None)}"
    allowed_uses = {"controller"} if controller.capabilities.runs_user_code else set()
    if model and model.startswith("own/"):
        allowed_uses.add("model")
    if isinstance(options, ToolCallingPattern):
        allowed_uses |= {f"tool {name}" for name in options.tools if name not in controller.tools}
    if unexpected_uses := set(controller.code_uses) - allowed_uses:
        return (
            f"code_uses names '{min(unexpected_uses)}', "
            f"which is not valid for this {controller.kind}"
        )
    return None


def iter_trace_errors(spec: RunSpec, trace: list[Event]) -> Iterator[str]:
    """Yield an error for each event in `trace` that the controller could not have produced.

    This matters most for custom code, which is not rerun: its recorded calls are applied.
    """
    controller, options = spec.controller, spec.controller.options
    if controller.by_hand:  # an interactive run may contain any event, as its report states
        return
    max_turns = options.max_turns if isinstance(options, ModelSettings) else 0
    has_fallback = isinstance(options, ModelSettings) and options.fallback is not None
    turn_count = message_count = 0
    is_fallback_active = False
    for line_number, event in enumerate(trace, 1):
        error_message = None
        match event:
            case RoundStarted():
                turn_count, is_fallback_active = 0, False
            case _ if isinstance(event, InjectedEvent | ChatEvent):
                error_message = f"'{event.event}' is only valid in an interactive run"
            case Review() if not spec.needs_reviewer:
                error_message = "a person's review, in a scenario where the grower reviews"
            case UsageReported() if (
                min(event.turns, event.tokens_in or 0, event.tokens_out or 0) < 0
            ):
                error_message = "turns or tokens are negative"
            case Turn():
                turn_count += 1
                if turn_count > max_turns:
                    error_message = f"turn {turn_count} of a round, where max_turns is {max_turns}"
                elif min(event.reply.tokens_in or 0, event.reply.tokens_out or 0) < 0:
                    error_message = "tokens are negative"
                elif event.kept > message_count:
                    error_message = "kept counts messages of a turn that is missing"
                message_count = event.kept + len(event.sent)
            case Call():
                if is_fallback_active and event.by != "fallback":
                    error_message = "by is 'controller', after the fallback took over"
                is_fallback_active = event.by == "fallback"
            case RoundEnded():
                expects_fallback = has_fallback and event.ending != "answered"
                if event.fallback != expects_fallback:
                    error_message = (
                        f"fallback is {event.fallback}, but should be {expects_fallback}"
                    )
                elif is_fallback_active and not expects_fallback:
                    error_message = (
                        "by is 'fallback' on a call of this round, but no fallback acted"
                    )
        if error_message:
            yield f"line {line_number} of its trace: {error_message}."


def compute_retired_metrics(stored: dict[str, Any], profit: float) -> dict[str, float | None]:
    """Return the expected retired metrics of a run with `profit`. The oracle is not rerun."""
    if not isinstance(oracle_profit := stored.get("oracle_profit"), int | float):
        return {}
    share_pct = 100 * profit / oracle_profit if oracle_profit > 0 else None
    return {"oracle_profit": oracle_profit, "oracle_share_pct": share_pct}


def find_json_mismatch(
    actual: Any, expected: Any, path: str = "", tolerance: float = 0
) -> str | None:
    """Describe the first difference between two JSON values, or return None.

    `tolerance` is the absolute difference allowed between floats.
    """
    if isinstance(actual, dict) and isinstance(expected, dict):
        prefix = f"{path}." if path else ""
        parts = [
            (actual.get(key), expected.get(key), f"{prefix}{key}") for key in expected | actual
        ]
    elif isinstance(actual, list) and isinstance(expected, list) and len(actual) == len(expected):
        parts = [(part, expected[index], f"{path}[{index}]") for index, part in enumerate(actual)]
    elif is_same_value(actual, expected) or (
        tolerance and _is_within_tolerance(actual, expected, tolerance)
    ):
        return None
    else:
        return (
            f"{path} is {_quote_value(actual, expected)}, "
            f"but should be {_quote_value(expected, actual)}."
        )
    return next(filter(None, (find_json_mismatch(*part, tolerance) for part in parts)), None)


def _is_within_tolerance(actual: Any, expected: Any, tolerance: float) -> bool:
    return (
        isinstance(actual, float)
        and isinstance(expected, float)
        and abs(actual - expected) <= tolerance
    )


def _quote_value(value: Any, other: Any) -> str:
    """Return `repr(value)`, truncated around its first difference from `other` if it is long."""
    text = repr(value)
    if len(text) <= MAX_QUOTED_LENGTH:
        return text
    pairs = enumerate(zip_longest(text, repr(other)))
    start = max(next((index for index, (a, b) in pairs if a != b), 0) - 20, 0)
    end = start + MAX_QUOTED_LENGTH
    return ("..." if start else "") + text[start:end] + ("..." if end < len(text) else "")


def iter_input_mismatches(experiment: Experiment, directory: Path) -> Iterator[str]:
    """Yield an error for each edited file under `inputs/`. Git may change line endings."""
    for name, text in build_input_files(experiment).items():
        if (path := directory / name).suffix == ".csv" or not path.is_file():
            continue  # weather is checked on loading; missing files are reported separately
        if path.read_text("utf-8", errors="replace").splitlines() != text.splitlines():
            yield f"{name} is not the text that is stored in {EXPERIMENT_FILE}."


def iter_table_mismatches(results: Results, directory: Path) -> Iterator[str]:
    """Yield an error for the first mismatched cell of each CSV table.

    If a run is missing, only the rows of the other runs are checked.
    """
    is_complete = not results.missing_run_count and not results.has_failed_runs
    tables = get_csv_tables(results)
    if is_format_2 := has_format_2_tables(results, directory):
        results, tables = _revert_to_format_2(results), {n: tables[n] for n in FORMAT_2_TABLES}
    for name, iter_rows in tables.items():
        if not (directory / name).is_file():
            continue
        try:
            with (directory / name).open(
                encoding="utf-8-sig", errors="replace", newline=""
            ) as file:
                actual: CsvRows = filter(any, csv.reader(file))
                expected = iter_rows(results)
                if is_format_2 and name == "summary.csv":
                    actual, expected = map(_clear_score_intervals, (actual, expected))
                if error_message := _find_table_mismatch(actual, expected, is_complete):
                    yield f"{name}, {error_message}"
        except (OSError, csv.Error):
            yield f"{name} is damaged."


def _revert_to_format_2(results: Results) -> Results:
    """Return `results` with the metrics that its runs had before they were rescored."""
    added_names = {"oracle_share_pct", "profit_bound", "full_value", *LOST_POINT_METRICS.values()}
    records = {
        key: replace(
            record,
            metrics={k: v for k, v in record.metrics.items() if k not in added_names}
            | {"score": record.metrics.get("oracle_share_pct")},
        )
        for key, record in results.records.items()
    }
    return Results(results.experiment, records, results.directories)


def _clear_score_intervals(summary_rows: CsvRows) -> CsvRows:
    """Yield the rows of `summary.csv`, with `low` and `high` empty where `metric` is the score."""
    for row in summary_rows:
        yield [*row[:4], "", "", *row[6:]] if row[2:3] == ["score"] else row


def _find_table_mismatch(
    actual: Iterator[list[str]], expected: CsvRows, is_complete: bool
) -> str | None:
    header = next(expected)
    if error_message := find_json_mismatch(next(actual, []), header, "its header"):
        return f"row 1: {error_message}" if is_complete else None
    pairs = (
        enumerate(zip_longest(actual, expected), 2)
        if is_complete
        else _pair_rows_by_run(header, actual, expected)
    )
    for row_number, (cells, values) in pairs:
        if values is None:
            return f"row {row_number}: no run produces this row."
        if cells == _format_cells(values):
            continue
        row = dict(zip(header, values, strict=True))
        parsed_row = {
            key: _parse_cell(cell, row[key]) for key, cell in zip(row, cells or [], strict=False)
        }
        if error_message := find_json_mismatch(parsed_row, row) if cells else "it is missing.":
            row_label = ", ".join(f"{key} {row[key]}" for key in ROW_KEY_COLUMNS if key in row)
            return f"row {row_number} ({row_label}): {error_message}"
    return None


def _pair_rows_by_run(
    header: list[str], actual: Iterator[list[str]], expected: CsvRows
) -> Iterator[tuple[int, tuple[Any, Any]]]:
    """Pair each row of `actual` with the row of `expected` that has the same key, if any."""
    if "seed" not in header:
        return
    # The columns from `repeat` on identify a sweep's variants. A failed run's status differs.
    key_columns = {*ROW_KEY_COLUMNS, "status", *header[header.index("repeat") :]}
    key_mask = [column in key_columns for column in header]
    rows_by_key = {tuple(compress(_format_cells(values), key_mask)): values for values in expected}
    for row_number, cells in enumerate(actual, 2):
        if values := rows_by_key.get(tuple(compress(cells, key_mask))):
            yield row_number, (cells, values)


def _format_cells(values: list[Any]) -> list[str]:
    return ["" if value is None else str(value) for value in values]


def _parse_cell(cell: str, expected: Any) -> Any:
    """Parse `cell` as the type of `expected`, accepting a spreadsheet's reformatting."""
    if cell.lower() == ("" if expected is None else str(expected).lower()):
        return expected
    try:
        return float(cell) if isinstance(expected, int | float) else cell
    except ValueError:
        return cell
