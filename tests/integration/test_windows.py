"""Windows behaviour, simulated on any platform: encodings, drives and command quoting."""

import ntpath
import shlex
import subprocess
import sys
from pathlib import PureWindowsPath
from types import SimpleNamespace

import pytest

from ghnorth import text
from ghnorth.experiments.execution.episode_runner import EpisodeRunner
from ghnorth.experiments.execution.pools import open_local_pool
from ghnorth.grading import batch
from ghnorth.grading.remote import student_process
from ghnorth.specs.request import ExperimentRequest
from support.runs import ROOT, build_run_spec, write_file

ASCII_LOCALE = {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}


@pytest.fixture
def ascii_locale(monkeypatch):
    """Child processes default to an encoding without an arrow, as they do with cp1252."""
    for name, value in ASCII_LOCALE.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("PYTHONIOENCODING", raising=False)
    monkeypatch.setattr(
        student_process, "INHERITED_ENV_VARS", (*student_process.INHERITED_ENV_VARS, *ASCII_LOCALE)
    )
    child = subprocess.run([sys.executable, "-c", r"print('\u2192')"], capture_output=True)
    assert b"UnicodeEncodeError" in child.stderr


def test_student_process_non_ascii_output_completes_run(ascii_locale):
    source = """def mine(greenhouse):
    print("→")
    with open("log.txt", "w") as log:
        log.write("→")
    return "→"
"""
    write_file("mine.py", source)
    spec = build_run_spec("mine.py:mine", days=1)
    limits = student_process.ResourceLimits(timeout_s=120, memory_mb=2000)
    with student_process.StudentProcess(spec.controller, limits) as process:
        runner = EpisodeRunner(spec, create_controller=process.create_controller)
        assert runner.run_to_end().trace[-1].text == "→"


def test_worker_process_non_ascii_output_is_utf8(ascii_locale, capfd):
    with open_local_pool(1) as pool:
        pool.submit_task(print, ("→",), {"flush": True}).result()
    assert capfd.readouterr().out.strip() == "→"


@pytest.fixture
def windows_paths(monkeypatch):
    monkeypatch.setattr(batch, "os", SimpleNamespace(path=ntpath))
    monkeypatch.setattr(batch, "normalize_path", PureWindowsPath)


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        (r"C:\class\ada", r"..\class\ada"),
        (r"E:\class\ada", r"E:\class\ada"),
        (r"\\server\share\ada", r"\\server\share\ada"),
    ],
)
def test_format_relative_path_any_drive_resolves_to_same_path(windows_paths, path, expected):
    start = PureWindowsPath(r"C:\marks")
    assert batch.format_relative_path(PureWindowsPath(path), start) == expected
    assert ntpath.normpath(start / expected) == path


def test_name_submissions_several_drives_returns_unique_names(windows_paths):
    paths = [r"C:\class\a\results", r"c:\class\b\results", r"E:\late\ada", r"\\server\share\bo"]
    names = batch.name_submissions(paths, {PureWindowsPath(r"F:\ada"): "ada"})
    assert list(names.values()) == ["a/results", "b/results", "ada (2)", "bo"]


@pytest.fixture
def windows_shell(monkeypatch):
    monkeypatch.setattr(text, "sys", SimpleNamespace(platform="win32"))


@pytest.mark.parametrize(
    ("argument", "expected"),
    [
        (r"C:\Zoë\mine.py:f:below=30", r"C:\Zoë\mine.py:f:below=30"),
        (r"C:\My Files\out", r'"C:\My Files\out"'),
        ("C:\\My Files\\", r'"C:\My Files\\"'),
        ("cron:minutes=5,every_hours=6", '"cron:minutes=5,every_hours=6"'),
        ("R&D|x;y", '"R&D|x;y"'),
        ("it's", '"it\'s"'),
        ('a"&b', '"a""&b"'),
        ("$(whoami)`\u201d", '"`$(whoami)```\u201d"'),
        ("", '""'),
    ],
)
def test_format_command_on_windows_uses_double_quotes(windows_shell, argument, expected):
    assert text.format_command(["ghnorth", argument]) == f"ghnorth {expected}"


def test_format_command_on_posix_round_trips(monkeypatch):
    monkeypatch.setattr(text, "sys", SimpleNamespace(platform="linux"))
    arguments = ["ghnorth", "my files", "it's", "$(whoami)", "a\\b", ""]
    assert shlex.split(text.format_command(arguments)) == arguments


def test_request_command_on_windows_uses_double_quotes(windows_shell):
    request = ExperimentRequest.from_options(scenarios=["my house.toml"], controllers=["cron"])
    assert ' "my house.toml" ' in request.to_command()


def test_source_quotes_commands_only_in_format_command():
    sources = {path: path.read_text(encoding="utf-8") for path in (ROOT / "ghnorth").rglob("*.py")}
    posix_quoting = ("shlex.join", "shlex.quote")
    matches = [path for path, source in sources.items() if any(n in source for n in posix_quoting)]
    assert [path.name for path in matches] == ["text.py"]
