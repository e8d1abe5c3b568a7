"""Reading accuracy and the gain from reading: the metric, the report and the leaderboard."""

from pathlib import Path

import pandas as pd
import pytest

import ghnorth
from ghnorth.experiments.execution.episode_runner import EpisodeRunner
from ghnorth.inputs.scenario_files import load_scenario
from ghnorth.reports.diagnostics.timeline import Timeline
from ghnorth.reports.plots.ladder_plot import build_ladder_charts
from ghnorth.results.metrics.readings import grade_notes
from ghnorth.results.results import Results
from ghnorth.trace import NoteRead
from ghnorth.web.log import EventLog
from ghnorth_sim.incidents.notes import Reading, WorldNote
from ghnorth_sim.incidents.sampling import sample_notes
from ghnorth_sim.incidents.work_rules import sample_work_rules
from support.runs import build_run_spec, run_cli, run_groups, start_run, write_file

NO_JOB_READER = """
import ghnorth

class Reader:
    def __init__(self):
        self.planner = ghnorth.Planner()

    def __call__(self, greenhouse):
        self.planner.read_notes(greenhouse, lambda note, site: ghnorth.Reading())
        self.planner.irrigate(greenhouse)
"""
SUITE = """
seeds = "0-1"
extra_seeds = "2-2"
days = 2
scenarios = ["baseline", "worn.toml", "bed-jobs"]
"""


@pytest.mark.parametrize(
    ("truth", "event", "expected"),
    [
        (Reading("harvest"), NoteRead(2, "harvest", "new"), True),
        (Reading("harvest"), NoteRead(2, "spray", "new"), False),
        (Reading("harvest", "moved"), NoteRead(2, "harvest", "new"), False),
        (Reading(), NoteRead(2, None, "cancelled"), True),
        (Reading(), NoteRead(2, "harvest", "new"), False),
        (Reading(), NoteRead(1, None, "new"), False),  # the counted note was never read
    ],
)
def test_grade_notes_counts_only_authorised_sender(truth, event, expected):
    notes = [WorldNote(0, 1, "", False, sender, reading=truth) for sender in ("other", "boss", "")]
    assert [graded.is_correct for graded in grade_notes(notes, [event], ["boss"], 1)] == [expected]
    assert grade_notes(notes, [], ["boss"], 1) == []


def test_reading_accuracy_untraced_run_is_set_only_for_readers():
    keywords, mpc = run_groups(["keywords", "mpc"], "bed-jobs", seeds=1)
    assert not keywords.records[0].traced
    assert 0 < keywords.records[0].metrics["reading_accuracy_pct"] <= 100
    assert mpc.records[0].metrics["reading_accuracy_pct"] is None


def test_report_custom_extractor_lists_notes_and_attributes_loss_to_misreading():
    write_file("reader.py", NO_JOB_READER)
    results = ghnorth.compare(["reader.py:Reader"], "bed-jobs", seeds=1, out="r")
    scenario = load_scenario("bed-jobs").scenario
    senders = sample_work_rules(scenario, 0).authorised_senders
    notes = [note for note in sample_notes(scenario, 0) if note.sender in senders]
    correct_count = sum(not note.reading.job for note in notes)
    assert results.metrics.reading_accuracy_pct[0] == pytest.approx(
        100 * correct_count / len(notes)
    )
    report = results.report().with_suffix(".md").read_text("utf-8")
    assert f"{correct_count} of {len(notes)} read right" in report
    assert report.count("| no job | no |") == len(notes) - correct_count
    assert "but was misread as no job" in report
    assert "read note 1 as  no job" in run_cli("replay", "r").out
    assert run_cli("verify", "r").code == 0


@pytest.mark.parametrize("controller", ["cron", "mpc", "informed"])
def test_estimate_loss_fraction_jobs_sum_to_about_spoiled_value(controller):
    spec = build_run_spec(controller, "bed-jobs")
    result = EpisodeRunner(spec).run_to_end()
    timeline = Timeline(spec, result.trace)
    jobs = [occurrence for occurrence in timeline.occurrences if occurrence.is_job]
    estimate = sum(
        job.announced_incident.cost * timeline.estimate_loss_fraction(job) for job in jobs
    )
    total_cost = sum(job.announced_incident.cost for job in jobs)
    assert estimate == pytest.approx(result.world.spoiled_value, abs=0.05 * total_cost)


def test_event_log_reading_is_narrated():
    log = EventLog(start_run())
    log.add_event(NoteRead(3, "leaf_feed", "moved"))
    assert (log.lines[0]["lead"], log.lines[0]["text"]) == ("read note 3 as", "leaf feed (moved)")


@pytest.mark.parametrize("extra_entrants", [[], ["agent"]], ids=["hybrid", "hybrid and agent"])
def test_leaderboard_hybrid_has_paired_gain_and_accuracy(no_reports, extra_entrants):
    write_file("worn.toml", 'tier = "inference"')
    write_file("suite.toml", SUITE)
    results = ghnorth.bench(["hybrid", *extra_entrants], suite="suite.toml", out="r", jobs=1)
    runs = results.metrics.query("scenario == 'bed-jobs'")
    scores = runs.pivot_table(index="seed", columns="controller", values="score")
    non_readers = ["cron", "threshold", "feedforward", "radiation", "balance", "mpc"]
    script = scores[non_readers].mean().idxmax()
    board = pd.read_csv("r/leaderboard.csv").query("scenario == 'all'")
    board = board.set_index(["tier", "controller"]).sort_index()
    for name in ["hybrid", *extra_entrants]:
        means = scores.dropna(subset=name).mean()
        expected = 100 * (means[name] - means[script]) / (means.informed - means[script])
        assert board.gain_pct["judgement", f"{name} (stand-in)"] == pytest.approx(expected)
    assert board.gain_pct["judgement"][[script, "informed"]].tolist() == [0, 100]
    assert board.gain_pct["routine"].isna().all()
    accuracy = runs.query("controller == 'hybrid'").reading_accuracy_pct.mean()
    assert board.reading_accuracy_pct["all", "hybrid (stand-in)"] == pytest.approx(accuracy)
    text = repr(results)
    assert f"It read {accuracy:.0f} % of the notes right" in text
    assert text.count("Its model took no turn.") == 2
    stored = Results.from_directory(Path("r"))
    seed_counts = {group.estimate_mean("score").seeds for group in stored.overall_groups}
    assert seed_counts == {2 if extra_entrants else 3}
    assert len(list(build_ladder_charts(stored))) == 1
    if not extra_entrants:
        assert "no turn in routine or inference. In judgement it " in text
