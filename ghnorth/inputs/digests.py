"""Digests, titles and copies of resolved specs."""

import json
from hashlib import sha256
from typing import Any, TypeVar

from pydantic import BaseModel

SpecT = TypeVar("SpecT", bound=BaseModel)


def compute_digest(content: Any) -> str:
    return sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:16]


def format_varied_title(name: str, varied: dict[str, Any]) -> str:
    """Append the `varied` values to `name`, as in `agent [max_turns=4]`."""
    values = ", ".join(f"{key.rpartition('.')[2]}={value}" for key, value in varied.items())
    return f"{name} [{values}]" if varied else name


def copy_with(spec: SpecT, **changes: Any) -> SpecT:
    """Return a copy of `spec` with `changes`. `model_copy` would keep the stale cached digest."""
    return type(spec)(**dict(spec) | changes)
