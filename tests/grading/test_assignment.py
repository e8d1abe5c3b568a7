from pathlib import Path
from types import SimpleNamespace

import pytest

from ghnorth import user
from ghnorth.errors import InputError
from ghnorth.grading.assignment import read_assignment
from ghnorth.grading.duplicates import compute_fingerprints
from ghnorth.grading.pass_marks import compute_marks
from ghnorth.grading.slots import match_slots
from ghnorth.models.interface import ModelInfo
from ghnorth.results.results import Results
from support.forgery import forge_results
from support.mock_servers import MockReply

TOML_HEADER = "days = 2\nseeds = 2\n"
CRON_SLOT = '[controllers.baseline]\nkind = "cron"\n'
AGENT_SLOT = '[controllers.mine]\nkind = "agent"\n'


def parse_assignment(text):
    Path("lab.toml").write_text(text, encoding="utf-8")
    return read_assignment(Path("lab.toml"))


def evaluate_submission(directory, text):
    results, assignment = Results.from_directory(directory), parse_assignment(text)
    groups_by_slot, errors = match_slots(results, assignment)
    marks = compute_marks(results, groups_by_slot, assignment)
    return SimpleNamespace(errors=errors, scores=marks.values, missed=list(marks.missed.values()))


def test_match_slots_matching_kind_and_model_fills_slots(valid_submission):
    evaluation = evaluate_submission(
        valid_submission, f'{TOML_HEADER}models = "Mock:latest"\n{CRON_SLOT}{AGENT_SLOT}'
    )
    assert evaluation.errors == []
    assert evaluation.scores["mine.controller"] == "real (mock)"
    assert evaluation.scores["mine.turns"] == 4  # a call and an answer, on each of two days


@pytest.mark.parametrize(
    ("controller", "options", "text", "expected_message"),
    [
        ("cron", {"days": 3}, CRON_SLOT, "days is 3, but must be 2"),
        (
            "cron",
            {"scenario": "heatwave"},
            CRON_SLOT,
            "it sets spells.heat, which the assignment does not. It was run on 'heatwave'",
        ),
        ("cron", {"set": {"limits.max_minutes": 60}}, CRON_SLOT, "limits.max_minutes is 60"),
        ("cron", {"set": {"guards.open_valve": False}}, CRON_SLOT, "guards.open_valve"),
        ("cron", {"seeds": [0, 5]}, CRON_SLOT, "seeds 1"),
        ("cron:minutes=1", {}, CRON_SLOT, "minutes is"),
        ("none:label=cron", {}, CRON_SLOT, "no controller of kind cron"),
        (
            "cron",
            {},
            CRON_SLOT + '[controllers.again]\nkind = "cron"',
            "again: there is no controller",
        ),
        ("agent:label=qwen2.5:3b", {}, AGENT_SLOT, "its model is stand-in"),
        ("agent", {"model": lambda messages, tools: "Done."}, AGENT_SLOT, "its model is own/"),
        ("agent:model=mock", {}, f'models = ["other"]\n{AGENT_SLOT}', "mock, but must be other"),
        ("agent:model=mock,fallback=balance", {}, AGENT_SLOT, "it sets fallback"),
        (
            "agent:model=mock",
            {},
            AGENT_SLOT + "settings.max_turns = 6",
            "max_turns is 12, but must be 6",
        ),
        ("cron", {}, f'scenario = "heatwave"\n{CRON_SLOT}', "it does not set spells.heat"),
    ],
)
def test_match_slots_mismatch_reports_cause(
    create_submission, controller, options, text, expected_message
):
    assert expected_message in " ".join(
        evaluate_submission(create_submission(controller, **options), TOML_HEADER + text).errors
    )


def test_match_slots_prompt_is_compared_by_content_unless_free(create_submission):
    for name in ("submitted.txt", "assigned.txt"):
        Path(name).write_text("Water well.", encoding="utf-8")
    directory = create_submission("agent:model=mock,prompt=submitted.txt")
    assert "prompt" in evaluate_submission(directory, TOML_HEADER + AGENT_SLOT).errors[0]
    assert not evaluate_submission(directory, f'{TOML_HEADER}{AGENT_SLOT}free = "prompt"').errors
    assert not evaluate_submission(
        directory, f'{TOML_HEADER}{AGENT_SLOT}settings.prompt = "assigned.txt"'
    ).errors


