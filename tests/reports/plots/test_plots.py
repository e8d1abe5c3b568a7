import subprocess
import sys

import pytest
from matplotlib.colors import to_hex

import ghnorth
from ghnorth.reports.grid import find_pareto_front
from ghnorth.reports.plots.figure_factory import FigureFactory, Plot
from ghnorth.reports.plots.line_styles import assign_line_styles
from ghnorth.reports.report import (
    _build_charts,
    build_figure_functions,
    write_paper_figures,
    write_report,
)
from ghnorth.reports.sections.report_sections import ReportBuilder
from support.runs import read_csv_rows


def run_sweep(create_results, controllers, scenario="baseline", **vary):
    vary = {key.replace("__", "."): values for key, values in vary.items()}
    return create_results(controllers, scenario, ghnorth.sweep, vary=vary)


def get_legend_colours(figure):
    (legend,) = figure.legends
    pairs = zip(legend.get_texts(), legend.legend_handles, strict=True)
    return {text.get_text(): to_hex(line.get_color()) for text, line in pairs}


def test_legend_colour_of_controller_is_equal_in_every_plot(reported_results):
    legends = [
        get_legend_colours(draw()) for draw in build_figure_functions(reported_results).values()
    ]
    assert len({legends[1][group.controller.title] for group in reported_results.groups}) == 5
    assert len({legend["hasty (stand-in)"] for legend in legends}) == 1


def test_moisture_plot_has_units_and_marks_fault_in_its_zone(reported_results):
    panels = build_figure_functions(reported_results)["moisture"]().axes
    assert [axes.get_ylabel() for axes in panels] == ["moisture (%)"] * 6
    assert [text.get_text() for axes in panels for text in axes.texts] == ["stuck sensor"]


def test_water_plot_ends_at_total_water_drawn(reported_results):
    cron = build_figure_functions(reported_results)["water"]().axes[0].lines[0]
    assert cron.get_ydata()[-1] == pytest.approx(8 * 10 * 0.45 * 120)


def test_turns_plot_marks_unfinished_rounds(reported_results):
    lines = build_figure_functions(reported_results)["turns"]().axes[0].lines
    assert [list(line.get_ydata()) for line in lines if line.get_marker() == "x"] == [[2] * 8, []]


def test_plot_displays_in_notebook_without_importing_pyplot_or_pandas(reported_results):
    program = """
import sys, ghnorth
from IPython.core.formatters import DisplayFormatter
bundle, _ = DisplayFormatter().format(ghnorth.load(sys.argv[1]).plot("water"))
assert bundle["image/png"]
assert not {"matplotlib.pyplot", "pandas", "scipy.stats"} & set(sys.modules)
"""
    pytest.importorskip("IPython")
    subprocess.run([sys.executable, "-c", program, reported_results.directories[0]], check=True)


def test_curves_one_varied_key_unaffected_script_is_constant(create_results):
    plots = build_figure_functions(
        run_sweep(create_results, ["cron", "none"], cron__minutes=[10, 5, 20])
    )
    assert list(plots) == ["advantage", "curves", "tradeoff"]
    cron, none = plots["curves"]().axes[1].lines
    assert list(cron.get_xdata()) == [5, 10, 20]
    assert sorted(cron.get_ydata()) == list(cron.get_ydata())
    assert len(set(none.get_ydata())) == 1


def test_curves_string_values_have_named_ticks(create_results):
    figure = build_figure_functions(
        run_sweep(create_results, ["agent"], agent__memory=["none", "note"])
    )["curves"]()
    assert [label.get_text() for label in figure.axes[0].get_xticklabels()] == ["none", "note"]


def test_build_figure_functions_two_crossed_keys_returns_heat_maps(create_results):
    results = run_sweep(
        create_results, ["agent", "cron"], forecast__error=[0, 0.5], agent__max_turns=[1, 2]
    )
    plots = build_figure_functions(results)
    assert {"heatmap", "heatmap-2", "heatmap-3", "winners"} <= plots.keys()
    (turns,) = plots["heatmap-4"]().axes
    assert [text.get_text() for text in turns.texts] == ["3", "3", "6", "6"]


