"""The benchmark leaderboard, shared by the terminal output, the CSV file and the report."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from statistics import fmean
from typing import get_args

from ghnorth.controllers.spec import ControllerSpec
from ghnorth.inputs.digests import copy_with, format_varied_title
from ghnorth.inputs.scenario import Tier
from ghnorth.inputs.seeds import format_seeds, parse_seeds
from ghnorth.inputs.suites import Suite
from ghnorth.results.analysis.caveats import Caveat
from ghnorth.results.analysis.groups import RunGroup
from ghnorth.results.analysis.ranking import (
    describe_script_verdict,
    filter_subjects,
    select_entrant_verdict,
)
from ghnorth.results.analysis.statistics import SCORE_MARGIN
from ghnorth.results.analysis.verdict import (
    BEST_SCRIPT,
    Verdict,
    filter_entrants,
    find_best_script,
    is_non_reading_script,
)
from ghnorth.results.metrics.definitions import READING_ACCURACY
from ghnorth.results.storage.journal import RunRecord
from ghnorth.specs.experiment import Batch, Experiment, RunKey, ScenarioSpec

OVERALL = "all"  # the tier or scenario key of the mean over all tiers or scenarios
COST_METRICS = ("turns", "tokens_in", "tokens_out")


@dataclass(frozen=True)
class LeaderboardEntry:
    """One controller's runs, keyed by (tier, scenario). Either key may be `OVERALL`.

    A group is empty unless the controller completed all of that group's runs.
    """

    controller: ControllerSpec
    groups: dict[tuple[str, str], RunGroup]

    def get_tier_group(self, tier: str = OVERALL) -> RunGroup:
        return self.groups[tier, OVERALL]

    @property
    def name(self) -> str:
        controller = self.controller
        return (
            controller.title
            if controller.model
            else format_varied_title(controller.label, controller.varied)
        )

    @property
    def seeds(self) -> set[int]:
        return set(self.get_tier_group().get_values_by_seed("score"))

    def restrict_seeds(self, seeds: list[int]) -> "LeaderboardEntry":
        groups = {key: average_groups(key[0], [group], seeds) for key, group in self.groups.items()}
        return LeaderboardEntry(self.controller, groups)

    @property
    def is_complete(self) -> bool:
        return bool(self.get_tier_group().records)

    @property
    def is_ranked(self) -> bool:
        return self.is_complete and not self.controller.capabilities.is_reference


@dataclass(frozen=True)
class Leaderboard:
    suite: Suite
    seeds: list[int]  # without the suite's `extra_seeds`
    tiers: dict[str, list[ScenarioSpec]]
    entries: list[LeaderboardEntry]  # by descending lead over `best_script`; incomplete ones last

    @property
    def title(self) -> str:
        title = f"Leaderboard of {self.suite.title}, seeds {format_seeds(self.seeds)}"
        all_seeds = sorted(set(self.seeds).union(*(entry.seeds for entry in self.entries)))
        if all_seeds != self.seeds:
            title += f", or {format_seeds(all_seeds)} for scripts and models that only read notes"
        return title

    @cached_property
    def common_seeds(self) -> list[int]:
        return _intersect_seeds([entry for entry in self.entries if entry.is_complete])

    @cached_property
    def paired(self) -> "Leaderboard":
        """This leaderboard on `common_seeds` only, so that its means can be plotted together."""
        return replace(self, entries=[e.restrict_seeds(self.common_seeds) for e in self.entries])

    @cached_property
    def ranked_entries(self) -> list[LeaderboardEntry]:
        return [entry for entry in self.entries if entry.is_ranked]

    def get_ranked_groups(self, tier: str = OVERALL) -> list[RunGroup]:
        return [entry.get_tier_group(tier) for entry in self.ranked_entries]

    @cached_property
    def best_script(self) -> RunGroup | None:
        """The overall result of using each tier's best script in that tier.

        No single script is the baseline, because an entrant that is behind in every tier can have
        a higher mean than each script.
        """
        tier_groups = list(map(self.get_ranked_groups, self.tiers))
        scripts = [
            entry for entry in self.ranked_entries if entry.controller.capabilities.is_baseline
        ]
        label = f"{BEST_SCRIPT} of each tier"
        return average_best_scripts(tier_groups, _intersect_seeds(scripts), label)

    def compare_informed(self, tier: str, scenario: str = OVERALL) -> Verdict | None:
        """Return the verdict of `informed` against the best script that reads no text."""
        groups = [entry.groups[tier, scenario] for entry in self.entries]
        informed = next((g for g in groups if g.controller.label == "informed" and g.records), None)
        script = find_best_script([g for g in groups if is_non_reading_script(g.controller)])
        return Verdict(informed, script) if informed and script else None

    def compute_gain_pct(
        self, entry: LeaderboardEntry, tier: str, scenario: str = OVERALL
    ) -> float | None:
        """Return the lead of `entry` over the best non-reader, in percent of that of `informed`.

        Both leads are on the same seeds. Return None if `informed` leads by under `SCORE_MARGIN`.
        """
        if not (reference := self.compare_informed(tier, scenario)):
            return None
        groups = (entry.groups[tier, scenario], reference.group, reference.against)
        scores = [group.get_values_by_seed("score") for group in groups]
        if not (seeds := [seed for seed in scores[0] if all(seed in other for other in scores)]):
            return None
        score, informed, script = (fmean(by_seed[seed] for seed in seeds) for by_seed in scores)
        if min(informed - script, reference.score.mean) < SCORE_MARGIN:
            return None
        return 100 * ((score - script) / (informed - script))

    def describe_tiers_with_turns(self) -> str:
        """State the best entrant's verdict in each tier in which it takes turns.

        Return "" unless it takes none in some tier, which dilutes its overall lead and its turns.
        """
        verdict = select_entrant_verdict(
            filter_subjects(self.get_ranked_groups()), self.best_script
        )
        if not verdict or not verdict.group.mean_turns:
            return ""
        entry = next(e for e in self.entries if e.get_tier_group() is verdict.group)
        idle_tiers = [tier for tier in self.tiers if not entry.get_tier_group(tier).mean_turns]
        sentences = [
            f"In {tier} it {describe_script_verdict(Verdict(entry.get_tier_group(tier), script))}"
            for tier in self.tiers
            if tier not in idle_tiers and (script := find_best_script(self.get_ranked_groups(tier)))
        ]
        prefix = (
            f"That is a mean over the tiers, and it takes no turn in {' or '.join(idle_tiers)}."
        )
        return " ".join([prefix, *sentences]) if idle_tiers else ""

    @cached_property
    def verdicts(self) -> list[Verdict]:
        """The overall verdicts on each entrant, against `best_script` and against each other."""
        entrants, script = filter_entrants(self.get_ranked_groups()), self.best_script
        verdicts = [Verdict(group, script) for group in entrants if script]
        return verdicts + [Verdict(higher, lower) for higher, lower in combinations(entrants, 2)]


def _intersect_seeds(entries: list[LeaderboardEntry]) -> list[int]:
    return sorted(set.intersection(*(entry.seeds for entry in entries))) if entries else []


def build_leaderboard(experiment: Experiment, groups: Sequence[RunGroup]) -> Leaderboard | None:
    """Return the leaderboard, or None if benchmark runs are absent or incompatible."""
    batches = [batch for batch in experiment.batches if batch.suite]
    if not batches or _describe_incompatibility(batches):
        return None
    suite, scenario_digests = batches[0].suite, batches[0].scenarios
    assert suite
    seeds = sorted({seed for batch in batches for seed in parse_seeds(batch.request.seeds or 1)})
    scenarios = [
        s for s in experiment.scenarios if scenario_digests is None or s.digest in scenario_digests
    ]
    by_tier: dict[str, list[ScenarioSpec]] = {
        tier: members
        for tier in get_args(Tier)
        if (members := [spec for spec in scenarios if spec.scenario.tier == tier])
    }
    if not by_tier:
        return None
    controller_digests = {digest for batch in batches for digest in batch.controllers}

    def list_seeds(controller: ControllerSpec) -> list[int]:
        own_batches = (batch for batch in batches if controller.digest in batch.controllers)
        return sorted({*seeds, *(s for batch in own_batches for s in batch.get_seeds(controller))})

    entries = [
        _build_entry(controller, by_tier, list_seeds(controller), groups)
        for controller in experiment.controllers
        if controller.digest in controller_digests
    ]
    complete = [entry for entry in entries if entry.is_complete]
    script = Leaderboard(suite, seeds, by_tier, complete).best_script
    script_scores = script.get_values_by_seed("score") if script else {}
    complete.sort(key=lambda entry: _get_sort_key(entry, script_scores))
    return Leaderboard(suite, seeds, by_tier, complete + [e for e in entries if not e.is_complete])


def iter_leaderboard_caveats(
    experiment: Experiment, leaderboard: Leaderboard | None
) -> Iterator[Caveat]:
    if reason := _describe_incompatibility([batch for batch in experiment.batches if batch.suite]):
        yield Caveat(f"There is no leaderboard, because {reason}.", is_warning=True)
    if not leaderboard:
        return
    seeds = format_seeds(leaderboard.seeds)
    if leaderboard.seeds != parse_seeds(leaderboard.suite.seeds):
        yield Caveat(
            f"This board is on seeds {seeds}, not on the suite's own ({leaderboard.suite.seeds}). "
            "Do not compare its scores with those of other boards.",
            is_warning=True,
        )
    for entry in leaderboard.entries:
        if not entry.is_complete:
            yield Caveat(
                f"{entry.name} is not ranked, because it lacks a score for some of the runs on "
                f"seeds {seeds}.",
                is_warning=True,
            )


def _describe_incompatibility(batches: list[Batch]) -> str:
    """Return the reason that `batches` cannot share a leaderboard, or "" if they can."""
    titles = dict.fromkeys(batch.suite.title for batch in batches if batch.suite)
    if len(titles) > 1:
        return f"these results mix {' and '.join(titles)}"
    if len({frozenset(batch.scenarios or ()) for batch in batches}) > 1:
        return "the scenarios or the physics differ between these directories"
    return ""


def _get_sort_key(entry: LeaderboardEntry, script_scores: dict[int, float]) -> tuple[float, float]:
    """Sort by the paired lead over `script_scores`, because entries can have different seeds."""
    overall = entry.get_tier_group()
    scores = overall.get_values_by_seed("score")
    lead = fmean(score - script_scores.get(seed, 0) for seed, score in scores.items())
    return -round(lead, 6), overall.mean_turns


def _build_entry(
    controller: ControllerSpec,
    by_tier: dict[str, list[ScenarioSpec]],
    seeds: list[int],
    groups: Sequence[RunGroup],
) -> LeaderboardEntry:
    groups_by_digest = {
        g.scenario.digest: g for g in groups if g.controller.digest == controller.digest
    }
    entry_groups = {}
    for tier, scenarios in by_tier.items():
        parts = [
            groups_by_digest.get(spec.digest) or RunGroup(spec, controller) for spec in scenarios
        ]
        entry_groups[tier, OVERALL] = average_groups(tier, parts, seeds)
        entry_groups |= {
            (tier, part.scenario.name): average_groups(tier, [part], seeds) for part in parts
        }
    overall = average_groups(OVERALL, [entry_groups[tier, OVERALL] for tier in by_tier], seeds)
    return LeaderboardEntry(controller, {(OVERALL, OVERALL): overall} | entry_groups)


def average_groups(name: str, groups: list[RunGroup], seeds: list[int]) -> RunGroup:
    """Average `groups` within each seed, so that the sample size is the seed count.

    The result is empty if any run is missing or failed, because a mean of the remaining runs could
    be biased upwards.
    """
    complete_metrics = [
        metric
        for metric in ("score", "profit", *COST_METRICS)
        if all(group.get_values_by_seed(metric).keys() >= set(seeds) for group in groups)
    ]
    average = RunGroup(ScenarioSpec(name=name, settings={}), groups[0].controller)
    if "score" in complete_metrics:
        for seed in seeds:
            metrics = {
                m: fmean(group.get_values_by_seed(m)[seed] for group in groups)
                for m in complete_metrics
            }
            accuracies = (group.get_values_by_seed(READING_ACCURACY) for group in groups)
            if values := [by_seed[seed] for by_seed in accuracies if seed in by_seed]:
                metrics[READING_ACCURACY] = fmean(values)  # a run without notes has no accuracy
            average.records.append(
                RunRecord(RunKey(name, average.controller.digest, seed, 0), "ok", metrics)
            )
    return average


def average_best_scripts(
    group_lists: list[list[RunGroup]], seeds: list[int], label: str
) -> RunGroup | None:
    """Average the best script of each of `group_lists`. Return None if a list has no script.

    If the scripts differ, the result's controller is named `label`.
    """
    scripts = [script for groups in group_lists if (script := find_best_script(groups))]
    if len(scripts) < len(group_lists):
        return None
    average = average_groups(OVERALL, scripts, seeds)
    if len({script.controller.digest for script in scripts}) > 1:
        average.controller = copy_with(
            average.controller, label=label, varied={}, original_digest=""
        )
    return average if average.records else None
