import pytest

import ghnorth
from ghnorth.reports.report import write_report
from ghnorth.results.results import Results


@pytest.fixture(scope="session")
def create_results(tmp_path_factory):
    """A factory that runs a comparison or a sweep, and reads its results back from disk."""

    def run_command(controllers, scenario="baseline", command=ghnorth.compare, **options):
        options = {"seeds": 2, "days": 3, "jobs": 1, **options}
        output_directory = tmp_path_factory.mktemp("results")
        return Results.from_directory(
            command(controllers, scenario, out=output_directory, **options).folder
        )

    return run_command


@pytest.fixture(scope="session")
def reported_results(create_results):
    """Results with a fault, lost zones, unfinished rounds and reviews, and a written report."""
    results = create_results(
        ["cron", "none", "agent:max_turns=2,label=hasty", "pipeline:gate=1,label=gated", "oracle"],
        "stuck-sensor",
        days=8,
    )
    write_report(results, results.directories[0])
    return results
