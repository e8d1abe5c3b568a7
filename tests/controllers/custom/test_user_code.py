"""Custom controllers: stored results follow code changes, and earlier results are archived."""

import os
import random
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import ghnorth
from experiments.test_resume import (
    irrigation_responder,
    read_journal_lines,
    start_cli_process,
    wait_until,
)
from support.mock_servers import mock_ollama
from support.runs import read_csv_rows, run_cli, write_file

FLOW_L_MIN = 4.5  # zone 1: 0.45 mm/min on 10 m2
FILE_READER_SOURCE = """from pathlib import Path

def f(greenhouse):
    greenhouse.irrigate(1, float((Path(__file__).parent / "m.txt").read_text()))
"""
MODEL_LOOP_SOURCE = """import random
import ghnorth
random.seed(1)

def f(greenhouse, model):
    model.ask([ghnorth.user(PROMPT)], greenhouse.tools)
    greenhouse.irrigate(1, MINUTES + random.random())

PROMPT, MINUTES = "Water.", 2
"""
COMPARE_ARGUMENTS = ["compare", "-c", "lab/mine.py:f", "-c", "none", "--days", 1, "--seeds", 2]
posix_only = pytest.mark.skipif(sys.platform == "win32", reason="sends POSIX signals")


def read_irrigation_minutes(directory):
    rows = [
        row for row in read_csv_rows(Path(directory, "metrics.csv")) if row["controller"] != "none"
    ]
    return [round(float(row["water_l"]) / FLOW_L_MIN, 6) for row in rows]


@pytest.mark.parametrize(
    ("file", "text"),
    [("lab/m.txt", "4"), ("lab/mine.py", FILE_READER_SOURCE.replace("1, ", "1, 2 * "))],
)
def test_compare_edited_code_or_data_reruns_and_archives_old_results(file, text):
    write_file("lab/mine.py", FILE_READER_SOURCE)
    write_file("lab/m.txt", "2")
    write_file("m.txt", "29")
    run_cli(*COMPARE_ARGUMENTS)
    write_file(file, text)
    result = run_cli(*COMPARE_ARGUMENTS)
    (directory,) = Path("results").iterdir()
    assert (
        read_irrigation_minutes(directory),
        read_irrigation_minutes(directory / "earlier/1"),
    ) == ([4, 4], [2, 2])
    assert "earlier runs" in result.out
    joined = ghnorth.load(directory / "earlier/1", directory)
    assert sorted(joined.metrics.water_l) == pytest.approx([0, 0, 9, 9, 18, 18])
    shutil.make_archive("hand-in", "zip", ".", "results")
    assert [run_cli("verify", path).code for path in ("hand-in.zip", directory / "earlier/1")] == [
        0,
        0,
    ]


def test_compare_new_seeds_after_edit_archives_old_seeds():
    write_file("lab/mine.py", FILE_READER_SOURCE)
    for seeds, minutes in (("0-1", "2"), ("5-5", "4")):
        write_file("lab/m.txt", minutes)
        ghnorth.compare(["lab/mine.py:f"], days=1, seeds=seeds, out="r")
    assert (read_irrigation_minutes("r"), read_irrigation_minutes("r/earlier/1")) == ([4], [2, 2])


def test_sweep_new_variant_after_edit_archives_old_variants():
    write_file("lab/mine.py", FILE_READER_SOURCE.replace("(greenhouse)", "(greenhouse, unused=0)"))
    for variant, minutes in enumerate("24"):
        write_file("lab/m.txt", minutes)
        ghnorth.sweep(["lab/mine.py:f"], vary={"f.unused": [variant]}, days=1, seeds=1, out="r")
    assert (read_irrigation_minutes("r"), read_irrigation_minutes("r/earlier/1")) == ([4], [2])


@pytest.mark.parametrize("directories", [(None, None), ("before", "after")])
def test_run_changed_notebook_global_preserves_earlier_results(directories):
    namespace = {"__name__": "__main__"}
    exec("MINUTES = 2\ndef f(greenhouse):\n    greenhouse.irrigate(1, MINUTES)\n", namespace)
    before = ghnorth.run(namespace["f"], days=1, out=directories[0])
    namespace["MINUTES"] = 4
    after = ghnorth.run(namespace["f"], days=1, out=directories[1])
    assert [r.days.irrigation_mm.sum() for r in (before, after)] == pytest.approx([0.9, 1.8])
    joined = ghnorth.load(before.folder, after.folder)
    assert joined.metrics.water_l.tolist() == pytest.approx([9, 18])
    assert joined.days[joined.days.zone == 1].irrigation_mm.tolist() == pytest.approx([0.9, 1.8])


