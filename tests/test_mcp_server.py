import asyncio
import gc
import json
import re
import subprocess
import sys
import threading
from pathlib import Path
from unittest.mock import Mock

import pytest
from mcp import Client, StdioServerParameters

import ghnorth
from ghnorth.environment.tools.actions import STANDARD_TOOLS
from ghnorth.experiments.bench import build_benchmark
from ghnorth.experiments.builder import build_experiment
from ghnorth.experiments.execution.episode_runner import EpisodeRunner, create_run
from ghnorth.mcp_server import McpRunServer
from ghnorth.specs.request import ExperimentRequest
from ghnorth.trace import to_json_lines
from support.mock_servers import MockReply, mock_ollama
from support.runs import read_csv_rows, run_cli

pytestmark = pytest.mark.usefixtures("no_reports")
IRRIGATE = ("irrigate", {"zone": 3, "minutes": 10})
END_ROUND = ("end_round", {})
READ_TASK = ("read_task", {})


def create_server(tools=None, **request):
    return McpRunServer(
        build_experiment(
            ExperimentRequest.from_options(command="mcp", seeds=[0], tools=tools, **request)
        ),
        Path("out"),
    )


def call_tools(run_server, *calls, mode="auto"):
    """Return the text and the `is_error` flag of each response."""

    async def send_calls():
        async with Client(run_server.server, mode=mode) as client:
            return [await client.call_tool(*call) for call in calls]

    return [(response.content[0].text, response.is_error) for response in asyncio.run(send_calls())]


def test_server_stdio_client_completes_run_with_script_metrics(verified_metrics, reference_metrics):
    argv = ["-m", "ghnorth", "mcp", "--days", "4", "--seed", "2", "--out", "out", "--label", "me"]

    async def run_client():
        async with Client(StdioServerParameters(command=sys.executable, args=argv)) as client:

            async def call_tool(name, **arguments):
                return (await client.call_tool(name, arguments)).content[0].text

            names = [tool.name for tool in (await client.list_tools()).tools]
            assert names == [*STANDARD_TOOLS, "read_task", "end_round"]
            task = await call_tool("read_task")
            assert "at most 30 minutes" in task
            while not task.startswith("The run is over"):
                for zone, pct in json.loads(await call_tool("read_moisture")).items():
                    if pct < 30:
                        await call_tool("irrigate", zone=zone, minutes=15)
                task = await call_tool("end_round")

    asyncio.run(run_client())
    row, script = (
        verified_metrics("out")["me"],
        reference_metrics("threshold:below=30,minutes=15", days=4, seed=2),
    )
    for name in ("water_l", "stress_pct", "tool_calls", "rounds"):
        assert float(row[name]) == pytest.approx(script[name])
    assert (row["turns"], row["turns_source"]) == ("", "unknown")
    assert Path("out/report.md").exists()


@pytest.mark.parametrize("mode", ["auto", "legacy"])
@pytest.mark.smoke
def test_server_invalid_calls_are_refused_and_counted(mode, verified_metrics):
    invalid_calls = [
        ("irrigate", {"zone": 9, "minutes": 5}),
        ("irrigate", {"zone": 1, "minutes": 600}),
    ]
    responses = call_tools(
        create_server(days=1),
        *invalid_calls,
        ("flood", {}),
        END_ROUND,
        IRRIGATE,
        END_ROUND,
        mode=mode,
    )
    assert [is_error for _, is_error in responses] == [True, True, True, False, True, True]
    assert "At most 30" in responses[1][0]
    assert "The run is over" in responses[-1][0]
    row = verified_metrics("out")["mcp"]
    assert (row["rejected_calls"], float(row["water_l"])) == ("3", 0)


def create_suite_server(tier=None, suite="quick", seeds=(3,), **request):
    request = ExperimentRequest.from_options(command="mcp", suite=suite, seeds=seeds, **request)
    return McpRunServer(build_benchmark(request), Path("out"), tier)


def test_server_connection_without_calls_creates_no_directory():
    run_server = create_server()
    call_tools(run_server)
    run_server.close()
    assert not Path("out").exists()


