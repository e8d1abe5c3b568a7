"""Regenerate the generated blocks of the docs from the code: python docs/generate.py"""

import re
from pathlib import Path
from typing import Literal, get_args, get_origin

from pydantic import BaseModel

from ghnorth.controllers.registry import BUILT_IN_CONTROLLERS
from ghnorth.controllers.settings import ControllerSettings, ModelSettings
from ghnorth.environment.tools.actions import OPTIONAL_TOOLS, TOOL_NAMES, Actions
from ghnorth.environment.tools.tool import Tool, format_signature
from ghnorth.experiments.builder import build_experiment
from ghnorth.experiments.execution.workers import execute_run
from ghnorth.inputs.files import read_toml
from ghnorth.inputs.scenario import Scenario, Tier
from ghnorth.inputs.scenario_files import list_built_in_scenarios
from ghnorth.inputs.value_parsing import format_option_value, to_stored_value
from ghnorth.reports.sections import metrics_table
from ghnorth.results.metrics.definitions import METRICS
from ghnorth.results.results import Results
from ghnorth.specs.request import ExperimentRequest
from ghnorth_sim.incidents.effects import NOTE_KINDS
from ghnorth_sim.incidents.types import INCIDENT_TYPES

ROOT = Path(__file__).parents[1]
GENERATED_BLOCK = re.compile(r"(<!-- generated: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
SCRIPTS = (
    "cron",
    "threshold",
    "thermostat",
    "feedforward",
    "radiation",
    "balance",
    "mpc",
    "informed",
)
SCENARIO_FILES = {name: read_toml(path) for name, path in list_built_in_scenarios().items()}
SCENARIOS = sorted(
    SCENARIO_FILES, key=lambda n: (n != "baseline", get_args(Tier).index(SCENARIO_FILES[n]["tier"]))
)
BOUND_LABELS = {"gt": "over", "ge": "from", "lt": "under", "le": "to"}


def format_table(headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def execute_request(**request):
    experiment = build_experiment(ExperimentRequest.from_options(**request))
    return Results(
        experiment, {s.key: execute_run(s, False).record for s in experiment.iter_runs()}, []
    )


def format_fields(fields):
    def format_default(field):
        if field.is_required():
            return "required"
        return (
            ""
            if field.default in (None, "", ())
            else f"`{format_option_value(to_stored_value(field.default))}`"
        )

    def format_allowed(field):
        annotations = (field.annotation, *get_args(field.annotation))
        choices = [
            f"`{c}`"
            for annotation in annotations
            if get_origin(annotation) is Literal
            for c in get_args(annotation)
        ]
        bounds = [
            f"{label} {getattr(constraint, name)}"
            for constraint in field.metadata
            for name, label in BOUND_LABELS.items()
            if hasattr(constraint, name)
        ]
        return ", ".join(choices) or " ".join(bounds)

    rows = [
        [
            f"`{name}`",
            format_default(field),
            format_allowed(field),
            " ".join(field.description.split()),
        ]
        for name, field in fields.items()
        if field.description
    ]
    return format_table(["key", "default", "allowed", "meaning"], rows)


def render_scenario_keys():
    sections = [f"## Top level\n\n{format_fields(Scenario.model_fields)}"]
    for name, field in Scenario.model_fields.items():
        is_mapping = get_origin(field.annotation) is dict
        model = get_args(field.annotation)[1] if is_mapping else field.annotation
        if isinstance(model, type) and issubclass(model, BaseModel):
            heading = f"{name}.{'N' if name == 'zones' else 'NAME'}" if is_mapping else name
            sections.append(
                f"## `[{heading}]`\n\n{model.__doc__}\n\n{format_fields(model.model_fields)}"
            )
    return "\n\n".join(sections)


def render_incident_kinds():
    def build_row(name, table, size_range, description):
        size = "{:g} to {:g}".format(*size_range) if size_range else ""
        return [f"`{name}`", f"`{table}`", size, " ".join(description.split())]

    rows = [build_row(n, "faults", t.size_range, t.__doc__) for n, t in INCIDENT_TYPES.items()]
    rows += [build_row(n, "notes", k.size_range, k.description) for n, k in NOTE_KINDS.items()]
    return format_table(["kind", "under", "size", "what happens"], rows)


def render_controller_list():
    return format_table(
        ["name", "is"],
        [[f"`{n}`", settings_class.__doc__] for n, settings_class in BUILT_IN_CONTROLLERS.items()],
    )


def render_controller_settings():
    def get_specific_fields(settings_class, base):
        base_defaults = {name: field.default for name, field in base.model_fields.items()}
        return {
            n: f
            for n, f in settings_class.model_fields.items()
            if base_defaults.get(n, ...) != f.default
        }

    sections = [
        f"### Every controller\n\n{format_fields(ControllerSettings.model_fields)}",
        "### Every controller with a model\n\n"
        + format_fields(get_specific_fields(ModelSettings, ControllerSettings)),
    ]
    for name, settings_class in BUILT_IN_CONTROLLERS.items():
        if fields := get_specific_fields(
            settings_class,
            ModelSettings if issubclass(settings_class, ModelSettings) else ControllerSettings,
        ):
            sections.append(f"### `{name}`\n\n{format_fields(fields)}")
    return "\n\n".join(sections)


def render_tools():
    rows = [
        [f"`{format_signature(tool.schema)}`" + optional, tool.description]
        for name in TOOL_NAMES
        for tool in [Tool(getattr(Actions, name))]
        for optional in [" (optional)" if name in OPTIONAL_TOOLS else ""]
    ]
    return format_table(["tool", "what a model is told"], rows)


def render_metrics():
    return format_table(
        ["column", "meaning"], [[f"`{m.name}`", m.description] for m in METRICS.values()]
    )


def render_questions():
    rows = [
        [f"`{name}`", SCENARIO_FILES[name]["tier"], SCENARIO_FILES[name]["question"]]
        for name in SCENARIOS
    ]
    return format_table(["scenario", "tier", "question"], rows)


def render_scores():
    def format_cell(group):
        return f"{group.estimate_mean('score').mean:.1f}"

    results = execute_request(scenarios=SCENARIOS, controllers=SCRIPTS, seeds="1000-1019")
    rows = [
        [f"`{groups[0].scenario.name}`", *map(format_cell, groups)]
        for groups in results.groups_by_scenario
    ]
    return format_table(["scenario", *(f"`{name}`" for name in SCRIPTS)], rows)


def render_default_comparison():
    results = execute_request()
    rows = map(metrics_table.format_row, results.groups)
    return f"{metrics_table.format_caption(results.groups)}:\n\n" + format_table(
        metrics_table.HEADINGS, rows
    )


def regenerate_blocks(text):
    """Replace each block marked `generated: NAME` in `text` with the result of `render_NAME`."""
    return GENERATED_BLOCK.sub(
        lambda match: f"{match[1]}{globals()['render_' + match[2]]()}\n{match[3]}", text
    )


def list_pages():
    return [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


if __name__ == "__main__":
    for page in list_pages():
        if (text := regenerate_blocks(original := page.read_text(encoding="utf-8"))) != original:
            page.write_text(text, encoding="utf-8")
