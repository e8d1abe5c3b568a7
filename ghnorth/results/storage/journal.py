"""The journal: one line per finished run. Every table is derived from it."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json

from ghnorth.errors import InputError
from ghnorth.specs.experiment import RunKey

JOURNAL_FILE = "journal.jsonl"


@dataclass(slots=True)
class RunRecord:
    key: RunKey
    status: Literal["ok", "error"]
    metrics: dict[str, Any] = field(default_factory=dict)
    error: str = ""
    traced: bool = False  # whether its trace and series are stored


@dataclass(frozen=True, slots=True)
class RunOutput:
    """A worker's output for one run, with the trace and series already serialized."""

    record: RunRecord
    name: str = ""
    trace: bytes = b""
    series: bytes = b""


def serialize_record(record: RunRecord) -> bytes:
    return to_json(record) + b"\n"


def read_journal(directory: Path) -> Iterator[RunRecord]:
    """Yield the records in the journal of `directory`, in order.

    A later record of a run supersedes an earlier one. A truncated last line is skipped.
    """
    if not (directory / JOURNAL_FILE).exists():
        return
    validate = TypeAdapter(RunRecord).validator.validate_json
    with (directory / JOURNAL_FILE).open("rb") as file:
        for line_number, line in enumerate(file, 1):
            if line.endswith(b"\n"):
                try:
                    yield validate(line)
                except ValidationError:
                    raise InputError(
                        f"{directory / JOURNAL_FILE}, line {line_number}: this line is damaged. "
                        "Delete it, and the command that created the directory will repeat "
                        "that run."
                    ) from None
