import json
import re
from collections import Counter
from pathlib import Path

import pytest

import ghnorth
from support.mock_servers import MockReply, mock_openai
from support.runs import ROOT, run_cli, write_file


def run_controllers(
    *controllers, scenario="picking", out="runs", command=ghnorth.compare, **options
):
    options = {"seeds": 1, "days": 3, "jobs": 1, **options}
    return command(list(controllers), scenario, out=out, **options)


def export_lines(*options, directory="runs"):
    result = run_cli("export", directory, "--out", "out.jsonl", *options)
    assert result.code == 0, result.err
    return list(map(json.loads, Path("out.jsonl").read_text(encoding="utf-8").splitlines()))


def get_export_error(*options, out="out.jsonl"):
    result = run_cli("export", "runs", "--out", out, *options)
    assert result.code == 2
    return result.err


@pytest.mark.parametrize("protocol", ["native", "json"])
def test_export_model_run_writes_last_request_and_reply(protocol):
    read_reply = (
        MockReply(calls=[("read_moisture", {})]) if protocol == "native" else '{"read_moisture":{}}'
    )
    with mock_openai([read_reply, "", "All is well."] * 2) as server:
        agent = f"agent:protocol={protocol},memory=rounds"
        [profit] = run_controllers(agent, model="openai/mock", days=2).metrics.profit
    lines = export_lines()
    for line, request in zip(lines, server.requests[2::3], strict=True):
        reply = {"role": "assistant", "content": "All is well."}
        assert line["messages"] == [*request["messages"], reply]
        assert line["tools"] == request.get("tools", [])
        assert (line["scenario"], line["seed"], line["profit"]) == ("picking", 0, profit)
    assert [line["round"] for line in lines] == [1, 2]


def test_export_team_writes_one_conversation_per_role():
    run_controllers("team", days=1)
    assert [line["role"] for line in export_lines()] == ["planner", "critic", "executor"]


def test_export_min_score_excludes_lower_runs():
    scores = (
        run_controllers("agent", "monologue", scenario="baseline", seeds=2, days=7)
        .metrics.groupby("controller")
        .score
    )
    assert scores.max().min() < 95 < scores.min().max()
    assert {line["controller"] for line in export_lines("--min-score", 95)} == {"agent (stand-in)"}
    original_bytes = Path("out.jsonl").read_bytes()
    assert "excludes 4 runs that scored under 200" in get_export_error("--min-score", 200)
    assert Path("out.jsonl").read_bytes() == original_bytes


@pytest.mark.parametrize("protocol", ["json", "native"])
def test_export_demonstration_replayed_by_model_matches_prompts_and_profit(protocol):
    options = {"scenario": "hidden-faults", "days": 10}
    teacher = run_controllers("informed", command=ghnorth.sweep, **options).metrics.iloc[0]
    lines = export_lines("-c", "informed", *(["--native"] if protocol == "native" else []))
    messages = [message for line in lines for message in line["messages"]]
    replies = [m for m in messages if m["role"] == "assistant"]
    calls = [[call["function"] for call in reply.get("tool_calls", [])] for reply in replies]
    script = [
        MockReply(
            reply["content"], calls=[(c["name"], json.loads(c["arguments"])) for c in reply_calls]
        )
        for reply, reply_calls in zip(replies, calls, strict=True)
    ]
    with mock_openai(script) as server:
        agent = f"agent:protocol={protocol}"
        student = run_controllers(agent, model="openai/mock", out="pupil", **options).metrics.iloc[
            0
        ]
    assert teacher.call_outs > 0
    assert student.profit == pytest.approx(teacher.profit) == lines[0]["profit"]
    sent = [message["content"] for message in server.requests[-1]["messages"]]
    assert sent == [message["content"] for message in lines[-1]["messages"][:-1]]


def test_export_stuck_sensor_contains_reading_but_not_fault_or_true_moisture():
    fault = {"kind": "stuck_sensor", "zones": 1, "day": 1, "size": 77.7}
    run_controllers("agent", "cron", scenario="baseline", set={"faults.a": fault})
    lines = export_lines("-c", "agent", "-c", "cron")
    assert Counter(line["round"] for line in lines) == {1: 2, 2: 2, 3: 2}
    traces = [path.read_text(encoding="utf-8") for path in Path("runs/traces").glob("*.jsonl")]
    assert traces
    assert all("stuck_sensor" in trace for trace in traces)
    for line in lines:
        text = json.dumps(line)
        assert "stuck" not in text
        assert "true_" not in text
        assert line["round"] == 1 or set(re.findall(r"Zone 1: ([\d.]+)%", text)) == {"77.7"}


@pytest.mark.parametrize(
    "options", [{"seeds": [7119]}, {"set": {"wordings": "held-out"}}], ids=["seed", "wordings"]
)
def test_export_benchmark_run_rejects_demonstration_and_marks_model_lines(options):
    run_controllers("informed", "agent", **options)
    assert "the benchmark's seeds or its held-out wordings" in get_export_error("-c", "informed")
    assert not Path("out.jsonl").exists()
    lines = export_lines("-c", "informed", "-c", "agent")
    assert {(line["model"], line["benchmark"]) for line in lines} == {("stand-in", True)}


def test_export_invalid_input_exits_2_and_overwrites_nothing():
    run_controllers("oracle", "mpc", "cron:schedule=0 9 * * *")
    assert "-c informed" in get_export_error()
    assert "true state" in get_export_error("-c", "oracle")
    assert "round schedule differs" in get_export_error("-c", "cron")
    assert "'mpc'" in get_export_error("-c", "mcp")
    assert ".jsonl" in get_export_error("-c", "mpc", out="out.json")
    for path in (Path("runs/journal.jsonl"), write_file("mine.jsonl", '{"messages": []}\n')):
        original_bytes = path.read_bytes()
        assert "not an earlier export" in get_export_error("-c", "mpc", out=path)
        assert path.read_bytes() == original_bytes


def test_export_format_1_directory_has_no_profit():
    lines = export_lines(directory=ROOT / "tests/formats/1/results")
    assert {(line["profit"], line["messages"][-1]["role"]) for line in lines} == {
        (None, "assistant")
    }
