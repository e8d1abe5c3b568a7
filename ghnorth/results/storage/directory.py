"""A results directory. It has a single writer, and completed runs are never overwritten."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, time, timedelta
from pathlib import Path
from typing import IO, Any

import numpy as np
from filelock import FileLock, Timeout

from ghnorth.controllers.spec import ControllerSpec
from ghnorth.errors import InputError
from ghnorth.inputs.digests import compute_digest, copy_with
from ghnorth.inputs.validation import validate_model
from ghnorth.results.storage.journal import (
    JOURNAL_FILE,
    RunOutput,
    RunRecord,
    read_journal,
    serialize_record,
)
from ghnorth.results.storage.migrations import migrate_experiment, migrate_records
from ghnorth.results.storage.outputs import open_atomic, remove_outputs, write_output
from ghnorth.specs.experiment import (
    FORMAT_VERSION,
    Experiment,
    RunKey,
    RunSpec,
    ScenarioSpec,
    compute_weather_digest,
    diff_mappings,
    get_comparable_fields,
)
from ghnorth.text import slugify
from ghnorth_sim.weather.types import Weather

LOCK_FILE = ".lock"
TRACES_DIRECTORY, SERIES_DIRECTORY, REPLIES_DIRECTORY = "traces", "series", "replies"
EXPERIMENT_FILE, INPUTS_DIRECTORY, ARCHIVE_DIRECTORY = "experiment.json", "inputs", "earlier"


class ResultsWriter:
    def __init__(self, directory: Path, experiment: Experiment, journal: IO[bytes]) -> None:
        self.directory = directory
        self.experiment = experiment  # includes the batches of earlier commands
        self.records = read_records(directory, experiment)
        self._journal = journal

    def has_run(self, spec: RunSpec, traced: bool) -> bool:
        record = self.records.get(spec.key)
        return record is not None and record.status == "ok" and record.traced >= traced

    def write_runs(self, runs: list[RunOutput]) -> None:
        """Store `runs`. The journal line commits a run, so its other files are written first."""
        traced = [run for run in runs if run.record.traced]
        for run in traced:
            (self.directory / TRACES_DIRECTORY / f"{run.name}.jsonl").write_bytes(run.trace)
            (self.directory / SERIES_DIRECTORY / f"{run.name}.json").write_bytes(run.series)
        self._journal.write(b"".join(serialize_record(run.record) for run in runs))
        self._journal.flush()
        self.records.update((run.record.key, run.record) for run in runs)
        for run in traced:
            (self.directory / REPLIES_DIRECTORY / f"{run.name}.jsonl").unlink(missing_ok=True)


def prepare_replies_path(directory: Path, spec: RunSpec) -> Path:
    """Create the replies directory, and return the path of the reply log of `spec`.

    If the run uses custom code, the log is kept after the run ends, and every later revision of
    that code uses the same log.
    """
    (directory / REPLIES_DIRECTORY).mkdir(exist_ok=True)
    if not spec.controller.code_uses:
        return directory / REPLIES_DIRECTORY / f"{spec.name}.jsonl"
    key = spec.key._replace(controller=spec.controller.inputs_digest)
    return (
        directory
        / REPLIES_DIRECTORY
        / f"{slugify(spec.controller.label)}-seed{spec.seed}-{compute_digest(key)}.jsonl"
    )


@contextmanager
def lock_results_directory(directory: Path) -> Iterator[None]:
    """Lock `directory` for writing. Raise InputError unless it is empty or holds results."""
    names = {path.name for path in directory.glob("[!.]*")}
    is_initializing = names == {INPUTS_DIRECTORY} and (directory / LOCK_FILE).exists()
    if names and EXPERIMENT_FILE not in names and not is_initializing:
        raise InputError(f"{directory} already holds other files. Choose another --out.")
    with lock_directory(directory):
        yield


@contextmanager
def lock_directory(directory: Path) -> Iterator[None]:
    """Create `directory` and hold its write lock. Raise InputError if another process holds it."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
        lock = FileLock(directory / LOCK_FILE, blocking=False).acquire()
    except Timeout:
        raise InputError(
            f"Another ghnorth is writing to {directory}. Wait for it, or choose another --out."
        ) from None
    except OSError as error:
        raise InputError(f"{directory} cannot be written: {error.strerror}.") from None

    with lock:
        yield


@contextmanager
def open_writer(directory: Path, experiment: Experiment) -> Iterator[ResultsWriter]:
    """Open the locked `directory` to start, resume or extend `experiment`."""
    if (directory / EXPERIMENT_FILE).exists():
        experiment = merge_experiments(read_experiment(directory), experiment, directory)
    write_experiment(experiment, directory)
    for name in (TRACES_DIRECTORY, SERIES_DIRECTORY):
        (directory / name).mkdir(exist_ok=True)
    with (directory / JOURNAL_FILE).open("a+b") as journal:
        journal.seek(0)
        journal.truncate(sum(len(line) for line in journal if line.endswith(b"\n")))
        yield ResultsWriter(directory, experiment, journal)


