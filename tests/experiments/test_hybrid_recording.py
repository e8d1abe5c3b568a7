"""`hybrid` on the leaderboard: entered by `--model`, and by a bundled recording."""

import json

import record
from ghnorth.experiments.bench import build_benchmark
from ghnorth.inputs import suites
from ghnorth.results.storage import bundled_recordings
from ghnorth.specs.request import ExperimentRequest
from support.mock_servers import mock_ollama
from support.runs import read_csv_rows, run_cli, write_file

SUITE = 'seeds = "0-0"\nextra_seeds = "1-1"\ndays = 2\nscenarios = ["baseline", "bed-jobs"]'


def read_scores(directory):
    rows = read_csv_rows(f"{directory}/leaderboard.csv")
    return [(row["score"], row["turns"]) for row in rows if "hybrid" in row["controller"]]


def reply_with_first_job(body):
    job = body["format"].get("properties", {}).get("job")
    return json.dumps({"job": job["enum"][0], "status": "new"} if job else {"answer": "Done."})


def test_bench_model_enters_hybrid_and_its_recording_enters_default_board(monkeypatch, tmp_path):
    suite_files = {"quick": write_file("quick.toml", SUITE)}
    monkeypatch.setattr(suites, "list_suite_files", lambda: suite_files)
    monkeypatch.setattr(bundled_recordings, "RECORDINGS_DIRECTORY", tmp_path)
    monkeypatch.setattr("ghnorth.experiments.bench.BENCHMARK_SCRIPTS", ("cron",))
    bundled_recordings.load_bundled_recordings.cache_clear()
    try:
        with mock_ollama(reply_with_first_job):
            output = run_cli("bench", "--model", "mock", "--out", "real").out
        assert "agent (mock) will run 13 rounds" in output
        assert "hybrid (mock) will run 26 rounds" in output

        record.main(["bench-hybrid-granite", "real", "--model", "mock"])
        bundled_recordings.load_bundled_recordings.cache_clear()
        assert run_cli("bench", "--out", "replayed").code == 0
        assert read_scores("replayed") == read_scores("real") != []
        assert run_cli("verify", "replayed").code == 0
        experiment = build_benchmark(ExperimentRequest.from_options(command="bench"))
        assert [spec.kind for spec in experiment.controllers] == ["cron", "hybrid"]
    finally:
        bundled_recordings.load_bundled_recordings.cache_clear()
