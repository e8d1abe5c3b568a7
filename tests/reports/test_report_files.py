import csv
import re

import pytest

import ghnorth
from ghnorth.reports.report import build_figure_functions, render_summary_html, write_report
from ghnorth.reports.sections import rounds
from ghnorth.reports.sections.report_sections import ReportBuilder
from ghnorth.results.joining import load_results
from ghnorth.results.results import Results
from ghnorth.results.storage.journal import RunRecord
from ghnorth.results.storage.outputs import write_output
from support.runs import write_file


def render_markdown(results, directory):
    write_report(results, directory)
    return (directory / "report.md").read_text(encoding="utf-8")


def read_output(results, name):
    return (results.directories[0] / name).read_text(encoding="utf-8")


def find_row_cells(markdown, prefix):
    line = next(line for line in markdown.splitlines() if line.startswith(prefix))
    return line.strip("| ").split(" | ")


def test_report_unfinished_rounds_opens_with_warnings_verdicts_scores_and_notes(reported_results):
    verdict_section = read_output(reported_results, "report.md").partition("## Plots")[0]
    assert "**Warning:** hasty (stand-in): 16 of 16 rounds were left unfinished" in verdict_section
    assert "hasty (stand-in) against cron" in verdict_section
    assert "not a language model" in verdict_section
    # Eight days of ten minutes at 0.45 mm/min on 120 m2.
    assert find_row_cells(verdict_section, "| cron |")[1] == "4,320"


def test_report_each_plot_is_written_and_embedded(reported_results):
    names = {path.name for path in (reported_results.directories[0] / "plots").iterdir()}
    assert names == {"ladder.png", "moisture.png", "water.png", "tradeoff.png", "turns.png"}
    assert read_output(reported_results, "report.html").count('src="data:image/png') == 5
    assert all(f"](plots/{name})" in read_output(reported_results, "report.md") for name in names)


def test_zone_table_values_add_up_to_headline_metrics(reported_results):
    zones = read_output(reported_results, "report.md").partition("## Zones")[2]
    assert find_row_cells(zones, "| water L | cron")[2:] == ["360"] * 2 + ["900"] * 4
    stress_pct = [float(cell.split()[0]) for cell in find_row_cells(zones, "|  | none")[1:]]
    rows = csv.DictReader(read_output(reported_results, "metrics.csv").splitlines())
    expected = [float(row["stress_pct"]) for row in rows if row["controller"] == "none"]
    assert sum(stress_pct) / 6 == pytest.approx(sum(expected) / 2, abs=0.05)


def test_worst_cases_lost_zones_are_counted_with_exact_bounds(reported_results):
    section = read_output(reported_results, "report.md").partition("## Worst cases")[2]
    assert find_row_cells(section, "| none")[3:5] == ["2 of 2 (16 to 100 %)", "0 of 2 (0 to 84 %)"]


def test_diagnostics_section_costly_rounds_list_actions(reported_results):
    section = read_output(reported_results, "report.md").partition("## Why")[2]
    assert re.search(r"\| none \| seed \d, day \d 06:00 \| Zone \d was lost.* Nothing was", section)
    assert "left unfinished: out_of_turns" in section


def test_controller_details_gated_pipeline_uses_settings_and_trace(reported_results):
    section = read_output(reported_results, "report.md").partition("### gated (stand-in)")[2]
    assert "A plan with confidence under 1.0 is held" in section
    assert "The simulated grower reviews plans that fail the gate" in section
    assert "Zones 1 and 2: seedlings" in section  # the site sheet is only in what was sent
    assert all(
        f"| {part}" in section for part in ("Confidence", "Guidance on tomato", "Draft note")
    )


def test_reproduce_section_has_command_and_no_local_path(reported_results):
    for name in ("report.md", "report.html"):
        assert "ghnorth compare stuck-sensor -c cron -c none" in read_output(reported_results, name)
        assert str(reported_results.directories[0].parent) not in read_output(
            reported_results, name
        )


def test_write_report_deletes_only_unmodified_stale_plots(create_results, tmp_path):
    for name in ("moisture-2.png", "curves.png"):
        write_output(tmp_path, f"plots/{name}", b"generated")
    for name in ("plots/curves.png", "plots/water.png", "plots/tradeoff.png", "paper/water.pdf"):
        write_file(tmp_path / name, "mine")
    write_report(create_results(["cron"], command=ghnorth.sweep), tmp_path)
    remaining = {path.name for path in [*tmp_path.glob("plots/*"), *tmp_path.glob("paper/*")]}
    assert remaining == {"tradeoff.png", "curves.png", "water.png", "water.pdf"}
    assert (tmp_path / "backups/tradeoff-1.png").read_bytes() == b"mine"