def merge_experiments(old: Experiment, new: Experiment, directory: Path) -> Experiment:
    """Merge `new` into the stored `old`. Raise InputError with the differences if they conflict."""

    def build_conflict_error(
        subject: str, stored: dict[str, Any], requested: dict[str, Any], hint: str
    ) -> InputError:
        old_values, new_values = diff_mappings(stored, requested)
        changes = "; ".join(
            f"{key} was {old_values[key]}, now {new_values[key]}" for key in list(old_values)[:5]
        )
        return InputError(
            f"{directory} holds another {subject} ({changes or 'the list differs'}). "
            f"Nothing was changed. {hint}"
        )

    if outdated := next((scenario for scenario in old.scenarios if not scenario.is_current), None):
        raise InputError(
            f"{directory} was made with physics version {outdated.physics} and random streams "
            f"{outdated.random_streams}, so new runs cannot be added to it. "
            "Nothing was changed. Choose another --out."
        )
    scenario_digests = {scenario.digest for scenario in old.scenarios}
    if scenario_digests != {scenario.digest for scenario in new.scenarios}:
        added = next(
            (s for s in new.scenarios if s.digest not in scenario_digests), old.scenarios[0]
        )
        raise build_conflict_error(
            "scenario",
            get_comparable_fields(old.scenarios[0]),
            get_comparable_fields(added),
            "Choose another --out.",
        )
    controller_digests = {controller.digest for controller in old.controllers}
    new_controllers = [
        controller for controller in new.controllers if controller.digest not in controller_digests
    ]
    for controller in new_controllers:
        for other in old.controllers:
            if (other.label, other.varied) == (controller.label, controller.varied):
                raise build_conflict_error(
                    f"'{other.label}'",
                    get_comparable_fields(other),
                    get_comparable_fields(controller),
                    "Give this one its own label=NAME, or choose another --out.",
                )
    state_digests = {controller.digest: controller.state_digest for controller in new.controllers}
    resumed = [
        copy_with(c, state_digest=state_digests.get(c.digest, c.state_digest))
        for c in old.controllers
    ]
    return old.model_copy(
        update={
            "against": new.against,
            "controllers": [*resumed, *new_controllers],
            "batches": [*old.batches, *(b for b in new.batches if b not in old.batches)],
        }
    )


def write_experiment(experiment: Experiment, directory: Path) -> None:
    files = build_input_files(experiment)
    for name, text in files.items():
        write_output(directory, name, text)
    with open_atomic(directory / EXPERIMENT_FILE) as file:
        file.write(experiment.model_dump_json(indent=1))
    remove_outputs(directory, f"{INPUTS_DIRECTORY}/*/*", keep=files)


def get_inputs_directory(controller: ControllerSpec) -> str:
    return f"{INPUTS_DIRECTORY}/{slugify(controller.label)}-{controller.digest[:6]}"


def build_input_files(experiment: Experiment) -> dict[str, str]:
    """Return the content of every file under `inputs/`, by path relative to the results."""
    files = {}
    for scenario in experiment.scenarios:
        if scenario.weather and _get_weather_path(scenario) not in files:
            files[_get_weather_path(scenario)] = _format_weather_csv(scenario, scenario.weather)
    for controller in experiment.controllers:
        directory = get_inputs_directory(controller)
        if controller.instructions:
            files[f"{directory}/prompt.txt"] = controller.instructions
        for name, source in controller.files.items():
            stem = name.removesuffix(".py")
            files[f"{directory}/{stem if stem.isidentifier() else slugify(stem)}.py"] = source
    return files


def read_experiment(directory: Path) -> Experiment:
    path = directory / EXPERIMENT_FILE
    try:
        stored = migrate_experiment(json.loads(path.read_bytes()))
    except OSError:
        raise InputError(
            f"{directory} is not a results directory: it has no {EXPERIMENT_FILE}."
        ) from None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise InputError(f"{path} is damaged: it is not the JSON that ghnorth writes.") from None
    if stored["format"] > FORMAT_VERSION:
        raise InputError(
            f"{path} has format {stored['format']}, and this ghnorth reads up to format "
            f"{FORMAT_VERSION}. Upgrade ghnorth."
        )
    experiment = validate_model(Experiment, stored, str(path))
    scenarios = [
        copy_with(spec, weather=_read_weather(directory, spec)) if spec.weather_digest else spec
        for spec in experiment.scenarios
    ]
    return experiment.model_copy(update={"scenarios": scenarios})


def read_records(directory: Path, experiment: Experiment) -> dict[RunKey, RunRecord]:
    """Return the latest record of each run in `directory`, migrated to `FORMAT_VERSION`."""
    records = {record.key: record for record in read_journal(directory)}
    try:
        migrate_records(records.values(), experiment)
    except (ValueError, LookupError, TypeError, OverflowError) as error:
        raise InputError(
            f"{directory / JOURNAL_FILE} is damaged: a run cannot be rescored ({error!r})."
        ) from None
    return records


def _get_weather_path(spec: ScenarioSpec) -> str:
    return f"{INPUTS_DIRECTORY}/weather-{spec.weather_digest}.csv"


def _format_weather_csv(spec: ScenarioSpec, weather: Weather) -> str:
    midnight = datetime.combine(spec.scenario.start, time())
    columns = (weather.temperature_c, weather.humidity_pct, weather.radiation_w_m2)
    rows = zip(*(column.ravel().tolist() for column in columns), strict=True)
    return "time,temperature_c,humidity_pct,radiation_w_m2\n" + "".join(
        f"{(midnight + timedelta(hours=hour)).isoformat('T', 'minutes')},{t!r},{h!r},{r!r}\n"
        for hour, (t, h, r) in enumerate(rows)
    )


def _read_weather(directory: Path, spec: ScenarioSpec) -> Weather:
    path = directory / _get_weather_path(spec)
    try:
        with path.open(encoding="utf-8") as file:
            columns = np.loadtxt(file, delimiter=",", skiprows=1, usecols=(3, 1, 2), unpack=True)
        weather = Weather(*np.ascontiguousarray(columns).reshape(3, -1, 24))
    except (OSError, ValueError):
        raise InputError(f"{path} is missing or damaged.") from None
    if compute_weather_digest(weather) != spec.weather_digest:
        raise InputError(f"{path} is not the weather that the runs were made with.")
    return weather
