"""Parallel validation and grading, in which a failing submission does not block the others."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import as_completed
from itertools import chain, count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from loky import cpu_count

from ghnorth.experiments.execution.pools import open_local_pool
from ghnorth.grading.gradebook.entry import GradebookEntry
from ghnorth.grading.private_runs import GradingConfig, run_on_private_seeds
from ghnorth.grading.validation import SubmissionJob, validate_submission


def normalize_path(path: Path) -> Path:
    """Return `path` as an absolute path. Unlike `resolve`, this does not follow symlinks."""
    return Path(os.path.normpath(path.absolute()))


def format_relative_path(path: Path, start: Path) -> str:
    """Return `path` relative to `start`, or absolute if they are on different Windows drives."""
    try:
        return os.path.relpath(path, start)
    except ValueError:
        return str(path)


def name_submissions(paths: Sequence[Path], existing_names: Mapping[Path, str]) -> dict[Path, str]:
    """Return a unique gradebook name for each of `paths`.

    A path in `existing_names` keeps its name. Any other is named by its path relative to the common
    parent directory.
    """
    normalized_paths = list(dict.fromkeys(map(normalize_path, paths)))
    parents = {path.parent for path in (*normalized_paths, *existing_names)}
    common_paths = {  # per drive, because `commonpath` raises ValueError across Windows drives
        drive: os.path.commonpath([path for path in parents if path.drive.lower() == drive])
        for drive in {path.drive.lower() for path in parents}
    }
    names = dict(existing_names)
    for path in normalized_paths:
        if path not in names:
            common_path = common_paths[path.drive.lower()]
            base_name, used_names = path.relative_to(common_path).as_posix(), set(names.values())
            candidates = chain([base_name], (f"{base_name} ({number})" for number in count(2)))
            names[path] = next(name for name in candidates if name not in used_names)
    return {path: names[path] for path in normalized_paths}


def validate_submissions(
    jobs: list[SubmissionJob], worker_count: int | None, timeout_s: float
) -> Iterator[GradebookEntry]:
    """Validate `jobs` in worker processes, and yield the entries in order of completion."""
    with TemporaryDirectory(ignore_cleanup_errors=True) as temp_directory:
        tasks = {job.name: (job, Path(temp_directory)) for job in jobs}
        for name, result in _run_in_pool(validate_submission, tasks, worker_count, timeout_s):
            if isinstance(result, TimeoutError):
                error_message = (
                    f"Validation timed out after {timeout_s:g} s. Raise verify's --time-limit."
                )
                yield GradebookEntry(name, "unreadable", [error_message])
            elif isinstance(result, BaseException):
                error_message = (
                    "The validation process terminated, possibly because it ran out of memory."
                )
                yield GradebookEntry(name, "unreadable", [error_message])
            else:
                yield result


def grade_submissions(
    jobs: list[SubmissionJob],
    config: GradingConfig,
    worker_count: int | None,
    model_worker_count: int,
    timeout_s: float,
) -> Iterator[GradebookEntry]:
    """Validate `jobs`, then run those that match the assignment on the private seeds."""
    jobs_by_name = {job.name: job for job in jobs}
    pending_entries = {}
    for entry in validate_submissions(jobs, worker_count, timeout_s):
        if entry.pending_controllers:
            pending_entries[entry.name] = entry
        else:
            yield entry
    tasks = {name: (jobs_by_name[name], entry, config) for name, entry in pending_entries.items()}
    uses_model_server = any(
        controller.model_source == "server"
        for entry in pending_entries.values()
        for controller in entry.pending_controllers.values()
    )
    worker_count = model_worker_count if uses_model_server else worker_count
    for name, result in _run_in_pool(run_on_private_seeds, tasks, worker_count, None):
        if isinstance(result, BaseException):
            entry = pending_entries[name]
            entry.problems.append(f"The grader's worker process failed: {result!r}")
            entry.set_result_if_verified("not played")
            yield entry
        else:
            yield result


def _run_in_pool(
    function: Callable[..., GradebookEntry],
    tasks: Mapping[str, tuple[Any, ...]],
    worker_count: int | None,
    timeout_s: float | None,
) -> Iterator[tuple[str, GradebookEntry | BaseException]]:
    if not tasks:
        return
    with open_local_pool(min(worker_count or cpu_count(), len(tasks))) as pool:
        names_by_future = {
            pool.submit_task(function, arguments, timeout=timeout_s): name
            for name, arguments in tasks.items()
        }
        for future in as_completed(names_by_future):
            yield names_by_future[future], future.exception() or future.result()
