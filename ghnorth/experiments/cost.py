"""Estimates the turns and tokens that runs will use on real models."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from ghnorth.inputs.scenario import Scenario
from ghnorth.specs.experiment import RunSpec
from ghnorth_sim.incidents.sampling import sample_notes
from ghnorth_sim.incidents.work_rules import sample_work_rules

# Measured with Granite 3.3 2B, and rounded. Reasoning models output far more tokens.
TURNS_PER_ROUND = 3
AGENT_TOKENS_PER_TURN = 1100, 20  # input and output
HYBRID_TOKENS_PER_TURN = 370, 13


def format_cost_estimates(specs: Iterable[RunSpec]) -> list[str]:
    """Return one line with the estimated cost of each controller that has a live model."""
    totals: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for spec in specs:
        if spec.controller.has_live_model:
            totals[spec.controller.title].update(_estimate_usage(spec))
    return [
        f"{title} will run {total['rounds']:,} rounds. Expect about {total['turns']:,} turns "
        f"(at most {total['max_turns']:,}), with about {total['tokens_in']:,} tokens in "
        f"and {total['tokens_out']:,} out."
        for title, total in totals.items()
    ]


def compute_max_turns(spec: RunSpec) -> int:
    """Return an upper bound on the turn count of `spec`, which holds for every seed."""
    scenario, controller = spec.scenario.scenario, spec.controller
    round_count = len(controller.options.compute_round_minutes(scenario))
    if "check_again" in controller.tools:
        round_count += scenario.days * scenario.limits.extra_rounds_per_day
    max_turns = round_count * int(controller.settings["max_turns"])
    if controller.capabilities.has_few_turns:
        return min(max_turns, _compute_max_note_count(scenario))
    return max_turns


def _estimate_usage(spec: RunSpec) -> dict[str, int]:
    scenario, max_turns = spec.scenario.scenario, compute_max_turns(spec)
    round_count = len(spec.controller.options.compute_round_minutes(scenario))
    if spec.controller.capabilities.has_few_turns:
        senders = ("", *sample_work_rules(scenario, spec.seed).authorised_senders)
        turn_count = sum(note.sender in senders for note in sample_notes(scenario, spec.seed))
        tokens_in, tokens_out = HYBRID_TOKENS_PER_TURN
    else:
        turn_count = TURNS_PER_ROUND * round_count
        tokens_in, tokens_out = AGENT_TOKENS_PER_TURN
    turn_count = min(turn_count, max_turns)
    return {
        "rounds": round_count,
        "turns": turn_count,
        "max_turns": max_turns,
        "tokens_in": turn_count * tokens_in,
        "tokens_out": turn_count * tokens_out,
    }


def _compute_max_note_count(scenario: Scenario) -> int:
    """Return the maximum number of notes that an extractor receives, follow-up notes included."""
    tables = scenario.notes.values()
    if not any(table.has_work_rule for table in tables):
        return 0
    return sum(t.count * (2 if {"postponed", "withdrawn"} & set(t.fate) else 1) for t in tables)
