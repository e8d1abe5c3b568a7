"""Verifies a results directory by simulating it again, without a model or its custom code."""

from collections.abc import Container, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any, Literal

from pydantic_core import from_json, to_json

from ghnorth import __version__
from ghnorth.environment.run import RunResult
from ghnorth.errors import InputError, require_extra
from ghnorth.experiments.bench import iter_suite_mismatches
from ghnorth.experiments.execution.replay import replay_run
from ghnorth.experiments.execution.workers import is_traced
from ghnorth.experiments.recording_checks import find_recording_mismatch
from ghnorth.experiments.verification.checks import (
    compute_retired_metrics,
    find_json_mismatch,
    iter_experiment_errors,
    iter_input_mismatches,
    iter_table_mismatches,
    iter_trace_errors,
)
from ghnorth.results.metrics.definitions import compute_metrics
from ghnorth.results.metrics.series import build_series
from ghnorth.results.results import Results
from ghnorth.results.storage.directory import (
    EXPERIMENT_FILE,
    SERIES_DIRECTORY,
    TRACES_DIRECTORY,
    build_input_files,
    read_experiment,
    read_records,
)
from ghnorth.results.storage.journal import JOURNAL_FILE, RunRecord
from ghnorth.results.storage.migrations import FORMAT_1_METRICS
from ghnorth.results.storage.tables import get_csv_tables
from ghnorth.specs.experiment import Experiment, RunKey, RunSpec
from ghnorth.text import format_count
from ghnorth.trace import Event, to_json_lines

VerificationOutcome = Literal[
    "verified", "differs", "tables differ", "incomplete", "other physics", "unreadable"
]
MAX_REPORTED_ERRORS = 20  # verification stops after this many errors
MAX_MISSING_RUNS = 10_000  # a tampered experiment can have too many runs to enumerate
ROUND_SERIES_TOLERANCE = 1.5e-4  # stored to four decimals, and a tie can round either way
VERIFICATION_CAVEAT = (
    "Verifying cannot prove who or what wrote a model's replies, that the stored code made its "
    "calls, or that these runs were not the best of many. `ghnorth grade` runs the code itself. "
    "The stored report and plots are not checked: `verify --out DIR` rebuilds them."
)


@dataclass(frozen=True, slots=True)
class Verification:
    outcome: VerificationOutcome
    error_messages: list[str] = field(default_factory=list)
    results: Results | None = None  # the runs that could be checked, if all of them match


def verify_directory(directory: Path) -> Verification:
    try:
        return _verify_experiment(directory, read_experiment(directory))
    except InputError as error:
        return Verification("unreadable", [str(error)])


def _verify_experiment(directory: Path, experiment: Experiment) -> Verification:
    if incompatible := next((s for s in experiment.scenarios if not s.is_current), None):
        error_message = (
            f"{incompatible.title} was made with another physics version "
            f"({incompatible.physics}) or random stream ({incompatible.random_streams}), "
            f"by ghnorth {experiment.product}. Nothing was checked. "
            "Verify it with the ghnorth and numpy that made it."
        )
        return Verification("other physics", [error_message])
    if error_messages := _limit_errors(iter_experiment_errors(experiment)) or _limit_errors(
        iter_suite_mismatches(experiment)
    ):
        return Verification("differs", error_messages)

    if any(c.settings.get("backend") == "mcp" for c in experiment.controllers):
        require_extra("mcp", "mcp")  # otherwise a missing extra is reported as a mismatch

    records = read_records(directory, experiment)
    max_run_count = len(records) + MAX_MISSING_RUNS
    planned_specs = list(islice(experiment.iter_runs(), max_run_count))
    unfinished_errors = _limit_errors(_iter_unfinished_run_errors(planned_specs, records))
    if len(planned_specs) == max_run_count:
        return Verification("incomplete", unfinished_errors)

    stored = Results(experiment, records, [directory])
    missing_run_files = {
        spec.key: files
        for spec in planned_specs
        if (files := _list_missing_files(directory, spec, records))
    }
    intact_results = Results(
        experiment, {k: r for k, r in records.items() if k not in missing_run_files}, [directory]
    )
    missing_files = [
        name
        for name in (*build_input_files(experiment), *get_csv_tables(stored))
        if _is_missing(directory, name)
    ]
    incomplete_errors = unfinished_errors + _limit_errors(
        f"{name} is missing." for name in chain(missing_files, *missing_run_files.values())
    )
    if error_messages := _limit_errors(
        _iter_mismatches(stored, planned_specs, records, missing_run_files)
    ):
        if experiment.product != __version__:
            error_messages.append(
                f"It was made by ghnorth {experiment.product}; this is {__version__}."
            )
        return Verification("differs", error_messages + incomplete_errors)
    if error_messages := _limit_errors(iter_table_mismatches(intact_results, directory)):
        error_messages.append(
            "The runs that were checked match. If a spreadsheet saved the tables, "
            "`ghnorth report DIR` writes them again."
        )
        return Verification("tables differ", error_messages + incomplete_errors, intact_results)
    if intact_results.missing_run_count or intact_results.has_failed_runs:
        incomplete_errors.append("Tables of means cannot be checked until every run is complete.")
    return Verification(
        "incomplete" if incomplete_errors else "verified", incomplete_errors, intact_results
    )


def _is_missing(directory: Path, name: str) -> bool:
    return not (directory / name).is_file()


