"""Bundled recordings. Those created here come from a mock server, in a temporary directory."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

import record
from ghnorth.experiments.bench import build_benchmark
from ghnorth.experiments.builder import build_experiment
from ghnorth.experiments.recording_checks import find_unrecorded_run
from ghnorth.models.json_actions import JsonActions
from ghnorth.results.storage import bundled_recordings
from ghnorth.specs.request import ExperimentRequest
from support.mock_servers import (
    DIGEST,
    MockReply,
    RawResponse,
    irrigate_zone_three,
    mock_ollama,
    skip_backoff,
)
from support.runs import read_csv_rows, run_cli, write_file

BUNDLED_RECORDINGS = dict(bundled_recordings.load_bundled_recordings())
RECORDED_MODEL_OPTIONS = ["--model", "recorded/mock"]


def list_default_models(name):
    """Return the models that the command of recording `name` uses by default."""
    is_bench = name.startswith("bench")
    request = ExperimentRequest.from_options(command="bench" if is_bench else "compare")
    return [
        c.model.name
        for c in (build_benchmark if is_bench else build_experiment)(request).controllers
        if c.model
    ]


@pytest.mark.parametrize("name", record.RECIPES)
def test_recording_each_recipe_is_bundled_and_current(name):
    """If this fails, regenerate it: python benchmarks/record.py NAME"""
    recording = BUNDLED_RECORDINGS[name]
    assert find_unrecorded_run(recording.experiment) is None
    assert DIGEST not in recording.model.digest
    if name.startswith(("bench", "compare")):
        assert recording.model.name in list_default_models(name)


def test_recordings_total_size_is_under_2_mb():
    assert (
        0
        < sum(path.stat().st_size for path in bundled_recordings.RECORDINGS_DIRECTORY.iterdir())
        < 2_000_000
    )


@pytest.fixture
def bundle_recording(monkeypatch, tmp_path):
    """Run a command on the mock server, and bundle its replies instead of the real recordings."""
    monkeypatch.setattr(bundled_recordings, "RECORDINGS_DIRECTORY", tmp_path / "bundled")
    bundled_recordings.RECORDINGS_DIRECTORY.mkdir()
    bundled_recordings.load_bundled_recordings.cache_clear()

    def run_and_bundle(name, *command, record_options=()):
        with mock_ollama(irrigate_zone_three(7)):
            assert run_cli(*command, "--model", "mock", "--out", f"real-{name}").code == 0
        record.main([name, f"real-{name}", "--model", "mock", *record_options])
        bundled_recordings.load_bundled_recordings.cache_clear()

    yield run_and_bundle
    bundled_recordings.load_bundled_recordings.cache_clear()


@pytest.fixture
def compare_recording(bundle_recording):
    bundle_recording("compare", "compare", "-c", "agent", "--days", 2, "--seeds", 2)


def test_compare_no_options_uses_recording_seeds_and_days(compare_recording):
    result = run_cli("compare", "--out", "r")
    assert "agent (mock, recorded)" in result.out
    assert "stand-in" not in result.out
    table = read_csv_rows("r/metrics.csv")
    assert {(row["seed"], row["rounds"]) for row in table} == {("0", "2"), ("1", "2")}
    agent_rows = [row for row in table if row["controller"] == "agent"]
    assert agent_rows == [
        row | {"model": "recorded/mock"} for row in read_csv_rows("real-compare/metrics.csv")
    ]
    assert run_cli("verify", "r").code == 0
    assert "--model recorded/mock" in Path("r/report.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    "change",
    [
        ["--seed", 2],
        ["--days", 1],
        ["--days", 3],
        ["--set", "limits.max_minutes=20"],
        ["-c", "agent:temperature=0.5"],
        ["-c", "agent:prompt=mine.txt"],
        ["-c", "single-call"],
        ["heatwave"],
    ],
    ids=str,
)
def test_run_recorded_model_with_changed_inputs_exits_2(compare_recording, change):
    write_file("mine.txt", "Water well.")
    result = run_cli("run", *RECORDED_MODEL_OPTIONS, "--days", 2, *change, "--out", "r")
    assert (result.code, "No recording matches" in result.err) == (2, True)
    assert not Path("r").exists()


def test_compare_options_or_real_model_ignores_recording(compare_recording):
    assert "stand-in" in [c.model and c.model.name for c in build_from_options(seeds=2).controllers]
    with mock_ollama(["Nothing to do."]) as server:
        run_cli("run", "--model", "mock", "--days", 2, "--out", "r")
    assert server.requests
    assert float(read_csv_rows("r/metrics.csv")[0]["water_l"]) == 0


def build_from_options(**options):
    return build_experiment(ExperimentRequest.from_options(**options))


def test_recording_changed_request_is_stale_and_unused(compare_recording, monkeypatch):
    recording = bundled_recordings.load_bundled_recordings()["compare"]
    assert recording.model.name in list_default_models("compare")
    monkeypatch.setattr(JsonActions, "build_request", create_modified_request_builder())
    assert find_unrecorded_run(recording.experiment)
    assert recording.model.name not in list_default_models("compare")
    assert run_cli("replay", "compare").code == 1
    with pytest.raises(SystemExit):
        record.main(["compare", "real-compare", "--model", "mock"])


def create_modified_request_builder():
    original = JsonActions.build_request

    def build_request(*arguments):
        request = original(*arguments)
        return replace(
            request, messages=[*request.messages, {"role": "user", "content": "Please."}]
        )

    return build_request


def test_verify_edited_recorded_reply_exits_1(compare_recording):
    run_cli("run", *RECORDED_MODEL_OPTIONS, "--days", 2, "--out", "r")
    [trace] = Path("r/traces").iterdir()
    events = [json.loads(line) for line in trace.read_text(encoding="utf-8").splitlines()]
    next(event for event in events if event["event"] == "turn")["reply"]["thinking"] = "Hm."
    write_file(trace, "".join(f"{json.dumps(event)}\n" for event in events))
    result = run_cli("verify", "r")
    assert (result.code, "not those of the recording" in result.out) == (1, True)


def test_record_unfinished_directory_writes_nothing(bundle_recording, capsys):
    with mock_ollama([MockReply("Done.")] * 2 + [RawResponse(500)]), skip_backoff():
        run_cli("compare", "-c", "agent", "--model", "mock", "--days", 1, "--out", "r")
    with pytest.raises(SystemExit):
        record.main(["compare", "r", "--model", "mock"])
    assert "seed 1 has not finished" in capsys.readouterr().err
    assert not list(bundled_recordings.RECORDINGS_DIRECTORY.iterdir())


def test_replay_bundled_recording_lists_and_prints_selected_run(bundle_recording):
    assert "No recordings are bundled" in run_cli("replay").out
    bundle_recording(
        "loop", "compare", "-c", "agent", "-c", "single-call", "--days", 1, "--seeds", 1
    )
    default_result = run_cli("replay")
    assert (
        default_result.code,
        "Round 1" in default_result.out,
        "ghnorth replay loop " in default_result.out,
    ) == (0, True, True)
    output = run_cli("replay", "loop", "-c", "single-call").out
    assert output.startswith("Replaying baseline, single-call (mock, recorded)")
    assert "Did you mean 'loop'" in run_cli("replay", "lop").err


def test_bench_recorded_model_is_included_only_with_full_coverage(bundle_recording):
    name, agent_options = "bench-hybrid-granite", ["-c", "agent"]
    bundle_recording(name, "bench", *agent_options, "--seeds", 1, record_options=agent_options)
    assert "agent (mock, recorded)" in run_cli("bench", "--seeds", 1, "--out", "r").out
    assert run_cli("verify", "r").code == 0
    scores = [
        [
            row["score"]
            for row in read_csv_rows(f"{directory}/leaderboard.csv")
            if "mock" in row["controller"]
        ]
        for directory in ("r", f"real-{name}")
    ]
    assert scores[0] == scores[1] != []
    for options in ({"seeds": 2}, {"seeds": 1, "suite": "full"}):
        experiment = build_benchmark(ExperimentRequest.from_options(command="bench", **options))
        assert not any(controller.model for controller in experiment.controllers)
