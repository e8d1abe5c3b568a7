"""Writes stored runs as conversations for fine-tuning, one per line."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from ghnorth.errors import InputError, suggest_name
from ghnorth.experiments.export.conversations import Conversation, iter_conversations
from ghnorth.experiments.export.demonstrations import build_demonstration
from ghnorth.experiments.export.held_out import has_held_out_texts, load_benchmark_seeds
from ghnorth.experiments.export.notes import iter_note_examples
from ghnorth.redaction import redact_json_lines
from ghnorth.results.analysis.groups import RunGroup
from ghnorth.results.results import Results
from ghnorth.results.storage.journal import RunRecord
from ghnorth.results.storage.outputs import has_user_content, open_output
from ghnorth.text import format_count

BENCHMARK_OVERLAP_TEXT = "used the benchmark's seeds or its held-out wordings"


@dataclass(slots=True)
class ExportSummary:
    """Counts of an export. Each key of `warning_counts` has a `{}` for its run count."""

    conversation_count: int = 0
    run_count: int = 0
    warning_counts: Counter[str] = field(default_factory=Counter)

    @property
    def warnings(self) -> list[str]:
        return [
            f"{template.format(format_count(count, 'run'))}."
            for template, count in self.warning_counts.items()
        ]


def export_conversations(
    results: Results,
    output_path: Path,
    controller_names: Sequence[str],
    min_score: float | None,
    native: bool,
) -> ExportSummary:
    """Write the conversations of `controller_names`, or by default of all model controllers."""
    groups, summary = _select_groups(results, controller_names), ExportSummary()
    if native and all(group.controller.model for group in groups):
        raise InputError("--native is for demonstrations. A model's turns are written as sent.")
    _check_output_path(output_path)
    with open_output(output_path.parent, output_path.name) as file:
        for group in sorted(groups, key=lambda group: _get_sort_key(group, native)):
            is_held_out = has_held_out_texts(group.scenario)
            for record in group.records:
                in_benchmark = is_held_out or record.key.seed in load_benchmark_seeds()
                if reason := _get_exclusion_reason(group, record, min_score, in_benchmark):
                    summary.warning_counts[f"The export excludes {{}} that {reason}"] += 1
                    continue
                spec = group.get_run_spec(record)
                if group.controller.model:
                    trace = results.read_trace(spec)
                else:
                    trace = build_demonstration(results, spec, record, native)
                lines = [
                    _format_line(group, record, in_benchmark, c) for c in iter_conversations(trace)
                ]
                file.writelines(lines)
                summary.conversation_count += len(lines)
                summary.run_count += bool(lines)
                summary.warning_counts.update(_list_warnings(group, in_benchmark))
        if not summary.conversation_count:
            raise InputError(" ".join(["There is no conversation to write.", *summary.warnings]))
    return summary


def export_notes(results: Results, output_path: Path) -> ExportSummary:
    """Write the notes of each scenario and seed once, except those of the benchmark."""
    summary = ExportSummary()
    _check_output_path(output_path)
    with open_output(output_path.parent, output_path.name) as file:
        for groups in results.groups_by_scenario:
            spec = groups[0].scenario
            is_held_out = has_held_out_texts(spec)
            for seed in sorted({seed for group in groups for seed in group.seeds}):
                if is_held_out or seed in load_benchmark_seeds():
                    warning = f"The export excludes {{}} that {BENCHMARK_OVERLAP_TEXT}"
                    summary.warning_counts[warning] += 1
                elif examples := list(iter_note_examples(spec.scenario, seed)):
                    keys = {"scenario": spec.title, "seed": seed}
                    file.writelines(_serialize_line(keys | example) for example in examples)
                    summary.conversation_count += len(examples)
                    summary.run_count += 1
        if not summary.conversation_count:
            message = "There is no note to write. Use a scenario with jobs, such as bed-jobs."
            raise InputError(" ".join([message, *summary.warnings]))
    return summary


def _select_groups(results: Results, controller_names: Sequence[str]) -> list[RunGroup]:
    names_by_group = {
        group: {group.controller.label, group.controller.kind} for group in results.groups
    }
    known_names = sorted(set().union(*names_by_group.values()))
    for name in controller_names:
        if name not in known_names:
            raise InputError(f"There is no run of '{name}'. {suggest_name(name, known_names)}")
    if controller_names:
        return [group for group in results.groups if names_by_group[group] & set(controller_names)]
    if model_groups := [group for group in results.groups if group.controller.model]:
        return model_groups
    raise InputError(
        "None of these runs used a model. To write a script's rounds as demonstrations, name the "
        "script, as in -c informed."
    )


def _get_sort_key(group: RunGroup, native: bool) -> tuple[bool, bool]:
    """Return a key that sorts groups with a score and with tools first.

    The `datasets` library infers each column's type from the start of a file.
    """
    protocol = group.controller.settings.get("protocol", "native" if native else "json")
    has_tools = protocol == "native" and group.controller.kind not in ("pipeline", "monologue")
    return not group.scenario.is_current, not has_tools


def _check_output_path(output_path: Path) -> None:
    if output_path.suffix != ".jsonl" or output_path.is_dir():
        raise InputError(f"--out {output_path}: expected a file name that ends in .jsonl.")
    if has_user_content(output_path.parent, output_path.name):
        raise InputError(
            f"{output_path} exists, and is not an earlier export with a matching checksum. "
            "Nothing was changed. Choose another --out, or delete the file."
        )


def _get_exclusion_reason(
    group: RunGroup, record: RunRecord, min_score: float | None, in_benchmark: bool
) -> str:
    if in_benchmark and not group.controller.model:
        return (
            f"{BENCHMARK_OVERLAP_TEXT}, which a demonstration may not use. "
            "Run the script on other seeds"
        )
    if min_score is None:
        return ""
    if (score := record.metrics.get("score")) is None:
        return "got no score"
    return f"scored under {min_score:g}" if score < min_score else ""


def _list_warnings(group: RunGroup, in_benchmark: bool) -> list[str]:
    controller = group.controller
    warnings = {
        f"{{}} {BENCHMARK_OVERLAP_TEXT}. Do not train on lines marked `benchmark`": (in_benchmark),
        "{} used the stand-in, which is a script, not a language model": (
            controller.model_source == "mock"
        ),
        "{} came from release 0.1.0, which stored neither the tools nor a score": (
            group.scenario.physics == 1
        ),
    }
    return [warning for warning, applies in warnings.items() if applies]


def _format_line(
    group: RunGroup, record: RunRecord, in_benchmark: bool, conversation: Conversation
) -> str:
    controller = group.controller
    line = {
        "scenario": group.scenario.title,
        "seed": record.key.seed,
        "repeat": record.key.repeat,
        "controller": controller.title,
        "model": controller.model.name if controller.model else "",
        "profit": record.metrics.get("profit"),
        "score": record.metrics.get("score"),
        "benchmark": in_benchmark,
        "round": conversation.round,
        "role": conversation.role,
        "ending": conversation.ending,
        "messages": conversation.messages,
        "tools": conversation.tools,
    }
    return _serialize_line(line)


def _serialize_line(line: dict[str, Any]) -> str:
    # Results of earlier releases were stored without redaction.
    return redact_json_lines(f"{json.dumps(line)}\n".encode()).decode()
