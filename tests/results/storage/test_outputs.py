"""No command loses a file that ghnorth did not write, or that was edited since."""

import json
import shutil
import sys
from hashlib import sha256
from pathlib import Path

import pytest

import ghnorth
from ghnorth.results.storage.directory import lock_results_directory
from ghnorth.results.storage.outputs import MANIFEST_FILE, remove_outputs, write_output
from support.runs import ROOT, read_csv_rows, run_cli, write_file

CONTROLLER = """from pathlib import Path

def f(greenhouse):
    greenhouse.irrigate(1, float((Path(__file__).parent / "minutes.txt").read_text()))
"""
LITRES_PER_MINUTE = 4.5  # zone 1: 0.45 mm/min on 10 m2


@pytest.fixture(autouse=True)
def no_charts(monkeypatch):
    """Plots are slow to draw. tests/reports/test_report_files.py covers their files."""
    monkeypatch.setattr("ghnorth.reports.report._build_charts", lambda _: {})


def run_comparison(*controllers, out="r", seeds=1):
    return ghnorth.compare(controllers or ["cron"], days=1, seeds=seeds, jobs=1, out=out)


def read_files(directory):
    paths = filter(Path.is_file, Path(directory).rglob("*"))
    return {path.relative_to(directory).as_posix(): path.read_bytes() for path in paths}


@pytest.mark.parametrize("command", [("report", "r"), ("compare", "-c", "cron", "--days", 1)])
def test_command_user_directory_is_refused_unchanged(command):
    run_comparison("agent")
    assert run_cli("export", "r", "--out", "thesis/data.jsonl").code == 0
    for name in ("report.html", "report.md", "summary.csv", "leaderboard.csv", ".lock"):
        write_file(f"thesis/{name}", "mine")
    before = read_files("thesis")
    result = run_cli(*command, "--out", "thesis")
    assert (result.code, read_files("thesis")) == (2, before)
    assert "already holds other files" in result.err


@pytest.mark.parametrize("output_directory", ["r", "thesis"])
def test_report_edited_files_are_backed_up_and_added_files_stay(output_directory, caplog):
    run_comparison()
    run_cli("report", "r", "--out", output_directory)
    generated = read_files(output_directory)
    for name in ("report.md", "summary.csv", "leaderboard.csv"):
        write_file(f"{output_directory}/{name}", f"my {name}")
    assert run_cli("report", "r", "--out", output_directory).code == 0
    assert read_files(output_directory) == generated | {
        "backups/report-1.md": b"my report.md",
        "backups/summary-1.csv": b"my summary.csv",
        "leaderboard.csv": b"my leaderboard.csv",
    }
    assert "report-1.md" in caplog.text


def test_compare_unmodified_files_are_replaced_without_backup():
    run_comparison().report()
    run_comparison(seeds=2)
    assert len(read_csv_rows("r/metrics.csv")) == 2
    assert not Path("r/backups").exists()


def test_compare_edited_input_copy_is_backed_up():
    run_comparison("agent")
    [prompt] = Path("r").glob("inputs/*/prompt.txt")
    write_file(prompt, "my prompt")
    run_comparison("agent", seeds=2)
    assert read_files("r/backups") == {"prompt-1.txt": b"my prompt"}


def test_report_format_1_directory_keeps_original_verdicts():
    shutil.copytree(ROOT / "tests/formats/1/results", "old")
    original = Path("old/differences.csv").read_bytes()
    for _ in range(2):
        assert run_cli("report", "old").code == 0
    assert b"cannot tell" in original
    assert [path.read_bytes() for path in Path("old/backups").glob("differences*")] == [original]


def test_report_locked_directory_is_refused_unchanged():
    results = run_comparison()
    with lock_results_directory(Path("r")):
        before = read_files("r")
        result = run_cli("report", "r")
        with pytest.raises(ghnorth.InputError, match="Another ghnorth"):
            results.report()
        assert (result.code, read_files("r")) == (2, before)
    assert "Another ghnorth" in result.err


def test_report_missing_source_creates_no_directory():
    assert (run_cli("report", "absent").code, list(Path().iterdir())) == (2, [])


def test_export_appended_lines_are_refused_unchanged():
    run_comparison("agent")
    arguments = ("export", "r", "--out", "data.jsonl")
    assert [run_cli(*arguments).code for _ in range(2)] == [0, 0]
    edited = Path("data.jsonl").read_bytes() * 2
    Path("data.jsonl").write_bytes(edited)
    assert (run_cli(*arguments).code, Path("data.jsonl").read_bytes()) == (2, edited)


def test_write_output_invalid_manifest_backs_up_existing_file():
    write_output(Path("out"), "table.csv", "first")
    write_file(f"out/{MANIFEST_FILE}", "[")
    write_output(Path("out"), "table.csv", "second")
    assert read_files("out/backups") == {"table-1.csv": b"first"}


def test_remove_outputs_manifest_path_outside_directory_is_ignored():
    outside = write_file("mine.png", "mine")
    write_file("out/plots/other.png", "other")
    write_file(
        f"out/{MANIFEST_FILE}", json.dumps({"plots/../../mine.png": sha256(b"mine").hexdigest()})
    )
    remove_outputs(Path("out"), "plots/*")
    assert outside.exists()


@pytest.mark.skipif(sys.platform == "win32", reason="symlinks require privileges")
def test_init_dangling_symlink_is_not_followed():
    Path("controller.py").symlink_to("target.py")
    assert (run_cli("init").code, Path("target.py").exists()) == (0, False)


def test_archive_runs_user_file_in_inputs_stays():
    write_file("mine.py", CONTROLLER)
    write_file("minutes.txt", "2")
    run_comparison("mine.py:f")
    [source_copy] = Path("r").glob("inputs/*/mine.py")
    notes = write_file(source_copy.with_name("notes.txt"), "mine")
    write_file("minutes.txt", "4")
    run_comparison("mine.py:f")
    assert (notes.exists(), source_copy.exists()) == (True, False)


@pytest.mark.parametrize("other_controllers", [[], ["cron"]])
def test_archive_runs_killed_at_any_step_stays_readable_and_resumes(other_controllers, monkeypatch):
    controllers, snapshots = ["mine.py:f", *other_controllers], []
    write_file("mine.py", CONTROLLER)
    write_file("minutes.txt", "2")
    run_comparison(*controllers)
    write_file("minutes.txt", "4")

    def wrap_with_snapshot(operation):
        def call_with_snapshot(*arguments, **options):
            if (files := read_files("r")) not in snapshots:  # the state that a kill would leave
                snapshots.append(files)
            return operation(*arguments, **options)

        return call_with_snapshot

    with monkeypatch.context() as patch:
        for name in ("replace", "rename", "unlink", "mkdir"):
            patch.setattr(Path, name, wrap_with_snapshot(getattr(Path, name)))
        run_comparison(*controllers)

    def read_minutes(directory):
        metrics = ghnorth.load(directory).metrics
        return (metrics[metrics.controller != "cron"].water_l / LITRES_PER_MINUTE).round().tolist()

    assert len(snapshots) > 20
    for index, files in enumerate(snapshots):
        directory = Path(f"killed-{index}")
        for name, content in files.items():
            write_file(directory / name, "").write_bytes(content)
        assert [2] in [read_minutes(path) for path in (directory, *directory.glob("earlier/*"))]
        run_comparison(*controllers, out=directory)
        assert read_minutes(directory) == [4]
        assert [read_minutes(path) for path in directory.glob("earlier/*")] == [[2]]
        for path in (directory, directory / "earlier/1"):
            result = run_cli("verify", path)
            assert result.code == 0, result.out
