"""The greenhouse state as JSON. Building it calls no tool, so it adds no trace event."""

from dataclasses import asdict, replace
from typing import Any

from ghnorth.environment.run import Run
from ghnorth.reports.event_text import format_clock_time, format_incident_name
from ghnorth.reports.formatting import format_metric_label
from ghnorth.results.metrics.definitions import METRICS
from ghnorth.results.metrics.run_summary import RunSummary
from ghnorth.text import format_count, replace_unprintable
from ghnorth.trace import CallReleased
from ghnorth_sim.accounts import compute_accounts
from ghnorth_sim.incidents.types import Fault

Json = dict[str, Any]
CHART_HOURS = 7 * 24
FORECAST_DAYS = 4
FLOW_FIELDS = ("irrigation_mm", "uptake_mm", "drainage_mm", "unmet_mm")
FLOW_METRICS = ("water_l", "drainage_l", "stress_pct")
# The displayed metrics, and the number of decimal places of each.
METRIC_DIGITS = {
    "profit": 0,
    "score": 1,
    "water_l": 0,
    "drainage_l": 0,
    "stress_pct": 1,
    "zones_lost": 0,
    "call_outs": 0,
}


def build_view(run: Run, baseline: Run) -> Json:
    """Return the view of `run`. `baseline` must have been advanced to the same hour."""
    world = run.world
    hour = int(world.clock.minute // 60)
    minute = min(world.clock.minute, world.end_minute - 1)
    return {
        "time": format_clock_time(minute),
        "progress": world.clock.minute / world.end_minute,
        "hold_over_minutes": run.site.hold_over_minutes,
        "zones": _build_zone_views(run, baseline, minute, hour),
        "forecast": asdict(world.get_forecast(FORECAST_DAYS)),
        "notes": [replace_unprintable(note) for note in world.format_active_notes(bulletins=False)],
        "prices": _format_prices(run, int(minute // 60)),
        "metrics": [
            {"name": name, "label": format_metric_label(name, "{}, {}"), "digits": digits}
            for name, digits in METRIC_DIGITS.items()
        ],
        "scores": [_compute_metrics(source_run, hour) for source_run in (run, baseline)],
        "script_hold": _format_hold_summary(baseline),
        "held": [
            {"held": call.number, "zone": call.zone, "minutes": call.minutes}
            for call in run.held_calls
        ],
    }


def _build_zone_views(run: Run, baseline: Run, minute: float, hour: int) -> list[Json]:
    world, zones = run.world, []
    true_pct = world.soil.get_moisture_pct()
    readings = world.sensors.read_moisture(true_pct, minute)
    lost_zones = world.soil.find_lost_zones()
    for zone, zone_info in run.site.zones.items():
        incidents = [
            incident for incident in world.active_incidents if incident.zone in (zone, None)
        ]
        zones.append(
            {
                "zone": zone,
                "crop": zone_info.crop,
                "place": run.site.zone_locations.get(zone, ""),
                "low_pct": zone_info.low_pct,
                "high_pct": zone_info.high_pct,
                "sensor_pct": readings[zone],
                "true_pct": round(float(true_pct[zone - 1]), 1),
                "valve": world.valves.get_state(zone),
                "lost": zone in lost_zones,
                "faults": sorted(
                    {incident.kind for incident in incidents if isinstance(incident, Fault)}
                ),
                "events": sorted(
                    {
                        format_incident_name(incident.kind)
                        for incident in incidents
                        if not isinstance(incident, Fault)
                    }
                ),
                "history_pct": [
                    _compute_moisture_history(source_run, zone, hour)
                    for source_run in (run, baseline)
                ],
            }
        )
    return zones


def _compute_moisture_history(run: Run, zone: int, hour: int) -> list[float]:
    stored_mm = run.world.soil.ledger.storage_mm[max(hour - CHART_HOURS, 0) : hour, zone - 1]
    history_pct: list[float] = (stored_mm / run.site.zones[zone].mm_per_point).round(1).tolist()
    return history_pct


def _format_prices(run: Run, hour: int) -> str:
    world, prices = run.world, run.site.prices
    daily_crop_value = sum(zone.value_per_day for zone in run.site.zones.values())
    factor = world.price_factors[hour]
    factor_text = f" (now {factor:g} times that)" if factor != 1 else ""
    return (
        f"The crop earns up to {daily_crop_value:,.0f} a day. Water costs "
        f"{prices.water_per_l:g} a litre{factor_text}, and a call-out {prices.call_out:g}."
    )


def _compute_metrics(run: Run, hour: int) -> Json:
    """Return the metrics up to `hour`. The score is None until the run has ended."""
    result, world = run.get_result(), run.world
    flows = {name: getattr(result.ledger, name)[:hour] for name in FLOW_FIELDS}
    partial_summary = RunSummary(replace(result, trace=[], ledger=replace(result.ledger, **flows)))
    return {name: METRICS[name].compute(partial_summary) for name in FLOW_METRICS} | {
        "zones_lost": len({zone for _, zone in world.soil.losses}),
        "call_outs": world.call_outs,
        "profit": compute_accounts(world, hour).profit,
        "score": RunSummary(result).compute_score()
        if world.clock.minute == world.end_minute
        else None,
    }


def _format_hold_summary(baseline: Run) -> str:
    if baseline.site.hold_over_minutes is None:
        return ""
    released = [event for event in baseline.trace if isinstance(event, CallReleased)]
    changed_count = sum(event.decision != "approve" for event in released)
    delay = format_count(baseline.scenario.review.delay_minutes, "minute")
    return (
        f"The hold applies to the script too. So far it has delayed {len(released):,} of the "
        f"script's waterings by {delay}, and the simulated grower has changed {changed_count:,}."
    )
