"""The classroom commands: `init`, `verify` and `grade`."""

from collections.abc import Iterable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ghnorth.errors import InputError
from ghnorth.text import format_count

if TYPE_CHECKING:
    from ghnorth.grading.gradebook.entry import GradebookEntry

MAX_FINDINGS_PER_SUBMISSION = 3  # verifying a single submission prints all of them
VERIFICATION_TIMEOUT_S = 600  # for `grade`, whose --time-limit applies to the student's code
NO_SANDBOX_WARNING = (
    "This runs the students' code with your permissions, and is not a security sandbox. Use a "
    "machine or container that holds nothing of value."
)

SubmissionsArgument = Annotated[
    list[Path],
    typer.Argument(metavar="DIR...", help="Directories or zips, each with one results directory."),
]
GradingJobsOption = Annotated[
    int | None,
    typer.Option(metavar="N", min=1, help="How many processes to use. Default: one for each core."),
]


def init(
    directory: Annotated[
        Path,
        typer.Argument(metavar="[DIR]", help="The directory to write. Default: the current one."),
    ] = Path(),
) -> None:
    """Write a student's starter directory. No file is overwritten."""
    from ghnorth.grading.starter import write_starter
    from ghnorth.reports.terminal import create_console, print_text

    console = create_console()
    for name, was_written in write_starter(directory).items():
        print_text(console, f"{'wrote' if was_written else 'kept '} {directory / name}")
    print_text(console, f"Start with {directory / 'README.md'}", "bold")


def verify(
    submissions: SubmissionsArgument,
    assignment_file: Annotated[
        Path | None,
        typer.Option(
            "--assignment", metavar="FILE", help="Also mark the runs against this assignment."
        ),
    ] = None,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="The gradebook's directory. With --assignment, the default is `gradebook`.",
        ),
    ] = None,
    jobs: GradingJobsOption = None,
    time_limit: Annotated[
        int,
        typer.Option(
            metavar="SECONDS",
            min=1,
            help="The timeout for verifying one submission, if you name several.",
        ),
    ] = 120,
) -> None:
    """Simulate stored results again, and check every number.

    This needs no model, and runs none of the code that the results contain.
    """
    from ghnorth.experiments.verification.verify import VERIFICATION_CAVEAT
    from ghnorth.grading.assignment import read_assignment
    from ghnorth.grading.batch import name_submissions, validate_submissions
    from ghnorth.grading.duplicates import find_duplicates
    from ghnorth.grading.gradebook.store import Gradebook, lock_gradebook_directory
    from ghnorth.grading.validation import SubmissionJob, validate_submission

    assignment = read_assignment(assignment_file) if assignment_file else None
    out = out or (Path("gradebook") if assignment else None)
    with ExitStack() as stack:
        gradebook = None
        if out:
            stack.enter_context(lock_gradebook_directory(out, submissions))
            gradebook = Gradebook(out, submissions, assignment, private=False)
        names = gradebook.names if gradebook else name_submissions(submissions, {})
        submission_jobs = [
            SubmissionJob(path, name, assignment, out) for path, name in names.items()
        ]
        if len(submission_jobs) > 1:
            entries = _print_entries(
                validate_submissions(submission_jobs, jobs, time_limit), verbose=False
            )
        elif (entry := validate_submission(submission_jobs[0])).holds_results or (
            gradebook and submissions[0].exists()
        ):
            entries = _print_entries([entry], verbose=True)
        else:
            raise InputError(f"{submissions[0]}: {entry.problems[0]}")
        if gradebook:
            gradebook.add_entries(entries)
        else:
            duplicates = find_duplicates({entry.name: entry.fingerprints for entry in entries})
            for entry in entries:
                entry.same_as = duplicates[entry.name]
    _print_summary(entries, VERIFICATION_CAVEAT, out)


