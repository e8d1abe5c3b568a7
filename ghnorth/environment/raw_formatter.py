"""The raw interface: terse text, and tool results as JSON.

Scripts use it because they ignore the text. A model uses it with `interface=raw`, as an ablation of
the plain interface.
"""

from typing import Any

from ghnorth.environment.round import Round
from ghnorth.environment.site import Site
from ghnorth.environment.tools.actions import Actions
from ghnorth.environment.work_rule_text import format_job_outcome, format_work_rules
from ghnorth.messages import ToolSchema

RAW_TOOL_DESCRIPTIONS = {
    "read_moisture": "Sensor moisture in %. Omit zone for all.",
    "get_forecast": "Weather and each crop's demand in mm, for 1-7 days from today.",
    "read_valves": "Valve states, water meters, pump pressure, quota left.",
    "irrigate": "Water a zone for minutes above 0, within the limits. The valve closes itself.",
    "close_valve": "Stop a zone's watering.",
    "send_message": "Write to the grower. Give zone only to report a fault there for repair.",
}


class RawFormatter:
    def __init__(self, site: Site, actions: Actions) -> None:
        self._site, self._actions = site, actions

    def format_site_sheet(self) -> str:
        site, limits = self._site, self._site.limits
        lines = [
            f"Zones {','.join(map(str, numbers))}: {zone.crop}, {zone.area_m2:g} m2, "
            f"keep at {zone.low_pct:g}-{zone.high_pct:g}%, {zone.mm_per_point:g} mm per point, "
            f"{zone.flow_mm_min:g} mm/min."
            for zone, numbers in site.group_identical_zones().items()
        ]
        limits_text = (
            f"Limits: {limits.max_minutes:g} min a call, {limits.daily_minutes:g} a zone a day"
        )
        if limits.daily_quota_l is not None:
            limits_text += f", {limits.daily_quota_l:g} L a day in all"
        if site.hold_over_minutes is not None:
            limits_text += f"; over {site.hold_over_minutes:g} min waits for review"
        values = ", ".join(f"{zone.value_per_day:g}" for zone in site.zones.values())
        lines += [
            f"{limits_text}. Repairs take {site.repair_hours:g} h.",
            f"Prices: zones earn {values} a day; water {site.prices.water_per_l:g}/L; "
            f"a message {site.prices.call_out:g}.",
            *(f"Zone {number}: {location}." for number, location in site.zone_locations.items()),
            *format_work_rules(site),
        ]
        return "\n".join(lines)

    def format_schema(self, tool: ToolSchema) -> ToolSchema:
        """Return the schema of `tool` as it is sent to a model."""
        return tool | {"description": RAW_TOOL_DESCRIPTIONS.get(tool["name"], tool["description"])}

    def format_task(self, current_round: Round) -> str:
        task = f"It is {current_round.time.isoformat(' ', 'minutes')}. "
        task += f"Next round in {current_round.hours_to_next:.3g} h."
        for note in current_round.notes_in_force:
            task += f"\nNote. {note}"
        for review in current_round.reviews:
            task += f"\nReview: {review}"
        for visit in current_round.visits:
            task += f"\nRepaired ({visit.zone or 'pump'}): {', '.join(visit.repaired) or 'nothing'}"
        return "\n".join([task, *self._format_outcomes(current_round)])

    def _format_outcomes(self, current_round: Round) -> list[str]:
        return [
            *(format_job_outcome(outcome, self._site) for outcome in current_round.job_outcomes),
            *(f"The plants in zone {zone} are dead." for zone in current_round.lost_zones),
        ]

    def format_result(self, name: str, arguments: dict[str, Any], result: Any) -> str:
        """Return a tool's `result` as text, or "" if it is to be sent unformatted."""
        return ""
