"""Random number generation. Each source has an independent stream."""

from collections.abc import Sequence
from functools import cache
from hashlib import sha256
from typing import TypeVar
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T")


def create_rng(seed: int, source: str) -> np.random.Generator:
    """Return the generator for `seed` and `source`.

    Sample arrays with time as the first axis, so that a shorter run is a prefix of a longer one.
    """
    return np.random.default_rng([seed, crc32(source.encode())])


def sample_choice(rng: np.random.Generator, choices: Sequence[T]) -> T:
    return choices[int(rng.integers(len(choices)))]


def sample_integer(rng: np.random.Generator, bounds: tuple[float, float]) -> int:
    return int(rng.integers(round(bounds[0]), round(bounds[1]), endpoint=True))


def sample_rounded(
    rng: np.random.Generator, bounds: tuple[float, float] | None, step: float
) -> float:
    """Sample a value that a text can state exactly: a multiple of `step` if both bounds are."""
    low, high = bounds or (0, 0)
    if low % step or high % step:
        return low if low == high else round(float(rng.uniform(low, high)), 1)
    return step * sample_integer(rng, (low / step, high / step))


@cache
def compute_fingerprint() -> str:
    """Return a digest of fixed samples, to detect a NumPy release that changes the streams."""
    rng = create_rng(0, "fingerprint")
    samples = [*rng.standard_normal(500), *rng.random(8), *rng.integers(0, 6, 8)]
    return sha256(" ".join(f"{sample:.8f}" for sample in samples).encode()).hexdigest()[:12]


def sample_factors(seed: int, source: str, std_dev: float, count: int) -> NDArray[np.float64]:
    """Sample `count` normal factors with mean 1 and `std_dev`, clipped at 2.5 sigma."""
    if not std_dev:
        return np.ones(count)
    return 1 + std_dev * np.clip(create_rng(seed, source).standard_normal(count), -2.5, 2.5)
