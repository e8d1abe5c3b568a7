"""Time every user-facing interface: python benchmarks/speed.py [scripts] [goals] [sizes] [...]

With no argument it runs every entry of `PARTS`.
"""

import gc
import os
import shutil
import sys
from contextlib import chdir, redirect_stdout
from io import StringIO
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from time import process_time
from unittest.mock import patch

import pvlib

import frontends
import ghnorth
import peers
from ghnorth.cli import main
from timing import (
    FIRST_SEED,
    GHNORTH,
    allocate_directory,
    print_header,
    print_row,
    time_command,
    time_function,
    time_process,
)

ZONE_COUNT = 6
WEATHER_FILE_OPTIONS = {"weather": "tmy3.csv", "start": "2025-04-01"}
# The script, the scenario, the other options, the number of runs, and the goal.
SCRIPTS = (
    ("cron", "baseline", {"days": 120}, 300, "100"),
    ("threshold", "baseline", {"days": 120}, 300, "100"),
    ("threshold", "baseline", {"days": 120, **WEATHER_FILE_OPTIONS}, 300, "100"),
    ("balance", "baseline", {"days": 120}, 150, "50"),
    ("mpc", "baseline", {"days": 120}, 50, "15"),
    ("mpc", "tight-quota", {"days": 10}, 250, "15"),
    ("radiation", "baseline", {"days": 120}, 30, ""),
)
BASE_RUN_COUNT = 2  # of the sweep whose time is subtracted


def format_seeds_flag(count):
    return f"--seeds {FIRST_SEED}-{FIRST_SEED + count - 1}"


def format_duration(seconds):
    if seconds < 0.01:
        return f"{1e6 * seconds:,.1f} μs"
    return f"{1e3 * seconds:.0f} ms" if seconds < 1 else f"{seconds:.1f} s"


def time_scripts():
    """The peer is timed directly before and after ghnorth, because the machine's speed drifts."""
    print_header("a further zone-day of", "AquaCrop-OSPy", "ghnorth", "times faster", "goal")
    shutil.copy(Path(pvlib.__file__).parent / "data" / "723170TYA.CSV", "tmy3.csv")
    time_sweep("-c cron -c mpc --days 2", BASE_RUN_COUNT)  # warm-up: imports and compiled code
    peer_after_s = peers.time_aquacrop_zone_day()
    for script, scenario, options, run_count, goal in SCRIPTS:
        flags = " ".join(f"--{name} {value}" for name, value in options.items())
        large_s, small_s = (
            time_sweep(f"{scenario} -c {script} {flags}", count)
            for count in (BASE_RUN_COUNT + run_count, BASE_RUN_COUNT)
        )
        ghnorth_s = (large_s - small_s) / (run_count * options["days"] * ZONE_COUNT)
        peer_before_s, peer_after_s = peer_after_s, peers.time_aquacrop_zone_day()
        peer_s = (peer_before_s + peer_after_s) / 2
        weather = ", on a weather file" if "weather" in options else ""
        name = f"`{script}` in `{scenario}`, {options['days']} days{weather}"
        durations = map(format_duration, (peer_s, ghnorth_s))
        print_row(name, *durations, f"{peer_s / ghnorth_s:.3g}", goal)


def time_sweep(arguments, seed_count):
    """Return the CPU seconds of `ghnorth sweep` in this process, with its storage and report."""
    flags = f"{format_seeds_flag(seed_count)} --jobs 1 --out {allocate_directory()}"
    argv = f"ghnorth sweep {arguments} {flags}".split()
    start_time = process_time()
    with patch.object(sys, "argv", argv), redirect_stdout(StringIO()):
        try:
            main()
        except SystemExit as error:
            if error.code:
                raise
    return process_time() - start_time


def time_goals():
    print_header("work", "ghnorth", "beside", "times faster", "goal")

    def run_agent(count):
        ghnorth.compare(
            ["agent"],
            model=peers.generate_instant_reply,
            days=120,
            seeds=count,
            out=allocate_directory(),
        )

    run_agent(1)
    peer_before_s = peers.time_smolagents_turn()
    ghnorth_s = time_function(lambda: run_agent(50))[0] / (50 * 120 * peers.TURNS_PER_ROUND)
    print_comparison(
        "an agent's turn",
        ghnorth_s,
        "smolagents",
        (peer_before_s + peers.time_smolagents_turn()) / 2,
        "5",
    )

    imports = [sys.executable, "-c", "import numpy, pydantic"]
    pairs = [(time_process([*GHNORTH, "--help"])[0], time_process(imports)[0]) for _ in range(9)]
    ghnorth_s, peer_s = map(median, zip(*pairs, strict=True))
    print_comparison("`ghnorth --help`", ghnorth_s, "`import numpy, pydantic`", peer_s, "0.5")

    compare_s = median(time_command(f"compare --out {allocate_directory()}")[0] for _ in range(3))
    for name, flags in (("", ""), (", on one core", "--jobs 1")):
        bench_s = time_command(f"bench --suite full {flags} --out {allocate_directory()}")[0]
        print_comparison(
            f"`bench --suite full`{name}", bench_s, "`compare`", compare_s, "" if flags else "0.1"
        )
    with patch.dict(os.environ, NUMBA_CACHE_DIR=allocate_directory()):
        first_compare_s = time_command(f"compare --out {allocate_directory()}")[0]
    print_comparison(
        "the first `compare`, which compiles", first_compare_s, "`compare`", compare_s, ""
    )


