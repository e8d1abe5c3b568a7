"""Stepping through stored runs on the live page."""

import shutil
from pathlib import Path

import pytest

import ghnorth
from ghnorth.errors import InputError
from ghnorth.results.results import Results
from record import build_recording
from support.live_page import PageClient, get_line_leads
from support.mock_servers import irrigate_zone_three, mock_ollama
from support.runs import ROOT, write_file

pytestmark = pytest.mark.usefixtures("no_reports")


def open_stored_run(client, prefix):
    name = next(name for name in client.get("/stored").json() if name.startswith(prefix))
    return client.post_and_wait("/open", stored=name)


def test_open_stored_run_steps_without_model_server():
    with mock_ollama(irrigate_zone_three(7)):
        expected = ghnorth.run("agent", model="mock", days=3, out="results").metrics.iloc[0]
    client = PageClient(stored=["results"])
    assert "agent (mock)" in open_stored_run(client, "results")["stored"]
    state = client.post_and_wait("/step", pace="turn")
    assert (state["turns"], get_line_leads(state, "call")) == (1, ["irrigate(zone=3, minutes=7)"])
    state = client.post_and_wait("/step", pace="round")
    assert (state["turns"], get_line_leads(state, "round")) == (2, ["Round 1"])
    assert "cannot be changed" in client.post_expecting_error("/break", kind="leak", zone=1, size=1)
    state = client.post_and_wait("/step", pace="end")
    assert state["status"] == "finished"
    assert state["scores"][0] == pytest.approx(
        {name: expected[name] for name in state["scores"][0]}
    )


def test_stored_bundled_recording_is_listed_and_replays(monkeypatch):
    with mock_ollama(irrigate_zone_three(7)):
        ghnorth.run("agent", model="mock", days=2, out="real")
    recording = build_recording(Results.from_directory(Path("real")), "It waters one zone.", "mock")
    for module in ("results.storage.bundled_recordings", "web.stored"):
        monkeypatch.setattr(
            f"ghnorth.{module}.load_bundled_recordings", lambda: {"lesson": recording}
        )
    client = PageClient()
    assert list(client.get("/stored").json().values()) == ["It waters one zone."]
    open_stored_run(client, "lesson")
    assert (
        get_line_leads(client.post_and_wait("/step", pace="end"), "call")
        == ["irrigate(zone=3, minutes=7)"] * 2
    )


def test_open_saved_run_reproduces_lines_and_scores():
    client = PageClient(hold_over_minutes=0)
    client.post_and_wait("/step", pace="round")
    client.post_and_wait("/review", held=1, decision="reject")
    client.post_and_wait("/note", text="Keep zone 3 dry.")
    client.post_and_wait("/break", kind="leak", zone=1, size=2)
    client.post_and_wait("/ask", text="How wet is zone 1?")
    live_state = client.post_and_wait("/step", pace="end")
    client.post_and_wait("/save")
    open_stored_run(client, "out")
    replayed_state = client.post_and_wait("/step", pace="end")
    assert replayed_state["lines"] == live_state["lines"]
    assert replayed_state["scores"] == [pytest.approx(scores) for scores in live_state["scores"]]


def test_open_custom_controller_run_does_not_execute_code():
    write_file("mine.py", "def water(greenhouse):\n    open('ran', 'w').close()\n")
    ghnorth.run("mine.py:water", days=2, out="results")
    Path("ran").unlink()
    client = PageClient(stored=["results"])
    open_stored_run(client, "results")
    assert (
        client.post_and_wait("/step", pace="end")["status"] == "finished"
        and not Path("ran").exists()
    )


def test_open_edited_trace_reports_mismatch():
    ghnorth.run("cron", days=2, out="results")
    [trace] = Path("results/traces").iterdir()
    write_file(trace, trace.read_text("utf-8").replace('"minutes":10.0', '"minutes":1.0'))
    client = PageClient(stored=["results"])
    open_stored_run(client, "results")
    assert (
        "round 2 does not start as recorded" in client.post_and_wait("/step", pace="end")["problem"]
    )


def test_create_app_other_physics_version_raises_error_with_hint():
    shutil.copytree(next((ROOT / "tests/formats/1").rglob("experiment.json")).parent, "old")
    with pytest.raises(InputError, match="ghnorth replay"):
        PageClient(stored=["old"])


def test_open_unlisted_directory_is_rejected():
    ghnorth.run("cron", days=1, out="results")
    assert "no stored run" in PageClient().post_expecting_error("/open", stored="results")


def test_open_saved_baseline_reproduces_fault_between_rounds():
    client = PageClient(controller="thermostat")
    client.post_and_wait("/step", pace="round")
    client.post_and_wait("/step", pace="round")
    client.post_and_wait("/break", kind="leak", zone=1, size=2)
    _, baseline_scores = client.post_and_wait("/step", pace="end")["scores"]
    client.post_and_wait("/save")
    open_stored_run(client, "out: baseline, cron")
    assert (
        client.post_and_wait("/step", pace="end")["scores"] == [pytest.approx(baseline_scores)] * 2
    )
