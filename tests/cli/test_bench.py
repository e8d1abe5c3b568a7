"""The benchmark and its leaderboard. No test here runs a built-in suite's seeds."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest
from scipy import stats

import ghnorth
from ghnorth.experiments.bench import build_benchmark
from ghnorth.inputs import suites
from ghnorth.specs.request import ExperimentRequest
from support.mock_servers import RawResponse, irrigate_zone_three, mock_ollama, skip_backoff
from support.runs import read_csv_rows, run_cli, write_file

SCRIPTS = {"cron", "threshold", "feedforward", "radiation", "balance", "mpc", "keywords"}
TINY_SUITE = """
version = 1
seeds = "0-2"
days = 2
wordings = "open"
scenarios = ["baseline", "bad-weather.toml", "worn.toml"]
"""


@pytest.fixture
def tiny_suite(monkeypatch):
    """A suite of two days, with two scenarios in one tier and one in another."""
    write_file("bad-weather.toml", 'tier = "routine"\nstart = 2026-03-01')
    write_file("worn.toml", 'tier = "inference"\nstart = 2026-08-01')
    files = {
        "tiny": write_file("tiny.toml", TINY_SUITE),
        "other": write_file("other.toml", TINY_SUITE),
    }
    monkeypatch.setattr(suites, "list_suite_files", lambda: files)


def run_bench(*arguments):
    return run_cli("bench", "--suite", "tiny", *arguments)


def read_overall_rows(directory):
    table = read_csv_rows(f"{directory}/leaderboard.csv")
    return {row["controller"]: row for row in table if row["tier"] == "all"}


@pytest.mark.parametrize("name", suites.list_suite_files())
def test_load_suite_built_in_has_its_tiers_held_out_wordings_and_enough_days(name):
    suite = suites.load_suite(name)
    scenarios = [loaded.scenario for loaded in suite.load_scenarios()]
    expected = {"inference", "judgement"} | ({"routine"} if name == "full" else set())
    assert {scenario.tier for scenario in scenarios} == expected
    assert all(scenario.days >= max(10, scenario.required_days) for scenario in scenarios)
    assert suite.wordings == "held-out"


def test_bench_quick_dry_run_reports_at_most_130_rounds():
    with mock_ollama() as server:
        result = run_cli("bench", "--model", "mock", "--dry-run")
        experiment = build_benchmark(
            ExperimentRequest.from_options(command="bench", models=["mock"])
        )
    round_count = 6 * sum(spec.scenario.days for spec in experiment.scenarios)
    assert round_count <= 130
    assert f"agent (mock) will run {round_count} rounds" in result.out
    assert (server.requests, list(Path().iterdir())) == ([], [])


def test_leaderboard_overall_row_is_mean_of_tiers_with_interval_over_seeds(tiny_suite):
    result = run_bench("-c", "agent", "--out", "r")
    leaderboard = pd.read_csv("r/leaderboard.csv")
    assert (
        ",".join(leaderboard)
        == "controller,tier,scenario,score,low,high,turns,tokens_in,tokens_out,gain_pct,"
        "reading_accuracy_pct,seeds"
    )
    assert set(leaderboard.controller) == SCRIPTS | {"informed", "oracle", "agent (stand-in)"}

    runs = pd.read_csv("r/metrics.csv").query("controller == 'agent'")
    score = runs.pivot_table(index="seed", columns="scenario", values="score")
    by_seed = ((score["baseline"] + score["bad-weather"]) / 2 + score["worn"]) / 2
    expected = stats.ttest_1samp(by_seed, 0).confidence_interval()
    row = leaderboard.query("controller == 'agent (stand-in)' and tier == 'all'").iloc[0]
    assert [row.score, row.low, row.high] == pytest.approx(
        [by_seed.mean(), expected.low, expected.high]
    )

    expected_text = f"({row.low:.1f} to {row.high:.1f})"
    results = ghnorth.load("r")
    for text in (
        result.out,
        *(Path("r", name).read_text("utf-8") for name in ("report.md", "report.html")),
    ):
        assert expected_text in text
        assert text.index(results.conclusion[:20]) < text.index("Leaderboard of suite tiny")
    assert Path("r/plots/tiers.png").exists()
    pd.testing.assert_frame_equal(results.leaderboard, leaderboard)


def test_bench_second_model_is_compared_without_rerunning_first(tiny_suite):
    def respond(body):
        return irrigate_zone_three(5 if body["model"] == "dry" else 25)(body)

    with mock_ollama(respond, models=("dry", "wet")) as server:
        run_bench("--model", "dry", "--out", "r")
        request_count = len(server.requests)
        result = run_bench("--model", "dry", "--model", "wet", "--out", "r")
    assert {request["model"] for request in server.requests[request_count:]} == {"wet"}
    assert "agent (wet) will run 18 rounds" in result.out
    assert "agent (dry) will run" not in result.out
    assert any(
        f"agent ({a}) against agent ({b})" in result.out
        for a, b in [["dry", "wet"], ["wet", "dry"]]
    )


def test_bench_custom_controller_conclusion_compares_with_best_script(tiny_suite):
    results = ghnorth.bench(
        [ghnorth.controller(overwater_zones, label="flood")], suite="tiny", out="r"
    )
    assert results.conclusion.startswith("flood loses to the best script")


def overwater_zones(greenhouse):
    for zone in greenhouse.read_moisture():
        greenhouse.irrigate(zone, minutes=30)


def test_leaderboard_failed_run_leaves_controller_unranked(tiny_suite):
    with mock_ollama(["Done."] * 32 + [RawResponse(500)]), skip_backoff():  # its last run fails
        result = run_bench("--model", "mock", "--out", "r")
    assert (result.code, "agent (mock) is not ranked" in result.out) == (1, True)
    name, row = read_overall_rows("r").popitem()
    assert (name, row["score"], row["turns"]) == ("agent (mock)", "", "")


def test_report_two_bench_directories_joins_leaderboards(tiny_suite):
    ghnorth.bench(["thermostat"], suite="tiny", out="ana")
    ghnorth.bench(["none"], suite="tiny", out="ben")
    run_cli("report", "ana", "ben", "--out", "both")
    assert read_overall_rows("both") == read_overall_rows("ana") | read_overall_rows("ben")


def test_report_different_seeds_or_suites_warns(tiny_suite):
    ghnorth.bench(["none"], suite="tiny", seeds="0-0", out="a")
    ghnorth.bench(suite="tiny", seeds="1-1", out="b")
    joined = repr(ghnorth.load("a", "b"))
    assert "not on the suite's own (0-2)" in joined
    assert "none is not ranked" in joined

    ghnorth.bench(suite="other", seeds="0-0", out="c")
    result = run_cli("report", "a", "c", "--out", "mixed")
    assert "mix suite tiny (version 1) and suite other (version 1)" in result.out
    assert not Path("mixed/leaderboard.csv").exists()


def test_verify_edited_leaderboard_or_suite_exits_1(tiny_suite):
    ghnorth.bench(suite="tiny", seeds=1, out="r")
    assert run_cli("verify", "r").code == 0

    leaderboard = shutil.copytree("r", Path("edited")) / "leaderboard.csv"
    write_file(
        leaderboard, leaderboard.read_text(encoding="utf-8").replace(",all,all,", ",all,all,-", 1)
    )
    result = run_cli("verify", "edited")
    assert (result.code, "leaderboard.csv" in result.out) == (1, True)

    stored = json.loads(Path("r/experiment.json").read_bytes())
    stored["batches"][0]["suite"]["seeds"] = (
        "0-0"  # presents one selected seed as the suite's seeds
    )
    write_file("r/experiment.json", json.dumps(stored))
    result = run_cli("verify", "r")
    assert (result.code, "not that suite's" in result.out) == (1, True)


def test_bench_unknown_suite_exits_2_with_suggestion():
    result = run_cli("bench", "--suite", "quik")
    assert (result.code, "Did you mean 'quick'" in result.err) == (2, True)


def test_bench_extra_seeds_are_run_by_scripts_only_and_verify(tiny_suite):
    write_file("tiny.toml", TINY_SUITE + 'extra_seeds = "3-4"')
    for _ in range(2):  # the second call resumes
        results = ghnorth.bench(["agent"], suite="tiny", out="r")
    runs = results.metrics
    assert runs.groupby("controller").seed.nunique()[["mpc", "agent"]].tolist() == [5, 3]
    assert all(row["score"] for row in read_overall_rows("r").values())
    assert "or 0-4 for scripts" in " ".join(run_bench("-c", "agent", "--out", "r").out.split())
    assert run_cli("verify", "r").code == 0
