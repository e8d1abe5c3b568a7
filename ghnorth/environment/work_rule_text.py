"""The text of the work rules on the site sheet, and of the outcomes of jobs in a task."""

from collections.abc import Iterator
from math import inf
from typing import TYPE_CHECKING

from ghnorth_sim.events import JobOutcome
from ghnorth_sim.incidents.effects import MOISTURE_NEEDS, Event
from ghnorth_sim.incidents.work_rules import WorkRule

if TYPE_CHECKING:
    from ghnorth.environment.site import Site


def format_work_rules(site: "Site") -> Iterator[str]:
    """Yield the lines of the site sheet that describe `site.work_rules`, if there are any."""
    if not site.work_rules:
        return
    yield (
        "A note may announce one of the jobs below for a zone and a day, or move or cancel it. "
        "The grower has given a say to some senders, and a note from anyone else changes nothing. "
        f"These have a say: {', '.join(site.authorised_senders)}. The work rules:"
    )
    for rule in site.work_rules.values():
        yield f"- {rule.name}: {rule.description} {' '.join(_format_effects(rule, site))}"
    if _get_water_unit(site)[0] == "mm":
        flows = ", ".join(f"{z.flow_mm_min:g} mm in zone {n}" for n, z in site.zones.items())
        yield f"One minute of watering gives {flows}."
    fractions = ", ".join(
        f"{100 * site.cumulative_use_fraction[hour]:.0f} % by {hour:02}:00"
        for hour in range(6, 22, 3)
    )
    yield f"Plants use a day's water like this: {fractions}."


def format_job_outcome(outcome: JobOutcome, site: "Site") -> str:
    event = site.work_rules[outcome.job].event
    if event.need in MOISTURE_NEEDS:
        measured = f"The zone was at {outcome.measured:.1f} %"
    else:
        measured = f"The zone got {_format_water(outcome.measured, site)}"
    cost = f"cost {outcome.loss:.3g}" if outcome.loss else "cost nothing"
    return (
        f"The job {outcome.job} in zone {outcome.zone} {cost}. "
        f"{measured}, and needed {_format_need(event, site)}."
    )


def _format_effects(rule: WorkRule, site: "Site") -> Iterator[str]:
    event = rule.event
    hour, minute = divmod(round(event.minute), 60)
    duration = f", and lasts {event.minutes / 60:g} hours" if 0 < event.minutes < inf else ""
    yield f"It starts at {hour:02}:{minute:02}{duration}."
    if event.need:
        is_moisture = event.need in MOISTURE_NEEDS
        unit, unit_size = ("point", 1.0) if is_moisture else _get_water_unit(site)
        direction = "over" if event.need in ("dry", "no_water") else "short"
        period = "At its start" if is_moisture else "In that time"
        yield f"{period} the zone needs {_format_need(event, site)}."
        unit_cost = event.cost * unit_size / event.full_loss_miss
        yield f"Each {unit} {direction} costs {unit_cost:.3g}, up to {event.cost:g}."
    for subject, factor in (
        ("The zone's water use", event.demand_factor),
        ("The flow of the zone's valve", event.flow_factor),
        ("What the zone earns in the whole run", event.value_factor),
        ("The price of water", event.price_factor),
    ):
        if factor != 1:
            yield f"{subject} is multiplied by {factor:g}."
    if event.added_water_mm:
        yield f"It gives the zone as much as {_format_water(event.added_water_mm, site)}."
    if event.corrupts_sensor:
        yield "The readings of the zone's sensor mean nothing."
    if event.stops_water:
        yield "No zone can be watered."


def _format_need(event: Event, site: "Site") -> str:
    match event.need:
        case "dry":
            return f"a moisture of at most {event.max_moisture_pct:g} %"
        case "wet":
            return f"a moisture of at least {event.min_moisture_pct:g} %"
        case "extra_water":
            return f"at least {_format_water(event.min_water_mm, site)}"
    return "no watering at all"


def _format_water(depth_mm: float, site: "Site") -> str:
    unit, unit_mm = _get_water_unit(site)
    count = f"{round(depth_mm / unit_mm, 1):g}"
    return f"{count} {unit}{'' if unit == 'mm' or count == '1' else 's'} of watering"


def _get_water_unit(site: "Site") -> tuple[str, float]:
    """Return a unit and its size in mm: a minute if all valves have one flow, or else a mm."""
    flow_mm_min, *other_flows = {zone.flow_mm_min for zone in site.zones.values()}
    return ("mm", 1.0) if other_flows else ("minute", flow_mm_min)