def grade(
    submissions: SubmissionsArgument,
    assignment_file: Annotated[
        Path, typer.Option("--assignment", metavar="FILE", help="The assignment's TOML file.")
    ],
    seeds: Annotated[
        str | None,
        typer.Option(
            metavar="RANGE",
            help="The private seeds. By default they are sampled once, and stored in --out.",
        ),
    ] = None,
    wordings: Annotated[
        str | None,
        typer.Option(
            metavar="FILE", help="Your private wordings of the notes, if the scenario has any."
        ),
    ] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The gradebook's directory.")] = Path(
        "grades"
    ),
    jobs: GradingJobsOption = None,
    model_jobs: Annotated[
        int,
        typer.Option(
            metavar="N", min=1, help="How many submissions may call a model at the same time."
        ),
    ] = 1,
    time_limit: Annotated[
        int,
        typer.Option(
            metavar="SECONDS",
            min=1,
            help="The timeout for one run, excluding the time spent waiting for a model.",
        ),
    ] = 60,
    memory_limit: Annotated[
        int,
        typer.Option(metavar="MB", min=200, help="How much memory a student's controller may use."),
    ] = 2000,
) -> None:
    """Run a class's code on private seeds, and mark it.

    This runs the students' code with your permissions. It is not a security sandbox.
    """
    from ghnorth.grading.assignment import read_assignment
    from ghnorth.grading.batch import grade_submissions
    from ghnorth.grading.gradebook.store import Gradebook, lock_gradebook_directory
    from ghnorth.grading.private_runs import (
        GradingConfig,
        read_private_assignment,
        write_private_seeds,
    )
    from ghnorth.grading.remote.student_process import ResourceLimits
    from ghnorth.grading.validation import SubmissionJob
    from ghnorth.reports.terminal import create_console, print_text

    public_assignment = read_assignment(assignment_file)
    private_assignment = read_private_assignment(assignment_file, seeds, wordings, out)
    if missing_path := next((path for path in submissions if not path.exists()), None):
        raise InputError(f"{missing_path}: There is no such directory or zip.")
    with lock_gradebook_directory(out, submissions):
        gradebook = Gradebook(out, submissions, private_assignment, private=True)
        write_private_seeds(private_assignment.seeds, out)
        print_text(create_console(), NO_SANDBOX_WARNING, "yellow")
        submission_jobs = [
            SubmissionJob(path, name, public_assignment, out, has_private_runs=True)
            for path, name in gradebook.names.items()
        ]
        config = GradingConfig(private_assignment, ResourceLimits(time_limit, memory_limit))
        graded_entries = grade_submissions(
            submission_jobs, config, jobs, model_jobs, VERIFICATION_TIMEOUT_S
        )
        entries = _print_entries(graded_entries, verbose=len(submission_jobs) == 1)
        gradebook.add_entries(entries)
    _print_summary(
        entries,
        f"Do not share the directory {out}: it contains the private seeds and wordings.",
        out,
    )


def _print_entries(entries: Iterable["GradebookEntry"], verbose: bool) -> list["GradebookEntry"]:
    """Print each of `entries` as it arrives, and return them as a list."""
    from ghnorth.reports.terminal import create_console, print_text

    console, printed_entries = create_console(), []
    for entry in entries:
        run_count_text = (
            f", {format_count(entry.runs, 'run')} simulated again" if entry.runs else ""
        )
        style = "green" if entry.is_accepted else "bold red"
        print_text(console, f"{entry.name}: {entry.result}{run_count_text}", style)
        for text in entry.findings[: None if verbose else MAX_FINDINGS_PER_SUBMISSION]:
            print_text(console, f"  {text}")
        for text in entry.notes if verbose else []:
            print_text(console, f"  Note: {text}", "yellow")
        printed_entries.append(entry)
    return printed_entries


def _print_summary(
    entries: list["GradebookEntry"], warning: str, output_directory: Path | None
) -> None:
    from ghnorth.grading.gradebook.entry import RESULT_DESCRIPTIONS
    from ghnorth.grading.gradebook.overview import OVERVIEW_FILE, format_result_counts
    from ghnorth.grading.gradebook.store import GRADEBOOK_FILE
    from ghnorth.reports.terminal import create_console, print_text

    console = create_console()
    for entry in entries:
        if entry.same_as:
            print_text(console, f"{entry.name}: the same as {entry.same_as}", "yellow")
    if len(entries) > 1:
        print_text(console, f"\n{format_result_counts(entries)}", "bold")
    for result in dict.fromkeys(entry.result for entry in entries if not entry.passed):
        print_text(console, f"{result}: {RESULT_DESCRIPTIONS[result]}", "dim")
    print_text(console, warning, "dim")
    if output_directory:
        print_text(console, f"Gradebook: {output_directory / GRADEBOOK_FILE}", "bold")
        print_text(console, f"Overview: {output_directory / OVERVIEW_FILE}", "bold")
    if not all(entry.is_accepted for entry in entries):
        raise typer.Exit(1)


COMMANDS = (init, verify, grade)