def test_server_restart_after_kill_resumes_mid_round(verified_metrics, reference_metrics):
    argv = [sys.executable, "-m", "ghnorth", "mcp", "--days", "3", "--out", "out"]
    client = {"name": "test", "version": "1"}
    initialize_params = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
    calls = [
        ("tools/call", {"name": n, "arguments": a}) for n, a in (IRRIGATE, END_ROUND, IRRIGATE)
    ]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as server:
        for number, (method, params) in enumerate([("initialize", initialize_params), *calls]):
            request = {"jsonrpc": "2.0", "id": number, "method": method, "params": params}
            server.stdin.write(json.dumps(request).encode() + b"\n")
            assert "result" in json.loads(server.stdout.readline())
        server.kill()
    [action_log] = Path("out/replies").iterdir()
    action_log.write_bytes(action_log.read_bytes() + b'{"call": "irri')  # simulate a partial write

    (task, _), *_ = call_tools(create_server(days=3), READ_TASK, END_ROUND, IRRIGATE, END_ROUND)
    assert "Round 2." in task and task.endswith("Zone 3 gets 10 minutes.")
    row, script = (
        verified_metrics("out")["mcp"],
        reference_metrics("cron:zones=3,minutes=10", days=3),
    )
    assert float(row["profit"]) == pytest.approx(script["profit"])
    assert (row["tool_calls"], list(Path("out/replies").iterdir())) == ("3", [])


def test_server_interrupt_during_save_loses_no_actions(verified_metrics, monkeypatch):
    run_server = create_server(days=1)
    call_tools(run_server, IRRIGATE)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(
            "ghnorth.experiments.execution.client_runs.build_run_output",
            Mock(side_effect=KeyboardInterrupt),
        )
        run_server.end_round()
    run_server.close()
    assert call_tools(create_server(days=1), READ_TASK)[0][0].startswith("The run is over")
    assert verified_metrics("out")["mcp"]["tool_calls"] == "1"


def test_server_corrupt_action_log_reports_line_and_keeps_file():
    run_server = create_server()
    call_tools(run_server, IRRIGATE, END_ROUND)
    run_server.close()
    [action_log] = Path("out/replies").iterdir()
    action_log.write_bytes(corrupt_bytes := b"[]\n" + action_log.read_bytes())
    [(text, is_error)] = call_tools(create_server(), END_ROUND)
    assert is_error and "line 1: this line is damaged" in text
    assert action_log.read_bytes() == corrupt_bytes


def test_server_restart_after_finished_run_starts_new_run():
    for calls in ([END_ROUND], [IRRIGATE, END_ROUND]):
        run_server = create_server(days=1)
        call_tools(run_server, *calls)
        run_server.close()
    assert [read_csv_rows(f"{out}/metrics.csv")[0]["tool_calls"] for out in ("out", "out-2")] == [
        "0",
        "1",
    ]


def test_suite_reconnecting_client_reaches_leaderboard_without_leaks(verified_metrics):
    received = []
    waterings = [("irrigate", {"zone": zone, "minutes": 10}) for zone in range(1, 7)]
    readings = [(name, {}) for name in ("read_moisture", "get_forecast", "read_valves")]
    for tier in ("judgement", None):
        for _ in range(10):
            # The client disconnects after every fifth round.
            run_server = create_suite_server(tier, seeds=[3, 4])
            responses = [
                text
                for text, _ in call_tools(
                    run_server, READ_TASK, *[*readings, *waterings, END_ROUND] * 5
                )
            ]
            run_server.close()
            received += [text for text in responses if "The run is over: " not in text]
            for action_log in Path("out/replies").iterdir():
                assert all(
                    json.loads(line).keys() <= {"call", "arguments", "end_round"}
                    for line in action_log.read_bytes().splitlines()
                )
            if "The run is over: " in responses[-1]:
                break
    received = "\n".join(received)
    assert "This is run 2 of 2" in received and "a new one begins" in received
    for hidden in (
        "slow-faults",
        "bed-jobs",
        "true_",
        str(Path.cwd()),
    ):
        assert hidden not in received
    assert not re.search(r"seeds?\W{1,3}\d", received, re.IGNORECASE)  # a job may concern seed
    assert "score: 100, less a point for each 1 %" in responses[-1]

    verified_metrics("out")
    leaderboard = {
        (r["controller"], r["tier"], r["scenario"]): r for r in read_csv_rows("out/leaderboard.csv")
    }
    client_row, cron = leaderboard["mcp", "all", "all"], leaderboard["cron", "all", "all"]
    assert (client_row["score"], client_row["turns"]) == (cron["score"], "")
    assert client_row["score"]
    assert ghnorth.load("out").metrics.shape[0] == 4 * 10


def test_suite_second_client_is_refused_until_lock_is_released():
    first, second = create_suite_server(), create_suite_server(label="other")
    call_tools(first, READ_TASK)
    assert "Another ghnorth is writing" in call_tools(second, READ_TASK)[0][0]
    first.close()
    assert "Round 1." in call_tools(second, READ_TASK)[0][0]


