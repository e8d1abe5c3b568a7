"""Reviews, chat requests, faults and notes on the live page, and the baseline run."""

from pathlib import Path

import pytest

from ghnorth.results.results import Results
from ghnorth.web.run_options import FAULT_BUTTONS
from ghnorth_sim.incidents.types import FAULT_KINDS
from support.live_page import PageClient, get_line_leads, get_line_texts
from support.mock_servers import mock_ollama

pytestmark = pytest.mark.usefixtures("no_reports")


def start_with_held_calls(**settings):
    """Return a client in whose run cron's six 10-minute waterings are held for review."""
    client = PageClient(controller="cron", beside="none", hold_over_minutes=5, set=settings)
    client.post_and_wait("/step", pace="round")
    return client


def read_traces(directory):
    results = Results.from_directory(directory)
    return [results.read_trace(spec) for spec in results.experiment.iter_runs()]


def test_play_held_calls_pauses_and_applies_reviews(verified_metrics):
    client = PageClient(controller="cron", beside="balance", hold_over_minutes=5)
    assert len(client.post_and_wait("/step", pace="play")["held"]) == 6
    client.post_and_wait("/review", held=1, decision="approve")
    client.post_and_wait("/review", held=2, decision="reject")
    assert "minutes" in client.post_expecting_error("/review", held=3, decision="edit", minutes=-1)
    client.post_and_wait("/review", held=3, decision="edit", minutes=2)
    assert "not waiting" in client.post_expecting_error("/review", held=1, decision="reject")
    state = client.post_and_wait("/step", pace="round")
    released = [line["text"] for line in state["lines"] if "person's review" in line["lead"]]
    assert [text.partition(" was ")[2] for text in released] == [
        "approved.",
        "rejected.",
        "changed to 2 min.",
    ]
    client.post_and_wait("/save")
    assert list(verified_metrics("out")) == ["cron (left on day 2 of 4)", "balance"]


@pytest.mark.parametrize("round_count", [0, 1, 2])
def test_break_injected_fault_also_affects_baseline(round_count, verified_metrics):
    client = PageClient(controller="threshold", beside="threshold")
    for _ in range(round_count):
        client.post_and_wait("/step", pace="round")
    client.post_and_wait("/break", kind="leak", zone=5, size=2)
    state = client.post_and_wait("/break", kind="stuck_sensor", zone=2, size=5)
    assert (state["zones"][1]["sensor_pct"], state["zones"][4]["faults"]) == (5, ["leak"])
    main_scores, baseline_scores = client.post_and_wait("/step", pace="end")["scores"]
    assert main_scores == baseline_scores
    client.post_and_wait("/save")
    verified_metrics("out")


def test_review_repeated_decision_is_idempotent():
    client = start_with_held_calls()
    for _ in range(2):
        state = client.post_and_wait("/review", held=6, decision="approve")
    assert (len(get_line_texts(state, "review")), len(state["held"])) == (1, 5)


def test_review_approval_with_other_minutes_becomes_edit():
    client = start_with_held_calls()
    client.post_and_wait("/review", held=1, decision="approve", minutes=2)
    assert (
        "changed to 2 min"
        in get_line_texts(client.post_and_wait("/step", pace="round"), "released")[0]
    )


def test_review_minutes_over_limit_is_rejected_and_call_stays_held():
    client = start_with_held_calls(**{"limits.daily_quota_l": 300})
    assert "At most 30" in client.post_expecting_error(
        "/review", held=1, decision="edit", minutes=500
    )
    client.post_and_wait("/review", held=3, decision="edit", minutes=20)
    assert "quota" in client.post_expecting_error("/review", held=4, decision="edit", minutes=20)
    assert [call["held"] for call in client.get("/state").json()["held"]] == [1, 2, 4, 5, 6]


@pytest.mark.parametrize("round_count", [1, 4])
def test_ask_with_held_calls_keeps_time_and_held_calls(round_count, verified_metrics):
    client = PageClient(hold_over_minutes=0)
    for _ in range(round_count):
        before = client.post_and_wait("/step", pace="round")
    after = client.post_and_wait("/ask", text="How wet is zone 3?")
    assert before["held"] and (after["time"], after["held"]) == (before["time"], before["held"])
    assert "Zone 3: " in get_line_texts(after, "answered")[0]
    assert get_line_leads(after, "round") == get_line_leads(before, "round")
    client.post_and_wait("/save")
    verified_metrics("out")