def test_run_module_imported_inside_function_is_reloaded(monkeypatch):
    def irrigate_from_module(greenhouse):
        from my_dose import MINUTES

        greenhouse.irrigate(1, MINUTES)

    monkeypatch.syspath_prepend(Path.cwd())
    for minutes in (2, 4.0):
        write_file("my_dose.py", f"MINUTES = {minutes}")
        assert ghnorth.run(irrigate_from_module, days=1).metrics.water_l[0] == pytest.approx(
            minutes * FLOW_L_MIN
        )


def test_sweep_unchanged_code_with_set_and_random_resumes_in_new_process():
    write_file(
        "study.py",
        "import random, sys, ghnorth\n"
        "def f(g):\n    if 'a' in {'a', 'b', 'c', 'd'}:\n"
        "        g.irrigate(1, 1 + random.random())\n"
        "ghnorth.sweep([f], days=1, seeds=int(sys.argv[1]), out='r')\n",
    )
    for seeds in "23":
        environment = os.environ | {"PYTHONHASHSEED": seeds}
        subprocess.run([sys.executable, "study.py", seeds], env=environment, check=True)
    assert len(read_journal_lines()) == len(set(read_irrigation_minutes("r"))) == 3
    assert not Path("r/earlier").exists()


def test_compare_edited_code_sends_only_changed_requests():
    def run_source(source):
        write_file("mine.py", source)
        results = ghnorth.compare(["mine.py:f", "agent"], model="mock", days=2, seeds=1)
        return len(server.requests), int(results.metrics.water_l[0] / FLOW_L_MIN / 2)

    with mock_ollama(irrigation_responder) as server:
        assert run_source(MODEL_LOOP_SOURCE) == run_source(MODEL_LOOP_SOURCE) == (2 + 4, 2)
        assert run_source(MODEL_LOOP_SOURCE.replace(", 2", ", 7")) == (2 + 4, 7)
        assert run_source(MODEL_LOOP_SOURCE.replace("Water.", "Water well.")) == (2 + 4 + 2, 2)


def test_run_custom_model_is_called_again():
    def model(messages, tools):
        return Path("answer.txt").read_text(encoding="utf-8")

    for answer in ("First.", "Second."):
        write_file("answer.txt", answer)
        assert ghnorth.run(model=model, days=1).trace()[-1].text == answer


def test_isolation_concurrent_runs_use_private_random_state():
    write_file("mine.py", MODEL_LOOP_SOURCE)
    expected, state = random.Random(1), random.getstate()
    with mock_ollama(irrigation_responder):
        ghnorth.compare(["mine.py:f"], model="mock", days=5, seeds=4, model_jobs=4, out="r")
    assert read_irrigation_minutes("r") == pytest.approx(
        [sum(2 + expected.random() for _ in range(5))] * 4
    )
    assert random.getstate() == state


@pytest.mark.parametrize(
    ("source", "exit_code", "error_message"),
    [
        ("def f(g):\n    yield", 2, "generator"),
        ("class f:\n    async def __call__(self, g):\n        yield", 2, "generator"),
        ("def h(g):\n    yield\nf = lambda g: h(g)", 1, "generator"),
        ("import os\ndef f(g):\n    os._exit(0)", 1, "line 3: os._exit(0)"),
        ("from os import _exit\n_exit(0)", 2, "line 2: _exit(0)"),
    ],
)
def test_compare_generator_or_os_exit_reports_error(source, exit_code, error_message):
    write_file("lab/mine.py", source)
    result = run_cli(*COMPARE_ARGUMENTS)
    assert (result.code, error_message in result.out + result.err) == (exit_code, True)


INFINITE_LOOP_SOURCE = """import os, pathlib
def f(greenhouse):
    if {condition}:
        pathlib.Path(f"{{os.getpid()}}.pid").touch()
        while True: pass
"""
IS_WORKER_EXPRESSION = "__import__('multiprocessing').current_process().name != 'MainProcess'"


def start_hanging_sweep(condition):
    write_file("mine.py", INFINITE_LOOP_SOURCE.format(condition=condition))
    process = start_cli_process(
        "sweep", "-c", "mine.py:f", "--days", "60", "--seeds", "5000", "--jobs", "2"
    )
    wait_until(lambda: any(Path().glob("*.pid")))
    return process


@posix_only
@pytest.mark.parametrize("condition", ["True", IS_WORKER_EXPRESSION])
def test_sweep_sigint_reports_user_line(condition):
    with start_hanging_sweep(condition) as process:
        process.send_signal(signal.SIGINT)
        assert b"mine.py, line 5: while True: pass" in process.communicate()[1]
    assert process.returncode == 130


@posix_only
def test_sweep_killed_parent_terminates_workers():
    with start_hanging_sweep(IS_WORKER_EXPRESSION) as process:
        process.kill()
        process.communicate(timeout=60)  # blocks until every process has closed the pipe
