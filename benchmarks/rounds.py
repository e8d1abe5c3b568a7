"""Time rounds on a real model, which an Ollama at OLLAMA_HOST must serve.

python benchmarks/rounds.py peers MODEL      against smolagents; about 30 minutes
python benchmarks/rounds.py parallel MODEL   with several runs at once; about 15 minutes
"""

import sys
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import ghnorth
from timing import FIRST_SEED, allocate_directory, print_header, print_row, time_function

SMOLAGENTS = f"{Path(__file__).resolve().parents[1]}/examples/with_smolagents.py:smolagents_agent"


def time_rounds(controller, days, seed_count, **options):
    """Return the mean seconds per round, and the runs' metrics."""
    directory, seeds = allocate_directory(), range(FIRST_SEED, FIRST_SEED + seed_count)
    seconds, _ = time_function(
        lambda: ghnorth.compare(
            [controller], days=days, seeds=list(seeds), out=directory, **options
        )
    )
    return seconds / (days * seed_count), ghnorth.load(directory).metrics


def benchmark_peers(model):
    print_header("controller", "a round", "turns a round", "tokens out a round", "stress", "score")
    for name, controller in (
        ("`agent`", "agent"),
        ("smolagents, on native tool calls", f"{SMOLAGENTS}:protocol=native"),
        ("smolagents, on ghnorth's JSON actions", SMOLAGENTS),
    ):
        seconds, metrics = time_rounds(controller, days=7, seed_count=1, model=model)
        [run] = metrics.itertuples()
        per_round = f"{run.turns / run.rounds:.1f}", f"{run.tokens_out / run.rounds:.0f}"
        print_row(
            name, f"{seconds:.1f} s", *per_round, f"{run.stress_pct:.1f} %", f"{run.score:.1f}"
        )


def benchmark_parallel(model):
    print_header("`--model-jobs`", "a round", "score")
    for jobs in (1, 2, 4):
        seconds, metrics = time_rounds("agent", days=3, seed_count=4, model=model, model_jobs=jobs)
        print_row(str(jobs), f"{seconds:.1f} s", f"{metrics.score.mean():.1f}")


if __name__ == "__main__":
    part, model = sys.argv[1:]
    with TemporaryDirectory() as directory, chdir(directory):
        # Warm-up: loads the weights.
        time_rounds("agent", days=1, seed_count=1, model=model, scenario="heatwave")
        {"peers": benchmark_peers, "parallel": benchmark_parallel}[part](model)
