"""The verdict: the paired difference in score between two groups, compared with a margin."""

from dataclasses import dataclass
from functools import cached_property
from statistics import fmean
from typing import Literal

from ghnorth.controllers.spec import ControllerSpec
from ghnorth.results.analysis.groups import RunGroup
from ghnorth.results.analysis.statistics import (
    MIN_EQUIVALENCE_SEEDS,
    SCORE_MARGIN,
    Estimate,
    compute_paired_difference,
    estimate_required_seeds,
)
from ghnorth.results.metrics.score import LOST_POINT_METRICS
from ghnorth.text import format_count

KEY_METRICS = ("score", "net_water_l", "stress_pct", "turns")  # the score and its main factors
MIN_BREAK_EVEN_PRICE_RATIO = 0.05  # of the water price; `break_even` omits lower prices
VERDICT_RULE = (
    f"A difference counts if it is at least {SCORE_MARGIN:g} point and its 95 % interval "
    "excludes zero. A point is 1 % of the crop's full value, and no score exceeds 100."
)
BEST_SCRIPT = "the best script"
SAME_SEEDS_HINT = "Run both with the same --seeds."

VerdictOutcome = Literal["better", "worse", "no practical difference", "cannot tell"]


def classify_difference(score: Estimate) -> VerdictOutcome:
    """Classify a score difference. One seed has NaN bounds, so its outcome is "cannot tell"."""
    if score.low > 0 and score.mean >= SCORE_MARGIN:
        return "better"
    if score.high < 0 and score.mean <= -SCORE_MARGIN:
        return "worse"
    if (
        score.low > -SCORE_MARGIN
        and score.high < SCORE_MARGIN
        and score.seeds >= MIN_EQUIVALENCE_SEEDS
    ):
        return "no practical difference"
    return "cannot tell"


@dataclass(frozen=True)
class Verdict:
    """A comparison of two groups. Every difference is `group` minus `against`."""

    group: RunGroup
    against: RunGroup
    reason: str = ""  # why `against` was selected, such as "the best script"
    names: tuple[str, str] | None = None  # display names that override the controllers' titles

    @property
    def has_scores(self) -> bool:
        return self.group.has_score and self.against.has_score

    @property
    def is_across_scenarios(self) -> bool:
        return self.group.scenario.digest != self.against.scenario.digest

    @property
    def profit(self) -> Estimate:
        return self.group.estimate_difference(self.against, "profit")

    @cached_property
    def score(self) -> Estimate:
        return self.group.estimate_difference(self.against, "score")

    @property
    def outcome(self) -> VerdictOutcome:
        return classify_difference(self.score)

    @property
    def stress_pct(self) -> Estimate:
        return self.group.estimate_difference(self.against, "stress_pct")

    @property
    def turns(self) -> Estimate:
        return self.group.estimate_difference(self.against, "turns")

    @cached_property
    def parts(self) -> dict[str, Estimate]:
        """The points from water, crop, spoilage and call-outs. They sum to `score`."""
        return {
            name: self.against.estimate_difference(self.group, metric)  # reversed: they are losses
            for name, metric in LOST_POINT_METRICS.items()
        }

    @property
    def turn_price(self) -> float | None:
        """The price per turn that cancels the better group's gain, if it took more turns."""
        if not self._is_decided or not self.turns.seeds:
            return None
        profit, turns = self.profit.mean, self.turns.mean
        return profit / turns if profit * turns > 0 and profit * self.score.mean > 0 else None

    @property
    def water_price(self) -> float | None:
        """The price per litre at which the scores are equal, assuming unchanged actions."""
        if not self._is_decided:
            return None
        price = self._current_water_price
        if price:  # the price varies by day, so use the water cost instead of the volume
            points_per_price = self.parts["water"].mean / price
        else:
            points = (
                group.compute_points("net_water_l", -1) for group in (self.group, self.against)
            )
            points_per_price = compute_paired_difference(*points).mean
        if abs(points_per_price) < 1e-6:
            return None
        break_even_price = price - self.score.mean / points_per_price
        return break_even_price if break_even_price > 0 else None

    @property
    def pairing(self) -> str:
        """The names of the two groups, and `reason`."""
        name, against_name = self.names or (
            self.group.controller.title,
            self.against.controller.title,
        )
        return f"{name} against {against_name}" + (f", {self.reason}" if self.reason else "")

    @property
    def headline(self) -> str:
        return f"{self.pairing}: {self.outcome}"

    @property
    def difference(self) -> str:
        """The difference in score, with its interval and the seeds won and lost."""
        return format_difference(self.score, " points")

    @property
    def seeds_hint(self) -> str:
        """A sentence on the seeds that would settle a "cannot tell", or "" for other outcomes."""
        if self.outcome != "cannot tell":
            return ""
        if self.score.seeds < 2:
            return "Run more seeds." if self.score.seeds else SAME_SEEDS_HINT
        if seed_count := estimate_required_seeds(self.score):
            return f"About {seed_count:,} seeds would settle it."
        return "The mean is too near the margin to say how many seeds would settle it."

    @property
    def evidence(self) -> str:
        if not self.score.seeds:
            return f"They have no seed in common. {SAME_SEEDS_HINT}"
        profit = f"Profit {format_difference(self.profit)}. " if self.is_across_scenarios else ""
        parts = format_parts({name: part.mean for name, part in self.parts.items()})
        return f"{profit}Score {self.difference}: {parts}. {self.seeds_hint}".strip()

    @property
    def break_even(self) -> str:
        """Sentences that state the break-even prices, or "" if there are none."""
        sentences = []
        if turn_price := self.turn_price:
            sentences.append(
                f"The gain is used up if each of the {abs(self.turns.mean):,.0f} extra turns "
                f"costs {_format_price(turn_price)}."
            )
        break_even_price, current_price = self.water_price, self._current_water_price
        if break_even_price and break_even_price > MIN_BREAK_EVEN_PRICE_RATIO * current_price:
            comparison = "more" if break_even_price > current_price else "less"
            sentences.append(
                f"The verdict flips if a litre costs {comparison} than "
                f"{_format_price(break_even_price)} (now {current_price:g})."
            )
        return "\n".join(sentences)

    @property
    def _is_decided(self) -> bool:
        """Whether one group is better and both share a scenario, and therefore its prices."""
        return not self.is_across_scenarios and self.outcome in ("better", "worse")

    @property
    def _current_water_price(self) -> float:
        return self.group.scenario.scenario.prices.water_per_l