def test_build_figure_functions_keys_of_different_controllers_returns_curves(create_results):
    results = run_sweep(
        create_results, ["cron", "threshold"], cron__minutes=[5, 9], threshold__below=[28, 32]
    )
    assert list(build_figure_functions(results)) == [
        "advantage",
        "advantage-2",
        "curves",
        "curves-2",
        "tradeoff",
    ]


def test_find_pareto_front_dominated_controllers_are_excluded(create_results):
    results = create_results(["none", "cron", "cron:minutes=30", "oracle"], days=7)
    costs = dict(zip(results.groups, [(0, 9), (2, 1), (3, 1), (0, 0)], strict=True))
    front = find_pareto_front(results.groups, costs.get)
    assert [group.controller.label for group in front] == ["none", "cron"]


def test_ladder_plot_front_joins_only_undominated_controllers(create_results):
    results = create_results(["none", "agent:max_turns=1", "agent", "oracle"], "heatwave", days=7)
    none, _, agent, _ = (group.estimate_mean("score").mean for group in results.groups)
    tokens = (
        results.groups[2].sum_metric("tokens_in") + results.groups[2].sum_metric("tokens_out")
    ) / 2
    panels = build_figure_functions(results)["ladder"]().axes
    for axes, cost in zip(panels, (21, tokens / 1000), strict=True):
        front = axes.lines[0].get_xydata()
        assert front[:-1].ravel() == pytest.approx([0, none, cost, agent])
        assert len(axes.lines[1:]) == 3  # a marker for each contestant


def test_write_paper_figures_writes_column_width_figures_and_data(create_results, tmp_path):
    results = run_sweep(create_results, ["cron", "none"], cron__minutes=[5, 10])
    directory = write_paper_figures(results, tmp_path)
    suffixes = {path.suffix for path in directory.glob("curves.*")}
    assert suffixes == {".pdf", ".svg", ".csv", ".txt"}
    assert 'width="244.8pt"' in (directory / "curves.svg").read_text(encoding="utf-8")  # 3.4 inches
    assert b"/Type3" not in (directory / "curves.pdf").read_bytes()

    def read_means(path):
        return [
            (r["cron.minutes"], r["mean"])
            for r in read_csv_rows(path)
            if r["metric"] == "net_water_l"
        ]

    assert read_means(directory / "curves.csv") == read_means(
        results.directories[0] / "summary.csv"
    )


def test_line_styles_greyscale_differ_in_dashes_and_markers(reported_results):
    styles = assign_line_styles(reported_results.experiment.controllers, greyscale=True).values()
    assert len({style.dashes for style in styles}) == len({style.marker for style in styles}) == 5


def test_advantage_grid_two_keys_matches_stored_differences(create_results):
    keys = {"agent__mistake_rate": [0, 0.5], "agent__max_turns": [1, 4]}
    results = run_sweep(create_results, ["cron", "none", "agent"], **keys)
    stored = read_csv_rows(results.directories[0] / "differences.csv")
    plot = build_figure_functions(results)["advantage"]()
    (against,) = {row["against"] for row in plot.data}
    stored = [
        float(row["mean"])
        for row in stored
        if (row["controller"], row["against"], row["metric"]) == ("agent", against, "score")
    ]
    assert [text.get_text().split()[0] for text in plot.axes[0].texts] == [
        f"{mean:+z.1f}" for mean in stored
    ]
    assert len(stored) == 4


def test_tradeoff_nine_variants_have_distinct_colours(create_results):
    results = run_sweep(create_results, ["cron"], cron__minutes=list(range(1, 10)))
    assert len(set(get_legend_colours(build_figure_functions(results)["tradeoff"]()).values())) == 9


