"""The output directory of a rebuilt report."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from ghnorth.errors import InputError
from ghnorth.inputs.digests import compute_digest
from ghnorth.results.storage.directory import EXPERIMENT_FILE, lock_directory, read_experiment
from ghnorth.results.storage.outputs import open_atomic, read_manifest
from ghnorth.results.storage.tables import CSV_TABLES


@contextmanager
def lock_report_directory(sources: Sequence[Path], output_directory: Path | None) -> Iterator[Path]:
    """Lock and yield the directory for a report on the results directories `sources`.

    `output_directory` must be empty, the only source, or the output directory of an earlier report.
    """
    resolved = list(dict.fromkeys(source.resolve() for source in sources))
    if output_directory is None:
        joined = Path("results", f"joined-{compute_digest(list(map(str, resolved)))[:8]}")
        output_directory = sources[0] if len(resolved) == 1 else joined
    elif resolved != [output_directory.resolve()] and any(output_directory.glob("[!.]*")):
        has_tables = CSV_TABLES.keys() & read_manifest(output_directory)
        if not has_tables or (output_directory / EXPERIMENT_FILE).exists():
            raise InputError(f"{output_directory} already holds other files. Choose another --out.")
    for source in sources:  # an invalid source must fail before a directory is created
        read_experiment(source)
    with lock_directory(output_directory):
        yield output_directory


def store_against(directory: Path, against: str) -> None:
    """Store `--against` in the locked `directory`, so that later tables and reports use it too."""
    # Edit the raw JSON, to preserve the stored format version.
    stored = json.loads((directory / EXPERIMENT_FILE).read_bytes())
    with open_atomic(directory / EXPERIMENT_FILE) as file:
        json.dump(stored | {"against": against}, file, indent=1, ensure_ascii=False)
