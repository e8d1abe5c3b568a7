"""Before/after verdicts of joined results directories."""

import shutil
from pathlib import Path

import pytest

import ghnorth
from support.runs import ROOT, read_csv_rows, run_cli, write_file

SCRIPT = """def water(greenhouse):
    for zone, moisture_pct in greenhouse.read_moisture().items():
        if moisture_pct < {below}:
            greenhouse.irrigate(zone, 15)
"""


def run_sweep(directory, *controllers, **options):
    ghnorth.sweep(list(controllers), out=directory, **{"days": 10, "seeds": 5, "jobs": 1} | options)


def test_load_changed_setting_without_shared_label_has_verdict():
    run_sweep("before", "cron", "threshold:below=10")
    run_sweep("after", "cron", "threshold:below=33")
    joined = ghnorth.load("before", "after")
    assert joined.conclusion.startswith("after is better than before: threshold:below=33 changes")
    assert ghnorth.load("after", "before").conclusion.startswith("before is worse than after")
    assert "  -below = 10.0\n  +below = 33.0\n" in repr(joined)


def test_report_edited_script_names_directories_and_shows_diff():
    for directory, below in (("monday/r", 10), ("tuesday/r", 33)):
        write_file("mine.py", SCRIPT.format(below=below))
        run_sweep(directory, "mine.py:water")
    result = run_cli("report", "monday/r", "tuesday/r", "--out", "joined")
    assert result.out.lstrip().startswith("tuesday/r is better than monday/r")
    for output in (result.out, Path("joined/report.md").read_text("utf-8")):
        assert "-        if moisture_pct < 10:" in output
        assert "+        if moisture_pct < 33:" in output
    score = next(row for row in read_csv_rows("joined/differences.csv") if row["metric"] == "score")
    assert (score["against"], score["verdict"]) == ("mine.py:water [folder=monday/r]", "better")


def test_load_edited_prompt_shows_diff():
    for directory, line in (("a", "Water little."), ("b", "Water well.")):
        write_file("prompt.txt", f"Keep the plants alive.\n{line}\n")
        run_sweep(directory, "agent:prompt=prompt.txt", days=1, seeds=1)
    assert "  -Water little.\n  +Water well.\n" in repr(ghnorth.load("a", "b"))


def test_load_changed_scenario_key_has_verdict():
    run_sweep("before", "cron")
    run_sweep("after", "cron", set={"limits.max_minutes": 5})
    joined = ghnorth.load("before", "after")
    assert joined.conclusion.startswith("From before to after, the profit of a run changes by -")
    assert joined.verdicts[0].outcome == "worse"
    assert "+limits.max_minutes = 5.0" in repr(joined)


def test_load_doubled_water_price_leads_with_profit_and_leaves_crop_unchanged():
    run_sweep("before", "cron")
    run_sweep("after", "cron", set={"prices.water_per_l": 0.04})
    before = ghnorth.load("before").metrics
    profit, extra_cost = before.profit.mean(), 0.02 * before.net_water_l.mean()
    joined = ghnorth.load("before", "after")
    assert f"the profit of a run changes by {-extra_cost:.1f} (" in joined.conclusion
    assert joined.conclusion.endswith(f"from {profit:.1f} to {profit - extra_cost:.1f}.")
    (verdict,) = joined.verdicts
    assert verdict.evidence.endswith(
        f"water {verdict.score.mean:.1f}, crop +0.0, spoilage +0.0, call-outs +0.0."
    )


def test_load_no_common_seed_says_to_use_same_seeds():
    run_sweep("a", "threshold:below=10", days=1, seeds="0-1")
    run_sweep("b", "threshold:below=33", days=1, seeds="2-3")
    joined = ghnorth.load("a", "b")
    assert joined.conclusion == "a and b have no seed in common. Run both with the same --seeds."
    assert "by no seed" not in repr(joined)


def test_load_only_turns_and_unfinished_rounds_changed_says_so():
    for directory, max_turns in (("before", 3), ("after", 2)):
        run_sweep(directory, f"agent:max_turns={max_turns}", days=3, seeds=2, scenarios="heatwave")
    assert ghnorth.load("before", "after").conclusion == (
        "after earns the same as before. Only this changed: "
        "unfinished rounds a run, from 0.0 to 3.0; turns a run, from 9.0 to 6.0."
    )


def test_load_changed_limit_counts_refusals_of_each_side():
    run_sweep("before", "cron:minutes=25", days=2, seeds=1)
    run_sweep("after", "cron:minutes=25", days=2, seeds=1, set={"limits.max_minutes": 20})
    (note,) = (
        line for line in repr(ghnorth.load("before", "after")).splitlines() if "refused" in line
    )
    assert "cron:minutes=25 in after: 12 of its 12 calls were refused" in note


@pytest.mark.parametrize("seed_options", [{"seeds": "5-6"}, {"seeds": 2}])
def test_load_only_seeds_differ_has_no_before_after_verdict(seed_options):
    run_sweep("a", "cron", "none", days=1, seeds=2)
    run_sweep("b", "cron", "none", days=1, **seed_options)
    assert not any("in a" in verdict.headline for verdict in ghnorth.load("a", "b").verdicts)


def test_load_agent_and_script_directories_are_not_paired_as_versions():
    run_sweep("a", "cron", days=1, seeds=1)
    run_sweep("b", "agent", days=1, seeds=1)
    assert ghnorth.load("a", "b").conclusion.startswith(
        "agent (stand-in) is not shown to beat the best script, cron"
    )


def test_report_format_1_results_succeeds_and_explains_missing_verdict():
    shutil.copytree(ROOT / "tests/formats/1/results", "old")
    result = run_cli("report", "old", "--style", "paper")
    for output in (result.out, Path("old/report.md").read_text("utf-8")):
        assert "There is no verdict: these runs were made before ghnorth had this score" in output
    assert {row["verdict"] for row in read_csv_rows("old/differences.csv")} == {""}
    run_sweep("new", "cron", days=2, seeds=1)
    assert run_cli("report", "old", "new", "--out", "joined").code == 0
