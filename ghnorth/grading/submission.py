"""Location of the results directory in a submission, which is untrusted input."""

import os
import zipfile
import zlib
from collections.abc import Iterable
from pathlib import Path, PurePosixPath, PureWindowsPath

from ghnorth.errors import InputError
from ghnorth.results.storage.directory import EXPERIMENT_FILE

MAX_ZIP_BYTES, MAX_ZIP_FILES = 500_000_000, 50_000  # extracted; default results take 3 MB
MAX_DOCUMENT_BYTES = 100_000_000  # for a file that is loaded into memory


def find_results_directory(submission: Path, temp_directory: Path) -> Path:
    """Find the single results directory at any depth. A zip is extracted to `temp_directory`."""
    directory = submission
    if submission.is_file():
        directory = _extract_zip(submission, temp_directory)
    elif not submission.is_dir():
        raise InputError("There is no such directory or zip file.")
    elif not (submission / EXPERIMENT_FILE).exists():
        candidates = (
            path.relative_to(submission).as_posix() for path in submission.rglob(EXPERIMENT_FILE)
        )
        directory = submission / _select_results_directory(map(PurePosixPath, candidates))

    for parent, subdirectories, files in os.walk(directory):
        for path in (Path(parent, name) for name in (*subdirectories, *files)):
            name = path.relative_to(directory).as_posix()
            if path.is_symlink() or not (path.is_file() or path.is_dir()):
                raise InputError(f"{name} is a link or a device. Submit a regular file.")
            is_streamed = name in ("journal.jsonl", "metrics.csv", "days.csv")
            if not is_streamed and path.stat().st_size > MAX_DOCUMENT_BYTES:
                raise InputError(f"{name} exceeds the limit of {MAX_DOCUMENT_BYTES // 10**6} MB.")
    return directory


def _select_results_directory(paths: Iterable[PurePosixPath]) -> PurePosixPath:
    directories = sorted(
        {
            path.parent
            for path in paths
            if path.name == EXPERIMENT_FILE and not _is_ignored_path(path)
        }
    )
    if not directories:
        raise InputError(f"The submission has no results directory: {EXPERIMENT_FILE} is missing.")
    # Nested results directories, such as those under `earlier/`, are allowed.
    if not all(directory.is_relative_to(directories[0]) for directory in directories):
        raise InputError(
            f"The submission has {len(directories)} results directories, such as "
            f"{directories[0]} and {directories[1]}. Pass each separately, or submit only one."
        )
    return directories[0]


def _is_ignored_path(path: PurePosixPath) -> bool:
    return any(part == "__MACOSX" or part.startswith(".") for part in path.parts)


def _extract_zip(zip_path: Path, temp_directory: Path) -> Path:
    try:
        with zipfile.ZipFile(zip_path) as archive:
            for member in _select_results_members(archive):
                archive.extract(member, temp_directory)  # writes at most `file_size` bytes
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError) as error:
        raise InputError(
            f"The submission is neither a directory nor a readable zip file: {error}."
        ) from None
    return temp_directory


def _select_results_members(archive: zipfile.ZipFile) -> list[zipfile.ZipInfo]:
    """Return the members inside the results directory, with names relative to that directory."""
    members_by_path = {}
    for member in archive.infolist():
        path = PureWindowsPath(member.filename)  # some Windows tools store backslashes
        if path.anchor or ".." in path.parts:
            raise InputError(f"The zip member '{member.filename}' points outside the archive.")
        if not member.filename.endswith(("/", "\\")):
            members_by_path[PurePosixPath(*path.parts)] = member

    root, members = _select_results_directory(members_by_path), []
    for name, member in members_by_path.items():
        if name.is_relative_to(root) and not _is_ignored_path(name):
            member.filename = str(name.relative_to(root))
            members.append(member)
    if len(members) > MAX_ZIP_FILES or sum(member.file_size for member in members) > MAX_ZIP_BYTES:
        raise InputError(
            f"The zip extracts to over {MAX_ZIP_BYTES // 10**6} MB or {MAX_ZIP_FILES:,} files. "
            "If you trust it, extract it yourself."
        )
    # With other methods, zipfile decompresses a complete block without a size limit.
    if any(
        member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members
    ):
        raise InputError(
            "The zip uses an unsupported compression method. Recreate it with deflate."
        )
    return members
