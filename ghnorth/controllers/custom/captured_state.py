"""The values that a user's callable depends on and that its source text does not show."""

import inspect
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from hashlib import sha256
from pathlib import PurePath
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from ghnorth.controllers.custom.user_code import is_user_file
from ghnorth.redaction import REDACTED, is_secret, redact_source

NamedValues = Iterable[tuple[str, Any]]
# Attributes that Python derives from a class's source, and that vary between its versions.
_DERIVED_ATTRIBUTES = ("__", "_abc_")


@dataclass(frozen=True, slots=True)
class CapturedState:
    digest: str
    secrets: frozenset[str]  # captured strings with secret-like names; `digest` excludes them


def inspect_captured_state(targets: Iterable[object]) -> CapturedState:
    """Hash the closures, defaults, bound arguments, attributes and globals that `targets` reach.

    A pickle is not suitable: its bytes vary with file paths, line numbers and the order of sets.
    """
    digest, secrets = sha256(), set()
    visited: dict[int, tuple[int, Any]] = {}  # holds each object, so that its id is not reused
    stack: list[tuple[str, Any]] = [("", target) for target in targets]
    while stack:
        name, value = stack.pop()
        if isinstance(value, str) and is_secret(name, value):
            secrets.add(value)
            token = REDACTED
        elif isinstance(value, str):
            token = repr(redact_source(value))
        elif isinstance(value, bytes | bytearray):
            token = sha256(value).hexdigest()
        elif value is None or isinstance(value, int | float | complex):
            token = str(value)
        elif id(value) in visited:
            token = f"reference {visited[id(value)][0]}"
        else:
            if not isinstance(value, tuple):  # the compiler may or may not share equal tuples
                visited[id(value)] = len(visited), value
            children = list(_get_children(name, value))
            stack += children
            token = f"{type(value).__name__} {len(children)}"
        digest.update(f"{token}\n".encode(errors="replace"))
    return CapturedState(digest.hexdigest()[:16], frozenset(secrets))


def _get_children(name: str, value: Any) -> NamedValues:
    if type(value) is dict:
        return [pair for key, item in value.items() for pair in (("", key), (str(key), item))]
    if type(value) in (list, tuple):
        return [(name, item) for item in value]
    if isinstance(value, set | frozenset):
        return [(name, item) for item in sorted(value, key=repr)]
    if isinstance(value, PurePath):  # its pickle's form varies between versions of Python
        return [("", value.as_posix())]
    if isinstance(value, FunctionType):
        return _get_function_state(value)
    if isinstance(value, CodeType):
        return [("", (value.co_code, value.co_names, value.co_consts))]
    if isinstance(value, type) and _is_user_defined(sys.modules.get(value.__module__)):
        attributes = {
            key: item
            for key, item in vars(value).items()
            if key in ("__init__", "__call__") or not key.startswith(_DERIVED_ATTRIBUTES)
        }
        return [("", value.__bases__), ("", dict(sorted(attributes.items())))]
    if isinstance(value, type | ModuleType):
        return [("", value.__name__)]
    return _get_instance_state(value)


def _get_instance_state(value: Any) -> NamedValues:
    if isinstance(value, property):
        return [("", value.fget)]
    if isinstance(value, MethodType):
        return [("", value.__func__), ("", value.__self__)]
    if inspect.ismethoddescriptor(value) and hasattr(value, "__wrapped__"):  # such as `cache`
        return [("", value.__wrapped__)]
    try:
        reduced = value.__reduce_ex__(4)
    except Exception:  # a lock, a socket or a file has no state that can be compared
        return []
    parts = [reduced] if isinstance(reduced, str) else reduced
    return [("", list(part) if isinstance(part, Iterator) else part) for part in parts]


def _get_function_state(function: FunctionType) -> Iterator[tuple[str, Any]]:
    code = function.__code__
    if is_user_file(code.co_filename):
        yield "", _get_source(code) or code
        parameters = reversed(code.co_varnames[: code.co_argcount])
        yield from zip(parameters, reversed(function.__defaults__ or ()), strict=False)
        yield "", function.__kwdefaults__
        names, namespace = sorted(_get_names(code)), function.__globals__
    else:  # a library's decorator keeps the user's function in its closure
        yield "", function.__qualname__
        names, namespace = [], {}
    variables = {name: namespace[name] for name in names if name in namespace}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        try:
            variables[name] = cell.cell_contents
        except ValueError:  # the variable is not assigned yet
            continue
    for name, value in variables.items():
        yield name, value
        if isinstance(value, ModuleType) and _is_user_defined(value):
            yield from ((key, vars(value)[key]) for key in names if key in vars(value))


def _get_source(code: CodeType) -> str:
    """Return the source of `code`, which unlike its bytecode is the same in every Python."""
    if code.co_name == "<lambda>":  # its line may hold several
        return ""
    try:
        return redact_source(inspect.getsource(code))
    except OSError:
        return ""


def _get_names(code: CodeType) -> set[str]:
    nested = (_get_names(value) for value in code.co_consts if isinstance(value, CodeType))
    return set(code.co_names).union(*nested)


def _is_user_defined(module: ModuleType | None) -> bool:
    if module is None or module.__name__ == "__main__":
        return True
    file = getattr(module, "__file__", None)
    return file is not None and is_user_file(file)
