"""Consistency between the report, the CSV files and the paper figures."""

import re
from collections import Counter
from pathlib import Path

import ghnorth
from support.runs import read_csv_rows, run_cli, write_file

SMALL_OPTIONS = {"days": 3, "seeds": 3, "jobs": 1}


def read_row_cells(path, prefix):
    line = next(
        line for line in Path(path).read_text("utf-8").splitlines() if line.startswith(prefix)
    )
    return [cell.strip() for cell in line.strip("|").split("|")]


def test_verdict_counts_cron_is_best_script_counts_each_verdict_once():
    vary = {"forecast.error": [0, 0.1, 0.2], "agent.max_turns": [1, 3, 4, 5]}
    ghnorth.sweep(["cron", "agent"], vary=vary, out="r", **SMALL_OPTIONS | {"days": 7}).report()
    scores = [row for row in read_csv_rows("r/differences.csv") if row["metric"] == "score"]
    expected_counts = Counter(row["verdict"] for row in scores if row["against"] == "cron")
    assert expected_counts.total() == 12
    outcomes = ("better", "worse", "no practical difference", "cannot tell")
    cells = read_row_cells("r/report.md", "| agent (stand-in) | cron, the best script |")[2:]
    assert [int(cell or 0) for cell in cells] == [expected_counts[outcome] for outcome in outcomes]
    section = Path("r/report.md").read_text("utf-8").partition("## Verdicts")[2].partition("##")[0]
    assert f"A count of the {len(scores)} verdicts" in section
    assert sum(map(int, re.findall(r"\| (\d+)(?= \|)", section))) == len(scores)


def test_metrics_table_several_seeds_shows_mean_zones_lost():
    ghnorth.compare(["none"], days=25, seeds=3, out="r").report()
    headings, row = (
        read_row_cells("r/report.md", "| controller |"),
        read_row_cells("r/report.md", "| none |"),
    )
    assert row[headings.index("zones lost")] == "6"


def test_report_against_option_persists_in_tables_and_still_verifies():
    ghnorth.compare(["cron", "none", "threshold:below=0"], out="r", **SMALL_OPTIONS)
    assert run_cli("report", "r", "--against", "none").code == 0
    assert "cron against none" in Path("r/report.md").read_text("utf-8")
    assert ("cron", "none") in {
        (r["controller"], r["against"]) for r in read_csv_rows("r/differences.csv")
    }
    assert "cron against none" in repr(ghnorth.load("r"))
    assert run_cli("verify", "r").code == 0


def test_paper_figures_added_seeds_are_redrawn():
    ghnorth.sweep(["cron"], days=1, seeds=2, out="r")
    run_cli("report", "r", "--style", "paper")
    ghnorth.sweep(["cron"], days=1, seeds=3, out="r")
    assert {row["seeds"] for row in read_csv_rows("r/paper/tradeoff.csv")} == {"3"}


def test_comparison_report_subset_of_runs_matches_tables_in_its_directory():
    ghnorth.sweep(["cron", "none"], out="r", **SMALL_OPTIONS)
    comparison = ghnorth.sweep(["cron"], out="r", **SMALL_OPTIONS)
    comparison.report()
    assert read_row_cells("r/report.md", "| none |")
    comparison.report("elsewhere")
    assert {row["controller"] for row in read_csv_rows("elsewhere/metrics.csv")} == {"cron"}


def test_turns_caveat_custom_scripts_appears_only_for_declared_turns():
    write_file("mine.py", "def plain(g):\n    pass\n\ndef asks(g):\n    g.declare_turns(2)\n")
    output = repr(ghnorth.compare(["mine.py:plain", "mine.py:asks"], **SMALL_OPTIONS))
    (note,) = (line for line in output.splitlines() if "its turns are" in line)
    assert "asks: its turns are self-declared" in note
