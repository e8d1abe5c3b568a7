"""User-facing exceptions. Each message states the cause and how to fix it."""

from collections.abc import Iterable
from difflib import get_close_matches
from importlib.util import find_spec


class InputError(ValueError):
    """Invalid user input. The command line exits with code 2."""


class ServerError(RuntimeError):
    """A model server failed. The failure is not the model's, so the run is not scored."""


class ReplayMismatchError(Exception):
    """A replayed run requires an input that is missing from its trace or recording."""


def suggest_name(name: str, valid_names: Iterable[str]) -> str:
    """Return a hint with the closest match for `name`, or else with all of `valid_names`."""
    by_lowercase = {choice.lower(): choice for choice in valid_names}
    if matches := get_close_matches(name.lower(), by_lowercase, n=1, cutoff=0.5):
        return f"Did you mean '{by_lowercase[matches[0]]}'?"
    return f"Choose from: {', '.join(by_lowercase.values()) or 'nothing'}."


def require_extra(module: str, extra: str) -> None:
    """Raise InputError with the install command for `extra` if `module` is not installed."""
    if find_spec(module) is None:
        raise InputError(
            f"The '{extra}' extra is not installed. In your clone of ghnorth, run: "
            f'pip install ".[{extra}]"'
        )
