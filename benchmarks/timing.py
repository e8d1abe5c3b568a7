"""End-to-end timing of commands and functions, and Markdown table output."""

import subprocess
import sys
from contextlib import suppress
from itertools import count
from threading import Event, Thread
from time import perf_counter

import psutil

GHNORTH = [sys.executable, "-m", "ghnorth"]
FIRST_SEED = 70_000  # no controller was tuned on these seeds
_directory_ids = count()


def allocate_directory():
    return f"r{next(_directory_ids)}"


def print_header(*headings):
    print()
    print_row(*headings)
    print_row(*["---"] * len(headings))


def print_row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def time_process(argv):
    """Run `argv`. Return the elapsed seconds, and the peak memory of its process tree in MB."""
    rss_samples, is_finished = [0], Event()

    def sample_memory():
        while not is_finished.wait(0.1):
            with suppress(psutil.Error):
                processes = [process, *process.children(recursive=True)]
                rss_samples.append(sum(child.memory_info().rss for child in processes))

    start_time = perf_counter()
    process = psutil.Popen(argv, stdout=subprocess.DEVNULL)
    Thread(target=sample_memory, daemon=True).start()
    exit_code = process.wait()
    seconds = perf_counter() - start_time
    is_finished.set()
    if exit_code:
        raise SystemExit(f"Command failed with exit code {exit_code}: {' '.join(argv)}")
    return seconds, max(rss_samples) / 1e6


def time_command(line):
    return time_process([*GHNORTH, *line.split()])


def time_function(work):
    """Call `work`. Return the elapsed seconds, and 0 for the peak memory, which is not measured."""
    start_time = perf_counter()
    work()
    return perf_counter() - start_time, 0
