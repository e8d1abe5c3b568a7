"""Invariants of a run under any sequence of tool calls."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ghnorth.environment.run import Run
from ghnorth.environment.tools.actions import TOOL_NAMES
from ghnorth.experiments.execution.replay import apply_events
from ghnorth.trace import from_json_lines, to_json_lines
from support.runs import run_to_end, start_run

ZONES = st.integers(0, 7)
CALLS = st.one_of(
    st.tuples(
        st.just("irrigate"), st.fixed_dictionaries({"zone": ZONES, "minutes": st.floats(-1, 35)})
    ),
    st.tuples(
        st.just("irrigate"),
        st.fixed_dictionaries({"zone": st.integers(1, 6), "minutes": st.floats(10, 30)}),
    ),
    st.tuples(st.just("close_valve"), st.fixed_dictionaries({"zone": ZONES})),
    st.tuples(
        st.just("send_message"), st.fixed_dictionaries({"text": st.just("?"), "zone": ZONES})
    ),
    st.tuples(st.just("check_again"), st.fixed_dictionaries({"hours": st.floats(0, 2)})),
    st.tuples(st.sampled_from([*TOOL_NAMES, "flood"]), st.just({})),
)
RUN_CASES = st.fixed_dictionaries(
    {
        "rounds": st.lists(st.lists(CALLS, max_size=8), min_size=3, max_size=12),
        "scenario": st.sampled_from(["baseline", "leaking-valve", "clogged-line", "water-quota"]),
        "seed": st.integers(0, 1000),
        "rounds__every_hours": st.sampled_from([0.25, 7, 24]),
        "review__hold_over_minutes": st.sampled_from([20, 1000]),
    }
)


def execute_rounds(rounds, before_call=lambda run: None, **settings):
    run = start_run(days=4, **settings)
    results_by_round = []
    for round_calls in rounds:
        if run.round:
            results_by_round.append([])
            for name, arguments in round_calls:
                before_call(run)
                results_by_round[-1].append(run.call_tool(name, arguments))
            run.end_round()
            run.start_next_round()
    return run, run_to_end(run), results_by_round


@given(RUN_CASES)
def test_run_any_calls_conserves_water_and_bounds_moisture(case):
    run, _, _ = execute_rounds(**case)
    ledger = run.get_result().ledger
    inflow_mm = ledger.start_mm + ledger.irrigation_mm.cumsum(axis=0)
    accounted_mm = ledger.storage_mm + (ledger.uptake_mm + ledger.drainage_mm).cumsum(axis=0)
    assert accounted_mm == pytest.approx(inflow_mm, rel=1e-9)
    moisture_pct = 100 * ledger.storage_mm / [60, 60, 200, 200, 200, 200]
    assert (moisture_pct >= np.array([10, 10, 18, 18, 18, 18]) - 1e-9).all()
    assert (moisture_pct <= np.array([69, 69, 45, 45, 45, 45]) + 1e-9).all()
    assert min(ledger.uptake_mm.min(), ledger.drainage_mm.min(), ledger.unmet_mm.min()) >= 0


@given(RUN_CASES)
def test_run_refused_calls_removed_gives_same_trace_and_storage(case):
    run, _, results_by_round = execute_rounds(**case)
    accepted = [
        [(c.name, c.arguments) for c in results if c.status != "refused"]
        for results in results_by_round
    ]
    filtered_run, _, _ = execute_rounds(**case | {"rounds": accepted})
    assert filtered_run.trace == [e for e in run.trace if getattr(e, "status", "") != "refused"]
    assert np.array_equal(
        filtered_run.get_result().ledger.storage_mm, run.get_result().ledger.storage_mm
    )


@given(RUN_CASES)
def test_run_extra_reads_gives_same_results(case):
    def call_read_tools(run):
        for name in ("read_moisture", "get_forecast", "read_valves"):
            run.call_tool(name, {})

    (_, expected, expected_calls), (_, actual, actual_calls) = (
        execute_rounds(**case),
        execute_rounds(before_call=call_read_tools, **case),
    )
    assert expected_calls == actual_calls
    assert expected | {"tool_calls": 0} == actual | {"tool_calls": 0}


@given(RUN_CASES)
def test_run_repeated_or_replayed_gives_same_metrics(case):
    run, metrics, _ = execute_rounds(**case)
    assert execute_rounds(**case)[1] == metrics
    replayed_run = Run(run.scenario, case["seed"], tools=TOOL_NAMES)
    apply_events(replayed_run, from_json_lines(to_json_lines(run.trace).splitlines()))
    assert run_to_end(replayed_run) == metrics
    assert to_json_lines(replayed_run.trace) == to_json_lines(run.trace)
