"""Execution of a submission's controllers on private seeds and wordings."""

import secrets
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

from ghnorth.controllers.spec import ControllerSpec
from ghnorth.errors import InputError, ServerError
from ghnorth.experiments.execution.episode_runner import EpisodeRunner
from ghnorth.experiments.execution.workers import build_run_output
from ghnorth.grading.assignment import Assignment, read_assignment
from ghnorth.grading.gradebook.entry import GradebookEntry
from ghnorth.grading.pass_marks import compute_marks
from ghnorth.grading.remote.student_process import ResourceLimits, StudentCodeError, StudentProcess
from ghnorth.grading.validation import SubmissionJob, add_report
from ghnorth.inputs.digests import copy_with
from ghnorth.inputs.files import read_text
from ghnorth.inputs.scenario_bounds import check_run_size
from ghnorth.inputs.seeds import TRAINING_SEEDS, format_seeds, parse_seeds
from ghnorth.models.backends.servers import describe_model
from ghnorth.results.results import Results
from ghnorth.results.storage.directory import ResultsWriter, open_writer
from ghnorth.results.storage.outputs import write_output
from ghnorth.specs.experiment import Experiment
from ghnorth.specs.request import ExperimentRequest

SEEDS_FILE = "private-seeds.txt"
MIN_PRIVATE_SEED = 1_000_000  # above the seeds that students are likely to use


@dataclass(frozen=True, slots=True)
class GradingConfig:
    assignment: Assignment  # with the private seeds and wordings in place of the public ones
    limits: ResourceLimits


def read_private_assignment(
    path: Path, seeds: str | None, wordings: str | None, output_directory: Path
) -> Assignment:
    """Read the assignment at `path`, and substitute the private seeds and wordings.

    If `seeds` is None, use the seeds stored in `output_directory`, or else sample new ones.
    """
    public_assignment = read_assignment(path)
    scenario = public_assignment.scenario.scenario
    if scenario.notes and not wordings:
        raise InputError(
            f"{path}: the scenario has notes, and their wordings are public. Pass --wordings FILE "
            "with private wordings, or --wordings open to use the public ones."
        )
    if wordings and not scenario.notes:
        raise InputError(f"{path}: the scenario has no notes, so omit --wordings.")
    if scenario.review.reviewer == "person":
        raise InputError(f"{path}: submissions cannot be graded with review.reviewer = person.")
    if not public_assignment.file.models and any(
        slot.may_use_model for slot in public_assignment.file.controllers.values()
    ):
        raise InputError(
            f"{path}: list the allowed `models`. Otherwise each student would choose which model "
            "your server or your account has to run."
        )
    if seeds is None and (output_directory / SEEDS_FILE).exists():
        seeds = read_text(output_directory / SEEDS_FILE).strip()
    private_seeds = (
        _sample_seeds(len(public_assignment.seeds)) if seeds is None else parse_seeds(seeds)
    )
    if overlap := set(private_seeds) & set(public_assignment.seeds):
        raise InputError(
            f"The seeds {format_seeds(overlap)} are not private, because the assignment lists "
            "them. Pass another range to --seeds, or omit it to use random seeds."
        )
    return read_assignment(path, private_seeds, wordings)


def write_private_seeds(seeds: list[int], output_directory: Path) -> None:
    """Store `seeds`, so that late submissions are graded on the same seeds."""
    write_output(output_directory, SEEDS_FILE, f"{format_seeds(seeds)}\n")


def _sample_seeds(count: int) -> list[int]:
    first_seed = MIN_PRIVATE_SEED + secrets.randbelow(
        TRAINING_SEEDS.start - MIN_PRIVATE_SEED - count
    )
    return list(range(first_seed, first_seed + count))


def run_on_private_seeds(
    job: SubmissionJob, entry: GradebookEntry, config: GradingConfig
) -> GradebookEntry:
    """Run the pending controllers of `entry` on the private seeds, and compute their marks.

    The runs are stored in a normal results directory, so a repeated command resumes from it.
    """
    assignment, submitted, entry.pending_controllers = (
        config.assignment,
        entry.pending_controllers,
        {},
    )
    try:
        controllers = [
            _prepare_controller(name, controller) for name, controller in submitted.items()
        ]
        experiment = _build_experiment(assignment, controllers)
        inputs = [[controller.digest, controller.typed] for controller in controllers]
        directory = job.get_report_directory(assignment.scenario.digest, assignment.seeds, inputs)
        with open_writer(directory, experiment) as writer:
            # Run scripts first, so that an error in one is detected before any model request.
            for controller in sorted(
                controllers, key=lambda controller: controller.model_source == "server"
            ):
                _execute_missing_runs(experiment, controller, writer, config.limits)
    except (StudentCodeError, InputError, ServerError) as error:
        entry.problems.append(str(error))
        entry.set_result_if_verified(
            "code failed" if isinstance(error, StudentCodeError) else "not played"
        )
        return entry
    results = Results(experiment, writer.records, [directory])
    entry.marks = compute_marks(
        results, {group.controller.label: group for group in results.groups}, assignment
    )
    entry.set_result_if_verified("below the mark" if entry.marks.missed else "passed")
    entry.notes = [caveat.text for caveat in results.caveats if caveat.is_warning]
    add_report(entry, results, directory, f"{job.name}, on the private seeds")
    return entry


def _prepare_controller(slot_name: str, controller: ControllerSpec) -> ControllerSpec:
    """Return `controller` labelled `slot_name`, with its model resolved on the grader's server."""
    if unsupported_uses := set(controller.code_uses) - {"controller"}:
        raise InputError(
            f"{slot_name}: only a custom controller can be graded, "
            f"not a custom {min(unsupported_uses)}."
        )
    model = (
        describe_model(controller.settings["model"])
        if controller.model_source == "server"
        else controller.model
    )
    return copy_with(controller, label=slot_name, model=model, varied={}, original_digest="")


def _build_experiment(assignment: Assignment, controllers: list[ControllerSpec]) -> Experiment:
    scenario = assignment.scenario.scenario
    for controller in controllers:
        check_run_size(
            scenario, len(controller.options.compute_round_minutes(scenario)), controller.label
        )
    request = ExperimentRequest.from_options(
        scenarios=[assignment.scenario.name],
        controllers=[controller.typed for controller in controllers],
        seeds=assignment.seeds,
        days=assignment.file.days,
    )
    return Experiment.from_request(request, [assignment.scenario], controllers)


def _execute_missing_runs(
    experiment: Experiment,
    controller: ControllerSpec,
    writer: ResultsWriter,
    limits: ResourceLimits,
) -> None:
    specs = [
        spec
        for spec in experiment.iter_runs()
        if spec.controller is controller and not writer.has_run(spec, True)
    ]
    with ExitStack() as stack:
        factory = None
        if specs and controller.code_uses:
            factory = stack.enter_context(StudentProcess(controller, limits)).create_controller
        for spec in specs:
            writer.write_runs(
                [
                    build_run_output(
                        spec, EpisodeRunner(spec, create_controller=factory).run_to_end()
                    )
                ]
            )
