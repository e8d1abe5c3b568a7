from pathlib import Path

import pytest

from ghnorth.inputs.scenario_files import load_scenario
from support.runs import run_cli, write_file


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("\n", ["empty"]),
        ("dayz = 7", ["dayz", "'days'"]),
        ("[limits]\nmax_minute = 7", ["limits.max_minute", "'max_minutes'"]),
        ("[zones.3]\narea = 7", ["zones.3.area", "'area_m2'"]),
        ("[zones.7]\narea_m2 = 7", ["zones.7", "crop"]),
        ('[zones.9]\ncrop = "tomato"\nmedium = "bed"\narea_m2 = 7', ["7 is missing"]),
        ('extends = "empty"', ["zones"]),
        ('days = "many"', ["days", "many", "integer"]),
        ("days = true", ["days", "must not be a boolean"]),
        ("days = 5000", ["days", "1100"]),
        ("days = 7\nDays = 8", ["Days", "twice"]),
        ("limits = 5", ["limits", "table"]),
        ('start = "01/06/2025"', ["start", "YYYY-MM-DD"]),
        ("start = 0", ["start", "YYYY-MM-DD"]),
        ("[rounds]\nat = 6", ["rounds.at", "06:00"]),
        ("[rounds]\nevery_hours = 0.001", ["rounds.every_hours", "0.1"]),
        ("[sensors]\nnoise_pct = nan", ["sensors.noise_pct"]),
        ("[sensors]\nnoise_pct = 0,5", ["line 2", "decimals use a point"]),
        (
            "[media.bed]\ncapacity_pct = 20",
            ["media.bed", "wilting_pct < stress_begins_pct < capacity_pct"],
        ),
        ('[zones.3]\ncrop = "rice"', ["zones.3.crop", "tomato"]),
        ('[faults.a]\nkind = "leak"\nday = 2', ["faults.a", "needs a size"]),
        (
            '[faults.a]\nkind = "clog"\nday = [5, 2]\nsize = 1',
            ["faults.a.day", "lower bound first"],
        ),
        ('extends = "heatwaves"', ["'heatwave'"]),
        ('extends = "mine.toml"', ["forms a cycle"]),
        ("# " + "x" * 1_000_000, ["limit of 1 MB"]),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_compare_invalid_scenario_exits_2_with_file_key_and_hint(text, expected):
    write_file("mine.toml", text)
    result = run_cli("compare", "mine.toml")
    assert result.code == 2
    assert [fragment for fragment in ["mine.toml", *expected] if fragment not in result.err] == []
    assert not Path("results").exists()


def test_load_scenario_bom_crlf_and_mixed_case_equals_clean_file():
    write_file(
        "clean.toml",
        'days = 9\n[faults.a]\nkind = "leak"\nday = 2\nsize = 1\n[rounds]\nat = 07:00:00',
    )
    variant_text = 'Days = 9\n\n[Faults.A]\nKIND = "Leak"\nday = 2\nsize = 1\n[rounds]\nat = "7:00"'
    Path("saved.TOML").write_bytes(variant_text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert load_scenario("saved.TOML").scenario == load_scenario("clean.toml").scenario


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("compare heatwav", "'heatwave'"),
        ("compare missing.toml", "missing.toml"),
        ("compare -c treshold", "'threshold'"),
        ("compare -c threshold:bellow=3", "'below'"),
        ("compare -c threshold:below", "key=value"),
        ("compare -c threshold:below=wet", "below is 'wet'"),
        ("compare -c cron -c cron", "twice"),
        ("compare -c cron:minutes=1,2", "one per zone"),
        ("compare -c cron:schedule=daily", "five fields"),
        ("compare -c agent:tools=+calculator", "'calculate'"),
        ("compare -c agent:prompt=missing.txt", "missing.txt"),
        ("compare -c agent:mistakes=zone", "mistake_rate"),
        ("compare -c mine.py", "mine.py:NAME"),
        ("compare -c mine.py:watter", "'water'"),
        ("compare -c mine.py:water:minute=3", "'minutes'"),
        ("compare -c mine.py:nothing", "greenhouse"),
        ("compare -c broken.py:f", "broken.py, line 1"),
        ("compare --seeds 0", "must be a count"),
        ("compare --seeds 9-3", "must be a count"),
        ("compare --seeds 900000000-900000003", "reserved for `tune`"),
        ("compare --seeds 99999999999", "limit"),
        ("compare --days 0", "days"),
        ("compare --start 1/6/2025", "YYYY-MM-DD"),
        ("compare --set days", "KEY=VALUE"),
        ("compare --set days=3 --days 4", "two ways"),
        ("compare --weather missing.epw", "missing.epw"),
        ("compare --against balanse", "'balance'"),
        ("compare --jobs 0", "--jobs must be at least 1, got 0"),
        ("compare --model-jobs 0", "--model-jobs must be at least 1, got 0"),
        ("compare -c cron --model qwen2.5:3b", "-c agent"),
        ("sweep --vary forcast.error=0,1", "'forecast'"),
        ("sweep --vary forecast.error=0,7", "forecast.error is 7"),
        ("sweep --vary agent.max_turn=2,3", "'max_turns'"),
        ("sweep --vary days=9..3", "LOW..HIGH"),
        ("sweep --vary forecast.error=0..0.8", "0..0.8:0.2"),
        ("compare --repeats 0", "repeats is 0"),
        ("tune --fit below=20", "LOW..HIGH"),
        ("sweep code.toml", "loads no code"),
        ("tune -c agent", "not a script"),
        ("report nowhere", "not a results directory"),
    ],
)
def test_cli_invalid_arguments_exits_2_before_any_run(arguments, expected):
    write_file("mine.py", "def water(greenhouse, minutes=1): ...\ndef nothing(): ...")
    write_file("broken.py", "def f(:")
    write_file("code.toml", 'controllers = ["mine.py:water"]')
    result = run_cli(*arguments.split())
    assert (result.code, expected in result.err) == (2, True), result.err
    assert not Path("results").exists()
