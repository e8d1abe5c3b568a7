import json
import shlex
import shutil
from pathlib import Path

from ghnorth.grading.batch import name_submissions, validate_submissions
from ghnorth.grading.gradebook.entry import GradebookEntry
from ghnorth.grading.gradebook.store import Gradebook
from ghnorth.grading.starter import STARTER_DIRECTORY
from ghnorth.grading.validation import SubmissionJob
from support.browser import PHONE_VIEWPORT, open_in_browser
from support.forgery import replace_in_file
from support.runs import read_csv_rows, write_file

ASSIGNMENT_TOML = 'days = 2\nseeds = 2\n[controllers.mine]\nkind = "agent"\nat_least.water_l = 1\n'


def read_gradebook(directory="gradebook"):
    return {row["submission"]: row for row in read_csv_rows(Path(directory, "gradebook.csv"))}


def write_gradebook(entry, output_directory):
    gradebook = Gradebook(output_directory, [Path(entry.name)], None, private=False)
    gradebook.add_entries([entry])


def test_verify_mixed_submissions_writes_all_rows_and_only_verified_reports(
    create_submission, run_cli
):
    valid_results = create_submission("agent:model=mock")
    for name in ("good", "edited", "garbled"):
        shutil.copytree(valid_results, f"class/{name}")
    shutil.make_archive("class/copy", "zip", valid_results)
    shutil.copytree(create_submission("agent:model=mock", replies=["No."]), "class/idle")
    replace_in_file(Path("class/edited"), "journal.jsonl", '"turns":4', '"turns":2')
    Path("class/garbled/experiment.json").write_bytes(b"[" * 100_000)
    Path("class/essay.pdf").write_bytes(b"%PDF")
    Path("lab.toml").write_text(ASSIGNMENT_TOML, encoding="utf-8")

    exit_code, _ = run_cli(
        "verify", *Path("class").iterdir(), "--assignment", "lab.toml", "--jobs", 2
    )
    rows = read_gradebook()
    assert exit_code == 1
    assert {name: row["result"] for name, row in rows.items()} == {
        "good": "provisional",
        "copy.zip": "provisional",
        "idle": "below the mark",
        "edited": "differs",
        "garbled": "unreadable",
        "essay.pdf": "unreadable",
    }
    assert rows["good"]["same_as"] == "copy.zip (all results, model runs)"
    assert rows["good"]["mine.water_l"] == "225.0"  # twice ten minutes at 0.45 mm/min on 25 m2
    report = Path("gradebook", rows["good"]["report"]).read_text(encoding="utf-8")
    assert "<h1>GH-North: good, as submitted" in report
    assert not rows["idle"]["same_as"]
    assert not rows["edited"]["report"]
    assert not rows["edited"]["mine.turns"]
    assert str(Path.cwd()) not in str(rows)
    page = Path("gradebook/overview.html").read_text(encoding="utf-8")
    assert page.count('missed">✗') == 1
    assert all(f"<dt>{row['result']}</dt>" in page for row in rows.values())


def test_validate_submissions_timeout_affects_only_that_entry(submission_copy, valid_submission):
    experiment = json.loads((submission_copy / "experiment.json").read_bytes())
    empty_batch = {"request": {"seeds": "0-1999999"}, "controllers": []}
    experiment["batches"] += [empty_batch] * 5000
    (submission_copy / "experiment.json").write_text(json.dumps(experiment), encoding="utf-8")
    [entry] = validate_submissions([SubmissionJob(submission_copy, "slow")], 1, 0.5)
    assert "--time-limit" in entry.problems[0]
    [entry] = validate_submissions([SubmissionJob(valid_submission, "valid")], 1, 600)
    assert entry.passed


def test_verify_duplicates_are_flagged_but_identical_replies_are_not(create_submission, run_cli):
    starter, source = (
        f"{STARTER_DIRECTORY / 'controller.py'}:my_script",
        "def f(g):\n    g.irrigate(1, 7)\n",
    )
    write_file("a.py", source)
    write_file("b.py", f'"""All my own work."""\n\n{source}  # seven\n')
    directories = {
        "honest-1": create_submission(starter, "agent:model=mock"),
        "honest-2": create_submission(starter, "agent:model=mock"),
        "no-model": create_submission("threshold:below=31", "agent"),
        "author": create_submission("a.py:f"),
        "borrower": create_submission("b.py:f:label=mine", "cron"),
    }
    for name, directory in (directories | {"copy": directories["no-model"]}).items():
        shutil.copytree(directory, f"class/{name}")
    output = run_cli("verify", *Path("class").iterdir(), "--jobs", 1)[1]
    assert sorted(line for line in output.splitlines() if "the same as" in line) == [
        "author: the same as borrower (code)",
        "borrower: the same as author (code)",
        "copy: the same as no-model (all results)",
        "no-model: the same as copy (all results)",
    ]


def test_name_submissions_same_basename_returns_unique_names():
    names = name_submissions([Path("class/a/results"), Path("class/b/results")], {})
    assert list(names.values()) == ["a/results", "b/results"]
    assert [*name_submissions([Path("a")], {Path("class/a").absolute(): "a"}).values()] == ["a (2)"]


def test_gradebook_formula_and_markup_are_escaped(tmp_path):
    entry = GradebookEntry("=1+1", "differs", ["@SUM(A1)\r<script>alert(1)</script>\x1b[2J"])
    write_gradebook(entry, tmp_path)
    assert read_gradebook(tmp_path)["'=1+1"]["problems"].startswith("'@SUM")
    page = (tmp_path / "overview.html").read_text(encoding="utf-8")
    assert "<script" not in page
    assert "\x1b" not in page


def test_overview_phone_viewport_has_no_overflow_or_external_requests(tmp_path):
    write_gradebook(GradebookEntry("name" * 30, "differs", ["problem" * 70] * 5), tmp_path)
    with open_in_browser((tmp_path / "overview.html").as_uri(), PHONE_VIEWPORT) as browser:
        assert (browser.errors, len(browser.requests), browser.has_horizontal_overflow) == (
            [],
            1,
            False,
        )


def test_verify_output_in_submission_or_nonempty_directory_is_rejected(submission_copy, run_cli):
    assert run_cli("verify", submission_copy, "--out", submission_copy / "marks")[0] == 2
    assert run_cli("verify", submission_copy, "--out", submission_copy.parent)[0] == 2


def test_verify_starter_submission_passes_practice_assignment(run_cli):
    assert run_cli("init")[0] == 0
    lines = Path("README.md").read_text(encoding="utf-8").splitlines()
    commands = [line for line in lines if line.startswith("ghnorth ") and "hand-in" in line]
    assert [run_cli(*shlex.split(line)[1:])[0] for line in commands] == [0, 0]
    assert read_gradebook()["hand-in"]["result"] == "provisional"  # no submitted code was run


def test_init_existing_files_are_not_overwritten(run_cli):
    run_cli("init", "lab")
    Path("lab/prompt.txt").write_text("Mine.", encoding="utf-8")
    Path("lab/write-up.md").unlink()
    assert run_cli("init", "lab")[0] == 0
    assert Path("lab/prompt.txt").read_text(encoding="utf-8") == "Mine."
    assert Path("lab/write-up.md").is_file()
