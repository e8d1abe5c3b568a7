"""JIT compilation with numba, cached once per installation."""

import inspect
from collections.abc import Callable
from functools import cache
from hashlib import sha256
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar, cast

from numba import config, njit
from numba.extending import is_jitted
from platformdirs import user_cache_dir

FunctionT = TypeVar("FunctionT", bound=Callable[..., Any])


def jit_compile(function: FunctionT) -> FunctionT:
    """Compile `function`, and cache the machine code in the user's cache directory.

    numba's default cache is in the source directory. pip does not remove those files, so they would
    leave an empty package that shadows a later editable install.

    Import compiled callees by name (`from kernel import compute_outflows`), so that
    `_compute_source_digest` finds them.
    """
    numba_config: Any = config
    configured_directory = numba_config.CACHE_DIR
    directory = Path(
        configured_directory or user_cache_dir("ghnorth"),
        _compute_source_digest(inspect.getmodule(function)),
    )
    numba_config.CACHE_DIR = str(directory)
    try:
        return cast(FunctionT, njit(cache=True, error_model="numpy", forceinline=True)(function))
    finally:
        numba_config.CACHE_DIR = configured_directory


@cache
def _compute_source_digest(module: ModuleType) -> str:
    """Return a digest of the source of `module` and of the compiled functions that it imports.

    numba invalidates its cache only when a function's own file changes. After an upgrade, the
    cached code would still contain the old version of a function inlined from another file.
    """
    dependencies = {
        inspect.getmodule(value.py_func) for value in vars(module).values() if is_jitted(value)
    }
    digests = "".join(sorted(map(_compute_source_digest, dependencies - {module})))
    return sha256(digests.encode() + Path(inspect.getfile(module)).read_bytes()).hexdigest()[:16]
