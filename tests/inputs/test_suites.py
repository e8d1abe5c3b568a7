"""A user's suite file."""

from pathlib import Path

from support.runs import read_csv_rows, run_cli, write_file


def test_bench_suite_file_resolves_relative_paths_and_verifies():
    write_file("course/house.toml", 'tier = "routine"')
    path = write_file("course/quick.toml", 'seeds = 2\ndays = 2\nscenarios = ["house.toml"]')
    result = run_cli("bench", "--suite", path.resolve(), "--out", "r")
    assert (result.code, "suite quick.toml" in result.out) == (0, True)
    assert "feedforward" in {row["controller"] for row in read_csv_rows("r/leaderboard.csv")}
    assert "course" not in Path("r/experiment.json").read_text(encoding="utf-8")
    path.unlink()
    assert run_cli("verify", "r").code == 0


def test_bench_suite_file_scenario_without_tier_exits_2():
    write_file("house.toml", "days = 2")
    write_file("mine.toml", 'seeds = 2\nscenarios = ["house.toml"]')
    result = run_cli("bench", "--suite", "mine.toml")
    assert (result.code, "needs a tier" in result.err) == (2, True)