def test_write_report_unrecorded_paper_figures_are_backed_up_and_redrawn(create_results, tmp_path):
    for suffix in ("pdf", "svg", "txt", "csv"):
        write_file(tmp_path / f"paper/tradeoff.{suffix}", "old")
    write_report(create_results(["cron"], command=ghnorth.sweep), tmp_path)
    assert (tmp_path / "paper/tradeoff.pdf").read_bytes().startswith(b"%PDF")
    assert [path.read_bytes() for path in tmp_path.glob("backups/*")] == [b"old"] * 4


def test_write_report_single_run_new_directory_has_no_verdict_or_nan(create_results, tmp_path):
    markdown = render_markdown(create_results(["none"], seeds=1, days=1), tmp_path / "not" / "yet")
    assert "There is no verdict" in markdown
    assert not re.search(r"\bnan\b", markdown)


@pytest.mark.parametrize("failed_count", [1, 4])
def test_write_report_some_or_all_runs_failed_shows_first_error(
    create_results, tmp_path, failed_count
):
    complete = create_results(["agent", "cron"])
    failed = {
        key: RunRecord(key, "error", error="boom") for key in list(complete.records)[:failed_count]
    }
    results = Results(complete.experiment, complete.records | failed, complete.directories)
    assert "The first error: boom" in render_markdown(results, tmp_path)


def test_write_report_unknown_turns_are_not_shown_as_zero(create_results, tmp_path):
    results = create_results(["threshold", "cron"])
    for record in results.groups[0].records:
        record.metrics |= {"turns": None, "tokens_in": None, "turns_source": "unknown"}
    markdown = render_markdown(results, tmp_path)
    assert find_row_cells(markdown, "| threshold |")[5] == "unknown"
    assert [row["controller"] for row in build_figure_functions(results)["turns"]().data] == [
        "cron"
    ]


def test_write_report_joined_directories_lists_differing_settings(create_results, tmp_path):
    before = create_results(["threshold:label=mine"])
    after = create_results(["threshold:label=mine,below=33"])
    markdown = render_markdown(load_results(before.directories + after.directories), tmp_path)
    assert re.search(r"\| mine\.below \| 30(\.0)?, 33(\.0)? \|", markdown)
    assert markdown.count("ghnorth compare") == 2


def test_write_report_repeats_adds_pass_k_column(create_results, tmp_path):
    assert "| pass^3 |" in render_markdown(create_results(["agent"], repeats=3, seeds=1), tmp_path)


def test_analyze_rounds_zero_character_budget_keeps_days_of_costly_rounds(
    reported_results, monkeypatch
):
    monkeypatch.setattr(rounds, "MAX_TRACE_CHARACTERS", 0)
    builder = ReportBuilder(reported_results)
    costly_rounds, viewer_data = rounds.analyze_rounds(
        reported_results, builder.selections, builder.styles
    )
    assert all(len(sample["days"]) < 8 for sample in viewer_data["samples"])
    for costly_round in costly_rounds:
        sample, track, day, number = map(int, costly_round.anchor.split("-")[1:])
        assert number in [
            payload["number"] for payload in viewer_data["samples"][sample]["days"][day][track]
        ]


def test_write_report_large_sweep_truncates_and_counts_omissions(create_results, tmp_path):
    vary = {"forecast.error": [n / 100 for n in range(70)]}
    results = create_results(
        ["cron", "threshold"], command=ghnorth.sweep, vary=vary, seeds=1, days=1
    )
    markdown = render_markdown(results, tmp_path)
    assert "80 more rows are in summary.csv" in markdown
    assert "These are 4 of 70 scenarios" in markdown


def test_render_summary_html_returns_fragment_without_scripts(reported_results):
    fragment = render_summary_html(reported_results)
    assert "4,320" in fragment
    assert "not a language model" in fragment
    assert not re.search("<html|<body|<script", fragment)


def test_write_report_joined_sparse_grid_has_heat_map(create_results, tmp_path):
    comparison = create_results(["cron", "agent"])
    vary = {"forecast.error": [0, 0.5], "cron.minutes": [5, 15]}
    sweep = create_results(["cron", "none"], command=ghnorth.sweep, vary=vary, seeds="5-6")
    markdown = render_markdown(load_results(comparison.directories + sweep.directories), tmp_path)
    assert "from 2 directories" in markdown
    assert "plots/heatmap.png" in markdown


def test_write_report_custom_model_is_named_without_mock_note(create_results, tmp_path):
    def reply_idle(messages, tools):
        return "Nothing to do."

    markdown = render_markdown(
        create_results(["agent", "monologue", "cron"], model=reply_idle), tmp_path
    )
    assert find_row_cells(markdown, "| Model |")[1].startswith("own/reply_idle")
    assert "not a language model" not in markdown
