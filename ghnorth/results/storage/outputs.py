"""Writing generated files into a directory that may also hold the user's files.

A manifest in the directory records the checksum of each generated file. Only a file that still has
its recorded checksum is deleted, or replaced without a backup.
"""

import json
import logging
import os
import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from hashlib import file_digest
from itertools import count
from pathlib import Path
from typing import TextIO

from pydantic import TypeAdapter, ValidationError

MANIFEST_FILE, BACKUPS_DIRECTORY = ".ghnorth-checksums.json", "backups"
_CHECKSUMS_ADAPTER = TypeAdapter(dict[str, str])


@contextmanager
def open_atomic(
    path: Path, before_replace: Callable[[Path], None] | None = None
) -> Iterator[TextIO]:
    """Open a text file that replaces `path` only once it has been written in full.

    `before_replace` is called with the path of the complete temporary file.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        with temporary_path.open("w", encoding="utf-8", newline="") as file:
            yield file
        if before_replace:
            before_replace(temporary_path)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


@contextmanager
def open_output(directory: Path, name: str) -> Iterator[TextIO]:
    """Write `directory / name` atomically. Unrecorded content there is backed up first."""
    path, checksum = directory / name, ""

    def preserve_user_content(new_path: Path) -> None:
        nonlocal checksum
        checksum = _compute_checksum(new_path)
        if has_user_content(directory, name) and _compute_checksum(path) != checksum:
            logging.getLogger(__name__).warning(
                "%s was edited, or not written by this release of ghnorth. It is kept as %s",
                path,
                back_up_file(path, directory / BACKUPS_DIRECTORY),
            )

    with open_atomic(path, preserve_user_content) as file:
        yield file
    checksums = read_manifest(directory)
    if checksums.get(name) != checksum:
        with open_atomic(directory / MANIFEST_FILE) as file:
            json.dump(checksums | {name: checksum}, file, indent=1, sort_keys=True)


def write_output(directory: Path, name: str, content: str | bytes) -> None:
    with open_output(directory, name) as file:
        if isinstance(content, str):
            file.write(content)
        else:
            file.buffer.write(content)


def remove_outputs(directory: Path, pattern: str, keep: Collection[str] = ()) -> None:
    """Delete the unmodified generated files that match `pattern`, except the names in `keep`."""
    checksums = read_manifest(directory)
    for path in list(directory.glob(pattern)):
        name = path.relative_to(directory).as_posix()
        if name in checksums and name not in keep and checksums[name] == _compute_checksum(path):
            path.unlink()
            if not any(path.parent.iterdir()) and not path.parent.is_symlink():
                path.parent.rmdir()


def has_user_content(directory: Path, name: str) -> bool:
    """Whether `directory / name` is a non-empty file whose checksum is not the recorded one."""
    path = directory / name
    if not path.is_file() or not path.stat().st_size:
        return False
    return read_manifest(directory).get(name) != _compute_checksum(path)


def back_up_file(path: Path, backup_directory: Path) -> Path:
    """Copy `path` to a numbered file in `backup_directory`, unless an identical backup exists."""
    backup_directory.mkdir(exist_ok=True)
    checksum = _compute_checksum(path)
    candidates = (backup_directory / f"{path.stem}-{number}{path.suffix}" for number in count(1))
    backup = next(c for c in candidates if not c.exists() or _compute_checksum(c) == checksum)
    if not backup.exists():
        shutil.copyfile(path, backup)
    return backup


def read_manifest(directory: Path) -> dict[str, str]:
    """Return the checksums by relative path. A missing or invalid manifest records no file."""
    try:
        return _CHECKSUMS_ADAPTER.validate_json((directory / MANIFEST_FILE).read_bytes())
    except (OSError, ValidationError):
        return {}


def _compute_checksum(path: Path) -> str:
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()
