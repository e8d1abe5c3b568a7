"""Modification of results that keeps all their files mutually consistent."""

from dataclasses import replace

from ghnorth.controllers.spec import ControllerSpec
from ghnorth.experiments.execution.episode_runner import create_run
from ghnorth.experiments.execution.replay import apply_events
from ghnorth.experiments.execution.workers import build_run_output
from ghnorth.results.results import Results
from ghnorth.results.storage.directory import open_writer
from ghnorth.results.storage.tables import write_tables
from ghnorth.trace import Call, Turn


def forge_results(source, output_directory, label, edit_trace=lambda events: events, **changes):
    """Copy `source` to `output_directory` with a modified trace or spec for controller `label`."""
    results = Results.from_directory(source)
    controllers = {
        controller.digest: ControllerSpec(**dict(controller) | changes)
        if controller.label == label
        else controller
        for controller in results.experiment.controllers
    }
    batches = [
        batch.model_copy(
            update={"controllers": [controllers[digest].digest for digest in batch.controllers]}
        )
        for batch in results.experiment.batches
    ]
    update = {"controllers": list(controllers.values()), "batches": batches}
    with open_writer(output_directory, results.experiment.model_copy(update=update)) as writer:
        for spec in results.experiment.iter_runs():
            events = results.read_trace(spec)
            events = edit_trace(events) if spec.controller.label == label else events
            spec = replace(spec, controller=controllers[spec.controller.digest])
            writer.write_runs([build_run_output(spec, apply_events(create_run(spec), events))])
    write_tables(Results.from_directory(output_directory), output_directory)
    return output_directory


def read_controller_settings(directory, label):
    return next(
        controller
        for controller in Results.from_directory(directory).experiment.controllers
        if controller.label == label
    ).settings


def halve_irrigation(events):
    for event in events:
        if isinstance(event, Call) and event.name == "irrigate":
            event.arguments["minutes"] /= 2
    return events


def build_reply_editor(**changes):
    def edit_replies(events):
        return [
            replace(event, reply=replace(event.reply, **changes))
            if isinstance(event, Turn)
            else event
            for event in events
        ]

    return edit_replies


def replace_in_file(directory, pattern, old, new):
    path = sorted(directory.glob(pattern))[0]
    text = path.read_text(encoding="utf-8")
    assert old in text
    path.write_text(text.replace(old, new, 1), encoding="utf-8")
