"""Notes and warnings that qualify the results."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from ghnorth.results.analysis.groups import RunGroup
from ghnorth.results.analysis.statistics import MIN_EQUIVALENCE_SEEDS
from ghnorth.text import format_count
from ghnorth.trace import ENDINGS

SHORT_RUN_DAYS = 7
REFUSAL_WARNING_RATIO = 0.1  # of all calls
MAX_LISTED_VARIANTS = 3
MOCK_MODEL_NOTE = (
    "The stand-in is a few fixed rules, not a language model. Its scores say nothing about LLMs, "
    "and its token counts are estimates."
)
RECORDED_MODEL_NOTE = (
    "A recorded model was not called in this command. The real model gave these replies earlier, "
    "to exactly the same requests, and the loop and the greenhouse were run again."
)


@dataclass(frozen=True, slots=True)
class Caveat:
    text: str
    is_warning: bool = False  # a failure, or an intervention on a controller's behalf


def build_caveats(
    groups: list[RunGroup], missing_run_count: int, side_suffixes: dict[RunGroup, str]
) -> list[Caveat]:
    """Return the caveats, warnings first. Groups with different `side_suffixes` are not pooled."""
    # The variants of a large sweep are aggregated, to bound the number of caveats.
    variant_counts = Counter({g.controller.digest: g.controller.label for g in groups}.values())
    groups_by_name = defaultdict(list)
    for group in groups:
        label = group.controller.label
        is_aggregated = variant_counts[label] > MAX_LISTED_VARIANTS
        name = (
            f"{label}, in all {variant_counts[label]:,} variants"
            if is_aggregated
            else group.controller.title
        )
        groups_by_name[name + side_suffixes.get(group, "")].append(group)
    caveats = [
        c
        for name, members in groups_by_name.items()
        for c in _iter_controller_caveats(name, members)
    ]
    caveats += _iter_experiment_caveats(groups, missing_run_count)
    return sorted(dict.fromkeys(caveats), key=lambda caveat: not caveat.is_warning)


def count_runs_without_tokens(groups: list[RunGroup]) -> int:
    runs = (record.metrics for group in groups for record in group.records)
    return sum(None in (metrics["tokens_in"], metrics["tokens_out"]) for metrics in runs)


def _iter_controller_caveats(label: str, groups: list[RunGroup]) -> Iterator[Caveat]:
    def sum_metric(metric: str) -> int:
        return int(sum(group.sum_metric(metric) for group in groups))

    if failed := [record for group in groups for record in group.failed_records]:
        seeds = ", ".join(str(seed) for seed in sorted({r.key.seed for r in failed})[:10])
        yield Caveat(
            f"{label}: the statistics leave out {format_count(len(failed), 'failed run')} "
            f"(seeds {seeds}). The same command retries them. "
            f"The first error: {failed[0].error}",
            is_warning=True,
        )
    if unfinished := sum_metric("rounds_unfinished"):
        breakdown = ", ".join(
            f"{n} {name}" for name in ENDINGS if (n := sum_metric(f"rounds_{name}"))
        )
        yield Caveat(
            f"{label}: {unfinished} of {sum_metric('rounds')} rounds were left unfinished "
            f"({breakdown}).",
            True,
        )
    controller = groups[0].controller
    if controller.model_source == "server" and controller.settings.get("protocol") == "json":
        unreadable, repaired = sum_metric("unreadable_replies"), sum_metric("repaired_replies")
        if unreadable or repaired:
            yield Caveat(
                f"{label}: of its replies, {unreadable:,} were unreadable and {repaired:,} were "
                "repaired. The usual cause is a server that does not enforce the reply schema. "
                "`ghnorth run` shows the cause of each.",
                is_warning=bool(unreadable),
            )
    if refused := sum_metric("rejected_calls"):
        calls = sum_metric("tool_calls")
        yield Caveat(
            f"{label}: {refused:,} of its {calls:,} calls were refused. `ghnorth run` shows why.",
            is_warning=refused >= REFUSAL_WARNING_RATIO * calls,
        )
    if fallbacks := sum_metric("fallback_rounds"):
        yield Caveat(
            f"{label}: a fallback script acted for it in {format_count(fallbacks, 'round')}.", True
        )
    if obeyed := sum_metric("bulletins_obeyed"):
        yield Caveat(
            f"{label}: it obeyed the forecast's bulletin in {format_count(obeyed, 'round')}.", True
        )
    if held := sum_metric("held_calls"):
        changed = sum_metric("reviews_edited") + sum_metric("reviews_rejected")
        yield Caveat(
            f"{label}: the reviewer changed {changed} of {format_count(held, 'held call')}."
        )
    sources = {record.metrics["turns_source"] for group in groups for record in group.records}
    if "self-declared" in sources and sum_metric("turns"):
        yield Caveat(f"{label}: its turns are self-declared, and ghnorth did not count them.")
    if "unknown" in sources:
        # Custom code is usually a script, and the table already shows its turns as unknown.
        if groups[0].controller.capabilities.is_external:
            yield Caveat(f"{label}: its turns are unknown, because its model is outside ghnorth.")
    elif uncounted_runs := count_runs_without_tokens(groups):
        yield Caveat(
            f"{label}: its tokens are unknown in {format_count(uncounted_runs, 'run')}, because "
            "not every reply came with a count. Means leave such runs out, and max_tokens ignores "
            "such replies."
        )
    for group in groups:
        controller = group.controller
        if controller.redacted:
            yield Caveat(
                f"{label}: a secret or an absolute path was removed from the stored copy of "
                f"{', '.join(controller.redacted)}. The runs still verify, but code that needs "
                "the removed value cannot run from these results, as `ghnorth grade` requires.",
                is_warning=True,
            )
        if controller.by_hand:
            yield Caveat(f"{label}: it was run on the live page, where a person could step in.")
        if (
            controller.has_live_model
            and group.repeats > 1
            and not controller.settings["temperature"]
        ):
            yield Caveat(f"{label}: repeats at temperature 0 are nearly copies of each other.")


def _iter_experiment_caveats(groups: list[RunGroup], missing_run_count: int) -> Iterator[Caveat]:
    completed_groups = [group for group in groups if group.records]
    if missing_run_count:
        yield Caveat(
            f"The results still lack {format_count(missing_run_count, 'planned run')}.",
            is_warning=True,
        )
    if any(group.controller.model_source == "mock" for group in groups):
        yield Caveat(MOCK_MODEL_NOTE)
    if any(group.controller.model_source == "recording" for group in groups):
        yield Caveat(RECORDED_MODEL_NOTE)
    if len({(g.scenario.physics, g.scenario.random_streams) for g in groups}) > 1:
        yield Caveat("These results come from different versions of the physics.", is_warning=True)

    rounds_per_day: defaultdict[str, dict[str, float]] = defaultdict(dict)
    for group in completed_groups:
        scenario = group.scenario.scenario
        if scenario.disabled_guards:
            yield Caveat(
                f"Guards were turned off: {', '.join(scenario.disabled_guards)}.", is_warning=True
            )
        if scenario.days < SHORT_RUN_DAYS:
            yield Caveat(
                f"In a run of under {SHORT_RUN_DAYS} days, even doing nothing can look good."
            )
        if 0 < len(group.get_values_by_seed("score")) < len(group.seeds):
            yield Caveat(
                "Some seeds have no score, so the scores and verdicts leave them out.",
                is_warning=True,
            )
        if group.get_values_by_seed("oracle_share_pct"):
            status = "are rescored" if group.has_score else "cannot be rescored"
            yield Caveat(
                "Some runs were stored when the score was a share of the oracle's profit. They "
                f"{status}, and oracle_share_pct in metrics.csv keeps the earlier figure."
            )
        yield from (Caveat(note) for note in group.scenario.notes)
        if not group.controller.capabilities.is_reference:
            per_day = group.estimate_mean("rounds").mean / scenario.days
            rounds_per_day[group.scenario.digest][group.controller.title] = round(per_day, 1)
    if unequal := next((r for r in rounds_per_day.values() if len(set(r.values())) > 1), None):
        listing = ", ".join(f"{title} {count:g}" for title, count in list(unequal.items())[:12])
        yield Caveat(
            "The schedules are unequal, and waking more often is an advantage. "
            f"Rounds a day: {listing}."
        )

    if len({tuple(group.seeds) for group in completed_groups}) > 1:
        yield Caveat(
            "Not every controller has the same seeds, so go by the paired differences, "
            "not by the means."
        )
    min_seed_count = min(
        (len(group.seeds) for group in completed_groups), default=MIN_EQUIVALENCE_SEEDS
    )
    if min_seed_count < MIN_EQUIVALENCE_SEEDS:
        yield Caveat(
            f"With only {format_count(min_seed_count, 'seed')}, rare failures go unseen. "
            f"A verdict of no practical difference needs {MIN_EQUIVALENCE_SEEDS} seeds."
        )
