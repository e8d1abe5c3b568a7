"""Every later release loads what a release stored. Never edit the sample directories here."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

import ghnorth
from ghnorth.inputs.scenario_files import load_scenario
from ghnorth.results.storage.migrations import migrate_event
from ghnorth.specs.experiment import FORMAT_VERSION
from ghnorth.trace import WorldEvent, from_json_lines
from support.runs import run_cli

FORMAT_DIRECTORIES = sorted(Path(__file__).parent.glob("[0-9]*"))


def test_format_samples_every_version_has_directory():
    assert [int(path.name) for path in FORMAT_DIRECTORIES] == list(range(1, FORMAT_VERSION + 1))


@pytest.mark.parametrize("stored", FORMAT_DIRECTORIES, ids=lambda path: path.name)
def test_load_stored_format_preserves_metrics_and_traces(stored):
    results = ghnorth.load(stored / "results")
    for name in ("metrics", "days"):
        expected = (
            pd.read_csv(stored / "results" / f"{name}.csv").select_dtypes("number").dropna(axis=1)
        )
        if stored.name == "2":
            expected = expected.rename(columns={"score": "oracle_share_pct"})
        pd.testing.assert_frame_equal(
            getattr(results, name)[expected.columns], expected, check_dtype=False
        )
    line_count = sum(
        len(path.read_bytes().splitlines()) for path in stored.glob("results/traces/*")
    )
    assert sum(len(results.trace(label)) for label in results.metrics.controller) == line_count
    assert "pipeline (stand-in)" in results.report("report").read_text(encoding="utf-8")


@pytest.mark.parametrize("stored", FORMAT_DIRECTORIES, ids=lambda path: path.name)
def test_load_scenario_stored_format_preserves_faults_and_weather(stored):
    loaded = load_scenario(stored / "scenario.toml")
    assert loaded.scenario.faults["valve"].size == (0.5, 1.0)
    assert loaded.weather.radiation_w_m2[0, 12] == 650


def test_replay_other_physics_prints_trace_without_simulation():
    result = run_cli("replay", FORMAT_DIRECTORIES[0] / "results")
    assert (result.code, "Round 1" in result.out, "other physics" in result.out) == (0, True, True)


def test_compare_other_physics_directory_is_refused_unchanged():
    stored = shutil.copytree(FORMAT_DIRECTORIES[0], Path("stored"))
    before = {path: path.read_bytes() for path in stored.rglob("[!.]*.*")}
    with pytest.raises(ghnorth.InputError, match=r"physics version 1.*another --out"):
        ghnorth.compare(["cron"], stored / "scenario.toml", seeds=2, out=stored / "results")
    assert {path: path.read_bytes() for path in stored.rglob("[!.]*.*")} == before
    assert "other physics" in run_cli("verify", stored / "results").out


def test_load_format_1_joined_with_current_keeps_command():
    current = ghnorth.compare(["cron"], FORMAT_DIRECTORIES[0] / "scenario.toml", seeds=1)
    joined = ghnorth.load(FORMAT_DIRECTORIES[0] / "results", current.folder)
    report = joined.report("both").read_text(encoding="utf-8")
    assert len(joined.metrics) == 3 + 1
    assert "-c mine.py:steady --seeds 0-0" in report
    assert "different versions of the physics" in report


@pytest.mark.parametrize(
    ("phrase", "what", "kind"),
    [
        ("leak", "began", "leak"),
        ("stuck_sensor repaired", "repaired", "stuck_sensor"),
        ("supply_cut ended", "ended", "supply_cut"),
        ("note", "note posted", ""),
        ("false alarm", "false alarm", ""),
        ("zone lost", "zone lost", ""),
    ],
)
def test_migrate_event_format_1_phrase_returns_structured_event(phrase, what, kind):
    line = f'{{"minute":60.0,"what":"{phrase}","zone":3,"event":"happened"}}'.encode()
    assert from_json_lines([migrate_event(line)]) == [WorldEvent(60, what, 3, kind)]
