"""The ranking of each scenario, and the sentences that conclude a comparison."""

from collections import Counter
from dataclasses import dataclass
from math import inf

from ghnorth.inputs.digests import copy_with
from ghnorth.results.analysis.groups import RunGroup
from ghnorth.results.analysis.verdict import (
    BEST_SCRIPT,
    Verdict,
    compute_mean_scores,
    filter_contestants,
    filter_entrants,
    find_best_group,
)
from ghnorth.text import format_count

MAX_LISTED_CONTROLLERS = 3
OUTCOME_VERBS = {
    "better": "beats",
    "worse": "loses to",
    "no practical difference": "only matches",
    "cannot tell": "is not shown to beat",
}
WINNER_RULE = (
    "The leader has the fewest turns among the contestants within 1 point of the highest mean "
    "score. It wins if it is better than each of the others, or practically equal in fewer turns."
)


@dataclass(frozen=True, slots=True)
class Ranking:
    """One scenario's leader, and its verdict against each other contestant by descending score."""

    leader: RunGroup
    verdicts: list[Verdict]

    @classmethod
    def from_groups(cls, groups: list[RunGroup]) -> "Ranking | None":
        """Rank `groups`. Return None unless at least two contestants have a score."""
        means = compute_mean_scores(filter_contestants(groups))
        if len(means) < 2 or not (leader := find_best_group(list(means))):
            return None
        others = sorted((g for g in means if g is not leader), key=lambda group: -means[group])
        return cls(leader, [Verdict(leader, other) for other in others])

    @property
    def blocking_verdicts(self) -> list[Verdict]:
        """The verdicts in which the leader is neither better nor tied with fewer turns."""
        return [
            v for v in self.verdicts if v.outcome != "better" and not _is_tie_with_fewer_turns(v)
        ]

    @property
    def _has_tie_with_fewer_turns(self) -> bool:
        return any(map(_is_tie_with_fewer_turns, self.verdicts))

    @property
    def has_clear_winner(self) -> bool:
        return not self.blocking_verdicts

    @property
    def winner(self) -> str | None:
        """The winner's title. If only the leader's own variants block it, they win together."""
        leader = self.leader.controller
        if self.has_clear_winner:
            return leader.title
        variant_verdicts = [v for v in self.verdicts if v.against.controller.label == leader.label]
        variant_verdicts = [
            v for v in variant_verdicts if v.against.controller.model == leader.model
        ]
        if len(variant_verdicts) < len(self.verdicts) and all(
            verdict in variant_verdicts for verdict in self.blocking_verdicts
        ):
            return copy_with(leader, varied={}).title
        return None

    @property
    def summary(self) -> str:
        leader = self.leader.controller.title
        if not self.has_clear_winner and self.winner:
            return f"{self.winner} wins. {leader} leads, but does not beat all its variants."
        if blocking := self.blocking_verdicts:
            tie_clause = " or equals them in fewer turns" if self._has_tie_with_fewer_turns else ""
            beats_some = len(blocking) < len(self.verdicts)
            suffix = f", though {leader} beats the rest{tie_clause}" if beats_some else ""
            if inconclusive := [v for v in blocking if v.outcome != "no practical difference"]:
                closest = min(inconclusive, key=lambda v: (v.score.seeds, abs(v.score.mean)))
                seeds = closest.score.seeds
                sample = {0: "runs on different seeds", 1: "one seed"}.get(seeds, f"{seeds} seeds")
                suffix = suffix if inconclusive == blocking else ""
                return (
                    f"There is no clear winner: {sample} cannot tell {leader} from "
                    f"{_format_opponents(inconclusive, 'or')}{suffix}. {closest.seeds_hint}"
                )
            return (
                f"There is no single winner: {leader} scores practically the same as "
                f"{_format_opponents(blocking)}{suffix}."
            )
        if ties := [verdict for verdict in self.verdicts if verdict.outcome != "better"]:
            return (
                f"{leader} wins: it scores practically the same as {_format_opponents(ties)}, "
                "in fewer turns."
            )
        runner_up = self.verdicts[0]
        return (
            f"{leader} wins: it scores {runner_up.score.mean:.1f} points more than "
            f"{runner_up.against.controller.title}"
            + (", the next best." if len(self.verdicts) > 1 else ".")
        )


def format_conclusion(scenarios: list[list[RunGroup]], rankings: list[Ranking]) -> str:
    """Return one sentence that names the winner, or explains why there is none."""
    if not rankings:
        return f"There is no verdict: {_explain_missing_ranking(scenarios)}."
    if len(scenarios) == 1:
        return rankings[0].summary
    wins = Counter(ranking.winner for ranking in rankings if ranking.winner)
    if not wins:
        return f"None of the {len(scenarios):,} scenarios has a single clear winner."
    (top_title, count), *others = wins.most_common()
    if count == len(scenarios):
        return f"{top_title} wins in {'both' if count == 2 else f'all {count:,}'} scenarios."
    clauses = [f"{top_title} wins in {count:,} of the {len(scenarios):,} scenarios"]
    clauses += [f"{title} in {count:,}" for title, count in others[: MAX_LISTED_CONTROLLERS - 1]]
    if other_wins := sum(count for _, count in others[MAX_LISTED_CONTROLLERS - 1 :]):
        clauses.append(f"other controllers in {other_wins:,}")
    if undecided_count := len(scenarios) - wins.total():
        clauses.append(
            f"{undecided_count:,} {'has' if undecided_count == 1 else 'have'} "
            "no single clear winner"
        )
    return f"{', '.join(clauses[:-1])}, and {clauses[-1]}."


