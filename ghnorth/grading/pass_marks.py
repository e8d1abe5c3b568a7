"""Comparison of each slot's mean metrics with its pass marks."""

from dataclasses import dataclass, field
from math import isnan

from ghnorth.grading.assignment import PROPOSED_COLUMN, Assignment
from ghnorth.grading.proposals import count_proposed_waterings
from ghnorth.results.analysis.groups import RunGroup
from ghnorth.results.results import Results


@dataclass(slots=True)
class Marks:
    """One submission's marks. Both dicts are keyed by gradebook column, as in `agent.score`."""

    values: dict[str, float | str | None] = field(default_factory=dict)
    missed: dict[str, str] = field(default_factory=dict)  # a message for each missed pass mark


def compute_marks(
    results: Results, groups_by_slot: dict[str, RunGroup], assignment: Assignment
) -> Marks:
    marks, seeds = Marks(), set(assignment.seeds)
    for name, full_group in groups_by_slot.items():
        slot = assignment.file.controllers[name]
        records = [record for record in full_group.records if record.key.seed in seeds]
        group = RunGroup(full_group.scenario, full_group.controller, records)
        marks.values[f"{name}.controller"] = group.controller.title
        for metric in slot.metrics:
            mean = group.estimate_mean(metric).mean
            marks.values[f"{name}.{metric}"] = None if isnan(mean) else mean
            # The comparisons are negated so that a NaN mean fails them.
            if metric in slot.at_least and not mean >= slot.at_least[metric]:
                bound = f"at least {slot.at_least[metric]:g}"
            elif metric in slot.at_most and not mean <= slot.at_most[metric]:
                bound = f"at most {slot.at_most[metric]:g}"
            else:
                continue
            actual = "unknown" if isnan(mean) else f"{mean:.6g}"
            marks.missed[f"{name}.{metric}"] = f"{name}: {metric} is {actual}, but must be {bound}."
        if group.controller.kind == "own-loop":
            proposed_count, total_count = count_proposed_waterings(
                results.read_trace(group.get_run_spec(record)) for record in records
            )
            share_pct = marks.values[f"{name}.{PROPOSED_COLUMN}"] = (
                100 * proposed_count / max(total_count, 1)
            )
            if share_pct < slot.min_proposed_pct:
                marks.missed[f"{name}.{PROPOSED_COLUMN}"] = (
                    f"{name}: its model proposed {proposed_count} of its {total_count} waterings, "
                    f"but must propose at least {slot.min_proposed_pct:g} %."
                )
    return marks
