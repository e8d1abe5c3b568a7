import csv
import json
import shutil
from dataclasses import replace

import pytest

import ghnorth
from ghnorth.experiments.verification.verify import verify_directory
from ghnorth.models.interface import ModelInfo
from ghnorth.results.results import Results
from ghnorth.results.storage.tables import write_tables
from ghnorth.trace import Call, FaultInjected, Turn, UsageReported
from support.forgery import (
    build_reply_editor,
    forge_results,
    halve_irrigation,
    read_controller_settings,
    replace_in_file,
)


def assert_outcome(directory, outcome, *fragments):
    verification = verify_directory(directory)
    assert verification.outcome == outcome
    assert any(
        all(fragment in message for fragment in fragments)
        for message in verification.error_messages
    ), verification.error_messages


def rewrite_journal(directory, edit_records):
    path = directory / "journal.jsonl"
    records = [json.loads(line) for line in path.read_bytes().splitlines()]
    path.write_text(
        "".join(f"{json.dumps(record)}\n" for record in edit_records(records)), encoding="utf-8"
    )
    write_tables(Results.from_directory(directory), directory)


def test_verify_valid_directory_passes_unmodified_with_caveats(submission_copy, run_cli):
    def read_contents():
        return {path: path.is_file() and path.read_bytes() for path in submission_copy.rglob("*")}

    before = read_contents()
    exit_code, output = run_cli("verify", submission_copy)
    assert exit_code == 0
    assert "who or what wrote a model's replies" in output
    assert "script: its recorded calls were replayed" in output
    assert read_contents() == before


def test_verify_unmodified_forged_copy_passes(valid_submission, tmp_path):
    assert (
        verify_directory(forge_results(valid_submission, tmp_path / "copy", "real")).outcome
        == "verified"
    )


def test_verify_reviews_mistakes_and_fallbacks_pass(create_submission):
    faulty_agent = "agent:mistake_rate=0.7,fallback=cron"
    directory = create_submission(
        "pipeline", "team", faulty_agent, "oracle", set={"review.hold_over_minutes": 5}
    )
    assert verify_directory(directory).error_messages == []


def test_verify_custom_code_with_invalid_calls_passes_without_execution(
    create_submission, tmp_path
):
    marker = tmp_path / "ran"

    def make_invalid_calls(greenhouse):
        marker.touch()
        greenhouse.irrigate(1, float("nan"))
        greenhouse.irrigate((1, 2), object())
        greenhouse.declare_turns(2)

    directory = create_submission(make_invalid_calls)
    marker.unlink()
    assert verify_directory(directory).error_messages == []
    assert not marker.exists()


def test_verify_sweep_without_traces_detects_edits(tmp_path):
    vary = {"threshold.below": [28, 34]}
    directory = ghnorth.sweep(["threshold"], vary=vary, days=2, seeds=2, out=tmp_path / "s").folder
    assert verify_directory(directory).outcome == "verified"
    replace_in_file(directory, "journal.jsonl", '"rounds":2', '"rounds":3')
    assert_outcome(directory, "differs", "threshold", "seed 0", "rounds is 3")
    replace_in_file(directory, "experiment.json", '"threshold.below": 28', '"threshold.below": 20')
    assert_outcome(directory, "differs", "varied", "ran with 28")


def test_verify_stored_weather_passes_and_edit_is_detected(create_submission, tmp_path):
    file = tmp_path / "weather.csv"
    days = "".join(f"2025-06-{day:02},12,22,18\n" for day in range(1, 15))
    file.write_text(f"date,tmin_c,tmax_c,radiation_mj_m2\n{days}", encoding="utf-8")
    directory = create_submission("cron", weather=file)
    file.unlink()
    assert verify_directory(directory).outcome == "verified"
    replace_in_file(directory, "inputs/weather-*.csv", "T12:00,", "T12:00,1")
    assert_outcome(directory, "unreadable", "not the weather that the runs were made with")


