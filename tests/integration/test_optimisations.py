"""Caches, shared state and fast paths must not change results."""

import gc
import os
import subprocess
import sys
import weakref

import numpy as np
import pytest

from ghnorth.controllers.planning import dynamic_programming
from ghnorth.environment.run import Run
from ghnorth.experiments.execution import workers
from ghnorth.experiments.execution.episode_runner import EpisodeRunner
from ghnorth.inputs.scenario_files import load_scenario
from ghnorth.trace import FaultInjected
from support.runs import build_run_spec, run_to_end, write_file

HEADER = "from ghnorth_sim.jit import jit_compile\n"


def test_jit_compile_changed_callee_in_other_file_invalidates_cache(tmp_path):
    caller_source = (
        "from inner import get_rate\n@jit_compile\ndef double_rate():\n    return 2 * get_rate()\n"
    )
    write_file(tmp_path / "outer.py", HEADER + caller_source)
    command = [sys.executable, "-B", "-c", "import outer; print(outer.double_rate())"]
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    for rate in (3, 4):
        write_file(
            tmp_path / "inner.py", f"{HEADER}@jit_compile\ndef get_rate():\n    return {rate}\n"
        )
        assert int(subprocess.check_output(command, cwd=tmp_path, env=environment)) == 2 * rate
    assert list((tmp_path / "cache").rglob("outer.double_rate*.nbc"))


def test_inject_event_fault_does_not_affect_next_run_with_same_seed():
    scenario = load_scenario("baseline", {}, 2).scenario
    faulty_run = Run(scenario, 0)
    faulty_run.start_next_round()
    faulty_run.inject_event(FaultInjected("leak", 1, 1.0))
    assert run_to_end(faulty_run)["water_l"] > 0
    clean_run = Run(scenario, 0)
    clean_run.start_next_round()
    assert run_to_end(clean_run)["water_l"] == 0


@pytest.mark.parametrize(
    "script",
    ["cron:minutes=45", "radiation", "balance", "keywords", "oracle", "oracle:every_hours=12"],
)
@pytest.mark.parametrize(
    ("scenario", "settings"),
    [
        ("hidden-faults", {}),
        ("tight-quota", {}),
        ("mixed-notes", {}),
        ("misleading-bulletin", {}),
        ("baseline", {"review__hold_over_minutes": 6}),
    ],
)
def test_execute_run_outline_mode_metrics_equal_traced_metrics(script, scenario, settings):
    spec = build_run_spec(script, scenario, **settings)
    outlined, traced = (
        workers.execute_run(spec, trace_scripts).record for trace_scripts in (False, True)
    )
    assert (outlined.traced, traced.traced) == (False, True)
    assert outlined.metrics == traced.metrics != {}


@pytest.mark.parametrize("script", ["cron", "balance", "mpc", "oracle"])
def test_world_finished_run_is_freed_without_garbage_collector(script):
    spec = build_run_spec(script, "leaking-valve")
    EpisodeRunner(spec).run_to_end()  # compilation keeps a reference to the first caller
    gc.disable()
    try:
        soil = weakref.ref(EpisodeRunner(spec).run_to_end().world.soil)
        assert soil() is None
    finally:
        gc.enable()


def test_compute_min_costs_random_costs_matches_brute_force():
    rng, levels = np.random.default_rng(0), np.arange(dynamic_programming.LEVEL_COUNT)
    for max_dose_mm in (0, 0.2, 0.5, 3.3, 16, 31.4, 31.5, 90):
        cost_to_go, min_costs = rng.uniform(0, 9, len(levels)), np.empty(len(levels))
        term = np.zeros(dynamic_programming.TERM_COUNT)
        term[dynamic_programming.MAX_DOSE_MM], term[dynamic_programming.FIXED_COST] = (
            max_dose_mm,
            0.3,
        )
        dynamic_programming._compute_min_costs(cost_to_go, 0.5, term, 0.2, min_costs)
        doses = np.append(np.arange(0, max_dose_mm, 0.5), max_dose_mm)
        costs = np.interp(levels[:, None] + doses / 0.5, levels, cost_to_go) + 0.2 * doses
        assert min_costs == pytest.approx((costs + 0.3 * (doses > 0)).min(axis=1))
