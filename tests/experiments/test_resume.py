"""Resuming never loses a finished run or repeats a model request."""

import errno
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from unittest.mock import patch

import pytest
from filelock import FileLock

import ghnorth
from ghnorth.experiments.execution import pools, scheduler
from ghnorth.results.storage.directory import ResultsWriter
from support.mock_servers import HANG, RawResponse, irrigate_zone_three, mock_ollama, mock_openai
from support.runs import read_csv_rows, run_cli, write_file

SWEEP_ARGUMENTS = ["sweep", "-c", "threshold", "--days", "60", "--seeds", "1500", "--out", "r"]
irrigation_responder = irrigate_zone_three(5)


def read_journal_lines(directory="r"):
    path = Path(directory, "journal.jsonl")
    return path.read_bytes().splitlines(keepends=True) if path.exists() else []


def wait_until(condition):
    for _ in range(2400):
        if condition():
            return
        time.sleep(0.025)
    pytest.fail("condition was still false after 60 s.")


def start_cli_process(*arguments):
    # A background pytest process ignores SIGINT, and child processes would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    return subprocess.Popen([sys.executable, "-m", "ghnorth", *arguments], stderr=subprocess.PIPE)


def test_compare_more_seeds_and_controllers_executes_only_new_runs():
    ghnorth.compare(["cron"], seeds=2, days=2, out="r")
    first = read_journal_lines()
    ghnorth.compare(["cron", "none"], seeds=3, days=2, out="r")
    assert read_journal_lines()[:2] == first
    assert len(read_journal_lines()) == len(read_csv_rows("r/metrics.csv")) == 6
    assert len(ghnorth.compare(["none"], seeds=1, days=2, out="r").metrics) == 1
    assert len(read_journal_lines()) == len(read_csv_rows("r/metrics.csv")) == 6


def test_default_directory_changed_experiment_differs_except_for_more_seeds():
    def get_default_directory(controller="agent:prompt=p.txt", prompt="Water well.", **options):
        write_file("p.txt", prompt)
        return ghnorth.compare([controller], **{"days": 1, "seeds": 1} | options).folder

    assert get_default_directory() == get_default_directory(seeds=2)
    directories = [
        get_default_directory(),
        get_default_directory(prompt="Water less."),
        get_default_directory(days=2),
        get_default_directory(seeds="5-6"),
    ]
    assert len(set(directories)) == 4


@pytest.mark.parametrize(
    ("change", "expected"),
    [({"days": 3}, "days was 2, now 3"), ({"controllers": ["cron:label=a,minutes=9"]}, "label=")],
)
def test_compare_conflicting_experiment_raises_and_keeps_files(change, expected):
    first = {"controllers": ["cron:label=a"], "seeds": 1, "days": 2, "out": "r"}
    ghnorth.compare(**first)
    original_files = {path: path.read_bytes() for path in Path("r").rglob("*.*")}
    with pytest.raises(ghnorth.InputError, match=expected):
        ghnorth.compare(**first | change)
    assert {path: path.read_bytes() for path in Path("r").rglob("*.*")} == original_files


def test_run_foreign_or_locked_directory_raises():
    write_file("thesis/report.md", "Mine.")
    with pytest.raises(ghnorth.InputError, match="other files"):
        ghnorth.run("none", out="thesis")
    assert [path.name for path in Path("thesis").iterdir()] == ["report.md"]
    Path("r").mkdir()
    with FileLock("r/.lock"), pytest.raises(ghnorth.InputError, match="Another ghnorth"):
        ghnorth.run("none", out="r")


@pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")
@pytest.mark.parametrize("signal_name", ["SIGKILL", "SIGINT"])
def test_sweep_after_signal_resumes_with_all_finished_runs(signal_name):
    with start_cli_process(*SWEEP_ARGUMENTS, "--jobs", "2") as process:
        wait_until(lambda: len(read_journal_lines()) > 100)
        process.send_signal(getattr(signal, signal_name))
        assert b"Traceback" not in process.communicate()[1]
    complete_lines = [line for line in read_journal_lines() if line.endswith(b"\n")]
    assert 100 <= len(complete_lines) < 1500
    with Path("r/journal.jsonl").open("ab") as file:
        file.write(b'{"key":["torn')
    ghnorth.sweep(["threshold"], days=60, seeds=1500, out="r", jobs=1)
    assert read_journal_lines()[: len(complete_lines)] == complete_lines
    assert len(read_journal_lines()) == 1500
    assert [int(row["seed"]) for row in read_csv_rows("r/metrics.csv")] == list(range(1500))