@pytest.mark.parametrize(
    ("pattern", "old", "new", "outcome", "fragments"),
    [
        ("metrics.csv", ",1080.0,", ",1000.0,", "tables differ", ["cron", "seed 0", "water_l"]),
        ("metrics.csv", ",1080.0,", ",nan,", "tables differ", ["water_l"]),
        ("metrics.csv", "\n", "\n\nbaseline,mine,0\n", "tables differ", ["row 2"]),
        ("days.csv", ",4.5,", ",4.0,", "tables differ", ["cron", "zone 1", "irrigation_mm"]),
        ("summary.csv", ",1080.0,", ",1.0,", "tables differ", ["water_l", "mean"]),
        ("differences.csv", "cannot tell", "better", "tables differ", ["verdict"]),
        ("journal.jsonl", ":1080.0", ":1080.001", "differs", ["cron", "seed 0", "water_l"]),
        ("journal.jsonl", '"turns":4', '"turns":3', "differs", ["seed 0", "turns is 3"]),
        ("journal.jsonl", '"tokens_in":400', '"tokens_in":4', "differs", ["tokens_in is 4"]),
        ("journal.jsonl", '"status"', "", "unreadable", ["line 1"]),
        ("series/cron*", "[[4.5", "[[4.0", "differs", ["cron", "irrigation_mm[0][0]"]),
        ("traces/cron*", ":10.0", ":9.0", "differs", ["cron", "seed 0", "arguments.minutes"]),
        ("traces/script*", '"round":2', '"round":3', "differs", ["script", "round is 3"]),
        ("traces/loop*", ":10.0", ":9.0", "differs", ["loop", "seed 0"]),
        ("traces/real*", '"zone":3', '"zone":4', "differs", ["real", "zone"]),
        ("traces/real*", "You water", "You flood", "differs", ["real", "no recorded answer"]),
        ("traces/agent*", "dealt with", "perfect", "differs", ["agent", "reply.content"]),
        ("traces/agent*", "{", "[", "differs", ["agent", "damaged"]),
        ("inputs/agent*/prompt.txt", "water", "flood", "differs", ["prompt.txt"]),
        ("inputs/script*/*.py", "30", "35", "differs", ["controller.py"]),
        ("experiment.json", "You water", "You flood", "differs", ["agent", "prompt"]),
        ("experiment.json", '"max_turns": 12', '"max_turns": 6', "differs", ["agent", "settings"]),
        ("experiment.json", '"label": "cron"', '"label": "mine"', "differs", ["mine", "label"]),
        ("experiment.json", '"by_hand": false', '"by_hand": true', "differs", ["cron"]),
        ("experiment.json", '{\n    "days": 2', '{"days": 3', "differs", ["scenario's settings"]),
        ("experiment.json", '{\n    "days": 2', '{"days": 99999', "unreadable", ["days"]),
        ("experiment.json", '"seeds": "0-1"', '"seeds": "0-0"', "differs", ["seeds"]),
        ("experiment.json", '"physics": ', '"physics": 9', "other physics", ["physics version"]),
        ("experiment.json", 'streams": "', 'streams": "0', "other physics", ["random stream"]),
        ("experiment.json", '"format": ', '"format": 9', "unreadable", ["Upgrade"]),
    ],
)
def test_verify_edited_file_reports_difference(
    submission_copy, pattern, old, new, outcome, fragments
):
    replace_in_file(submission_copy, pattern, old, new)
    assert_outcome(submission_copy, outcome, *fragments)


@pytest.mark.parametrize("pattern", ["traces/real*", "series/cron*", "days.csv", "inputs/*/*.py"])
def test_verify_missing_file_returns_incomplete(submission_copy, pattern):
    (path := next(submission_copy.glob(pattern))).unlink()
    assert_outcome(submission_copy, "incomplete", f"{path.name} is missing")


def delete_first_run(directory):
    path = directory / "journal.jsonl"
    path.write_bytes(path.read_bytes().partition(b"\n")[2])


def delete_cron_traces(directory):
    for path in directory.glob("traces/cron*"):
        path.unlink()


@pytest.mark.parametrize("delete_data", [delete_first_run, delete_cron_traces])
@pytest.mark.parametrize(
    ("pattern", "old", "new", "outcome", "fragments"),
    [
        ("metrics.csv", ",225.0,", ",200.0,", "tables differ", "water_l is 200"),
        ("journal.jsonl", ":1080.0", ":1000.0", "differs", "water_l is 1000"),
    ],
)
def test_verify_edit_and_missing_data_reports_both(
    submission_copy, delete_data, pattern, old, new, outcome, fragments
):
    delete_data(submission_copy)
    assert verify_directory(submission_copy).outcome == "incomplete"
    replace_in_file(submission_copy, pattern, old, new)
    assert_outcome(submission_copy, outcome, fragments)
    assert_outcome(submission_copy, outcome, "missing")


def test_verify_deleted_run_returns_incomplete(submission_copy):
    rewrite_journal(submission_copy, lambda records: records[1:])
    assert_outcome(submission_copy, "incomplete", "cron, seed 0", "missing")


def test_verify_error_status_returns_incomplete(submission_copy):
    rewrite_journal(submission_copy, lambda records: [*records, records[0] | {"status": "error"}])
    assert_outcome(submission_copy, "incomplete", "cron, seed 0", "status is error")


def test_verify_removed_seed_reports_unplanned_traces(submission_copy):
    replace_in_file(submission_copy, "experiment.json", "0-1", "0-0")
    rewrite_journal(
        submission_copy, lambda records: [record for record in records if record["key"][2] == 0]
    )
    assert_outcome(submission_copy, "differs", "seed1", "does not plan")


