"""The opening of a report: the conclusion, the tiers of the board, and the model cost."""

import re
from pathlib import Path
from typing import get_args

import pytest

import ghnorth
from ghnorth.inputs.scenario import Tier
from ghnorth.reports.sections.leaderboard import TIER_MEANINGS, build_rows, describe_tiers
from ghnorth.results.results import Results
from support.runs import run_cli, write_file

CROSSED_SUITE = """
version = 1
seeds = "0-1"
days = 2
wordings = "open"
scenarios = ["baseline", "b.toml"]
"""


@pytest.fixture
def crossed_results(monkeypatch):
    """A board where the agent is behind a script in each tier, but has the highest mean."""
    write_file("b.toml", 'tier = "inference"')
    files = {"crossed": write_file("crossed.toml", CROSSED_SUITE)}
    monkeypatch.setattr("ghnorth.inputs.suites.list_suite_files", lambda: files)
    results = ghnorth.bench(["monologue"], suite="crossed", jobs=1)._results
    scores = {"cron": (90, 50), "mpc": (50, 90), "monologue": (85, 80)}
    for spec in results.experiment.iter_runs():
        score = scores.get(spec.controller.kind, (10, 10))[spec.scenario.name == "b"]
        metrics = results.records[spec.key].metrics
        metrics |= {name: 0 for name in metrics if name.startswith("points_lost")}
        metrics |= {"score": score, "points_lost_crop": 100 - score}
    return Results(results.experiment, results.records, results.directories)


def test_leaderboard_agent_behind_in_every_tier_is_below_best_scripts(crossed_results):
    first, second = (cells[:4] for _, cells in build_rows(crossed_results.leaderboard)[:2])
    assert first == ["the best script of each tier", "90.0", "90.0", "90.0"]
    assert second == ["monologue (stand-in)", "82.5", "85.0", "80.0"]
    assert crossed_results.conclusion.startswith(
        "monologue (stand-in) loses to the best script of each tier: -7.5 points"
    )


def test_describe_tiers_agent_behind_gives_advice_scenarios_and_cause(crossed_results):
    routine, inference = describe_tiers(crossed_results, crossed_results.leaderboard)
    assert routine.title.startswith("routine: use cron, the best script")
    assert inference.title.startswith("inference: use mpc, the best script")
    assert routine.definitions["the tier"].endswith("nothing breaks. Scenarios: baseline.")
    explanation = inference.definitions["monologue (stand-in)"]
    assert "water +0.0, crop -10.0, spoilage +0.0, call-outs +0.0" in explanation
    assert "It never acted (2 of 2 runs)" in explanation


def test_tier_meanings_cover_every_tier():
    assert list(TIER_MEANINGS) == list(get_args(Tier))


def test_conclusion_real_model_and_stand_in_describes_real_model():
    def reply_idle(messages, tools):
        return "Nothing to do."

    controllers = ["cron", "agent", ghnorth.controller("agent", model=reply_idle, label="idle")]
    results = ghnorth.compare(controllers, "heatwave", days=7, seeds=3, jobs=1)
    assert re.match(
        r"idle \(own/reply_idle\) loses to the best script, cron: -", results.conclusion
    )
    assert repr(results).startswith(results.conclusion[:60])


def test_token_price_option_shows_model_cost_beside_profit_and_keeps_run_names():
    options = {"days": 2, "seeds": 2, "jobs": 1}
    unpriced = ghnorth.compare(["cron", "agent"], **options)
    priced = ghnorth.compare(["cron", "agent"], token_price=100, **options)
    result = run_cli(
        "compare", "-c", "cron", "-c", "agent", "--days", 2, "--seeds", 2, "--token-price", 100
    )
    assert list(Path("results").iterdir()) == [unpriced.folder] == [priced.folder]
    assert "with 0 runs remaining" in result.out

    agent = unpriced.metrics.query("controller == 'agent'")
    cost, profit = (agent.tokens_in + agent.tokens_out).mean() / 10_000, agent.profit.mean()
    reports = [(priced.folder / name).read_text("utf-8") for name in ("report.md", "report.html")]
    for text in (result.out, repr(priced), priced._repr_html_(), *reports):
        assert re.search(rf"{cost:.3f}\D+{profit:.3f}\D+{profit - cost:.3f}", text)
    assert "model cost" not in repr(unpriced)


@pytest.mark.parametrize("price", ["-1", "nan", "inf"])
def test_token_price_option_invalid_value_exits_2_before_any_run(price):
    result = run_cli("compare", "--token-price", price)
    assert (result.code, "token price must be" in result.err) == (2, True)
    assert not Path("results").exists()
