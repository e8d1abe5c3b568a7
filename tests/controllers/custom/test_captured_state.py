"""Joining pools the runs of a user's callable only if it captures the same values."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest

import ghnorth
from ghnorth.results.joining import load_results
from support.runs import write_file

THRESHOLD_PCT = 0


def irrigate_below(greenhouse, threshold_pct):
    for zone, moisture_pct in greenhouse.read_moisture().items():
        if moisture_pct < threshold_pct:
            greenhouse.irrigate(zone, minutes=10)


class Threshold:
    def __init__(self, threshold_pct):
        self.threshold_pct = threshold_pct

    def __call__(self, greenhouse):
        irrigate_below(greenhouse, self.threshold_pct)


def make_closure(threshold_pct):
    return lambda greenhouse: irrigate_below(greenhouse, threshold_pct)


def make_array_closure(threshold_pct):
    return make_closure(np.array(threshold_pct))


def make_default(threshold_pct):
    return lambda greenhouse, below=threshold_pct: irrigate_below(greenhouse, below)


def make_partial(threshold_pct):
    return partial(irrigate_below, threshold_pct=threshold_pct)


def make_bound_method(threshold_pct):
    return Threshold(threshold_pct).__call__


def make_class(threshold_pct):
    class Controller:
        below = threshold_pct

        def __call__(self, greenhouse):
            irrigate_below(greenhouse, self.below)

    return Controller


def get_threshold():
    return THRESHOLD_PCT


def make_global_reader(threshold_pct):
    globals()["THRESHOLD_PCT"] = threshold_pct
    return lambda greenhouse: irrigate_below(greenhouse, get_threshold())


def make_file_reader(threshold_pct):
    write_file("threshold.txt", str(threshold_pct))
    write_file(
        "config.py", "from pathlib import Path\nBELOW = int(Path('threshold.txt').read_text())"
    )
    write_file("mine.py", "import config\ndef control(greenhouse):\n    return str(config.BELOW)")
    return "mine.py:control"


FACTORIES = [
    make_closure,
    make_array_closure,
    make_default,
    make_partial,
    Threshold,
    make_bound_method,
    make_class,
    make_global_reader,
    make_file_reader,
]


def run_seeds(controller, seeds, output_directory):
    return ghnorth.compare([controller], days=1, seeds=seeds, out=output_directory)


def get_seeds_by_controller(*directories):
    return sorted(list(group.seeds) for group in load_results(list(map(Path, directories))).groups)


@pytest.mark.parametrize("factory", FACTORIES)
def test_load_different_captured_values_pools_only_equal_ones(factory):
    for index, threshold_pct in enumerate([20, 33, 20, 33]):
        run_seeds(factory(threshold_pct), [index], f"r{index}")
    assert get_seeds_by_controller("r0", "r1", "r2", "r3") == [[0, 2], [1, 3]]


def test_load_version_in_two_directories_finds_each_trace():
    for index, (answer, seed) in enumerate([("a", 0), ("b", 1), ("a", 1), ("b", 2)]):
        run_seeds(partial(lambda greenhouse, text: text, text=answer), [seed], f"r{index}")
    results = load_results([Path(f"r{index}") for index in range(4)])
    answers = [
        next(
            event.text
            for event in results.read_trace(group.get_run_spec(record))
            if event.event == "end"
        )
        for group in results.groups
        for record in group.records
    ]
    assert answers == ["a", "a", "b", "b"]


def test_load_after_resume_with_new_value_uses_new_value():
    run_seeds(make_closure(1), [0], "resumed")
    run_seeds(make_closure(2), [1], "resumed")  # neither irrigates, so seed 0 is still valid
    run_seeds(make_closure(1), [2], "other")
    assert get_seeds_by_controller("resumed", "other") == [[0, 1], [2]]


def test_compare_different_captured_values_keeps_run_names():
    for threshold_pct in (20, 33):
        run_seeds(make_closure(threshold_pct), [0], f"r{threshold_pct}")
    [first], [second] = (Path(name, "traces").iterdir() for name in ("r20", "r33"))
    assert first.name == second.name


def test_load_cyclic_state_pools_equal_controllers():
    def make_controller():
        state = {"crops": {"basil", "tomato"}}
        state["self"] = state
        return lambda greenhouse: str(len(state))

    for seed in (0, 1):
        run_seeds(make_controller(), [seed], f"r{seed}")
    assert get_seeds_by_controller("r0", "r1") == [[0, 1]]
