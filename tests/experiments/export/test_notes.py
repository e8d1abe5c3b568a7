import json
from pathlib import Path

import pytest

import ghnorth
from ghnorth.experiments.export import held_out
from ghnorth.inputs.scenario_files import load_scenario
from ghnorth.specs.experiment import ScenarioSpec
from ghnorth_sim.incidents.sampling import sample_notes
from support.mock_servers import mock_openai
from support.runs import run_cli, write_file

pytestmark = pytest.mark.usefixtures("no_reports")


def export_notes(*options):
    return run_cli("export", "runs", "--out", "out.jsonl", "--notes", *options)


def test_export_notes_writes_hybrid_request_and_true_reading_once():
    with mock_openai(lambda _: "Done.") as server:
        ghnorth.compare(["hybrid", "cron"], "bed-jobs", seeds=1, model="openai/mock", out="runs")
    assert export_notes().code == 0
    lines = list(map(json.loads, Path("out.jsonl").read_text("utf-8").splitlines()))
    scenario = load_scenario("bed-jobs").scenario
    notes = sample_notes(scenario, 0)
    assert [(line["note"], line["job"]) for line in lines] == [
        (note.text, note.reading.job or "") for note in notes
    ]
    prompts = [line["messages"][:-1] for line in lines]
    assert server.requests and all(request["messages"] in prompts for request in server.requests)
    assert {bool(note.reading.job) for note in notes} == {True, False}
    for line, note in zip(lines, notes, strict=True):
        reply = json.loads(line["messages"][-1]["content"])
        if note.reading.job:
            assert reply == {"job": note.reading.job, "status": note.reading.change}
        else:
            assert reply["status"] == "unrelated"
    assert "remove -c" in export_notes("-c", "cron").err


def test_export_notes_benchmark_seed_writes_nothing():
    ghnorth.compare(["cron"], "bed-jobs", seeds=[7119], out="runs")
    result = export_notes()
    assert (result.code, "the benchmark's seeds" in result.err) == (2, True)
    assert not Path("out.jsonl").exists()


@pytest.mark.parametrize("key", ["notes", "lookalikes", "moved", "cancelled", "description"])
def test_export_notes_held_out_job_text_writes_nothing(monkeypatch, request, key):
    loaded = load_scenario("bed-jobs")
    text = getattr(loaded.scenario.event_types["harvest"], key)
    table = f"[event_types.renamed]\n{key} = {json.dumps(text)}"
    write_file("built-in/wordings/held-out-jobs.toml", table)
    monkeypatch.setattr(held_out, "BUILT_IN_DIRECTORY", Path("built-in"))
    request.addfinalizer(held_out._load_held_out_texts.cache_clear)
    held_out._load_held_out_texts.cache_clear()
    ghnorth.compare(["cron"], "bed-jobs", seeds=1, out="runs")
    assert (export_notes().code, Path("out.jsonl").exists()) == (2, False)

    write_file("built-in/wordings/open-jobs.toml", table)  # a public text is not held out
    held_out._load_held_out_texts.cache_clear()
    assert not held_out.has_held_out_texts(ScenarioSpec.from_loaded(loaded))
