"""Loads a user's controller, model or tool. Its source is re-executed for each run."""

import ast
import inspect
import io
import linecache
import marshal
import os
import pickle
import re
import sys
import sysconfig
import threading
import traceback
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path, PurePath
from types import CodeType, ModuleType
from typing import Any

import cloudpickle

import ghnorth_sim
from ghnorth.errors import InputError, suggest_name
from ghnorth.inputs.files import read_text
from ghnorth.inputs.value_parsing import to_stored_value
from ghnorth.models.backends.secrets import mask_secrets
from ghnorth.redaction import find_assigned_secrets, redact_source

_LOAD_LOCK = threading.Lock()  # imports resolve through sys.modules, which threads share
_LIBRARY_PREFIXES = (
    *(f"{Path(file).parent}{os.sep}" for file in (Path(__file__).parents[1], ghnorth_sim.__file__)),
    *(sysconfig.get_path("stdlib"), "<frozen"),
)


@dataclass(frozen=True, slots=True)
class UserCode:
    name: str
    sources: dict[str, str]  # by file name, in dependency order
    directory: Path
    pickled: bytes | None = None  # set for an object that was passed through the Python API
    # The values that were redacted from the stored spec. Only a run of this code needs them.
    secrets: frozenset[str] = field(default=frozenset(), repr=False)
    private_arguments: dict[str, Any] = field(default_factory=dict, repr=False)

    @classmethod
    def from_file(cls, reference: str) -> "UserCode":
        """Read `reference`, in the form `FILE.py:NAME`, and the sibling modules that it imports."""
        file, _, name = reference.rpartition(":")
        sources: dict[str, str] = {}
        _collect_sources(Path(file), sources, set())
        return cls(name, sources, Path(file).absolute().parent)

    @classmethod
    def from_object(cls, target: Callable[..., Any]) -> "UserCode":
        # `func` unwraps a functools.partial.
        name, unwrapped = to_stored_value(target), getattr(target, "func", target)
        module_file = getattr(inspect.getmodule(unwrapped), "__file__", None)
        directory = Path(module_file).parent if module_file else Path.cwd()
        try:
            pickled = _pickle_by_value(target, directory)
        except (TypeError, pickle.PicklingError) as error:
            raise InputError(
                f"{name} cannot be copied for each run: {error}. "
                "Create that object inside the function."
            ) from None
        try:
            source = inspect.getsource(
                unwrapped if hasattr(unwrapped, "__name__") else type(unwrapped)
            )
        except (OSError, TypeError):
            source = "# The source was not available.\n"
        return cls(name, {f"{name}.py": source}, directory, pickled)

    @property
    def assigned_secrets(self) -> set[str]:
        return find_assigned_secrets("\n".join(self.sources.values()))

    def load_callable(self) -> Callable[..., Any]:
        """Load a new copy of the code, so that no global persists between runs."""
        if self.pickled:
            target: Callable[..., Any] = pickle.loads(self.pickled)
            return target
        with _LOAD_LOCK:
            for number, (file, source) in enumerate(self.sources.items(), 1):
                # The main file has a fixed module name, so that `random.py` shadows nothing.
                name = file.removesuffix(".py") if number < len(self.sources) else "ghnorth_user"
                module = sys.modules[name] = ModuleType(name)
                path = module.__file__ = str(self.directory / file)
                linecache.cache[path] = (len(source), None, source.splitlines(keepends=True), path)
                exec(_compile_source(source, path), vars(module))
        callables: dict[str, Callable[..., Any]] = {
            name: value for name, value in vars(module).items() if callable(value)
        }
        if self.name not in callables:
            raise InputError(
                f"{file} defines no '{self.name}'. {suggest_name(self.name, callables)}"
            )
        return callables[self.name]


def format_user_frame(frames: traceback.StackSummary) -> str:
    """Format the innermost of `frames` that is in user code, or return "" if there is none."""
    for frame in reversed(frames):
        if is_user_file(frame.filename):
            line = redact_source(frame.line or "")
            return mask_secrets(f"{PurePath(frame.filename).name}, line {frame.lineno}: {line}")
    return ""


def format_user_error(error: BaseException) -> str:
    """Format `error`, preceded by the user's line that raised it, without secrets or paths."""
    line = format_user_frame(traceback.extract_tb(error.__traceback__))
    location = f"{line}\n  " if line else ""
    text = str(error)
    if isinstance(error, OSError) and isinstance(error.filename, str):
        text = f"{error.strerror}: {PurePath(error.filename).name}"
    return mask_secrets(f"{location}{type(error).__name__}: {text}")


def _collect_sources(path: Path, sources: dict[str, str], visited: set[Path]) -> None:
    visited.add(path)
    source = read_text(path)
    try:
        tree = ast.parse(source, path.name)
    except SyntaxError as error:
        raise InputError(f"{path}, line {error.lineno}: {error.msg}: {error.text or ''}") from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            names = [a.name for a in node.names] if isinstance(node, ast.Import) else [node.module]
            for sibling in (path.with_name(f"{name}.py") for name in names):
                if sibling.is_file() and sibling not in visited:
                    _collect_sources(sibling, sources, visited)
    sources[path.name] = source


@lru_cache(maxsize=64)
def _compile_source(source: str, file: str) -> CodeType:
    return compile(source, file, "exec")


def is_user_file(file: str) -> bool:
    return not file.startswith(_LIBRARY_PREFIXES) and not re.search("(site|dist)-packages", file)


def filter_user_modules(
    modules: Mapping[str, Any], directories: Iterable[Path]
) -> dict[str, ModuleType]:
    """Return the `modules` whose source is a user file under one of `directories`."""
    prefixes = tuple(map(str, directories))
    return {
        name: module
        for name, module in modules.items()
        if isinstance(file := getattr(module, "__dict__", {}).get("__file__"), str)
        and file.startswith(prefixes)
        and file.lower().endswith(".py")
        and is_user_file(file)
        and module.__name__ == name != "__main__"
    }


def _pickle_by_value(target: Any, directory: Path) -> bytes:
    """Pickle `target` so that unpickling imports none of the user's modules."""
    modules = filter_user_modules(sys.modules.copy(), [Path.cwd(), directory]).values()
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        _FilenamePreservingPickler(pickled := io.BytesIO()).dump(target)
        return pickled.getvalue()
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)


class _FilenamePreservingPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Preserves the file names that cloudpickle drops, so that errors can show the user's line."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, CodeType):
            return marshal.loads, (marshal.dumps(value),)
        return super().reducer_override(value)