def select_entrant_verdict(groups: list[RunGroup], script: RunGroup | None) -> Verdict | None:
    """Return the verdict of the best entrant in `groups` against `script`, if both exist."""
    verdicts = [Verdict(group, script) for group in filter_entrants(groups) if script]
    return max(
        verdicts,
        key=lambda v: (v.outcome == "better", v.score.mean if v.score.seeds else -inf),
        default=None,
    )


def filter_subjects(groups: list[RunGroup]) -> list[RunGroup]:
    """Return the entrants in `groups` that have a real model, or else all the entrants."""
    entrants = filter_entrants(groups)
    return list(filter(_has_real_model, entrants)) or entrants


def _has_real_model(group: RunGroup) -> bool:
    return group.controller.model_source not in (None, "mock")


def format_entrant_conclusion(scenarios: list[tuple[list[RunGroup], RunGroup | None]]) -> str:
    """State whether the best entrant beats the best script, by how much and for how many turns.

    Each of `scenarios` is its groups and its best script. If any entrant has a real model, the
    others are ignored. Return "" if no scenario has both an entrant and a script.
    """
    subjects = set(filter_subjects([g for groups, script in scenarios if script for g in groups]))
    verdicts = [
        verdict
        for groups, script in scenarios
        if (verdict := select_entrant_verdict([g for g in groups if g in subjects], script))
    ]
    if not verdicts:
        return ""
    controllers = {group.controller.digest: group.controller for group in subjects}.values()
    families = {copy_with(controller, varied={}).title for controller in controllers}
    name = verdicts[0].group.controller.title
    if len(controllers) > 1:
        kind = "agents" if any(map(_has_real_model, subjects)) else "entrants"
        best = f"best of {len(controllers):,} {'variants' if len(families) == 1 else kind}"
        if len({verdict.group.controller.digest for verdict in verdicts}) == 1:
            name = f"{name}, the {best},"
        else:
            name = f"The {best} of {families.pop()}" if len(families) == 1 else f"The {best}"
    if len(verdicts) == 1:
        return f"{name} {describe_script_verdict(verdicts[0])}"
    counts = Counter(verdict.outcome for verdict in verdicts).most_common()
    (outcome, count), *others = sorted(counts, key=lambda item: item[0] != "better")
    clauses = [
        f"{OUTCOME_VERBS[outcome]} {BEST_SCRIPT} in {count:,} of {len(verdicts):,} scenarios"
    ]
    clauses += [f"{OUTCOME_VERBS[outcome]} it in {count:,}" for outcome, count in others]
    means = [verdict.score.mean for verdict in verdicts if verdict.score.seeds]
    if not means:
        return f"{name} has no seed in common with {BEST_SCRIPT}. {verdicts[0].seeds_hint}"
    return (
        f"{name} {_join_names(clauses, 'and')}: {min(means):+z.1f} points at worst and "
        f"{max(means):+z.1f} at best{_format_turns(verdicts)}."
    )


def describe_script_verdict(verdict: Verdict) -> str:
    """Return the predicate of a sentence on `verdict`, whose `against` is the best script."""
    title = verdict.against.controller.title
    script = title if title.startswith(BEST_SCRIPT) else f"{BEST_SCRIPT}, {title}"
    return (
        f"{OUTCOME_VERBS[verdict.outcome]} {script}: {verdict.difference}"
        f"{_format_turns([verdict])}. {verdict.seeds_hint}"
    ).strip()


def _format_turns(verdicts: list[Verdict]) -> str:
    """Return a clause with the entrants' turns, or "" if they are unknown or all zero."""
    turns = [verdict.group.mean_turns for verdict in verdicts]
    if max(turns) in (0, inf):
        return ""
    low, high = round(min(turns)), round(max(turns))
    return f", for {f'{low:,} to ' if low < high else ''}{format_count(high, 'turn')} a run"


def _is_tie_with_fewer_turns(verdict: Verdict) -> bool:
    return verdict.outcome == "no practical difference" and verdict.turns.mean < 0


def _format_opponents(verdicts: list[Verdict], conjunction: str = "and") -> str:
    names = [verdict.against.controller.title for verdict in verdicts]
    if len(names) > MAX_LISTED_CONTROLLERS:
        names = [names[0], f"{len(names) - 1:,} others"]
    return _join_names(names, conjunction)


def _join_names(names: list[str], conjunction: str) -> str:
    return f" {conjunction} ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def _explain_missing_ranking(scenarios: list[list[RunGroup]]) -> str:
    comparable = [
        contestants for groups in scenarios if len(contestants := filter_contestants(groups)) > 1
    ]
    if not comparable:
        return "that takes finished runs of two contestants in the same scenario"
    if any("score" not in group.records[0].metrics for groups in comparable for group in groups):
        return "these runs were made before ghnorth had this score, so run them again to get one"
    return "the crop has no value, so no run has a score"
