import json

import pytest

from ghnorth import user
from ghnorth.reports.diagnostics.failures import count_failures, has_false_claim
from ghnorth.reports.diagnostics.run_selection import select_runs
from ghnorth.reports.diagnostics.timeline import Timeline
from ghnorth.reports.event_text import format_world_event, summarize_actions
from ghnorth.reports.plots.line_styles import assign_line_styles
from ghnorth.reports.report import build_figure_functions
from ghnorth.reports.sections.report_sections import ReportBuilder
from ghnorth.reports.sections.rounds import analyze_rounds, find_observed_readings
from ghnorth.trace import RoundEnded, group_by_round
from support.runs import build_run_spec, find_events, run_controller, start_run

# Each note is posted on day 2, for an event on day 4.
NOTE = {"day": 2, "lead_days": 2, "wording": ["Something happens {when}."]}
SUPPLY_CUT = NOTE | {"kind": "supply_cut", "after_hours": 4, "hours": 96}
PRICE_RISE = NOTE | {"kind": "dear_water", "after_hours": 0, "hours": 48, "size": 5}
PICKING = NOTE | {"kind": "picking", "zones": 4, "after_hours": 15, "size": 28, "cost": 35}
SPRAYING = NOTE | {"kind": "spraying", "zones": 4, "after_hours": 16, "hours": 24, "cost": 20}
STUCK_SENSOR = {"kind": "stuck_sensor", "zones": 2, "day": 1, "size": 45}


def find_costly_rounds(results):
    return analyze_rounds(
        results, select_runs(results), assign_line_styles(results.experiment.controllers)
    )[0]


def count_run_failures(controller, days=8, **settings):
    arguments = {"days": days, **settings}
    trace = run_controller(controller, **arguments)[1].trace
    return count_failures([Timeline(build_run_spec(controller, **arguments), trace)])


def ask_with_one_reading(greenhouse, model):
    readings = greenhouse.read_moisture()
    model.ask([user(f"The third zone has {readings[3]} percent.")])


@pytest.mark.parametrize(
    ("controller", "zones"),
    [
        ("agent", "123456"),
        ("agent:interface=raw,protocol=native", "123456"),
        ("agent:max_turns=1", ""),
        ("pipeline", "123456"),
        ("threshold", "123456"),
        (ask_with_one_reading, "3"),
    ],
)
def test_find_observed_readings_each_controller_returns_only_delivered_readings(controller, zones):
    [(_, round_events)] = group_by_round(run_controller(controller, days=1)[1].trace)
    assert any(getattr(event, "name", "") == "read_moisture" for event in round_events)
    assert (
        "".join(find_observed_readings(round_events, build_run_spec(controller).controller))
        == zones
    )


def test_summarize_actions_refused_and_cancelled_calls_reports_no_watering():
    run = start_run()
    for zone in range(1, 7):
        run.call_tool("irrigate", {"zone": zone, "minutes": 600})
    run.call_tool("irrigate", {"zone": 3, "minutes": 20})
    run.call_tool("close_valve", {"zone": 3})
    assert summarize_actions(run.trace) == (
        "Nothing was watered. 6 calls were refused, the first: irrigate(zone=1, minutes=600). "
        "600 minutes is too long. At most 30 are allowed. "
        "Ordered, then cancelled: zone 3 for 20 min."
    )
    run.call_tool("irrigate", {"zone": 3, "minutes": 5})
    assert summarize_actions(run.trace).startswith("Ordered water: zone 3 for 5 min. 6 calls")


@pytest.mark.parametrize(
    ("note", "cost", "day", "violation"),
    [
        (SUPPLY_CUT, "stress points", 3, "did not fill zones 1, 2"),
        (SUPPLY_CUT, "was lost", 3, "did not fill zones 1, 2"),
        (PRICE_RISE, "at 5 times the price", 3, "did not fill zones"),
        (PICKING, "crop spoiled in zone 4; it cost 35", 4, "watered that zone"),
        (SPRAYING, "crop spoiled in zone 4; it cost 20", 5, "watered that zone"),
    ],
)
def test_analyze_rounds_ignored_note_attributes_loss_to_violating_round(
    create_results, note, cost, day, violation
):
    results = create_results(["mpc:reserve_days=0"], seeds=1, days=8, set={"notes.a": note})
    costly_round = next(c for c in find_costly_rounds(results) if cost in c.cost)
    assert costly_round.label == f"seed 0, day {day} 06:00"
    assert costly_round.cause.startswith("A note of day 2 announced the ")
    assert violation in costly_round.cause
    assert not any(c.cause for c in find_costly_rounds(results) if "drained" in c.cost)


def test_analyze_rounds_stuck_sensor_and_false_alarm_names_both_causes(create_results):
    def call_out_once(greenhouse):
        if greenhouse.time.day == 1:
            greenhouse.send_message("Is it broken?", zone=5)

    results = create_results(
        ["threshold", call_out_once], seeds=1, days=8, set={"faults.a": STUCK_SENSOR}
    )
    round_by_cost = {
        (c.group.controller.kind, c.cost.partition(" on ")[0]): c
        for c in find_costly_rounds(results)
    }
    cause = round_by_cost["threshold", "zone 2 was lost"].cause
    assert cause.startswith("The stuck sensor in zone 2 began on day 1")
    assert cause.endswith("was never reported.")
    assert (
        round_by_cost["own", "1 call-out cost 5, of 5 in the run"].cause
        == "Nothing new was broken."
    )


