import re
from dataclasses import replace
from math import nan

import pytest
from hypothesis import given
from hypothesis import strategies as st

import ghnorth
from ghnorth.results.analysis.groups import RunGroup
from ghnorth.results.analysis.ranking import Ranking, format_conclusion, format_entrant_conclusion
from ghnorth.results.analysis.statistics import Estimate
from ghnorth.results.analysis.verdict import (
    Verdict,
    build_pairings,
    classify_difference,
    find_best_group,
    find_best_script,
)
from ghnorth.results.storage.journal import RunRecord
from support.runs import build_run_spec, run_groups

REVERSED_OUTCOMES = {"better": "worse", "worse": "better"}


def build_group(label, crop_values, water_l=5000, call_outs=0, turns=0, kind="cron"):
    """Return a group with one crop value per seed. The full value is 500, so 1 point is 5."""
    spec = build_run_spec(f"{kind}:label={label}")
    group = RunGroup(spec.scenario, spec.controller)
    for seed, value in enumerate(crop_values):
        metrics = {"crop_value": value, "water_cost": 0.02 * water_l, "turns": turns}
        metrics |= {"call_out_cost": 5 * call_outs, "full_value": 500, "net_water_l": water_l}
        profit = value - 0.02 * water_l - 5 * call_outs
        metrics |= {"profit": profit, "score": profit / 5}
        metrics |= {"points_lost_water": 0.02 * water_l / 5, "points_lost_crop": 100 - value / 5}
        metrics |= {"points_lost_spoilage": 0, "points_lost_call_outs": call_outs}
        group.records.append(RunRecord(replace(spec, seed=seed).key, "ok", metrics))
    return group


def build_estimate(low, high, seeds=10):
    return Estimate((low + high) / 2, low, high, seeds)


@pytest.mark.parametrize(
    ("score", "outcome"),
    [
        (build_estimate(0.1, 2), "better"),
        (build_estimate(-2, -0.1), "worse"),
        (build_estimate(-0.1, 9), "cannot tell"),
        (build_estimate(0.2, 1.2), "cannot tell"),
        (build_estimate(0.2, 0.9), "no practical difference"),
        (build_estimate(0.2, 0.9, seeds=9), "cannot tell"),
        (Estimate(50, nan, nan, 1), "cannot tell"),
    ],
)
def test_classify_difference_interval_against_margin_returns_outcome(score, outcome):
    assert classify_difference(score) == outcome


GROUP_ARGUMENTS = st.tuples(
    st.builds(
        lambda level, noise: [level + n for n in noise],
        st.sampled_from([0, 580, 582, 590, 600]),
        st.lists(st.floats(-3, 3) | st.just(0.0), min_size=10, max_size=12)
        | st.lists(st.floats(-200, 20), min_size=1, max_size=12),
    ),
    st.sampled_from([5000, 5100, 8000]),
    st.integers(0, 1),
    st.sampled_from([0, 40]),
)


@given(GROUP_ARGUMENTS, GROUP_ARGUMENTS)
def test_verdict_swapped_groups_negates_estimates(first_arguments, second_arguments):
    a, b = build_group("a", *first_arguments), build_group("b", *second_arguments)
    forward, reverse = Verdict(a, b), Verdict(b, a)
    assert reverse.outcome == REVERSED_OUTCOMES.get(forward.outcome, forward.outcome)
    assert (reverse.turn_price, reverse.water_price) == (forward.turn_price, forward.water_price)
    pairs = zip(
        [forward.score, *forward.parts.values()],
        [reverse.score, *reverse.parts.values()],
        strict=True,
    )
    for forward_estimate, reverse_estimate in pairs:
        assert forward_estimate.mean == -reverse_estimate.mean
        assert forward_estimate.seeds == 1 or (forward_estimate.low, forward_estimate.high) == (
            -reverse_estimate.high,
            -reverse_estimate.low,
        )


def test_verdict_better_with_more_turns_reports_parts_and_break_even_prices():
    agent = build_group("a", [600] * 10, water_l=6000, call_outs=1, turns=50)
    verdict = Verdict(agent, build_group("b", [550] * 10))
    assert verdict.headline == "a against b: better"
    assert verdict.evidence.endswith("water -4.0, crop +10.0, spoilage +0.0, call-outs -1.0.")
    assert verdict.turn_price == pytest.approx(25 / 50)
    assert verdict.water_price == pytest.approx(45 / 1000)
    assert "50 extra turns costs 0.5." in verdict.break_even
    assert "a litre costs more than 0.045 (now 0.02)" in verdict.break_even


def test_verdict_dominant_group_has_no_break_even_price():
    verdict = Verdict(build_group("a", [600] * 10, 4000), build_group("b", [550] * 10, turns=9))
    assert (verdict.outcome, verdict.turn_price, verdict.water_price) == ("better", None, None)


def test_water_price_rerun_on_either_side_changes_leader():
    scripts = ["threshold:below=24", "cron"]
    verdict = Verdict(*run_groups(scripts, seeds=6, days=10))
    assert sum(part.mean for part in verdict.parts.values()) == pytest.approx(verdict.score.mean)
    for factor, sign in ((0.8, -1), (1.2, 1)):
        price = factor * verdict.water_price
        threshold, cron = run_groups(scripts, seeds=6, days=10, prices__water_per_l=price)
        assert sign * threshold.estimate_difference(cron, "profit").mean > 0


def test_estimate_mean_negative_score_is_not_clamped():
    score = build_group("a", [0, 10, 30]).estimate_mean("score")
    assert score.low < score.mean < 0


