import csv
import sys
from pathlib import Path
from tempfile import mkdtemp

import pytest
from hypothesis import HealthCheck, settings

import ghnorth
from ghnorth.cli import main
from support.mock_servers import mock_unreachable_servers

settings.register_profile(
    "seeded",
    derandomize=True,
    max_examples=40,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def no_external_servers():
    """Prevent tests from reaching external model servers or using the developer's API keys."""
    with pytest.MonkeyPatch.context() as patch, mock_unreachable_servers():
        for key in ("OPENAI_API_KEY", "GEMINI_API_KEY", "OLLAMA_API_KEY"):
            patch.delenv(key, raising=False)
        yield


@pytest.fixture(autouse=True)
def in_tmp_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def verified_metrics(monkeypatch):
    """A function that verifies a results directory and returns its metrics rows by controller."""

    def verify_and_read_metrics(directory):
        monkeypatch.setattr(sys, "argv", ["ghnorth", "verify", str(directory)])
        with pytest.raises(SystemExit) as exit_info:
            main()
        assert not exit_info.value.code
        with Path(directory, "metrics.csv").open(encoding="utf-8") as file:
            return {row["controller"]: row for row in csv.DictReader(file)}

    return verify_and_read_metrics


@pytest.fixture
def no_reports(monkeypatch):
    """Disable reports: plots take seconds to render, and are tested separately."""
    for module in ("web.live", "mcp_server", "reports.report"):
        monkeypatch.setattr(f"ghnorth.{module}.write_report", lambda *_: None)


@pytest.fixture
def reference_metrics(tmp_path):
    """A function that returns the metrics of a `ghnorth.run`, as expected values."""

    def compute_metrics(controller, scenario="baseline", **options):
        directory = mkdtemp(dir=tmp_path)
        return ghnorth.run(controller, scenario, out=directory, **options).metrics.iloc[0]

    return compute_metrics
