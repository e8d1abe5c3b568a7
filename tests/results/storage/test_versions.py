"""Stored results remain valid after a metric is added or a script's version is raised."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

import ghnorth
from ghnorth.controllers.scripts.balance import Balance
from ghnorth.experiments.verification.verify import verify_directory
from ghnorth.results.metrics import definitions
from ghnorth.results.storage import tables
from support.mock_servers import irrigate_zone_three, mock_ollama
from support.runs import read_csv_rows, run_cli


@pytest.fixture
def add_metric(monkeypatch):
    def register_metric():
        metric = replace(definitions.METRICS["rounds"], name="new_metric")
        monkeypatch.setattr(definitions, "_DEFINITIONS", (*definitions._DEFINITIONS, metric))
        monkeypatch.setitem(definitions.METRICS, metric.name, metric)
        monkeypatch.setattr(tables, "SUMMARISED_METRICS", [*tables.SUMMARISED_METRICS, metric.name])

    return register_metric


def test_verify_and_report_directory_without_new_metric_succeed(add_metric):
    ghnorth.compare(["cron", "agent"], days=2, seeds=2, out="r")
    add_metric()
    assert verify_directory(Path("r")).error_messages == []
    assert run_cli("report", "r").code == 0
    assert "new_metric" not in read_csv_rows("r/metrics.csv")[0]


def test_sweep_extended_directory_adds_new_metric_without_model_calls(add_metric):
    with mock_ollama(irrigate_zone_three(5)):
        ghnorth.sweep(["cron", "agent"], model="mock", days=2, seeds=1, out="r")
    add_metric()
    ghnorth.sweep(["cron"], days=2, seeds=2, out="r")  # the mock server has stopped
    assert [row["new_metric"] for row in read_csv_rows("r/metrics.csv")] == ["2"] * 3
    assert verify_directory(Path("r")).error_messages == []


@pytest.mark.parametrize("name", ["stress_pct", "fallback_rounds"])
def test_verify_missing_format_1_metric_reports_error(name):
    ghnorth.compare(["cron"], days=2, seeds=2, out="r")
    journal = Path("r/journal.jsonl")
    journal.write_bytes(re.sub(rf'"{name}":[^,]+,'.encode(), b"", journal.read_bytes()))
    assert f"{name} is None" in verify_directory(Path("r")).error_messages[0]


@pytest.mark.parametrize("out", [None, "r"])
def test_compare_new_script_version_archives_only_its_runs(monkeypatch, out):
    def run_comparison():
        return ghnorth.compare(["cron", "balance", "agent"], model="mock", days=2, seeds=1, out=out)

    with mock_ollama(irrigate_zone_three(5)) as server:
        directory = run_comparison().folder
        request_count = len(server.requests)
        monkeypatch.setattr(Balance, "version", Balance.version + 1)
        assert verify_directory(directory).error_messages == []
        assert run_comparison().folder == directory
    assert len(server.requests) == request_count
    assert [row["controller"] for row in read_csv_rows(directory / "earlier/1/metrics.csv")] == [
        "balance"
    ]
    assert len(read_csv_rows(directory / "metrics.csv")) == 3
    assert verify_directory(directory).error_messages == []
