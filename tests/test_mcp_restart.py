import asyncio
from contextlib import closing
from pathlib import Path

import pytest
from mcp import Client

from ghnorth.experiments.bench import build_benchmark
from ghnorth.mcp_server import McpRunServer
from ghnorth.specs.request import ExperimentRequest

pytestmark = pytest.mark.usefixtures("no_reports")


def run_client(label, max_rounds=100):
    """Start a server for one run of a suite, end its rounds, and return the last tool result."""
    request = ExperimentRequest.from_options(command="mcp", suite="quick", seeds=[3], label=label)

    async def end_rounds(server):
        async with Client(server) as client:
            result = await client.call_tool("read_task", {})
            for _ in range(max_rounds):
                if result.content[0].text.startswith("The run is over"):
                    break
                result = await client.call_tool("end_round", {})
            return result.content[0].text, result.is_error

    with closing(McpRunServer(build_benchmark(request), Path("out"), "inference")) as run_server:
        return asyncio.run(end_rounds(run_server.server))


def test_mcp_suite_completed_label_returns_error_without_scores():
    first_text, first_is_error = run_client("a")
    metrics = Path("out/metrics.csv").read_bytes()
    assert not first_is_error and '"score"' in first_text
    assert "before this server started" not in first_text

    text, is_error = run_client("a")
    assert is_error and '"score"' not in text
    assert "nothing was played" in text and "'a'" in text and "--label" in text
    assert Path("out/metrics.csv").read_bytes() == metrics
    assert run_client("b") == (first_text, False)


def test_mcp_suite_resumed_run_is_reported_with_scores():
    run_client("a", max_rounds=2)
    text, is_error = run_client("a")
    assert not is_error and '"score"' in text
    assert "before this server started, under the label 'a': 1 of 1" in text