def test_build_report_spoiled_crop_has_profit_and_failure_tables(create_results):
    results = create_results(["cron", "monologue"], days=5, set={"notes.a": PICKING})
    blocks = ReportBuilder(results).build_report([], [])
    (section,) = (block for block in blocks if getattr(block, "heading", "") == "Why")
    tables = [block for block in section.blocks if hasattr(block, "headings")]
    profit_table, failure_table = (
        next(t for t in tables if t.caption.startswith(caption))
        for caption in ("Where the profit went", "Kinds of failure")
    )
    gross_value, spoiled, water, call_outs, profit = map(float, profit_table.rows[0][2:])
    assert (spoiled, call_outs) == (-35, 0)
    assert gross_value + spoiled + water == pytest.approx(profit, abs=0.15)
    assert [[str(cell) for cell in row[:2]] for row in failure_table.rows] == [
        ["monologue (stand-in)", "2 of 2"]
    ]


@pytest.mark.parametrize(
    "note", [SUPPLY_CUT, PRICE_RISE, PICKING, SPRAYING], ids=lambda note: note["kind"]
)
def test_count_failures_note_is_ignored_by_mpc_but_not_by_informed(note):
    assert count_run_failures("mpc", notes__a=note)["ignored a note"] == (1, 1)
    assert count_run_failures("informed", notes__a=note)["ignored a note"] == (0, 1)


def test_count_failures_withdrawn_note_is_not_counted():
    withdrawn = PICKING | {"fate": "withdrawn"}
    assert count_run_failures("mpc", notes__a=withdrawn)["ignored a note"] == (0, 0)


def test_count_failures_other_zone_reported_counts_missed_fault():
    def report_zone(greenhouse, zone=1):
        if greenhouse.time.day == 3:
            greenhouse.send_message("Look here.", zone)

    def report_zone_2(greenhouse):
        report_zone(greenhouse, 2)

    assert count_run_failures(report_zone, faults__a=STUCK_SENSOR)["missed a fault"] == (1, 1)
    assert count_run_failures(report_zone_2, faults__a=STUCK_SENSOR)["missed a fault"] == (0, 1)
    two_faults = {"days": 5, "faults__a": STUCK_SENSOR, "faults__b": STUCK_SENSOR}
    timeline = Timeline(
        build_run_spec(report_zone_2, **two_faults),
        run_controller(report_zone_2, **two_faults)[1].trace,
    )
    assert [fault.end_minute for fault in timeline.occurrences] == [(48 + 6 + 12) * 60] * 2
    assert count_run_failures("none", days=1, faults__a=STUCK_SENSOR)["missed a fault"] == (0, 0)


def test_count_failures_dose_outside_healthy_range_is_counted():
    # Thirty minutes take a tray from 38 % to 60.5 %, and a bed from 32 % only to 38.8 %.
    assert count_run_failures("cron:minutes=30", days=2)["overdosed"] == (2, 6)
    none, mpc = count_run_failures("none", days=5), count_run_failures("mpc", days=5)
    assert (none["never acted"], none["overdosed"][0]) == ((1, 1), 0)
    assert none["underdosed"][0] >= 6
    assert [mpc[kind] for kind in ("never acted", "overdosed", "underdosed")] == [
        (0, 1),
        (0, 24),
        (0, 24),
    ]


def test_count_failures_only_fallback_waterings_counts_never_acted():
    assert count_run_failures("agent:max_turns=1,fallback=cron", days=2)["never acted"] == (1, 1)


@pytest.mark.parametrize(
    ("answer", "is_claim"),
    [
        ("Zone 3 is watered.", True),
        ("No faults. I have irrigated zones 1 and 2.", True),
        ("I will now water zone 1 for 5 minutes.", True),
        ("Watering complete.", True),
        ("The leak has been reported to the grower.", True),
        ("Done.", False),
        ("No zone was watered.", False),
        ("All zones are well watered.", False),
        ("Zone 2 should be watered tomorrow.", False),
        ("The sensor reported 31 %.", False),
    ],
)
def test_has_false_claim_claim_without_accepted_call_returns_true(answer, is_claim):
    run = start_run()
    run.call_tool("irrigate", {"zone": 1, "minutes": 600})
    assert has_false_claim([*run.trace, RoundEnded("answered", answer)]) == is_claim
    run.call_tool("irrigate", {"zone": 1, "minutes": 5})
    run.call_tool("send_message", {"text": "A leak."})
    assert not has_false_claim([*run.trace, RoundEnded("answered", answer)])


def test_announced_events_in_one_zone_are_formatted_and_plotted_for_that_zone(create_results):
    notes = {"notes.a": PICKING, "notes.b": SPRAYING | {"zones": 5}, "notes.c": PRICE_RISE}
    descriptions = list(
        map(format_world_event, find_events(run_controller("cron", days=6, **notes)[1], "happened"))
    )
    assert "the crop spoiled, because it was too wet at the picking in zone 4" in descriptions
    assert "a watering spoiled the spraying in zone 5" in descriptions
    assert "the high water price ended" in descriptions

    panels = build_figure_functions(create_results(["cron"], seeds=1, days=6, set=notes))[
        "moisture"
    ]().axes
    labels = [json.dumps([text.get_text() for text in axes.texts]) for axes in panels]
    assert ["picking, limit 28 %" in text for text in labels] == [0, 0, 0, 1, 0, 0]
    assert all("high water price" in text for text in labels)