@pytest.fixture(scope="module")
def large_sweep_results(create_results):
    """A sweep with 14 grid rows (seven scenarios by two values) and long names."""
    names = ["baseline", "heatwave", "dull-spell", "bad-forecast", "rainy-forecast"]
    names += ["misleading-bulletin", "stuck-sensor"]
    vary = {"forecast.error": [0, 0.25, 0.5], "limits.max_minutes": [20, 30]}
    long_name = "agent:label=WWW-an-agent-with-a-remarkably-long-name-of-its-own"
    return create_results(["cron", long_name], names, ghnorth.sweep, vary=vary, seeds=1, days=1)


def test_cell_grid_labels_every_row_and_caption_names_omitted_scenario(large_sweep_results):
    charts = _build_charts(ReportBuilder(large_sweep_results))
    for name in ("advantage", "winners"):
        axes = (
            charts[name]
            .create_plot(FigureFactory(large_sweep_results.experiment.controllers))
            .axes[0]
        )
        assert len({label.get_text() for label in axes.get_yticklabels()}) == 14
    assert "only in the CSV files: stuck-sensor" in charts["heatmap"].caption


@pytest.mark.parametrize("for_paper", [False, True], ids=["screen", "paper"])
def test_every_plot_keeps_text_inside_figure_and_legend_outside_panels(
    large_sweep_results, reported_results, create_results, for_paper
):
    categorical = run_sweep(create_results, ["agent", "cron"], agent__memory=["none", "note"])
    checked_names = set()
    for results in (large_sweep_results, reported_results, categorical):
        factory = FigureFactory(results.experiment.controllers, for_paper)
        for name, chart in _build_charts(ReportBuilder(results)).items():
            plot = chart.create_plot(factory)
            plot.draw_without_rendering()
            extra = [
                *plot.get_default_bbox_extra_artists(),
                *(t for a in plot.axes for t in a.texts),
            ]
            bounds = plot.get_tightbbox(bbox_extra_artists=extra)
            assert min(bounds.x0, bounds.y0) >= 0, name
            assert bounds.x1 <= plot.get_figwidth(), name
            assert bounds.y1 <= plot.get_figheight(), name
            assert plot.legends[0].get_window_extent().y0 >= plot.axes[0].get_tightbbox().y1, name
            checked_names.add(name)
    assert checked_names >= {
        "advantage",
        "curves",
        "heatmap",
        "heatmap-2",
        "ladder",
        "moisture",
        "winners",
    }


def test_write_report_draws_each_plot_once(reported_results, tmp_path, monkeypatch):
    drawn_plots, draw = [], Plot.draw
    monkeypatch.setattr(Plot, "draw", lambda *args: (drawn_plots.append(args[0]), draw(*args)))
    write_report(reported_results, tmp_path)
    assert len(drawn_plots) == len(list(tmp_path.glob("plots/*.png"))) == 5


def test_paper_figures_label_colour_bars_and_name_scenario_and_seeds(create_results):
    vary = {"forecast.error": [0, 0.5], "agent.max_turns": [1, 2]}
    results = create_results(
        ["agent", "cron"], "heatwave", ghnorth.sweep, vary=vary, seeds="5-7", days=1
    )
    charts = _build_charts(ReportBuilder(results))
    factory = FigureFactory(results.experiment.controllers, for_paper=True)
    expected = {"advantage": "score less the best script's", "heatmap-2": "mean net water (L)"}
    for name, label in expected.items():
        assert charts[name].create_plot(factory).axes[-1].get_xlabel() == label
    for name, chart in charts.items():
        is_time_plot = name.startswith(("moisture", "water", "turns"))
        assert "heatwave" in chart.caption, name
        assert ("seed 5" if is_time_plot else "Seeds: 5-7.") in chart.caption, name


def test_turns_plot_budget_labels_are_outside_data_area(reported_results):
    plot = build_figure_functions(reported_results)["turns"]()
    plot.draw_without_rendering()
    (axes,) = plot.axes
    labels = {text.get_text(): text for text in axes.texts if "budget" in text.get_text()}
    assert "budget: 2" in labels
    assert all(label.get_window_extent().x0 > axes.bbox.x1 for label in labels.values())
