"""`replay`: replay a stored run or a bundled recording, with no server."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ghnorth.errors import InputError, ReplayMismatchError, suggest_name
from ghnorth.text import format_command

if TYPE_CHECKING:
    from collections.abc import Iterable

    from rich.console import Console

    from ghnorth.specs.experiment import RunSpec


def replay(
    source: Annotated[
        str | None,
        typer.Argument(
            metavar="[DIR|NAME]",
            help="A results directory, or a recording of a real model. "
            "Default: replay one recording, and list them all.",
        ),
    ] = None,
    controller: Annotated[
        str | None,
        typer.Option(
            "--controller",
            "-c",
            metavar="NAME",
            help="The controller to show. Default: the first that has a model.",
        ),
    ] = None,
    seed: Annotated[
        int | None, typer.Option(metavar="N", help="The seed to show. Default: the first.")
    ] = None,
) -> None:
    """Replay a stored run step by step, with no server."""
    from ghnorth.reports.terminal import create_console, print_text
    from ghnorth.results.storage.bundled_recordings import load_bundled_recordings

    console, recordings = create_console(), load_bundled_recordings()
    if source is None and not recordings:
        print_text(
            console, "No recordings are bundled. Name a results directory: ghnorth replay DIR"
        )
    elif source is None:
        shortest_name = min(recordings, key=lambda name: len(recordings[name].replies))
        _replay_recording(console, shortest_name, controller, seed)
        print_text(console, "\nThe recordings of real models:", "bold")
        width = max(map(len, recordings))
        for name, recording in recordings.items():
            print_text(console, f"  ghnorth replay {name:{width}}  {recording.about}")
    elif Path(source, "experiment.json").exists() or not recordings:
        _replay_directory(console, Path(source), controller, seed)
    elif source in recordings:
        _replay_recording(console, source, controller, seed)
    else:
        raise InputError(
            f"{source} is not a results directory or a recording. "
            f"{suggest_name(source, recordings)}"
        )


def _replay_recording(
    console: "Console", name: str, controller: str | None, seed: int | None
) -> None:
    """Print the trace of one run of the recording `name`, then the table of all its runs."""
    from ghnorth.experiments.execution.workers import execute_run
    from ghnorth.experiments.recording_checks import find_unrecorded_run
    from ghnorth.reports.terminal import TracePrinter, print_tables, print_text
    from ghnorth.results.results import Results
    from ghnorth.results.storage.bundled_recordings import load_bundled_recordings

    recording = load_bundled_recordings()[name]
    specs = list(recording.experiment.iter_runs())
    selected_spec = _select_run(specs, controller, seed, f"The recording {name}")
    if find_unrecorded_run(recording.experiment):
        print_text(
            console,
            f"The recording {name} is out of date: this ghnorth sends different model requests.",
            "red",
        )
        raise typer.Exit(1)
    print_text(console, f"Replaying {selected_spec.title}", "bold")
    print_text(console, recording.about, "yellow")
    print_event = TracePrinter(console)
    records = {
        s.key: execute_run(s, False, on_event=print_event if s is selected_spec else None).record
        for s in specs
    }
    print_tables(console, Results(recording.experiment, records, []))
    print_text(console, "Every request was identical to the one that the real model answered.")
    if controller is None and len(recording.experiment.controllers) > 1:
        other_label = recording.experiment.controllers[-1].label
        command = format_command(["ghnorth", "replay", name, "-c", other_label])
        print_text(console, f"To read another run of this table: {command}")


def _replay_directory(
    console: "Console", directory: Path, controller: str | None, seed: int | None
) -> None:
    from ghnorth.experiments.execution.replay import replay_run
    from ghnorth.reports.terminal import TracePrinter, print_tables, print_text
    from ghnorth.results.metrics.definitions import compute_metrics, is_same_value
    from ghnorth.results.results import Results

    results = Results.from_directory(directory)
    specs = (group.get_run_spec(record) for group in results.groups for record in group.records)
    spec = _select_run(specs, controller, seed, str(directory))
    record = results.records[spec.key]
    trace = results.read_trace(spec) if record.traced else []
    print_event = TracePrinter(console)
    print_text(console, f"Replaying {spec.title}", "bold")
    if not spec.scenario.is_current:
        for event in trace:
            print_event(event)
        print_text(
            console, "\nIt was made with other physics, so its trace was printed, not simulated."
        )
        return
    try:
        metrics = compute_metrics(
            replay_run(spec, trace, print_event), spec.controller.capabilities
        )
        mismatches = [
            name
            for name, stored_value in record.metrics.items()
            if not is_same_value(stored_value, metrics.get(name))
        ]
    except ReplayMismatchError as error:
        mismatches = [str(error)]
    print_tables(console, Results(results.experiment, {record.key: record}, results.directories))
    if mismatches:
        print_text(
            console, f"The replay differs from the record: {', '.join(mismatches)}.", "bold red"
        )
        raise typer.Exit(1)
    print_text(console, "Every metric is identical to the recorded one.")


def _select_run(
    specs: "Iterable[RunSpec]", controller: str | None, seed: int | None, source: str
) -> "RunSpec":
    """Return the first matching run, preferring a real model, then the mock, then a script."""
    specs = list(specs)
    if controller:
        matches = [spec for spec in specs if spec.controller.label == controller]
        matches = matches or [spec for spec in specs if spec.controller.kind == controller]
        if not matches:
            labels = dict.fromkeys(spec.controller.label for spec in specs)
            raise InputError(
                f"There is no run of '{controller}'. {suggest_name(controller, labels)}"
            )
        specs = matches
    specs = [spec for spec in specs if seed in (None, spec.seed)]
    if not specs:
        raise InputError(f"{source} has no such finished run.")
    return min(specs, key=lambda s: (not s.controller.model, s.controller.model_source == "mock"))