def test_verify_untraced_run_passes_only_for_built_in_script(submission_copy):
    rewrite_journal(
        submission_copy, lambda records: [record | {"traced": False} for record in records]
    )
    assert_outcome(submission_copy, "differs", "real", "traced is false")
    assert not any(
        "cron" in message for message in verify_directory(submission_copy).error_messages
    )


def test_verify_billions_of_planned_runs_returns_incomplete(submission_copy):
    replace_in_file(submission_copy, "experiment.json", "0-1", "0-999999")
    replace_in_file(submission_copy, "experiment.json", '"repeats": 1', '"repeats": 1000')
    assert verify_directory(submission_copy).outcome == "incomplete"


def mark_calls_as_fallback(events):
    return [replace(event, by="fallback") if isinstance(event, Call) else event for event in events]


def remove_first_turn(events):
    events.remove(next(event for event in events if isinstance(event, Turn)))
    return events


def build_event_inserter(event):
    return lambda events: [events[0], event, *events[1:]]


@pytest.mark.parametrize(
    ("label", "edit_trace", "fragments"),
    [
        ("cron", halve_irrigation, "arguments.minutes"),
        ("agent", halve_irrigation, "arguments.minutes"),
        ("real", halve_irrigation, "arguments.minutes"),
        ("agent", build_reply_editor(tokens_in=1), "reply.tokens_in"),
        ("loop", build_reply_editor(tokens_in=-5), "tokens are negative"),
        ("loop", remove_first_turn, "a turn that is missing"),
        ("script", mark_calls_as_fallback, "no fallback acted"),
        (
            "script",
            build_event_inserter(FaultInjected("leak", 3, 1.0)),
            "only valid in an interactive run",
        ),
        ("loop", build_event_inserter(UsageReported(-3)), "negative"),
    ],
)
def test_verify_consistent_forged_trace_returns_differs(
    valid_submission, tmp_path, label, edit_trace, fragments
):
    forged = forge_results(valid_submission, tmp_path / "forged", label, edit_trace)
    assert_outcome(forged, "differs", label, "seed 0", fragments)


def test_verify_forged_review_returns_differs(create_submission):
    directory = create_submission(
        lambda greenhouse: greenhouse.irrigate(1, 20), set={"review.hold_over_minutes": 5}
    )
    review = '{"held":1,"decision":"approve","minutes":null,"event":"review"}\n'
    replace_in_file(directory, "traces/*", '{"ending"', review + '{"ending"')
    assert_outcome(directory, "differs", "a person's review")


def test_verify_built_in_with_forged_code_uses_returns_differs(valid_submission, tmp_path):
    forged = forge_results(
        valid_submission, tmp_path / "f", "cron", halve_irrigation, code_uses=["controller"]
    )
    assert_outcome(forged, "differs", "cron", "code_uses")


def test_verify_model_differing_from_settings_returns_differs(valid_submission, tmp_path):
    forged = forge_results(
        valid_submission, tmp_path / "f", "agent", model=ModelInfo("qwen2.5:3b", "", True)
    )
    assert_outcome(forged, "differs", "its settings specify stand-in")


def test_verify_forged_settings_with_valid_digests_returns_differs(valid_submission, tmp_path):
    settings = read_controller_settings(valid_submission, "real") | {"max_turns": 1}
    assert_outcome(
        forge_results(valid_submission, tmp_path / "f", "real", settings=settings),
        "differs",
        "max_turns",
    )


def test_verify_misleading_label_prints_note(create_submission, run_cli):
    assert "of kind none" in run_cli("verify", create_submission("none:label=cron"))[1]


def test_verify_crlf_line_endings_pass(submission_copy):
    for path in submission_copy.rglob("*.*"):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert verify_directory(submission_copy).outcome == "verified"


def test_verify_resaved_csv_passes_or_reports_hint(submission_copy, run_cli):
    def resave_csv(name, **dialect):
        with (submission_copy / name).open(encoding="utf-8-sig", newline="") as file:
            rows = [
                [f"{float(cell):.15g}" if cell.replace(".", "").isdigit() else cell for cell in row]
                for row in csv.reader(file)
            ]
        with (submission_copy / name).open("w", encoding="utf-8-sig", newline="") as file:
            csv.writer(file, **dialect).writerows(rows)

    resave_csv("metrics.csv")
    assert verify_directory(submission_copy).outcome == "verified"
    resave_csv("metrics.csv", delimiter=";")
    assert_outcome(submission_copy, "tables differ", "spreadsheet", "ghnorth report")
    run_cli("report", submission_copy)
    assert verify_directory(submission_copy).outcome == "verified"


def test_verify_missing_or_ambiguous_results_exits_with_2(run_cli, valid_submission, tmp_path):
    assert run_cli("verify", "nowhere")[0] == 2
    for name in ("a", "b"):
        shutil.copytree(valid_submission, tmp_path / "two" / name)
    exit_code, output = run_cli("verify", "two")
    assert exit_code == 2
    assert "2 results directories" in output