def test_compare_full_disk_exits_1_and_resumes():
    write_runs = ResultsWriter.write_runs

    def write_until_full(self, runs):
        if len(self.records) == 2:
            raise OSError(errno.ENOSPC, "No space left on device")
        write_runs(self, runs)

    arguments = ["compare", "-c", "cron", "--seeds", 4, "--days", 1, "--out", "r"]
    with patch.object(ResultsWriter, "write_runs", write_until_full):
        result = run_cli(*arguments)
    assert (result.code, "No space left" in result.err, len(read_journal_lines())) == (1, True, 2)
    assert (run_cli(*arguments).code, len(read_journal_lines())) == (0, 4)


def test_compare_server_error_fails_run_and_resumes_without_repeated_requests():
    requests = []

    def fail_fourth_request(request):
        requests.append(request)
        return (
            RawResponse(401, {"error": "gone"})
            if len(requests) == 4
            else irrigation_responder(request)
        )

    arguments = [
        "compare",
        "-c",
        "agent",
        "--model",
        "mock",
        "--days",
        3,
        "--seeds",
        2,
        "--out",
        "r",
    ]
    with mock_ollama(fail_fourth_request):
        first = run_cli(*arguments)
        assert (first.code, "1 failed run" in first.out) == (1, True)
        assert [(r["status"], r["turns"]) for r in read_csv_rows("r/metrics.csv")] == [
            ("error", ""),
            ("ok", "6"),
        ]
        assert {row["seeds"] for row in read_csv_rows("r/summary.csv")} == {"1"}
        assert run_cli(*arguments).code == 0
    assert len(requests) == 2 * 6 + 1
    assert [row["turns"] for row in read_csv_rows("r/metrics.csv")] == ["6", "6"]
    assert not list(Path("r/replies").iterdir())

    replayed = run_cli("replay", "r", "--seed", 0)  # the server has stopped
    assert (replayed.code, replayed.out.count("irrigate(zone=3, minutes=5)  Zone 3")) == (0, 3)
    assert "identical" in replayed.out


def test_run_killed_process_resumes_from_last_logged_turn():
    requests, request_pending = [], threading.Event()

    def hang_on_fourth_request(request):
        requests.append(request)
        if len(requests) == 4:
            request_pending.set()
            return HANG
        return irrigation_responder(request)

    with mock_ollama(hang_on_fourth_request):
        with start_cli_process("run", "--model", "mock", "--days", "3", "--out", "r") as process:
            wait_until(request_pending.is_set)
            process.kill()
        assert ghnorth.run(model="mock", days=3, out="r").metrics.turns[0] == 6
    assert len(requests) == 6 + 1


def test_compare_repeats_use_distinct_sampling_seeds_and_keep_seed_count():
    with mock_ollama(irrigation_responder) as server:
        results = ghnorth.compare(
            ["agent:temperature=1", "cron"], model="mock", days=1, seeds=2, repeats=3, model_jobs=3
        )
    assert len(server.requests) == 2 * 3 * 2
    assert len({request["options"]["seed"] for request in server.requests}) == 6
    assert len(results.metrics) == 6 + 2
    assert set(results.summary.seeds) == set(results.differences.seeds) == {2}
    assert "pass^3" in set(results.summary.metric)


def test_compare_api_key_in_reply_is_redacted_from_files_and_output():
    key = "sk-not-a-real-key-123456"
    with mock_openai([f"My key is {key}", RawResponse(401, {"error": {"message": key}})], key=key):
        result = run_cli(
            "compare", "--model", "openai/mock", "--days", 1, "--seeds", 2, "--out", "r"
        )
    assert result.code == 1
    stored_bytes = b"".join(path.read_bytes() for path in Path("r").rglob("*") if path.is_file())
    assert b"My key is" in stored_bytes
    assert key not in result.out + result.err + stored_bytes.decode(errors="replace")


