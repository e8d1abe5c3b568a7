"""`ghnorth grade`, and the example assignment."""

import re
import shutil
from pathlib import Path

import pytest

import ghnorth
from ghnorth.experiments.verification.verify import verify_directory
from ghnorth.grading.assignment import read_assignment
from ghnorth.grading.starter import STARTER_DIRECTORY
from ghnorth.results.results import Results
from support.mock_servers import MockReply, RawResponse, irrigate_zone_three, mock_ollama
from support.runs import ROOT, read_csv_rows, run_groups, write_file

EXAMPLE_ASSIGNMENT = ROOT / "examples/assignment.toml"
STUDENTS_DIRECTORY = Path(__file__).parent / "students"
SOLUTION = f"{STUDENTS_DIRECTORY}/solution.py:irrigate_by_demand"
MY_SCRIPT, MY_AGENT = (
    f"{STARTER_DIRECTORY}/controller.py:{name}" for name in ("my_script", "my_agent")
)
TOML_HEADER = "days = 2\nseeds = 2\n"
SCRIPT_SLOT = '[controllers.script]\nkind = "own"\n'
LOOP_SLOT = 'models = "mock"\n[controllers.loop]\nkind = "own-loop"\n'


def read_grades():
    return {row["submission"]: row for row in read_csv_rows("grades/gradebook.csv")}


def irrigate_all_zones(body):
    """Return mock replies that irrigate each zone by its demand, which reaches the pass mark."""
    reply_count = sum(message["role"] == "assistant" for message in body["messages"])
    if not reply_count:
        return MockReply(calls=[("get_forecast", {})])
    if reply_count > 1:
        return "Done."
    demands = re.findall(r"Zone (\d) uses ([\d.]+) minutes", body["messages"][-1]["content"])
    return MockReply(
        calls=[("irrigate", {"zone": zone, "minutes": minutes}) for zone, minutes in demands]
    )


def test_grade_example_assignment_passes_only_reference_solution(run_cli):
    submissions = {
        "good": [SOLUTION, MY_AGENT],
        "starter": [MY_SCRIPT, "agent"],
        "reads-state": [f"{STUDENTS_DIRECTORY}/cheats.py:read_true_moisture", "agent"],
        "ignores-model": [SOLUTION, f"{STUDENTS_DIRECTORY}/cheats.py:ignore_model_reply"],
        "variants": [*(f"{MY_SCRIPT}:below={below}" for below in (31, 33, 35)), SOLUTION, "agent"],
    }
    with mock_ollama(irrigate_all_zones, models=["granite3.3:2b"]):
        for name, controllers in submissions.items():
            options = {"days": 7, "seeds": 10, "model": "granite3.3:2b", "jobs": 1}
            ghnorth.compare(["cron", *controllers], "heatwave", out=f"class/{name}", **options)
        arguments = [
            *Path("class").iterdir(),
            "--assignment",
            EXAMPLE_ASSIGNMENT,
            "--seeds",
            "7301-7310",
        ]
        exit_code, output = run_cli("grade", *arguments, "--jobs", 1)
    assert exit_code == 1
    assert "not a security sandbox" in output
    actual = {name: (row["result"], row["problems"]) for name, row in read_grades().items()}
    for name, result, expected_message in [
        ("good", "passed", ""),
        ("starter", "below the mark", "script: score is"),
        ("reads-state", "code failed", "no attribute 'world'"),
        ("ignores-model", "below the mark", "its model proposed 0 of its"),
        ("variants", "not as assigned", "4 controllers match"),
    ]:
        assert (actual[name][0], expected_message in actual[name][1]) == (result, True), actual[
            name
        ]
    assert read_grades()["good"]["agent.proposed_pct"] == "100.0"
    directory = Path("grades", read_grades()["good"]["report"]).parent
    assert verify_directory(directory).outcome == "verified"
    assert Results.from_directory(directory).groups[0].seeds == list(range(7301, 7311))


