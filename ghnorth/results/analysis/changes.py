"""The diff between consecutive joined directories, with verdicts on the change."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from difflib import unified_diff
from itertools import islice
from statistics import fmean
from typing import TypeVar

from ghnorth.controllers.spec import ControllerSpec
from ghnorth.results.analysis.groups import RunGroup
from ghnorth.results.analysis.verdict import (
    SAME_SEEDS_HINT,
    Verdict,
    filter_contestants,
    format_difference,
)
from ghnorth.specs.experiment import Experiment, ScenarioSpec, diff_mappings, get_comparable_fields

SpecT = TypeVar("SpecT", ScenarioSpec, ControllerSpec)
HASH_KEYS = ("prompt_text", "code", "revision", "weather_data", "model_digest", "random_streams")
MAX_LISTED_PROFITS = 3
NEGLIGIBLE_CHANGE = 0.05  # rounds to 0.0 in a summary
USAGE_NAMES = {"rounds_unfinished": "unfinished rounds", "turns": "turns"}
OUTCOME_PHRASES = {
    "better": "is better than",
    "worse": "is worse than",
    "no practical difference": "scores practically the same as",
    "cannot tell": "cannot be told from",
}


@dataclass(frozen=True)
class ExperimentDiff:
    """The diff of two directories that hold different versions of a controller or a scenario."""

    before: str  # directory label
    after: str  # directory label
    verdicts: list[Verdict]
    diff_lines: list[str]  # unified diff: "-" marks a line of `before`, and "+" one of `after`

    @classmethod
    def from_experiments(
        cls, names: tuple[str, str], before: Experiment, after: Experiment, groups: list[RunGroup]
    ) -> "ExperimentDiff | None":
        groups_by_key = {
            (g.scenario.digest, g.controller.digest): g for g in filter_contestants(groups)
        }
        scenarios = _match_specs(before.scenarios, after.scenarios, lambda spec: spec.name)
        controllers = _match_specs(
            [spec for spec in before.controllers if not spec.capabilities.is_reference],
            [spec for spec in after.controllers if not spec.capabilities.is_reference],
            lambda spec: spec.kind,
        )
        controllers.sort(
            key=lambda pair: (_has_same_digest(*pair), pair[1].capabilities.is_baseline)
        )
        verdicts = []
        for old_scenario, new_scenario in scenarios:
            for old, new in controllers:
                old_group = groups_by_key.get((old_scenario.digest, old.digest))
                new_group = groups_by_key.get((new_scenario.digest, new.digest))
                if old_group and new_group and old_group is not new_group:
                    prefix = f"{new_scenario.title}: " if len(scenarios) > 1 else ""
                    titles = f"{prefix}{new.title} in {names[1]}", f"{old.title} in {names[0]}"
                    verdicts.append(Verdict(new_group, old_group, names=titles))
        # The variants of a sweep have equal diffs, so duplicates are removed.
        diffs = [tuple(_diff_specs(*pair)) for pair in scenarios if not _has_same_digest(*pair)]
        diffs += [tuple(_diff_specs(*pair)) for pair in controllers if not _has_same_digest(*pair)]
        lines = [line for diff in dict.fromkeys(diffs) for line in diff]
        return cls(*names, verdicts, lines) if verdicts else None

    @property
    def summary(self) -> str:
        """The outcome of the change. Baselines are excluded unless only they have verdicts."""
        scored = [verdict for verdict in self.verdicts if verdict.has_scores]
        if not scored:
            return f"There is no verdict on {self.after} against {self.before}: one has no score."
        if not (paired := [verdict for verdict in scored if verdict.score.seeds]):
            return f"{self.before} and {self.after} have no seed in common. {SAME_SEEDS_HINT}"
        primary = [v for v in paired if not v.group.controller.capabilities.is_baseline] or paired
        usage = _describe_usage_change(primary)
        if usage and all(map(_has_same_result, primary)):
            return f"{self.after} earns the same as {self.before}. Only this changed: {usage}."
        sentences = [
            self._describe_profits([v for v in primary if v.is_across_scenarios]),
            self._describe_scores([v for v in primary if not v.is_across_scenarios]),
            usage and f"Also changed: {usage}.",
        ]
        return " ".join(filter(None, sentences))

    def _describe_profits(self, verdicts: list[Verdict]) -> str:
        """Describe the change in money, which a score hides because its bound changes too."""
        if not verdicts:
            return ""
        prefix = f"From {self.before} to {self.after}, the profit of a run changes by"
        if len(verdicts) == 1:
            return (
                f"{prefix} {format_difference(verdicts[0].profit)} for "
                f"{verdicts[0].group.controller.title}, {_format_means(verdicts, 'profit')}."
            )
        profits: dict[str, list[float]] = {}
        for verdict in verdicts:
            profits.setdefault(verdict.group.controller.title, []).append(verdict.profit.mean)
        clauses = [f"{fmean(means):+z,.1f} for {title}" for title, means in profits.items()]
        if omitted_count := len(clauses[MAX_LISTED_PROFITS:]):
            clauses[MAX_LISTED_PROFITS:] = [f"and for {omitted_count:,} more"]
        return f"{prefix} {', '.join(clauses)}: {_format_means(verdicts, 'profit')} on average."

    def _describe_scores(self, verdicts: list[Verdict]) -> str:
        if not verdicts:
            return ""
        if len(verdicts) == 1:
            (verdict,) = verdicts
            return (
                f"{self.after} {OUTCOME_PHRASES[verdict.outcome]} {self.before}: "
                f"{verdict.group.controller.label} changes by {verdict.difference}. "
                f"{verdict.seeds_hint}"
            ).strip()
        counts = Counter(verdict.outcome for verdict in verdicts).most_common()
        breakdown = ", ".join(f"{count:,} {outcome}" for outcome, count in counts)
        return f"{self.after} against {self.before}, in {len(verdicts):,} comparisons: {breakdown}."


def _has_same_result(verdict: Verdict) -> bool:
    """Return whether the mean and the interval of the score and profit differences are all zero."""
    values = (x for e in (verdict.score, verdict.profit) for x in (e.mean, e.low, e.high))
    return not any(abs(value) >= NEGLIGIBLE_CHANGE for value in values)  # False for a NaN bound


def _describe_usage_change(verdicts: list[Verdict]) -> str:
    """List the `USAGE_NAMES` metrics that changed, averaged over the verdicts in which they did."""
    clauses = []
    for metric, name in USAGE_NAMES.items():
        if changed := [
            v
            for v in verdicts
            if abs(v.group.estimate_difference(v.against, metric).mean) >= NEGLIGIBLE_CHANGE
        ]:
            clauses.append(f"{name} a run, {_format_means(changed, metric)}")
    return "; ".join(clauses)


def _format_means(verdicts: list[Verdict], metric: str) -> str:
    """Format the means of `metric` before and after, over the seeds that both sides have."""
    before, after = [], []
    for verdict in verdicts:
        old, new = (g.get_values_by_seed(metric) for g in (verdict.against, verdict.group))
        before.append(fmean(old[seed] for seed in old.keys() & new.keys()))
        after.append(fmean(new[seed] for seed in old.keys() & new.keys()))
    return f"from {fmean(before):z,.1f} to {fmean(after):z,.1f}"


def _has_same_digest(old: SpecT, new: SpecT) -> bool:
    return old.digest == new.digest


def _match_specs(
    before: Sequence[SpecT], after: Sequence[SpecT], get_family: Callable[[SpecT], str]
) -> list[tuple[SpecT, SpecT]]:
    """Pair each spec in `before` with its unique counterpart in `after`.

    Specs are matched by digest, then by title, then by `get_family`, and last by capabilities.
    """
    key_functions: list[Callable[[SpecT], object]] = [
        lambda spec: spec.digest,
        lambda spec: spec.title,
        lambda spec: (get_family(spec), str(spec.varied)),
        lambda spec: (getattr(spec, "capabilities", None), str(spec.varied)),
    ]
    pairs = []
    for key in key_functions:
        counts = Counter(map(key, before)), Counter(map(key, after))
        unique = {
            key(old): old for old in before if counts[0][key(old)] == counts[1][key(old)] == 1
        }
        pairs += [(unique[key(new)], new) for new in after if key(new) in unique]
        before = [spec for spec in before if key(spec) not in unique]
        after = [spec for spec in after if key(spec) not in unique]
    return pairs


def _diff_specs(old: SpecT, new: SpecT) -> Iterator[str]:
    """Yield the changed settings, and then the changed lines of the prompt and of each file."""
    name = new.name if isinstance(new, ScenarioSpec) else new.label
    old_values, new_values = diff_mappings(get_comparable_fields(old), get_comparable_fields(new))
    texts: list[tuple[str, list[str]]] = []
    if isinstance(old, ControllerSpec) and isinstance(new, ControllerSpec):
        texts = list(_diff_texts(old, new))
        redundant_keys = ["prompt_text", "prompt", "code", "revision"] if texts else ["revision"]
        old_values = {key: value for key, value in old_values.items() if key not in redundant_keys}
        if not old_values and not texts:
            yield f"{name}: its source is the same, but something that it reads has changed"
    if old_values:
        yield f"{name}, settings"
    for key in old_values:
        yield from (
            f"{marker}{key} = {values[key]}"
            for marker, values in (("-", old_values), ("+", new_values))
        )
    for title, lines in texts:
        yield f"{name}, {title}"
        yield from lines


def _diff_texts(old: ControllerSpec, new: ControllerSpec) -> Iterator[tuple[str, list[str]]]:
    old_files = old.files
    if len(old.files) == len(new.files) == 1:  # the file may have been renamed
        old_files = dict(zip(new.files, old.files.values(), strict=True))
    old_texts, new_texts = (
        {"prompt": old.instructions, **old_files},
        {"prompt": new.instructions, **new.files},
    )
    for title in old_texts | new_texts:
        versions = old_texts.get(title, "").splitlines(), new_texts.get(title, "").splitlines()
        if lines := list(islice(unified_diff(*versions, n=1, lineterm=""), 2, None)):
            yield title, lines
