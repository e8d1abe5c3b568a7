"""Adding late submissions to a gradebook preserves the user's edits."""

import csv
import json
import shutil
from pathlib import Path

import pytest

from ghnorth.results.storage.outputs import MANIFEST_FILE
from support.runs import read_csv_rows, write_file

ASSIGNMENT_TOML = 'days = 2\nseeds = 2\n[controllers.timer]\nkind = "cron"\nfree = "minutes"\n'
CSV_PATH = Path("gradebook/gradebook.csv")


@pytest.fixture
def verify_submission(create_submission, run_cli, monkeypatch):
    """A function that verifies `class/NAME/results`, where cron irrigates for `minutes`."""
    monkeypatch.setattr("ghnorth.reports.report.write_report", lambda *_: None)  # it is slow
    write_file("lab.toml", ASSIGNMENT_TOML)

    def run_verify(name, minutes):
        shutil.rmtree(directory := f"class/{name}/results", ignore_errors=True)
        shutil.copytree(create_submission(f"cron:minutes={minutes}"), directory)
        return run_cli("verify", directory, "--assignment", "lab.toml")

    return run_verify


def add_manual_marks(delimiter=",", encoding="utf-8"):
    with CSV_PATH.open(encoding="utf-8", newline="") as file:
        header, row = csv.reader(file)
    row[header.index("result")] = "excused"
    table = [["Class of June"], ["mark", *header], ["=7+1", *row, "très bien"], ["0", "absent"]]
    with CSV_PATH.open("w", encoding=encoding, newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows(table)
    return table


@pytest.mark.parametrize(("delimiter", "encoding"), [(",", "utf-8"), (";", "utf-8-sig")])
def test_verify_late_submission_appends_row_and_preserves_cells(
    verify_submission, delimiter, encoding
):
    verify_submission("ann", 10)
    title, header, ann, absent = add_manual_marks(delimiter, encoding)
    assert verify_submission("bob", 12)[0] == 0
    with CSV_PATH.open(encoding=encoding, newline="") as file:
        *existing_rows, bob = csv.reader(file, delimiter=delimiter)
    assert existing_rows == [title, [*header, ""], ann, absent]
    assert bob[:3] == ["", "bob/results", "passed"]
    assert Path("gradebook/overview.html").read_text(encoding="utf-8").count("<tbody") == 2


def test_verify_resubmission_updates_row_and_backs_up_csv(verify_submission):
    verify_submission("ann", 10)
    add_manual_marks()
    before = CSV_PATH.read_bytes()
    verify_submission("ann", 12)
    _, _, ann, _ = CSV_PATH.read_text(encoding="utf-8").splitlines()
    assert ann.startswith("=7+1,results,excused,1,2,cron:minutes=12,")
    assert ann.endswith("très bien")
    assert Path("gradebook/earlier/gradebook-1.csv").read_bytes() == before


def test_verify_late_duplicate_flags_both_rows(verify_submission):
    verify_submission("ann", 10)
    verify_submission("bob", 10)
    assert [row["same_as"] for row in read_csv_rows(CSV_PATH)] == [
        "bob/results (all results)",
        "results (all results)",
    ]


@pytest.mark.parametrize(
    ("modify_files", "expected_message"),
    [
        (
            lambda: write_file("lab.toml", f"{ASSIGNMENT_TOML}at_least.score = 99"),
            "another assignment",
        ),
        (lambda: add_manual_marks(encoding="cp1252"), "UTF-8"),
        (lambda: write_file(CSV_PATH, "name,mark\nann,7\n"), "no column 'submission'"),
        (lambda: write_file("gradebook/entries.json", "["), "is corrupt"),
    ],
)
def test_verify_incompatible_gradebook_fails_without_changes(
    verify_submission, modify_files, expected_message
):
    verify_submission("ann", 10)
    modify_files()
    before = CSV_PATH.read_bytes()
    exit_code, output = verify_submission("bob", 12)
    assert (exit_code, CSV_PATH.read_bytes()) == (2, before)
    assert expected_message in output


def test_verify_format_2_gradebook_requires_whole_class_and_keeps_old_scores(
    verify_submission, run_cli
):
    verify_submission("ann", 10)
    [entry] = json.loads(Path("gradebook/entries.json").read_bytes())
    score = read_csv_rows(CSV_PATH)[0]["timer.score"]
    del entry["score_version"]
    entry["marks"]["values"]["timer.score"] = 574.0
    old_entries = write_file("gradebook/entries.json", json.dumps([entry])).read_bytes()
    old_csv = CSV_PATH.read_bytes().replace(score.encode(), b"574.0")
    CSV_PATH.write_bytes(old_csv)

    exit_code, output = verify_submission("bob", 12)
    assert (exit_code, "pass marks" in output, CSV_PATH.read_bytes()) == (2, True, old_csv)
    submissions = ["class/ann/results", "class/bob/results"]
    assert run_cli("verify", *submissions, "--assignment", "lab.toml")[0] == 0
    assert read_csv_rows(CSV_PATH)[0]["timer.score"] == score
    assert {p.read_bytes() for p in Path("gradebook/earlier").iterdir()} == {old_csv, old_entries}


def test_verify_csv_cannot_be_replaced_next_run_updates_marks(verify_submission, monkeypatch):
    verify_submission("ann", 10)
    before, replace = CSV_PATH.read_bytes(), Path.replace

    def replace_except_csv(source, target):
        if target == CSV_PATH:  # as on Windows while Excel has the file open
            raise PermissionError(13, "Access is denied")
        return replace(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", replace_except_csv)
        exit_code, output = verify_submission("ann", 12)
    assert (exit_code, CSV_PATH.read_bytes()) == (2, before)
    assert "close it" in output
    verify_submission("ann", 12)
    assert read_csv_rows(CSV_PATH)[0]["timer.controller"] == "cron:minutes=12"
    assert [path.read_bytes() for path in Path("gradebook/earlier").iterdir()] == [before]


def test_verify_directory_with_user_overview_is_refused(verify_submission):
    overview = write_file("gradebook/overview.html", "mine")
    assert (verify_submission("ann", 10)[0], overview.read_bytes()) == (2, b"mine")


def test_verify_gradebook_without_manifest_joins_and_backs_up_overview(verify_submission):
    verify_submission("ann", 10)
    Path("gradebook", MANIFEST_FILE).unlink()
    before = Path("gradebook/overview.html").read_bytes()
    assert (verify_submission("bob", 12)[0], len(read_csv_rows(CSV_PATH))) == (0, 2)
    assert Path("gradebook/backups/overview-1.html").read_bytes() == before