@pytest.mark.parametrize("seeds", ["0-9", "7301-7310"])
def test_example_assignment_starter_with_one_changed_value_misses_pass_mark(seeds):
    example, source = (
        read_assignment(EXAMPLE_ASSIGNMENT),
        (STARTER_DIRECTORY / "controller.py").read_text("utf-8"),
    )
    selectors = [f"{MY_SCRIPT}:below={below}" for below in (30, 32, 34, 36, 38, 42, 50, 100)]
    for minutes in (13, 16, 19, 22, 25, 30):
        file = write_file(f"m{minutes}.py", source.replace("minutes=10", f"minutes={minutes}"))
        selectors.append(f"{file}:my_script")
    groups = run_groups(
        ["cron", SOLUTION, *selectors], example.scenario.name, seeds, days=example.file.days
    )
    cron, solution, *variants = groups
    best_score = max(group.estimate_mean("score").mean for group in variants)
    assert best_score < example.file.controllers["script"].at_least["score"]
    assert (
        solution.estimate_mean("score").mean > example.file.controllers["script"].at_least["score"]
    )
    # The example's days and seeds are sufficient to detect the difference.
    assert solution.estimate_difference(cron, "score").low > 1


def test_grade_late_submission_reuses_seeds_and_finished_runs(create_submission, run_cli):
    write_file("lab.toml", TOML_HEADER + LOOP_SLOT)
    for name in ("ann", "bob"):
        shutil.copytree(create_submission(MY_AGENT, model="mock"), name)
    with mock_ollama([RawResponse(400, {"error": "out of order"})]):
        assert run_cli("grade", "ann", "--assignment", "lab.toml")[0] == 1
    assert (read_grades()["ann"]["result"], read_grades()["ann"]["passed"]) == ("not played", "")
    with mock_ollama(irrigate_zone_three(10)) as server:
        assert run_cli("grade", "ann", "--assignment", "lab.toml")[0] == 0
        assert run_cli("grade", "ann", "bob", "--assignment", "lab.toml", "--jobs", 1)[0] == 0
    with mock_ollama(models=[]):
        assert "not played" in run_cli("grade", "ann", "--assignment", "lab.toml")[1]
    assert [row["result"] for row in read_grades().values()] == ["passed", "passed"]
    assert len(server.requests) == 2 * 2 * 2 * 2  # students, seeds, days and turns
    ann, bob = (Path("grades", row["report"]).parent for row in read_grades().values())
    assert (
        Results.from_directory(ann).groups[0].seeds
        == Results.from_directory(bob).groups[0].seeds
        != [0, 1]
    )


def test_grade_private_wordings_appear_in_notes(create_submission, run_cli):
    write_file("mine.py", "def mine(greenhouse):\n    return ' '.join(greenhouse.notes)\n")
    note = '[notes.chat]\nkind = "remark"\nday = 1\nlead_days = 0\n'
    write_file("talk.toml", note)
    write_file("lab.toml", f'scenario = "talk.toml"\n{TOML_HEADER}{SCRIPT_SLOT}')
    write_file("secret.toml", '[remark]\nnotes = ["The cat has had kittens."]\n')
    arguments = [
        "grade",
        create_submission("mine.py:mine", scenario="talk.toml"),
        "--assignment",
        "lab.toml",
    ]
    exit_code, output = run_cli(*arguments)
    assert (exit_code, "--wordings" in output) == (2, True)
    assert run_cli(*arguments, "--wordings", "secret.toml")[0] == 0
    trace = next(Path("grades/reports").glob("*/traces/*")).read_text(encoding="utf-8")
    assert '{"ending":"answered","text":"The cat has had kittens."' in trace


@pytest.mark.parametrize(
    ("text", "options", "expected_message"),
    [
        (SCRIPT_SLOT, ["--seeds", "10"], "not private"),
        (SCRIPT_SLOT, ["--wordings", "open"], "no notes"),
        (SCRIPT_SLOT, ["nowhere"], "no such directory"),
        ('[controllers.a]\nkind = "agent"', [], "list the allowed `models`"),
        (f'set.review.reviewer = "person"\n{SCRIPT_SLOT}', [], "person"),
    ],
)
def test_grade_invalid_input_fails_before_writing(
    valid_submission, run_cli, text, options, expected_message
):
    write_file("lab.toml", TOML_HEADER + text)
    exit_code, output = run_cli("grade", valid_submission, "--assignment", "lab.toml", *options)
    assert (exit_code, expected_message in output, Path("grades").exists()) == (2, True, False)
