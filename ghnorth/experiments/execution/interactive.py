"""Saving a run that was driven step by step, from the page, an MCP client or Gymnasium."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

from ghnorth.environment.episode import Episode, run_episode
from ghnorth.environment.run import Run, RunResult
from ghnorth.errors import InputError, ReplayMismatchError
from ghnorth.experiments.execution.episode_runner import create_run
from ghnorth.experiments.execution.replay import apply_events
from ghnorth.experiments.execution.workers import build_run_output
from ghnorth.inputs.digests import copy_with
from ghnorth.results.results import Results
from ghnorth.results.storage.directory import LOCK_FILE, lock_results_directory, open_writer
from ghnorth.results.storage.tables import write_tables
from ghnorth.specs.experiment import Experiment, RunSpec, ScenarioSpec, compute_weather_digest
from ghnorth.trace import Call, Ending, Event, RoundEnded, group_by_round
from ghnorth_sim.clock import DAY_MINUTES
from ghnorth_sim.weather.forecast import LOOKAHEAD_DAYS
from ghnorth_sim.weather.types import Weather

ABANDONED_ENDING = Ending("out_of_turns", "The run was left before this round had been played out.")


def has_user_actions(run: Run) -> bool:
    return any(map(_is_user_action, run.trace))


def reserve_directory(base_directory: Path) -> Path:
    """Reserve and return the first empty directory of `base_directory`, `base_directory-2`, ..."""
    for suffix in count(1):
        directory = Path(f"{base_directory.resolve()}-{suffix}") if suffix > 1 else base_directory
        try:
            directory.mkdir(parents=True, exist_ok=True)
            if not any(directory.iterdir()):
                (directory / LOCK_FILE).touch(exist_ok=False)
                break
        except OSError as error:
            if not (isinstance(error, FileExistsError) and directory.exists()):
                raise InputError(f"{directory} cannot be written: {error.strerror}.") from None
    return directory


def save_runs(
    experiment: Experiment,
    runs: Sequence[Run],
    output_directory: str | Path | None,
    write_report: Callable[[Results, Path], object],
) -> Path:
    """Store `runs`, one per controller, with their report in a new directory, and return it.

    If the first run is unfinished, all of them are truncated to its last day.
    """
    directory = reserve_directory(experiment.get_output_directory(output_directory))
    full_scenario = experiment.scenarios[0]
    day_count = _count_elapsed_days(runs[0])
    experiment = experiment.model_copy(
        update={"scenarios": [_truncate_scenario(full_scenario, day_count)]}
    )
    run_results = [
        _replay_to_end(spec, run) for spec, run in zip(experiment.iter_runs(), runs, strict=True)
    ]
    if (
        day_count < full_scenario.scenario.days
        or RoundEnded(ABANDONED_ENDING.name, ABANDONED_ENDING.text) in run_results[0].trace
    ):
        first, *others = experiment.controllers
        label = f"{first.label} (left on day {day_count} of {full_scenario.scenario.days})"
        experiment = experiment.with_controllers([copy_with(first, label=label), *others])
    with lock_results_directory(directory), open_writer(directory, experiment) as writer:
        writer.write_runs(list(map(build_run_output, experiment.iter_runs(), run_results)))
        results = Results(experiment, writer.records, [directory])
        write_tables(results, directory)
        write_report(results, directory)
    return directory


def _is_user_action(event: Event) -> bool:
    """Return whether `event` is an action by the controller or the user.

    Sensor reads are excluded, because Gymnasium reads the sensors at the start of each round.
    """
    if isinstance(event, Call):
        return event.name not in ("read_moisture", "get_forecast", "read_valves")
    return event.event not in ("round", "happened")


def _count_elapsed_days(run: Run) -> int:
    """Count the completed days, plus the current day if it contains an action."""
    completed_days = int(run.world.clock.minute // DAY_MINUTES)
    rounds = group_by_round(list(run.trace))
    active_days = [
        int(start.minute // DAY_MINUTES) + 1
        for start, events in rounds
        if any(map(_is_user_action, events))
    ]
    return max(completed_days, *active_days, 1)


def _truncate_scenario(spec: ScenarioSpec, day_count: int) -> ScenarioSpec:
    """Return `spec` truncated to `day_count` days, equivalent to `--days`."""
    changes: dict[str, Any] = {"settings": spec.settings | {"days": day_count}}
    if full_weather := spec.weather:
        columns = (
            full_weather.radiation_w_m2,
            full_weather.temperature_c,
            full_weather.humidity_pct,
        )
        weather = Weather(*(column[: day_count + LOOKAHEAD_DAYS] for column in columns))
        changes |= {"weather": weather, "weather_digest": compute_weather_digest(weather)}
    return copy_with(spec, **changes)


def _replay_to_end(spec: RunSpec, source_run: Run) -> RunResult:
    run = create_run(spec)
    with suppress(ReplayMismatchError):  # the trace may be shorter or longer than this run
        apply_events(run, list(source_run.trace))
    return run_episode(Episode(run), lambda _: ABANDONED_ENDING)