def print_comparison(work, ghnorth_s, name, peer_s, goal):
    print_row(
        work,
        format_duration(ghnorth_s),
        f"{name}, {format_duration(peer_s)}",
        f"{peer_s / ghnorth_s:.3g}",
        goal,
    )


def print_scaling_row(name, unit, size, time_at_size):
    small, large = time_at_size(size), time_at_size(10 * size)
    cells = (f"{s:.2f} s" + (f", {mb:.0f} MB" if mb else "") for s, mb in (small, large))
    print_row(name, f"{size} {unit}", *cells, f"{large[0] / small[0]:.1f}")


def print_scaling_header():
    print_header("interface", "size", "at that size", "at ten times it", "ratio")


def time_sizes():
    print_scaling_header()
    print_scaling_row(
        "`compare`",
        "seeds",
        10,
        lambda n: time_command(f"compare {format_seeds_flag(n)} --out seeds-{n}"),
    )
    print_scaling_row(
        "`compare`",
        "days",
        14,
        lambda n: time_command(f"compare --days {n} --out {allocate_directory()}"),
    )
    print_scaling_row(
        "`run`", "days", 100, lambda n: time_command(f"run --days {n} --out days-{n}")
    )
    print_scaling_row("`replay`", "days", 100, lambda n: time_command(f"replay days-{n}"))
    for name in ("report", "verify"):
        print_scaling_row(
            f"`{name}`", "seeds", 10, lambda n, name=name: time_command(f"{name} seeds-{n}")
        )
        print_scaling_row(
            f"`{name}`", "days", 100, lambda n, name=name: time_command(f"{name} days-{n}")
        )
    print_scaling_row(
        "`tune`", "days", 7, lambda n: time_command(f"tune --days {n} --out {allocate_directory()}")
    )
    print_scaling_row(
        "`ghnorth.compare`",
        "seeds",
        10,
        lambda n: time_function(lambda: ghnorth.compare(seeds=n, out=allocate_directory()).summary),
    )
    print_scaling_row("the page, round by round", "days", 100, frontends.time_page)
    print_scaling_row("`mcp`, a whole run", "days", 100, frontends.time_mcp)
    print_scaling_row("Gymnasium, 20 episodes", "days", 100, frontends.time_gymnasium)
    for name in ("scenarios", f"init {allocate_directory()}"):
        print_row(f"`{name.split()[0]}`", "", f"{time_command(name)[0]:.2f} s", "", "")


def time_leaderboard():
    """Time the leaderboard, and the export of training data from its directory."""
    print_scaling_header()

    def time_export(controller, size):
        return time_command(
            f"export board-{size} -c {controller} --out {allocate_directory()}.jsonl"
        )

    print_scaling_row(
        "`bench`",
        "seeds",
        5,
        lambda n: time_command(f"bench -c agent {format_seeds_flag(n)} --out board-{n}"),
    )
    print_scaling_row("`export` of an agent", "seeds", 5, lambda n: time_export("agent", n))
    print_scaling_row("`export` of `informed`", "seeds", 5, lambda n: time_export("informed", n))
    print_scaling_row(
        "`report` of a board", "seeds", 5, lambda n: time_command(f"report board-{n}")
    )


def time_classes():
    """Time classes in which every student submits the starter project."""
    print_scaling_header()
    time_command("init lab")
    controllers = "-c cron -c lab/controller.py:my_script -c agent"
    time_command(f"compare lab/scenario.toml {controllers} --seeds 3 --out lab/hand-in")

    def time_grading(name, size):
        copies = " ".join(shutil.copytree("lab", allocate_directory()) for _ in range(size))
        return time_command(
            f"{name} {copies} --assignment lab/practice.toml --out {allocate_directory()}"
        )

    for name in ("verify", "grade"):
        print_scaling_row(
            f"`{name}` of a class", "students", 3, lambda n, name=name: time_grading(name, n)
        )


def time_sweeps():
    print_header("sweep", "jobs", "time", "peak memory")
    grid = "-c cron -c threshold --vary threshold.below=26..34:2"
    for name, arguments, jobs in (
        ("1,000 runs of 120 days", f"-c threshold --days 120 {format_seeds_flag(1000)}", 1),
        ("the same", f"-c threshold --days 120 {format_seeds_flag(1000)}", 2),
        ("6,000 runs of 14 days", f"{grid} {format_seeds_flag(1000)}", 2),
        ("60,000 runs of 14 days", f"{grid} {format_seeds_flag(10_000)}", 2),
    ):
        seconds, peak_mb = time_command(
            f"sweep {arguments} --jobs {jobs} --out {allocate_directory()}"
        )
        print_row(name, str(jobs), f"{seconds:.1f} s", f"{peak_mb:.0f} MB")


PARTS = {
    "scripts": time_scripts,
    "goals": time_goals,
    "sizes": time_sizes,
    "benchmark": time_leaderboard,
    "classes": time_classes,
    "sweeps": time_sweeps,
}

if __name__ == "__main__":
    gc.set_threshold(ghnorth.GC_THRESHOLD)  # as the command line does
    with TemporaryDirectory() as directory, chdir(directory):
        time_command("compare --days 1 --seeds 1")  # warm-up: fills the JIT cache
        for part in sys.argv[1:] or PARTS:
            PARTS[part]()
