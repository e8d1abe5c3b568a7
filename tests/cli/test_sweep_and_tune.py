import importlib
import json
import shlex
import sys
from pathlib import Path

import pytest

import ghnorth
from ghnorth.inputs.value_parsing import parse_values
from support.mock_servers import mock_ollama
from support.runs import read_csv_rows, run_cli, write_file

GRID_OPTIONS = "-c cron -c agent --days 2 --seeds 2 "
GRID_OPTIONS += "--vary forecast.error=0..0.2:0.1 --vary agent.max_turns=1,3"


def test_sweep_two_varied_keys_runs_grid_and_unvaried_script_once():
    dry_run = run_cli("sweep", *GRID_OPTIONS.split(), "--dry-run")
    assert "18 runs" in dry_run.out  # 3 errors x 2 seeds x (cron + 2 agents)
    assert "At most 48 model turns" in dry_run.out  # 3 x 2 x 2 rounds x (1 + 3)
    assert not Path("results").exists()

    assert run_cli("sweep", *GRID_OPTIONS.split(), "--out", "r").code == 0
    metrics = read_csv_rows("r/metrics.csv")
    assert len(metrics) == 18
    assert {(r["controller"], r["agent.max_turns"]) for r in metrics} == {
        ("cron", ""),
        ("agent", "1"),
        ("agent", "3"),
    }
    assert {float(row["forecast.error"]) for row in metrics} == {0, 0.1, 0.2}
    assert {path.name[:5] for path in Path("r/traces").iterdir()} == {"agent"}


def test_sweep_file_stored_command_reproduces_runs():
    write_file(
        "study/grid.toml",
        'controllers = ["cron", "agent"]\nseeds = 2\ndays = 2\n'
        '[vary]\nforecast.error = "0..0.2:0.1"\n"agent.max_turns" = [1, 3]\n',
    )
    from_file = ghnorth.sweep(scenarios="study/grid.toml", out="a")
    command = from_file._results.experiment.batches[0].command
    assert run_cli(*shlex.split(command)[1:], "--out", "b").code == 0
    assert read_csv_rows("a/metrics.csv") == read_csv_rows("b/metrics.csv")
    assert len(read_csv_rows("b/metrics.csv")) == 18


def test_report_overlapping_seed_ranges_equals_single_experiment():
    for directory, seeds in (("a", "0-2"), ("b", "2-4"), ("whole", "5")):
        ghnorth.compare(["cron", "threshold"], days=3, seeds=seeds, out=directory)
    assert run_cli("report", "a", "b", "--out", "joined").code == 0
    for table in ("metrics.csv", "summary.csv", "differences.csv", "days.csv"):
        assert read_csv_rows(f"joined/{table}") == read_csv_rows(f"whole/{table}")
    assert run_cli("report", "a", "b", "--out", "whole").code == 2


def test_load_conflicting_results_warns():
    for directory, answer in (("a", "Fine."), ("b", "")):
        with mock_ollama([answer]):
            ghnorth.run(model="mock", days=1, out=directory)
    assert "more than one directory" in repr(ghnorth.load("a", "b"))


def test_load_directories_with_different_setting_compares_versions():
    for below in (28, 33):
        ghnorth.compare([f"threshold:below={below},label=mine"], seeds=5, out=str(below))
    (verdict,) = ghnorth.load("28", "33").verdicts
    assert verdict.headline.startswith("mine in 33 against mine in 28")
    assert verdict.stress_pct.high < -1


@pytest.mark.parametrize("script", ["threshold", "cron"])
def test_tune_built_in_script_beats_untuned_on_held_out_seeds(script):
    result = run_cli("tune", "-c", script, "--training-seeds", 3, "--seeds", 2, "--out", "t")
    tuned_options = shlex.split(result.out.rpartition("Tuned: ")[2])
    assert (
        run_cli("compare", "-c", script, *tuned_options, "--seeds", "50-59", "--out", "r").code == 0
    )
    untuned, tuned = ghnorth.load("r").metrics.groupby("controller", sort=False)
    assert tuned[1].score.mean() > untuned[1].score.mean()