def format_difference(difference: Estimate, unit: str = "") -> str:
    if not difference.seeds:
        return "no seed in common"
    details = (
        f"{difference.low:+z,.1f} to {difference.high:+z,.1f}; won {difference.seeds_won:,} and "
        f"lost {difference.seeds_lost:,} of {format_count(difference.seeds, 'seed')}"
    )
    return f"{difference.mean:+z,.1f}{unit} ({details if difference.seeds > 1 else 'one seed'})"


def format_parts(points_by_part: dict[str, float]) -> str:
    return ", ".join(f"{name} {points:+z.1f}" for name, points in points_by_part.items())


def filter_contestants(groups: list[RunGroup]) -> list[RunGroup]:
    """Return the groups that have completed runs and are not references, such as the oracle."""
    return [
        group
        for group in groups
        if group.records and not group.controller.capabilities.is_reference
    ]


def filter_entrants(groups: list[RunGroup]) -> list[RunGroup]:
    """Return the contestants that have a score and are not built-in scripts."""
    return [
        group
        for group in filter_contestants(groups)
        if group.has_score and not group.controller.capabilities.is_baseline
    ]


def compute_mean_scores(groups: list[RunGroup]) -> dict[RunGroup, float]:
    """Return each group's mean score, over the seeds common to all groups if there are any."""
    scores = {group: group.get_values_by_seed("score") for group in groups if group.has_score}
    common_seeds = set.intersection(*map(set, scores.values())) if scores else set()
    return {g: fmean(by_seed[s] for s in common_seeds or by_seed) for g, by_seed in scores.items()}


def find_best_group(groups: list[RunGroup]) -> RunGroup | None:
    """Return the group with the fewest turns among those within `SCORE_MARGIN` of the top score."""
    means = compute_mean_scores(groups)
    max_mean = max(means.values(), default=0)
    ties = [group for group, mean in means.items() if mean > max_mean - SCORE_MARGIN]
    return min(ties, key=lambda group: (group.mean_turns, -means[group]), default=None)


def is_non_reading_script(controller: ControllerSpec) -> bool:
    return controller.capabilities.is_baseline and controller.kind != "keywords"


def find_best_script(groups: list[RunGroup]) -> RunGroup | None:
    """Return the best baseline script. In an exact tie, one that reads no text is preferred."""
    scripts = [group for group in groups if group.controller.capabilities.is_baseline]
    return find_best_group(sorted(scripts, key=lambda g: not is_non_reading_script(g.controller)))


def build_pairings(groups: list[RunGroup], against: str | None) -> list[Verdict]:
    """Pair each contestant with the baseline, with the best script and with its first variant.

    Runs without a score are paired too, since their water and stress can still be compared.
    """
    groups = filter_contestants(groups)
    candidates = [g for g in groups if g.controller.label == (against or "cron")]
    candidates = candidates or [g for g in groups if g.controller.kind == (against or "cron")]
    baseline, script = (
        find_best_group(candidates) or next(iter(candidates), None),
        find_best_script(groups),
    )
    first_variants = {group.controller.label: group for group in reversed(groups)}
    verdicts = []
    for group in groups:
        first_variant = first_variants[group.controller.label]
        opponents = {baseline: "", first_variant: "its first variant"}
        # Skip pairs that are already listed in reverse order, with the best script as `group`.
        if script and group not in (baseline, first_variants[script.controller.label]):
            opponents[script] = BEST_SCRIPT
        if not baseline and not script:
            opponents[groups[0]] = ""
        verdicts += [
            Verdict(group, other, reason)
            for other, reason in opponents.items()
            if other and other is not group
        ]
    return verdicts


def _format_price(value: float) -> str:
    """Format `value` with two significant digits in fixed-point notation."""
    return f"{float(f'{value:.2g}'):,.10f}".rstrip("0").rstrip(".")
