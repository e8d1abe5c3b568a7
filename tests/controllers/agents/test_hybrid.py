"""The `hybrid` controller, with the stand-in, model functions and a mock server."""

import json

import pytest

from ghnorth.experiments.cost import compute_max_turns, format_cost_estimates
from ghnorth.experiments.execution.episode_runner import EpisodeRunner
from ghnorth.inputs.suites import load_suite
from ghnorth.messages import Completion
from ghnorth.results.metrics.definitions import compute_metrics
from ghnorth_sim.incidents.sampling import sample_notes
from support.mock_servers import MockReply, mock_ollama
from support.runs import build_run_spec, find_events, run_cli, run_controller, write_file


def run_with_true_replies(controller, seed):
    """Run `controller` with a backend that replies with each note's true reading."""
    spec = build_run_spec(controller, "changing-plans", seed)

    def create_backend(run):
        def reply(request):
            text = request.messages[-1]["content"]
            reading = next(note.reading for note in run.world.posted_notes if note.text in text)
            job = reading.job or next(iter(run.site.work_rules))
            status = reading.change if reading.job else "unrelated"
            return Completion(json.dumps({"job": job, "status": status}))

        return reply

    result = EpisodeRunner(spec, backend=create_backend).run_to_end()
    return compute_metrics(result, spec.controller.capabilities), result


def list_authorised_note_numbers(result):
    senders = result.world.work_rules.authorised_senders
    return [n for n, note in enumerate(result.world.posted_notes, 1) if note.sender in senders]


def test_hybrid_true_replies_match_informed_with_one_turn_per_authorised_note():
    skipped_count = 0
    for seed in range(3):
        metrics, result = run_with_true_replies("hybrid", seed)
        expected_numbers = list_authorised_note_numbers(result)
        assert metrics["score"] == run_controller("informed", "changing-plans", seed)[0]["score"]
        assert [event.note for event in find_events(result, "reading")] == expected_numbers
        assert metrics["turns"] == len(expected_numbers)
        skipped_count += len(result.world.posted_notes) - len(expected_numbers)
    assert skipped_count


def test_hybrid_exhausted_budget_reads_remaining_notes_later_and_still_irrigates():
    metrics, result = run_with_true_replies("hybrid:max_turns=1,every_hours=12", 0)
    posted_minutes = [note.posted_minute for note in result.world.posted_notes]
    assert len(set(posted_minutes)) < len(posted_minutes)
    numbers = [event.note for event in find_events(result, "reading")]
    assert numbers == list_authorised_note_numbers(result)
    assert metrics["rounds_unfinished"] == 0


@pytest.mark.parametrize("reply", ["It is a harvest.", '{"job":"juggling","status":"new"}'])
def test_hybrid_unusable_replies_are_counted_and_score_equals_mpc(reply):
    metrics, _ = run_controller("hybrid", "bed-jobs", model=lambda messages, tools: reply)
    assert metrics["unreadable_replies"] == metrics["turns"] > 0
    assert metrics["score"] == run_controller("mpc", "bed-jobs")[0]["score"]


@pytest.mark.parametrize("scenario", ["baseline", "supply-cut"])
def test_hybrid_without_work_rules_makes_no_turn_and_equals_mpc(scenario):
    metrics, _ = run_controller("hybrid", scenario)
    assert (metrics["turns"], metrics["tokens_in"]) == (0, 0)
    assert metrics["score"] == run_controller("mpc", scenario)[0]["score"]
    assert compute_max_turns(build_run_spec("hybrid", scenario)) == 0


def test_hybrid_prompt_has_constant_prefix_then_rules_then_note():
    write_file("mine.txt", "My instructions.")
    _, result = run_controller("hybrid:prompt=mine.txt", "bed-jobs")
    first_turn, *later_turns = find_events(result, "turn")
    prompt = first_turn.sent[0]["content"]
    assert prompt.startswith("My instructions.")
    assert all(rule.description in prompt for rule in result.world.work_rules.by_name.values())
    assert {(turn.kept, len(turn.sent)) for turn in later_turns} == {(1, 1)}
    assert not any(turn.problem for turn in later_turns)


def test_hybrid_suite_scenarios_need_at_most_15_turns():
    for name in {*load_suite("quick").scenarios, *load_suite("full").scenarios}:
        spec = build_run_spec("hybrid", name)
        if max_turns := compute_max_turns(spec):
            note_counts = [len(sample_notes(spec.scenario.scenario, seed)) for seed in range(5)]
            assert max(note_counts) <= max_turns <= 15


def test_hybrid_on_server_matches_cost_estimate_and_resumes_verifies_and_exports():
    def reply(body):
        job = body["format"]["properties"]["job"]["enum"][0]
        return MockReply(json.dumps({"job": job, "status": "new"}))

    with mock_ollama(reply) as server:
        [estimate] = format_cost_estimates([build_run_spec("hybrid", "bed-jobs", model="mock")])
        for _ in range(2):
            command = ["compare", "bed-jobs", "-c", "hybrid", "--seeds", 1, "--model", "mock"]
            assert run_cli(*command, "--out", "r").code == 0
    assert f"Expect about {len(server.requests)} turns" in estimate
    assert {body["options"]["repeat_penalty"] for body in server.requests} == {1}
    assert run_cli("verify", "r").code == 0
    assert run_cli("export", "r", "--out", "data.jsonl").code == 0