def test_tune_unreachable_stress_limit_exits_1():
    options = ["--training-seeds", 2, "--seeds", 2, "--max-stress", 0.01]
    result = run_cli("tune", "stuck-sensor", "--fit", "below=20..30", *options)
    assert (result.code, "No setting" in result.out) == (1, True)


def test_compare_python_api_returns_frames_figures_and_traces():
    def water_dry_zones(greenhouse: ghnorth.Greenhouse) -> None:
        for zone, moisture_pct in greenhouse.read_moisture().items():
            if moisture_pct < 30:
                greenhouse.irrigate(zone, minutes=10)

    results = ghnorth.compare([water_dry_zones, "threshold:minutes=10"], seeds=3)
    custom, built_in = (
        frame.water_l.tolist() for _, frame in results.metrics.groupby("controller")
    )
    assert custom == built_in
    assert ghnorth.load(results.folder).days.equals(results.days)
    assert results.plot("moisture").axes
    assert results.trace("water_dry_zones", seed=2)[1].name == "read_moisture"
    assert "water_dry_zones" in repr(results)
    assert "<table" in results._repr_html_()
    assert results.report().exists()


def test_run_changed_imported_module_executes_again(monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    water_l = []
    for minutes in (2, 40 / 10):
        write_file("my_doses.py", f"def dose():\n    return {minutes}\n")
        importlib.invalidate_caches()
        namespace = {"__name__": "__main__"}
        exec("from my_doses import dose\ndef f(g):\n    g.irrigate(1, dose())", namespace)
        water_l.append(ghnorth.run(namespace["f"], days=1).metrics.water_l[0])
        del sys.modules["my_doses"]
    assert water_l == pytest.approx([9, 18])


def test_run_failing_function_raises_with_source_line():
    def read_invalid_zone(greenhouse):
        greenhouse.read_moisture(zone=9)

    with pytest.raises(ghnorth.RunFailed, match=r"tune.py, line \d+: greenhouse.read_moi"):
        ghnorth.run(read_invalid_zone)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("5..20:10", [5, 15, 20]),
        ("0..0.3:0.1", [0.0, 0.1, 0.2, 0.3]),
        ("1e-3 .. 2e-3:5e-4", [0.001, 0.0015, 0.002]),
        ("-1..1,7..7", [-1, 0, 1, 7]),
    ],
)
def test_parse_values_range_includes_both_bounds(text, expected):
    assert repr(parse_values(text)) == repr(expected)


def test_sweep_option_equal_to_default_overrides_sweep_file():
    write_file("s.toml", 'controllers = "agent"\nseeds = 1\nrepeats = 3')
    assert "3 runs" in run_cli("sweep", "s.toml", "--dry-run").out
    assert "1 run:" in run_cli("sweep", "s.toml", "--dry-run", "--repeats", 1).out


def test_sweep_range_and_seed_list_are_stored_normalized():
    ghnorth.sweep(["cron"], vary={"cron.minutes": "4..5"}, days=1, seeds=[3], out="r")
    request = json.loads(Path("r/experiment.json").read_bytes())["batches"][0]["request"]
    assert (request["vary"], request["seeds"]) == ({"cron.minutes": [4, 5]}, "3-3")


@pytest.mark.parametrize(
    ("parameter", "dose", "fit", "expected"),
    [
        ("gain=1.0", "3000 * gain", "gain=0.001..0.004", "gain=0.001"),
        ("times: int = 9", "len(range(times))", "times=1.5..4", "times=2"),
        ("times=9", "len(range(times))", "times=1..4", "times=1"),
    ],
)
def test_tune_small_float_or_integer_range_finds_optimum(parameter, dose, fit, expected):
    write_file(
        "mine.py", f"def f(greenhouse, {parameter}):\n    greenhouse.irrigate(1, 15 + {dose})"
    )
    options = ["--days", 3, "--seeds", 1, "--training-seeds", 1]
    result = run_cli("tune", "-c", "mine.py:f", "--fit", fit, *options)
    assert result.out.endswith(f"Tuned: -c mine.py:f:{expected}\n"), result.out + result.err