def test_run_api_key_in_custom_code_error_is_redacted(monkeypatch):
    def raise_key_error(greenhouse):
        raise ValueError(f"Incorrect key: {os.environ['OPENAI_API_KEY']}")

    monkeypatch.setenv("OPENAI_API_KEY", "sk-not-a-real-key-123456")
    with pytest.raises(ghnorth.RunFailed, match=r"Incorrect key: \[secret\]$"):
        ghnorth.run(raise_key_error)


@pytest.fixture
def eager_pool(monkeypatch):
    monkeypatch.setattr(scheduler, "POOL_THRESHOLD_S", -1)
    monkeypatch.setattr(scheduler, "MIN_TIMING_SAMPLE_S", 0)


def test_sweep_custom_code_on_pool_in_reverse_order_matches_serial_metrics(eager_pool):
    write_file("dose.py", "MINUTES = 4")
    write_file(
        "mine.py",
        "import dose\nrounds = []\n\ndef rising(greenhouse):\n"
        "    rounds.append(1)\n    greenhouse.irrigate(3, dose.MINUTES + len(rounds))\n",
    )
    zone = 2
    controllers = ["mine.py:rising", lambda greenhouse: greenhouse.irrigate(zone, 1), "agent"]
    serial = ghnorth.sweep(controllers, seeds=6, days=2, jobs=1, out="a").metrics
    parallel = ghnorth.sweep(controllers[::-1], seeds=6, days=2, jobs=2, out="b").metrics
    sort_columns = ["controller", "seed"]
    assert serial.sort_values(sort_columns).to_csv(index=False) == parallel.sort_values(
        sort_columns
    ).to_csv(index=False)
    assert serial.water_l[:6].tolist() == pytest.approx([(5 + 6) * 11.25] * 6)


def test_sweep_worker_crash_records_error_and_continues(eager_pool):
    write_file("crash.py", "import os\n\ndef crash(greenhouse):\n    os.kill(os.getpid(), 9)\n")
    metrics = ghnorth.sweep(["cron", "crash.py:crash", "none"], seeds=1, days=1, jobs=2).metrics
    assert metrics.status.tolist() == ["ok", "error", "ok"]
    assert "killed" in metrics.error[1]


@pytest.mark.smoke
def test_sweep_dask_worker_killed_matches_serial_metrics():
    from distributed import LocalCluster

    write_file("mine.py", "def steady(greenhouse):\n    greenhouse.irrigate(4, 9)\n")
    options = {
        "controllers": ["balance", str(Path("mine.py").absolute()) + ":steady"],
        "seeds": 150,
    }
    expected = ghnorth.sweep(**options, jobs=1, out="alone").metrics
    write_runs, record_counts_at_kill = ResultsWriter.write_runs, []
    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None, silence_logs=50
    )

    def write_then_kill_worker(self, runs):
        write_runs(self, runs)
        if len(self.records) > 10 and not record_counts_at_kill:
            import psutil

            record_counts_at_kill.append(len(self.records))
            psutil.Process(cluster.workers[0].pid).kill()
            Path("mine.py").unlink()

    with cluster, patch.object(ResultsWriter, "write_runs", write_then_kill_worker):
        actual = ghnorth.sweep(
            **options, scheduler=cluster.scheduler_address, out="cluster"
        ).metrics
    assert record_counts_at_kill[0] < 300
    assert actual.equals(expected)


@pytest.mark.parametrize(("worker_count", "expected"), [(0, "no worker"), (1, "has no ghnorth")])
def test_sweep_unusable_dask_cluster_exits_2(worker_count, expected, monkeypatch):
    from distributed import LocalCluster

    monkeypatch.setattr(pools, "CLUSTER_TIMEOUT_S", 2)
    with LocalCluster(
        n_workers=worker_count,
        host="127.0.0.1",
        dashboard_address=None,
        silence_logs=50,
        preload="import sys; sys.modules['ghnorth'] = None",
    ) as cluster:
        result = run_cli("sweep", "-c", "cron", "--scheduler", cluster.scheduler_address)
    assert (result.code, expected in result.err) == (2, True)
