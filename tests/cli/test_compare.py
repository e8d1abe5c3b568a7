import json
from pathlib import Path

import pvlib
import pytest

from support.mock_servers import mock_ollama
from support.runs import read_csv_rows, run_cli, write_file

GREENSBORO_TMY3 = Path(pvlib.__file__).parent / "data" / "723170TYA.CSV"
DOCUMENTED_COLUMNS = (
    "scenario controller seed status water_l net_water_l drainage_l stress_pct "
    "worst_zone_stress_pct zones_lost turns tool_calls rejected_calls rounds rounds_unfinished "
    "tokens_in tokens_out"
)


def test_compare_no_options_uses_recorded_model_and_verifies():
    result = run_cli("compare", "--out", "r")
    assert "agent (granite3.3:2b, recorded) against cron: better" in result.out
    assert result.out.lstrip().startswith(
        "agent (granite3.3:2b, recorded) only matches the best script, balance: +0.1 points"
    )
    assert "stand-in" not in result.out
    assert run_cli("verify", "r").code == 0


def test_compare_mock_model_prints_verdict_and_writes_all_files():
    result = run_cli("compare", "--model", "stand-in")
    (directory,) = Path("results").glob("baseline-*")
    assert result.code == 0
    for expected in ("agent (stand-in)", "balance against cron: better", "not a language model"):
        assert expected in result.out
    assert "--model granite3.3:2b" in result.out
    assert str(directory / "report.html") in result.out

    metrics = read_csv_rows(directory / "metrics.csv")
    assert list(metrics[0])[:17] == DOCUMENTED_COLUMNS.split()
    assert [row["controller"] for row in metrics[::10]] == [
        "cron",
        "threshold",
        "balance",
        "agent",
        "oracle",
    ]
    assert float(metrics[0]["water_l"]) == pytest.approx(14 * 4.5 * 120)  # days, mm, m2
    assert len(read_csv_rows(directory / "days.csv")) == 50 * 14 * 6
    assert len(list(directory.glob("traces/*.jsonl"))) == 50
    assert len(list(directory.glob("plots/*.png"))) >= 4
    assert all((directory / name).stat().st_size for name in ("report.md", "differences.csv"))


def test_compare_weather_file_daily_rows_sum_to_metrics(tmp_path):
    controller_path = write_file(
        "mine.py", "def f(greenhouse):\n    greenhouse.irrigate(1, 9)\n"
    ).absolute()
    weather = ["--weather", GREENSBORO_TMY3, "--start", "2025-06-01"]
    run_cli(
        "compare", "-c", f"{controller_path}:f", "--seeds", 1, *weather, "--out", tmp_path / "r"
    )
    zone_rows = [row for row in read_csv_rows("r/days.csv") if row["zone"] == "1"]

    def sum_column(column):
        return sum(float(row[column]) for row in zone_rows)

    assert sum_column("radiation_mj_m2") == pytest.approx(316.1, abs=0.05)
    assert 10 * sum_column("irrigation_mm") == pytest.approx(
        float(read_csv_rows("r/metrics.csv")[0]["water_l"])
    )
    storage_gain_mm = (
        sum_column("irrigation_mm") - sum_column("uptake_mm") - sum_column("drainage_mm")
    )
    assert float(zone_rows[-1]["storage_mm"]) == pytest.approx(0.38 * 60 + storage_gain_mm)

    stored_bytes = b"".join(path.read_bytes() for path in Path("r").rglob("*") if path.is_file())
    assert str(tmp_path).encode() not in stored_bytes
    assert str(GREENSBORO_TMY3.parent).encode() not in stored_bytes
    assert next(Path("r/inputs").glob("*/mine.py")).read_bytes() == controller_path.read_bytes()
    assert run_cli("replay", "r").code == 0


def test_compare_real_model_uses_short_defaults_and_prints_table_per_seed():
    with mock_ollama(["Fine."]):
        result = run_cli("compare", "--model", "mock", "--out", "a")
        run_cli("compare", "-c", "agent:model=mock", "--days", 14, "--seeds", 1, "--out", "b")
    assert {(row["rounds"], row["seed"]) for row in read_csv_rows("a/metrics.csv")} == {
        ("7", seed) for seed in "012"
    }
    assert result.out.count("So far") == 2
    assert "stand-in" not in result.out
    assert [row["rounds"] for row in read_csv_rows("b/metrics.csv")] == ["14"]
    stored = json.loads(Path("b/experiment.json").read_bytes())["controllers"][0]
    assert (stored["settings"]["protocol"], stored["model"]["digest"][:4]) == ("json", "d1d1")


