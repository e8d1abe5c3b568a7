"""Parsing and formatting of seed counts, ranges and lists."""

import re
from collections.abc import Iterable
from itertools import groupby

from ghnorth.errors import InputError

MAX_RUNS = 2_000_000
TRAINING_SEEDS = range(900_000_000, 1_000_000_000)  # reserved for `tune`


def parse_seeds(value: int | str | Iterable[int]) -> list[int]:
    """Parse seeds from a count (`10` is 0 to 9), ranges (`100-119,200-209`) or a list."""
    if isinstance(value, str) or not isinstance(value, Iterable):
        text = str(value).replace(" ", "")
        if re.fullmatch(r"\d{1,18}", text):
            ranges = [range(int(text))]
        elif re.fullmatch(r"\d{1,18}(-\d{1,18})?(,\d{1,18}(-\d{1,18})?)*", text):
            bounds = [[int(bound) for bound in part.split("-")] for part in text.split(",")]
            ranges = [range(pair[0], pair[-1] + 1) for pair in bounds]
        else:
            ranges = []
        if not ranges or not all(ranges):
            raise InputError(
                f"seeds must be a count, as in 10, or a range, as in 100-119, got '{value}'."
            )
        if sum(map(len, ranges)) > MAX_RUNS:
            raise InputError(f"seeds '{value}': the count is over the limit of {MAX_RUNS:,} runs.")
        value = (seed for part in ranges for seed in part)
    try:
        seeds = sorted({int(seed) for seed in value})
    except (TypeError, ValueError):
        raise InputError("A list of seeds must contain integers, as in [3, 4, 7].") from None
    if not seeds or seeds[0] < 0 or seeds[-1] >= TRAINING_SEEDS.start:
        raise InputError(
            f"seeds must be from 0 to {TRAINING_SEEDS.start - 1}; higher values are reserved for "
            "`tune`."
        )
    return seeds


def format_seeds(seeds: Iterable[int]) -> str:
    """Format `seeds` as ranges that `parse_seeds` accepts."""
    groups = groupby(enumerate(sorted(set(seeds))), key=lambda pair: pair[1] - pair[0])
    spans = ([seed for _, seed in group] for _, group in groups)
    return ",".join(f"{span[0]}-{span[-1]}" for span in spans)
