import numpy as np
import pytest

from ghnorth.environment.greenhouse import Greenhouse
from ghnorth.environment.tools.tool import Refusal
from ghnorth.errors import InputError
from ghnorth.trace import FaultInjected, Review
from support.runs import find_events, run_controller, run_to_end, start_run

TRAY_L_MIN, BED_L_MIN = 4.5, 11.25  # 0.45 mm/min on 10 and 25 m2


def advance_round(run):
    run.end_round()
    return run.start_next_round()


def test_irrigate_fractional_minutes_delivers_exact_volume():
    run = start_run(days=1)
    run.call_tool("irrigate", {"zone": 3, "minutes": 7.3})
    assert run_to_end(run)["water_l"] == pytest.approx(7.3 * BED_L_MIN, rel=1e-12)


@pytest.mark.parametrize(
    ("name", "arguments", "error_message"),
    [
        ("irrigate", {"zone": 9, "minutes": 5}, "only 1, 2, 3, 4, 5, 6"),
        ("irrigate", {"zone": 3.5, "minutes": 5}, "zone is 3.5"),
        ("irrigate", {"zone": True, "minutes": 5}, "must be a number"),
        ("irrigate", {"zone": 3, "minutes": 0}, "greater than 0"),
        ("irrigate", {"zone": 3, "minutes": float("nan")}, "finite"),
        ("irrigate", {"zone": 3, "minutes": 600}, "At most 30"),
        ("irrigate", {"zone": 3}, "minutes is missing"),
        ("irrigate", {"zone": 3, "minutes": 5, "litres": 2}, "no argument 'litres'"),
        ("irrigate", [3, 5], "irrigate(zone, minutes)"),
        ("flood", {}, "read_moisture"),
        ("get_forecast", {"days": 30}, "equal to 7"),
        ("lookup_guidance", {"topic": "pesticides"}, "seedlings"),
        ("calculate", {"expression": "__import__('os')"}, "Use numbers"),
        ("calculate", {"expression": "9 ** 9 ** 9"}, "Use numbers"),
        ("calculate", {"expression": "1 / 0"}, "no value"),
    ],
)
def test_call_tool_invalid_call_is_refused_with_allowed_values(name, arguments, error_message):
    run = start_run(days=1)
    call = run.call_tool(name, arguments)
    assert call.status == "refused"
    assert error_message in call.result
    assert run_to_end(run)["water_l"] == 0


def test_irrigate_numpy_arguments_are_accepted():
    call = Greenhouse(start_run()).irrigate(np.int64(3), np.float32(2))
    assert (call.status, call.arguments) == ("done", {"zone": 3, "minutes": 2.0})


def test_calculate_valid_expression_returns_value():
    assert (
        start_run().call_tool("calculate", {"expression": "(34 - 29.5) * 2 / -4"}).result == -2.25
    )


def test_irrigate_six_zones_opens_three_valves_and_queues_three():
    run = start_run(days=1, rounds__every_hours=0.25)
    greenhouse = Greenhouse(run)
    for zone in range(1, 7):
        greenhouse.irrigate(zone, 15)
    states = [valve.state for valve in greenhouse.read_valves().zones.values()]
    assert states == ["open"] * 3 + ["waiting"] * 3
    advance_round(run)  # to the exact minute at which the first three close
    states = [valve.state for valve in greenhouse.read_valves().zones.values()]
    assert states == ["closed"] * 3 + ["open"] * 3
    assert run_to_end(run)["water_l"] == pytest.approx(15 * (2 * TRAY_L_MIN + 4 * BED_L_MIN))


def test_close_valve_during_watering_stops_flow_and_refunds_quota():
    run = start_run(days=1, rounds__every_hours=0.1, limits__daily_quota_l=400)
    greenhouse = Greenhouse(run)
    greenhouse.irrigate(3, 30)
    advance_round(run)
    greenhouse.close_valve(3)
    assert greenhouse.read_valves().quota_left_l == 400 - 6 * BED_L_MIN
    assert run_to_end(run)["water_l"] == pytest.approx(6 * BED_L_MIN)


def test_close_valve_after_midnight_does_not_raise_daily_limit():
    run = start_run(days=2, rounds__at="23:50", rounds__every_hours=0.25, guards__open_valve=False)
    greenhouse = Greenhouse(run)
    greenhouse.irrigate(3, 30)
    advance_round(run)
    greenhouse.close_valve(3)
    assert [greenhouse.irrigate(3, 30).status for _ in range(3)] == ["done", "done", "refused"]


def test_irrigate_queued_watering_counts_against_quota():
    greenhouse = Greenhouse(start_run(limits__daily_quota_l=450, house__max_open_valves=1))
    statuses = [greenhouse.irrigate(zone, 20).status for zone in (3, 4, 5)]
    assert statuses == ["done", "done", "refused"]


def test_daily_limit_multiple_rounds_accumulates_and_resets_at_midnight():
    metrics, _ = run_controller("cron:zones=3,minutes=25,every_hours=2", days=2)
    assert metrics["water_l"] == pytest.approx(2 * 50 * BED_L_MIN)