def test_compare_unavailable_model_exits_2_before_any_run():
    unreachable = run_cli("compare", "--model", "qwen2.5:3b")
    with mock_ollama():
        missing = run_cli("compare", "--model", "qwen2.5:3b")
    assert (unreachable.code, "ollama serve" in unreachable.err) == (2, True)
    assert (missing.code, "ollama pull qwen2.5:3b" in missing.err) == (2, True)
    assert not Path("results").exists()


def test_compare_nonstandard_conditions_warns_in_terminal_and_report():
    controllers = ["-c", "agent:max_turns=1,fallback=cron", "-c", "thermostat"]
    guard_options = ["--set", "guards.daily_minutes=false"]
    result = run_cli(
        "compare", *controllers, *guard_options, "--days", 2, "--seeds", 2, "--out", "r"
    )
    for text in (result.out, Path("r/report.html").read_text(encoding="utf-8")):
        for expected in (
            "4 of 4 rounds were left unfinished",
            "a fallback script acted",
            "Guards were turned off",
            "schedules are unequal",
            "under 7 days",
        ):
            assert expected in text


def test_run_repeated_prints_same_steps_from_stored_trace():
    arguments = ["run", "-c", "agent:mistakes=zone,mistake_rate=1", "--days", 1]
    for result in (run_cli(*arguments), run_cli(*arguments)):
        for expected in ("Round 1", " in, ", "minutes=10)  refused", "answered"):
            assert expected in result.out
    assert "already in its directory" in result.out


def test_run_markup_and_formula_text_is_escaped():
    with mock_ollama(["\x1b[2J[bold red]owned[/]"]):
        result = run_cli(
            "run", "-c", "agent:label==1+1", "--model", "mock", "--days", 1, "--out", "r"
        )
    assert "[bold red]owned[/]" in result.out
    assert "\x1b" not in result.out
    assert read_csv_rows("r/metrics.csv")[0]["controller"] == "'=1+1"


def test_compare_custom_code_error_prints_line_and_continues():
    write_file("mine.py", "def f(greenhouse):\n    greenhouse.read_moisture()[7]\n")
    result = run_cli("compare", "-c", "mine.py:f", "-c", "cron", "--seeds", 1, "--out", "r")
    assert result.code == 1
    assert "mine.py, line 2: greenhouse.read_moisture()[7]" in result.out
    assert [row["status"] for row in read_csv_rows("r/metrics.csv")] == ["error", "ok"]


def test_compare_class_settings_and_settings_file_are_applied():
    source = (
        "class Steady:\n    def __init__(self, minutes=1):\n        self.minutes = minutes\n"
        "    def __call__(self, greenhouse):\n        greenhouse.irrigate(1, self.minutes + 1)\n"
    )
    write_file("mine.py", source)
    write_file("long.toml", 'zones = [1, 2]\nminutes = [2, 4]\nlabel = "trays"')
    controllers = ["-c", "mine.py:Steady:minutes=3", "-c", "cron:settings=long.toml"]
    run_cli("compare", *controllers, "--days", 1, "--seeds", 1, "--out", "r")
    water_by_controller = {
        row["controller"]: float(row["water_l"]) for row in read_csv_rows("r/metrics.csv")
    }
    assert water_by_controller == pytest.approx({"mine.py:Steady:minutes=3": 18, "trays": 27})


def test_doctor_with_and_without_server_prints_status_and_estimate():
    assert "ollama serve" in run_cli("doctor").out
    with mock_ollama(["Fine."], native_tools=False):
        result = run_cli("doctor")
    assert "JSON actions" in result.out
    assert "will take about" in result.out


def test_scenarios_printed_copy_reproduces_original():
    assert "heatwave" in run_cli("scenarios").out
    for name in ("heatwave", "baseline"):
        write_file("copy.toml", run_cli("scenarios", name).out)
        for scenario in (name, "copy.toml"):
            run_cli("run", scenario, "-c", "balance", "--out", f"r-{name}-{scenario}")
        original, copy = (
            read_csv_rows(f"r-{name}-{suffix}/metrics.csv")[0] for suffix in (name, "copy.toml")
        )
        assert original["water_l"] == copy["water_l"]


def test_compare_refused_calls_prints_count():
    result = run_cli("compare", "-c", "cron:minutes=35", "--days", 2, "--seeds", 1)
    assert "12 of its 12 calls were refused" in " ".join(result.out.split())
