"""Trace serialisation, and isolation of the trace from a controller's mutations."""

from dataclasses import replace

import pytest

import ghnorth
from ghnorth.controllers.settings import ModelSettings
from ghnorth.environment.run import MAX_CALLS_PER_ROUND
from ghnorth.results.metrics.definitions import compute_metrics
from ghnorth.trace import from_json_lines, to_json_lines
from support.runs import run_cli, run_controller, write_file


@pytest.mark.parametrize(
    ("controller", "scenario"),
    [
        ("agent:mistakes=obey,mistake_rate=1", "misleading-bulletin"),
        ("agent:mistake_rate=0.5,protocol=native", "grower-notes"),
        ("balance", "leaking-valve"),
        ("pipeline:gate=1", "sensor-drift"),
        ("team", "water-quota"),
    ],
)
def test_trace_json_round_trip_preserves_events_and_metrics(controller, scenario):
    metrics, result = run_controller(controller, scenario, days=7)
    stored = from_json_lines(to_json_lines(result.trace).splitlines())
    assert stored == result.trace
    assert compute_metrics(replace(result, trace=stored), ModelSettings.capabilities) == metrics


def test_controller_mutating_results_and_tools_affects_no_trace():
    def mutate_results(greenhouse):
        greenhouse.get_forecast().days[0].demand_mm["tomato"] *= 1.2
        greenhouse.read_valves().zones.clear()
        greenhouse.call("read_moisture", {}).result[3] = 0
        greenhouse.irrigate(3, 5).arguments["minutes"] = 1
        greenhouse.site.zones.clear()
        for tool in greenhouse.tools:
            tool["description"] = "Meddled."
            for entry in tool["parameters"]["properties"].values():
                entry.get("enum", []).clear()
            tool["parameters"]["required"].clear()

    expected_trace = run_controller("agent", days=1)[1].trace
    ghnorth.compare([mutate_results], days=2, seeds=1, out="r")
    assert run_cli("verify", "r").code == 0
    assert run_controller("agent", days=1)[1].trace == expected_trace


def test_controller_polling_loop_fails_with_reason_and_line():
    write_file("mine.py", "def f(g):\n    while g.read_moisture()[3] < 99: g.irrigate(3, 1)\n")
    cli_result = run_cli("compare", "-c", "mine.py:f", "--seeds", 1)
    output = " ".join(cli_result.out.split())
    assert (cli_result.code, "Time stands still" in output, "mine.py, line 2" in output) == (
        1,
        True,
        True,
    )


def test_model_exceeding_call_limit_ends_round_and_verifies():
    def generate_calls(messages, tools):
        return [{"name": "read_moisture", "arguments": {}}] * (MAX_CALLS_PER_ROUND + 1)

    [row] = ghnorth.run(model=generate_calls, days=2, out="r").metrics.itertuples()
    assert (row.rounds_stuck, row.tool_calls) == (2, 2 * MAX_CALLS_PER_ROUND)
    assert run_cli("verify", "r").code == 0