def test_state_hold_threshold_reports_baseline_delays():
    assert not PageClient().post_and_wait("/step", pace="end")["script_hold"]
    hold_summary = PageClient(hold_over_minutes=5).post_and_wait("/step", pace="end")["script_hold"]
    assert "delayed 24 of the script's waterings by 45 minutes" in hold_summary  # 6 zones, 4 days


def test_save_person_reviewer_scenario_verifies(verified_metrics):
    client = PageClient(hold_over_minutes=0, set={"review.reviewer": "person"})
    client.post_and_wait("/step", pace="round")
    client.post_and_wait("/review", held=1, decision="reject")
    client.post_and_wait("/step", pace="end")
    client.post_and_wait("/save")
    assert verified_metrics("out")["agent"]["reviews_rejected"] != "0"


@pytest.mark.parametrize(
    ("controller", "beside", "minute"), [("thermostat", "cron", 420), ("cron", "thermostat", 1800)]
)
def test_break_different_round_schedules_injects_at_same_minute(
    controller, beside, minute, verified_metrics
):
    client = PageClient(controller=controller, beside=beside)
    client.post_and_wait("/step", pace="round")
    client.post_and_wait("/step", pace="round")
    client.post_and_wait("/break", kind="leak", zone=1, size=2)
    displayed_scores = client.post_and_wait("/step", pace="end")["scores"]
    client.post_and_wait("/save")
    for scores, row in zip(displayed_scores, verified_metrics("out").values(), strict=True):
        assert scores == pytest.approx({name: float(row[name]) for name in scores})
    for trace in read_traces(Path("out")):
        assert [event.minute for event in trace if getattr(event, "what", "") == "began"] == [
            minute
        ]


def test_break_each_fault_button_twice_is_idempotent():
    assert set(FAULT_BUTTONS) == set(FAULT_KINDS)
    client = PageClient()
    for kind, (_, size, _) in [*FAULT_BUTTONS.items()] * 2:
        state = client.post_and_wait("/break", kind=kind, zone=2, size=size)
    assert len(get_line_texts(state, "injected")) == len(FAULT_KINDS)
    assert [zone["faults"] for zone in state["zones"][:2]] == [["pump_outage"], sorted(FAULT_KINDS)]


def test_break_repeated_leak_after_repair_is_not_doubled_in_baseline():
    def measure_baseline_water_l(leak_count):
        with mock_ollama(['{"send_message":{"text":"It drips.","zone":1}}', "Done."]):
            client = PageClient(model="mock")
            for _ in range(leak_count):
                client.post_and_wait("/break", kind="leak", zone=1, size=2)
                client.post_and_wait("/step", pace="round")
                client.post_and_wait("/step", pace="round")
            state = client.post_and_wait("/step", pace="end")
        assert len(get_line_texts(state, "injected")) == leak_count
        return state["scores"][1]["water_l"]

    assert measure_baseline_water_l(2) == pytest.approx(measure_baseline_water_l(1))


def test_note_after_round_appears_in_tasks_until_expiry(verified_metrics):
    with mock_ollama(["Done."]) as server:
        client = PageClient(model="mock", beside="thermostat")
        client.post_and_wait("/step", pace="round")
        for _ in range(2):
            state = client.post_and_wait("/note", text="Keep zone 3\ndry.", days=2)
        assert [note.partition(": ")[2] for note in state["notes"]] == ["Keep zone 3 dry."]
        state = client.post_and_wait("/step", pace="end")
    assert ["Keep zone 3 dry." in task for task in get_line_texts(state, "round")] == [0, 1, 1, 0]
    assert "Keep zone 3 dry." in str(server.requests) and not state["notes"]
    client.post_and_wait("/save")
    verified_metrics("out")
    _, baseline_trace = read_traces(Path("out"))
    assert (
        next(event.minute for event in baseline_trace if "zone 3 dry" in getattr(event, "task", ""))
        == 420
    )


def test_note_before_first_step_appears_in_first_round():
    client = PageClient()
    client.post_and_wait("/note", text="Keep zone 3 dry.")
    assert (
        "Keep zone 3 dry." in get_line_texts(client.post_and_wait("/step", pace="turn"), "round")[0]
    )


@pytest.mark.parametrize("note", [{"text": " "}, {"text": "x" * 2001}, {"text": "x", "days": 0}])
def test_note_invalid_text_or_days_is_rejected(note):
    client = PageClient()
    client.post_expecting_error("/note", **note)
    assert not client.get("/state").json()["lines"]