def test_ranking_tied_scores_selects_fewest_turns():
    agent, script = build_group("a", [602] * 10, turns=40), build_group("b", [600] * 10)
    assert find_best_group([agent, script]) is script
    expected = "b wins: it scores practically the same as a, in fewer turns."
    assert (
        Ranking.from_groups([agent, script]).summary
        == Ranking.from_groups([script, agent]).summary
        == expected
    )


@pytest.mark.parametrize(
    ("crop_values", "expected"),
    [
        ([550] * 10, "a wins: it scores 10.0 points more than b, the next best."),
        ([599] * 10, "There is no single winner: a scores practically the same as b, though a"),
        ([500, 690] * 5, "There is no clear winner: 10 seeds cannot tell a from b, though a"),
    ],
)
def test_ranking_summary_each_outcome_names_winner_or_none(crop_values, expected):
    references = [build_group(kind, [900] * 10, kind=kind) for kind in ("oracle", "informed")]
    groups = [
        build_group("c", [100] * 10),
        build_group("b", crop_values),
        build_group("a", [600] * 10),
        *references,
    ]
    assert Ranking.from_groups(groups).summary.startswith(expected)


def test_ranking_tied_variants_win_together():
    first, second, other = (
        build_group(n, [c] * 10) for n, c in (("a", 600), ("a", 599), ("b", 500))
    )
    assert Ranking.from_groups([first, second, other]).winner == "a"
    assert Ranking.from_groups([first, second]).winner is None


def test_format_conclusion_multiple_scenarios_counts_wins():
    crop_value_pairs = [(600, 500), (600, 500), (500, 600), (600, 600)]
    scenarios = [
        [build_group("a", [a] * 10), build_group("b", [b] * 10)] for a, b in crop_value_pairs
    ]
    assert format_conclusion(scenarios, list(map(Ranking.from_groups, scenarios))) == (
        "a wins in 2 of the 4 scenarios, b in 1, and 1 has no single clear winner."
    )


def test_find_best_group_different_seeds_uses_common_seeds():
    assert (
        find_best_group(
            [build_group("a", [600, 600]), build_group("b", [620, 620, 100])]
        ).controller.label
        == "b"
    )


def test_build_pairings_default_uses_cron_and_best_script_without_references():
    crop_value_by_kind = {"cron": 500, "threshold": 550, "balance": 600, "agent": 580}
    crop_value_by_kind |= {"informed": 700, "oracle": 800}
    groups = [
        build_group(kind, [crop_value] * 3, kind=kind)
        for kind, crop_value in crop_value_by_kind.items()
    ]
    pairs = {
        (v.group.controller.label, v.against.controller.label) for v in build_pairings(groups, None)
    }
    assert {against for label, against in pairs if label == "agent"} == {"cron", "balance"}
    assert not {"oracle", "informed"} & {label for pair in pairs for label in pair}


@pytest.mark.parametrize(
    ("crop_values", "verb", "difference"),
    [
        ([650] * 10, "beats", "+10.0 points (+10.0 to +10.0; won 10 and lost 0 of 10 seeds)"),
        ([550] * 10, "loses to", "-10.0 points (-10.0 to -10.0; won 0 and lost 10 of 10 seeds)"),
        ([600] * 10, "only matches", "+0.0 points (+0.0 to +0.0; won 0 and lost 0 of 10 seeds)"),
    ],
)
def test_format_entrant_conclusion_one_scenario_states_outcome_difference_and_turns(
    crop_values, verb, difference
):
    agent, script = (
        build_group("a", crop_values, turns=21, kind="agent"),
        build_group("b", [600] * 10),
    )
    assert format_entrant_conclusion([([agent, script], script)]) == (
        f"a (stand-in) {verb} the best script, b: {difference}, for 21 turns a run."
    )


def test_format_entrant_conclusion_several_scenarios_counts_outcomes():
    script = build_group("b", [600] * 10)
    agents = [build_group("a", [v] * 10, turns=v // 50, kind="agent") for v in (500, 550, 650)]
    assert format_entrant_conclusion([([agent, script], script) for agent in agents]) == (
        "a (stand-in) beats the best script in 1 of 3 scenarios and loses to it in 2: "
        "-20.0 points at worst and +10.0 at best, for 10 to 13 turns a run."
    )


def test_verdict_cannot_tell_names_seed_count_that_settles_it():
    def build_verdict(seed_count):
        crop_values = ([680, 560] * seed_count)[:seed_count]
        return Verdict(build_group("a", crop_values), build_group("b", [600] * seed_count))

    verdict = build_verdict(10)
    seed_count = int(re.fullmatch(r"About (\d+) seeds would settle it\.", verdict.seeds_hint)[1])
    assert verdict.evidence.endswith(verdict.seeds_hint)
    assert (verdict.outcome, build_verdict(seed_count).outcome) == ("cannot tell", "better")


def test_compare_crop_without_value_reports_no_verdict():
    crops = build_run_spec("cron").scenario.scenario.prices.crops
    overrides = {f"prices.crops.{crop}": 0 for crop in crops} | {"prices.other_crops": 0}
    results = ghnorth.compare(["cron", "cron:minutes=2,label=b"], days=3, seeds=2, set=overrides)
    assert results.verdicts == []
    assert "the crop has no value" in results.conclusion
    assert results.conclusion in results.report().read_text("utf-8")
    assert "net_water_l" in set(results.differences.metric)


def test_find_best_script_exact_tie_prefers_non_reader():
    keywords, mpc = run_groups(["keywords", "mpc"], seeds=2, days=3)
    assert keywords.get_values_by_seed("score") == mpc.get_values_by_seed("score")
    assert find_best_script([keywords, mpc]) is mpc