def test_match_slots_multiple_candidates_requires_label(create_submission):
    text = TOML_HEADER + '[controllers.mine]\nkind = "cron"\nfree = "minutes"'
    variants = [f"cron:minutes={minutes}" for minutes in (4, 8, 12, 16)]
    evaluation = evaluate_submission(create_submission(*variants), text)
    assert "4 controllers match" in evaluation.errors[0]
    assert not evaluation.scores
    labelled = evaluate_submission(create_submission(*variants, "cron:minutes=1,label=Mine"), text)
    assert (labelled.errors, labelled.scores["mine.controller"]) == ([], "Mine")


def test_match_slots_recorded_model_is_rejected(create_submission, tmp_path):
    model = ModelInfo("recorded/mock", "", True)
    forged = forge_results(
        create_submission("agent:model=mock"), tmp_path / "f", "agent:model=mock", model=model
    )
    assert (
        "from a bundled recording"
        in evaluate_submission(forged, TOML_HEADER + AGENT_SLOT).errors[0]
    )
    assert compute_fingerprints(Results.from_directory(forged)) == {}


@pytest.mark.parametrize(
    ("reply", "expected_pct"),
    [
        (MockReply(calls=[("irrigate", {"zone": "3", "minutes": 10})]), 50),
        ('{"irrigate":{"3":10,"4":5.5}}', 100),
        ('{"waterings":[{"zone":3,"minutes":10},{"zone":4,"minutes":5.5}]}', 100),
        ("Zone 3: 10 minutes. Zone 4 for 5.5.", 100),
        ("irrigate(3, 10)\nirrigate(zone=4, minutes=6)", 50),
        ('{"irrigate":{"3":[],"4":null}}', 0),
        ("Hello.", 0),
    ],
)
def test_compute_marks_custom_loop_reports_proposed_percentage(
    create_submission, reply, expected_pct
):
    def run_loop(greenhouse, model):
        model.ask([user("hi")])
        greenhouse.irrigate(3, 10)
        greenhouse.irrigate(4, 5.5)

    directory = create_submission(run_loop, model="mock", replies=[reply])
    evaluation = evaluate_submission(
        directory, TOML_HEADER + '[controllers.mine]\nkind = "own-loop"'
    )
    assert evaluation.scores["mine.proposed_pct"] == expected_pct
    assert bool(evaluation.missed) == (expected_pct < 100)


def test_match_slots_interactive_run_is_rejected(valid_submission, tmp_path):
    forged = forge_results(valid_submission, tmp_path / "forged", "cron", by_hand=True)
    assert (
        "a person can intervene" in evaluate_submission(forged, TOML_HEADER + CRON_SLOT).errors[0]
    )


def test_compute_marks_mean_at_pass_mark_passes_and_beyond_fails(valid_submission):
    # Two days of ten minutes at 0.45 mm/min, on 120 m2.
    assert not evaluate_submission(
        valid_submission, f"{TOML_HEADER}{CRON_SLOT}at_most.water_l = 1080"
    ).missed
    assert (
        "water_l is 1080"
        in evaluate_submission(
            valid_submission, f"{TOML_HEADER}{CRON_SLOT}at_most.water_l = 1079"
        ).missed[0]
    )
    assert evaluate_submission(
        valid_submission, f"{TOML_HEADER}{CRON_SLOT}at_least.messages = 1"
    ).missed


def test_compute_marks_extra_seeds_are_ignored(valid_submission, create_submission):
    assert evaluate_submission(
        create_submission("cron", seeds=5), TOML_HEADER + CRON_SLOT
    ) == evaluate_submission(valid_submission, TOML_HEADER + CRON_SLOT)


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        (CRON_SLOT, "'days' is missing"),
        (f"{TOML_HEADER}modle = 1\n{CRON_SLOT}", "Did you mean 'models'"),
        (f'{TOML_HEADER}scenario = "basline"\n{CRON_SLOT}', "Did you mean 'baseline'"),
        (f"{TOML_HEADER}set.limits.max_minute = 3\n{CRON_SLOT}", "Did you mean 'max_minutes'"),
        (TOML_HEADER + AGENT_SLOT.replace('"agent"', '"agnet"'), "Did you mean 'agent'"),
        (f"{TOML_HEADER}{AGENT_SLOT}at_most.stress = 1", "Did you mean 'stress_pct'"),
        (f'{TOML_HEADER}{AGENT_SLOT}free = ["promt"]', "Did you mean 'prompt'"),
        (f"{TOML_HEADER}{AGENT_SLOT}settings.max_turns = 0", "max_turns"),
        (f'{TOML_HEADER}{AGENT_SLOT}settings.tools = ["+calculate"]', "by its full name"),
    ],
)
def test_read_assignment_invalid_file_reports_path_and_hint(text, expected_message):
    with pytest.raises(InputError, match=f"(?s)lab.toml.*{expected_message}"):
        parse_assignment(text)