def _list_missing_files(
    directory: Path, spec: RunSpec, records: dict[RunKey, RunRecord]
) -> list[str]:
    """Return the trace and series files of `spec` that are missing from `directory`."""
    if spec.key not in records or not records[spec.key].traced:
        return []
    file_names = (f"{TRACES_DIRECTORY}/{spec.name}.jsonl", f"{SERIES_DIRECTORY}/{spec.name}.json")
    return [name for name in file_names if _is_missing(directory, name)]


def _limit_errors(error_messages: Iterator[str]) -> list[str]:
    return list(islice(error_messages, MAX_REPORTED_ERRORS))


def _iter_unfinished_run_errors(
    planned_specs: list[RunSpec], records: dict[RunKey, RunRecord]
) -> Iterator[str]:
    """Yield an error for each failed or missing run.

    A crash is indistinguishable from a deliberately removed low-scoring seed, so neither passes.
    """
    for spec in planned_specs:
        if (record := records.get(spec.key)) is None:
            yield f"{spec.title}: this run is missing from {JOURNAL_FILE}."
        elif record.status != "ok":
            yield f"{spec.title}: status is error, so the means exclude it. {record.error[:200]}"


def _iter_mismatches(
    results: Results,
    planned_specs: list[RunSpec],
    records: dict[RunKey, RunRecord],
    keys_missing_files: Container[RunKey],
) -> Iterator[str]:
    directory = results.directories[0]
    labels = {controller.digest: controller.title for controller in results.experiment.controllers}
    if unplanned_keys := sorted(records.keys() - results.records.keys()):
        yield (
            f"{JOURNAL_FILE} has {format_count(len(unplanned_keys), 'run')} that "
            f"{EXPERIMENT_FILE} does not plan, such as "
            f"{labels.get(unplanned_keys[0].controller, 'an unknown controller')}, seed "
            f"{unplanned_keys[0].seed}. The scenario's settings, the seeds or the controllers "
            "were changed afterwards."
        )
    else:
        trace_names = {path.stem for path in (directory / TRACES_DIRECTORY).glob("[!.]*.jsonl")}
        for name in sorted(trace_names and trace_names - {spec.name for spec in planned_specs}):
            yield (
                f"{TRACES_DIRECTORY}/{name}.jsonl belongs to a run that "
                f"{EXPERIMENT_FILE} does not plan."
            )
    yield from iter_input_mismatches(results.experiment, directory)
    for spec in planned_specs:
        record = records.get(spec.key)
        if record and spec.key in keys_missing_files:  # a built-in script needs no trace
            record = None if is_traced(spec, trace_scripts=False) else replace(record, traced=False)
        if record and record.status == "ok":
            try:
                error_message = _find_run_mismatch(results, spec, record)
            except InputError as error:
                error_message = str(error)
            if error_message:
                yield f"{spec.title}: {error_message}"


def _find_run_mismatch(results: Results, spec: RunSpec, record: RunRecord) -> str | None:
    if not record.traced and is_traced(spec, trace_scripts=False):
        return "traced is false, but only a built-in script's trace may be omitted."
    if not record.traced and not spec.controller.is_current:
        return "an earlier version of this script made it, and stored no trace to verify."
    trace = results.read_trace(spec) if record.traced else []
    if error_message := next(iter_trace_errors(spec, trace), None) or find_recording_mismatch(
        spec, trace
    ):
        return error_message
    replayed: list[Event] = []
    try:
        result = replay_run(spec, trace, replayed.append)
    except Exception as error:  # tampered input can raise any exception
        replay_error = f"after line {len(replayed)} of its trace, it cannot be replayed: {error}."
        return _find_trace_mismatch(spec, trace[: len(replayed)], replayed) or replay_error
    # Results that were stored before a metric was added are valid without it.
    metrics = compute_metrics(result, spec.controller.capabilities)
    metric_names = {*FORMAT_1_METRICS, *results.metric_names}
    expected = {name: value for name, value in metrics.items() if name in metric_names}
    expected |= compute_retired_metrics(record.metrics, metrics["profit"])
    return (
        (_find_trace_mismatch(spec, trace, replayed) if record.traced else None)
        or find_json_mismatch(record.metrics, expected)
        or (_find_series_mismatch(results, spec, result) if record.traced else None)
    )


def _find_trace_mismatch(spec: RunSpec, stored: list[Event], replayed: list[Event]) -> str | None:
    stored_lines, replayed_lines = (
        to_json_lines(stored).splitlines(),
        to_json_lines(replayed).splitlines(),
    )
    for line_number, lines in enumerate(zip(stored_lines, replayed_lines, strict=False), 1):
        if lines[0] != lines[1]:
            actual, expected = map(from_json, lines)
            if not spec.controller.can_rerun and expected.get("status") == "refused":
                actual["result"] = expected["result"]  # it quotes Python values that JSON loses
            if error_message := find_json_mismatch(actual, {"event": expected["event"]} | expected):
                return f"line {line_number} of its trace: {error_message}"
    if len(stored_lines) != len(replayed_lines):
        return f"its trace has {len(stored_lines)} lines, but should have {len(replayed_lines)}."
    return None


def _find_series_mismatch(results: Results, spec: RunSpec, result: RunResult) -> str | None:
    stored, replayed = results.read_series(spec), build_series(result)
    if stored == replayed:
        return None
    stored_columns: dict[str, Any] = from_json(to_json(stored))
    for name, values in from_json(to_json(replayed)).items():
        tolerance = ROUND_SERIES_TOLERANCE if name.startswith("round_") else 0
        if error_message := find_json_mismatch(stored_columns[name], values, name, tolerance):
            return f"in its series, {error_message}"
    return None