def test_suite_tool_schemas_are_equal_in_all_scenarios():
    experiment = build_benchmark(
        ExperimentRequest.from_options(command="mcp", suite="full", seeds=1)
    )
    external_specs = (
        spec for spec in experiment.iter_runs() if spec.controller.capabilities.is_external
    )
    assert len({json.dumps(create_run(spec).tool_schemas) for spec in external_specs}) == 1


@pytest.mark.parametrize(
    ("argv", "cause"),
    [
        ("heatwave --suite quick", "A suite fixes"),
        ("--suite quick --days 3", "A suite fixes"),
        ("--suite quick --tier judgment", "'judgement'"),
        ("--suite quik", "'quick'"),
        ("--seed 1 --seeds 3", "not both"),
        ("--suite quick --label cron", "twice"),
    ],
)
def test_mcp_command_invalid_options_exit_with_cause(argv, cause):
    cli_result = run_cli("mcp", *argv.split())
    assert cli_result.code == 2 and cause in cli_result.err


def test_server_concurrent_clients_get_separate_directories(verified_metrics):
    first, second = create_server(days=1), create_server(days=1)
    call_tools(first, IRRIGATE)
    call_tools(second, END_ROUND)
    call_tools(first, END_ROUND)
    assert [verified_metrics(name)["mcp"]["tool_calls"] for name in ("out", "out-2")] == ["1", "0"]


def test_server_optional_tool_is_callable():
    responses = call_tools(create_server("+check_again"), ("check_again", {"hours": 3}), END_ROUND)
    assert "09:00" in responses[1][0]


def test_server_unwritable_directory_refuses_first_call():
    run_server = McpRunServer(
        build_experiment(ExperimentRequest.from_options(command="mcp", seeds=[0])),
        Path(__file__, "out"),
    )
    [(text, is_error)] = call_tools(run_server, IRRIGATE)
    assert is_error and "cannot be written" in text


def run_on_both_backends(settings, **conditions):
    labels = [f"agent:backend={backend},{settings}" for backend in ("direct", "mcp")]
    return [ghnorth.run(label, days=2, **conditions).trace() for label in labels]


@pytest.mark.parametrize("settings", ["mistake_rate=0.5", "protocol=json,tools=+calculate"])
@pytest.mark.smoke
def test_mcp_backend_agent_trace_equals_direct_trace(settings):
    direct, through_mcp = run_on_both_backends(settings)
    assert to_json_lines(direct) == to_json_lines(through_mcp)


@pytest.mark.smoke
def test_mcp_backend_invalid_calls_match_direct_refusals():
    calls = [
        ("irrigate", {"zone": "3", "minutes": "10"}),
        ("irrigate", {"zone": None}),
        ("x y", {}),
    ]
    with mock_ollama(lambda body: "Done." if body["messages"][2:] else MockReply(calls=calls)):
        traces = run_on_both_backends("model=mock")
    direct, through_mcp = ([e for e in trace if e.event == "call"] for trace in traces)
    assert direct == through_mcp
    assert [call.status for call in direct[:3]] == ["done", "refused", "refused"]


def test_mcp_backend_inside_running_event_loop_completes(reference_metrics):
    async def run_in_event_loop():
        return reference_metrics("agent:backend=mcp", days=1)

    assert asyncio.run(run_in_event_loop())["water_l"] > 0


def test_mcp_backend_interrupt_propagates_and_stops_thread():
    def raise_interrupt(event):
        if event.event == "call":
            raise KeyboardInterrupt

    initial_threads = set(threading.enumerate())
    runner = EpisodeRunner(
        next(
            build_experiment(
                ExperimentRequest.from_options(controllers=["agent:backend=mcp"])
            ).iter_runs()
        ),
        on_event=raise_interrupt,
    )
    [thread] = set(threading.enumerate()) - initial_threads
    with pytest.raises(KeyboardInterrupt):
        runner.run_to_end()
    del runner
    gc.collect()
    thread.join(60)
    assert not thread.is_alive()


def test_server_reading_returns_json_then_text():
    async def read_moisture():
        async with Client(create_server().server) as client:
            return (await client.call_tool("read_moisture", {"zone": 3})).content

    data, text = (part.text for part in asyncio.run(read_moisture()))
    [(zone, pct)] = json.loads(data).items()
    assert (zone, f"{pct:g}" in text, "{" in text) == ("3", True, False)
