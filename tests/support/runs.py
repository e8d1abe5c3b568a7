"""Helpers that execute runs in tests. `__` in a setting's name is replaced with a dot."""

import csv
import sys
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass
from io import StringIO
from pathlib import Path
from unittest.mock import patch

import pytest

from ghnorth.cli import main
from ghnorth.controllers.settings import ScriptSettings
from ghnorth.environment.run import Run
from ghnorth.environment.tools.actions import TOOL_NAMES
from ghnorth.experiments.builder import build_experiment
from ghnorth.experiments.execution import workers
from ghnorth.experiments.execution.episode_runner import EpisodeRunner
from ghnorth.inputs.scenario_files import load_scenario
from ghnorth.results.metrics.definitions import compute_metrics
from ghnorth.results.results import Results
from ghnorth.specs.request import ExperimentRequest

ROOT = Path(__file__).parents[2]


def to_dotted_keys(settings):
    return {key.replace("__", "."): value for key, value in settings.items()}


def start_run(scenario="baseline", seed=0, **settings):
    """Return a run in its first round, with every tool enabled."""
    run = Run(load_scenario(scenario, to_dotted_keys(settings)).scenario, seed, tools=TOOL_NAMES)
    run.start_next_round()
    return run


def run_to_end(run):
    """Execute the remaining rounds without any tool call, and return the metrics."""
    while run.round:
        run.end_round()
        run.start_next_round()
    return compute_metrics(run.get_result(), ScriptSettings.capabilities)


def build_run_spec(controller, scenario="baseline", seed=0, model=None, **settings):
    request = ExperimentRequest.from_options(
        scenarios=[scenario],
        controllers=[controller],
        seeds=[seed],
        model=model,
        set=to_dotted_keys(settings),
    )
    return next(build_experiment(request).iter_runs())


def run_controller(*arguments, **settings):
    """Execute one run, and return its metrics and its result."""
    spec = build_run_spec(*arguments, **settings)
    result = EpisodeRunner(spec).run_to_end()
    return compute_metrics(result, spec.controller.capabilities), result


def run_groups(controllers, scenario="baseline", seeds=10, **settings):
    """Execute the runs in memory, and return one RunGroup per controller."""
    request = ExperimentRequest.from_options(
        scenarios=[scenario], controllers=controllers, seeds=seeds, set=to_dotted_keys(settings)
    )
    experiment = build_experiment(request)
    records = {spec.key: workers.execute_run(spec, False).record for spec in experiment.iter_runs()}
    results = Results(experiment, records, [])
    assert not results.has_failed_runs, results.caveats
    return results.groups


def find_events(result, event_type):
    return [event for event in result.trace if event.event == event_type]


@dataclass
class CliResult:
    code: int
    out: str
    err: str


def run_cli(*arguments, stdin=""):
    """Run the command line in this process, and capture its exit code and output."""
    out, err = StringIO(), StringIO()
    with (
        patch.object(sys, "argv", ["ghnorth", *map(str, arguments)]),
        patch.object(sys, "stdin", StringIO(stdin)),
        redirect_stdout(out),
        redirect_stderr(err),
        pytest.raises(SystemExit) as exit_info,
    ):
        main()
    return CliResult(exit_info.value.code or 0, out.getvalue(), err.getvalue())


def read_csv_rows(path):
    with Path(path).open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def write_file(name, text):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def write_melon_scenario(zone_count, header='extends = "empty"'):
    """Write a scenario file with `zone_count` melon beds of 20 m2, and return its path."""
    beds = [
        f'{n} = {{ crop = "melon", medium = "bed", area_m2 = 20 }}'
        for n in range(1, zone_count + 1)
    ]
    crop = '[crops.melon]\nleaf_area_index = 2.5\nguidance = "Melons split when soaked."'
    return str(write_file("house.toml", "\n".join([header, "days = 3", crop, "[zones]", *beds])))