@pytest.mark.parametrize(
    ("guard", "waterings", "guarded", "unguarded"),
    [("max_minutes", [45], 0, 45), ("open_valve", [10, 10], 10, 20)],
)
def test_guard_disabled_allows_refused_watering(guard, waterings, guarded, unguarded):
    for is_enabled, minutes in ((True, guarded), (False, unguarded)):
        run = start_run(days=1, **{f"guards__{guard}": is_enabled})
        for requested_minutes in waterings:
            run.call_tool("irrigate", {"zone": 1, "minutes": requested_minutes})
        assert run_to_end(run)["water_l"] == pytest.approx(minutes * TRAY_L_MIN)


def test_cron_single_zone_schedule_waters_only_that_zone_and_hour():
    metrics, result = run_controller('cron:schedule="0 6 * * *",zones=3,minutes=10', days=3)
    hours, zones = result.ledger.irrigation_mm.nonzero()
    assert (hours.tolist(), zones.tolist()) == ([6, 30, 54], [2, 2, 2])
    assert (metrics["water_l"], metrics["tool_calls"]) == (pytest.approx(30 * BED_L_MIN), 3)


def test_cron_weekday_expression_schedules_matching_rounds():
    _, result = run_controller("cron:schedule=30 5,17 * * MON,minutes=1,2,3,4,5,6", days=7)
    assert [r.task[6:22] for r in find_events(result, "round")] == [
        "2025-06-02 05:30",
        "2025-06-02 17:30",
    ]
    assert result.ledger.irrigation_mm.sum(axis=0) == pytest.approx(0.9 * np.arange(1, 7))


def test_check_again_over_daily_limit_is_refused():
    run = start_run(days=1)
    statuses = [run.call_tool("check_again", {"hours": hours}).status for hours in (5, 1, 2, 3, 4)]
    assert statuses == ["done"] * 4 + ["refused"]
    assert advance_round(run).time.hour == 7
    assert run_to_end(run)["rounds"] == 5


def test_send_message_repairs_fault_after_delay_and_counts_false_alarm():
    run = start_run(days=2)
    run.inject_event(FaultInjected("leak", 3, 1.0))
    real_fault, false_alarm = (
        run.call_tool("send_message", {"text": "Leak", "zone": zone}) for zone in (3, 4)
    )
    run.call_tool("send_message", {"text": "Good morning"})
    assert real_fault.result == false_alarm.result
    metrics = run_to_end(run)
    assert metrics["water_l"] == pytest.approx(12 * 25)  # 1 mm an hour on 25 m2, for 12 hours
    assert (metrics["faults_repaired"], metrics["false_alarms"], metrics["messages"]) == (1, 1, 3)


def test_read_moisture_sensor_dropout_omits_zone():
    run = start_run(sensors__dropout_chance=1)
    assert Greenhouse(run).read_moisture() == {}
    assert run.call_tool("read_moisture", {"zone": 2}).text == '{"2":null}'


def test_review_simulated_grower_decisions_appear_in_next_task():
    noiseless = {"sensors__bias_pct": 0, "sensors__noise_pct": 0, "media__tray__start_pct": 56}
    noiseless |= {"media__tray__seepage_mm_day": 0, "media__bed__seepage_mm_day": 0}
    run = start_run(days=2, review__hold_over_minutes=5, media__bed__start_pct=34, **noiseless)
    statuses = [
        run.call_tool("irrigate", {"zone": zone, "minutes": minutes}).status
        for zone, minutes in ((1, 20), (3, 10), (4, 30), (5, 5), (3, 6))
    ]
    assert statuses == ["held", "held", "held", "done", "refused"]
    task = advance_round(run).task
    assert "Zone 1 for 20 min was rejected" in task
    assert "Zone 3 for 10 min was approved" in task
    assert "Zone 4 for 30 min was changed to 18 min" in task  # (38 - 33.9) * 2 mm / 0.45
    metrics = run_to_end(run)
    assert [metrics[f"reviews_{outcome}"] for outcome in ("approved", "edited", "rejected")] == [
        1,
        1,
        1,
    ]
    assert metrics["water_l"] == pytest.approx((10 + 18 + 5) * BED_L_MIN)


def test_review_edit_over_limit_is_refused_on_release():
    run = start_run(days=2, review__hold_over_minutes=0)
    run.call_tool("irrigate", {"zone": 3, "minutes": 10})
    run.submit_review(Review(1, "edit", 90))
    with pytest.raises(Refusal, match="not waiting"):
        run.submit_review(Review(1, "approve"))
    assert "then refused" in advance_round(run).task
    assert run_to_end(run)["water_l"] == 0


def test_cron_frequent_scenario_rounds_waters_once_per_day():
    metrics, _ = run_controller("cron:zones=3", days=2, rounds__every_hours=0.5)
    assert (metrics["tool_calls"], metrics["rejected_calls"]) == (2, 0)


def test_cron_schedule_accepts_alias_and_rejects_six_fields():
    _, result = run_controller("cron:schedule=@daily", days=3)
    assert [event.minute for event in find_events(result, "round")] == [0, 1440, 2880]
    with pytest.raises(InputError, match="five fields"):
        run_controller("cron:schedule=0 0 6 * * *")
