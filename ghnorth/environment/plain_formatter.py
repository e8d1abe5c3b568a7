"""The plain interface, which formats observations as sentences, in minutes of watering.

It contains only data that a script can also read from the tools. Small models are sensitive to the
exact text, so measure any change on a real model, and regenerate the recordings.
"""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from ghnorth.environment.raw_formatter import RawFormatter
from ghnorth.environment.round import Round
from ghnorth.environment.site import Site, ZoneProperties, format_zone_list
from ghnorth.environment.tools.actions import Actions, Valve, ValveReadings
from ghnorth.messages import ToolSchema
from ghnorth_sim.events import Visit
from ghnorth_sim.incidents.note_templates import WEEKDAYS
from ghnorth_sim.weather.forecast import FORECAST_DAYS, Forecast

# Offered without parameters: small models fill in every argument, and then read one zone per call.
PARAMETERLESS_TOOLS = ("read_moisture", "get_forecast")


class PlainFormatter(RawFormatter):
    def __init__(self, site: Site, actions: Actions) -> None:
        super().__init__(site, actions)
        self._current_valves = self._previous_valves = actions.read_valves().zones
        self._current_sun_mj_m2 = self._previous_sun_mj_m2 = 0.0

    def format_site_sheet(self) -> str:
        return str(self._site)

    def format_schema(self, tool: ToolSchema) -> ToolSchema:
        if tool["name"] in PARAMETERLESS_TOOLS:
            tool["parameters"]["properties"] = {}
        return tool

    def format_task(self, current_round: Round) -> str:
        self._previous_valves = self._current_valves
        self._current_valves = self._actions.read_valves().zones
        self._previous_sun_mj_m2 = self._current_sun_mj_m2
        self._current_sun_mj_m2 = self._actions.get_forecast().measured_sun_mj_m2
        time = current_round.time
        return "\n".join(
            [
                # Notes change least, so placing them first extends the cached prompt prefix.
                *(f"Note. {note}" for note in current_round.notes_in_force),
                f"It is {WEEKDAYS[time.weekday()]} {time.isoformat(' ', 'minutes')}. "
                f"Your next round is in {_format_quantity(current_round.hours_to_next, 'hour')}.",
                *(f"Review: {review}" for review in current_round.reviews),
                *map(_format_visit, current_round.visits),
                *self._format_outcomes(current_round),
                "Water whatever needs it.",
            ]
        )

    def format_result(self, name: str, arguments: dict[str, Any], result: Any) -> str:
        match name:
            case "read_moisture":
                return "\n".join(self._format_reading(zone, pct) for zone, pct in result.items())
            case "get_forecast":
                return "\n".join(self._format_forecast(self._actions.get_forecast(FORECAST_DAYS)))
            case "read_valves":
                return " ".join(self._format_valves(result))
            case "irrigate":
                return (
                    f"Zone {arguments['zone']} gets "
                    f"{_format_quantity(arguments['minutes'], 'minute')}."
                )
            case "send_message":
                return "The grower will come, and a later round will tell you what was found."
        return ""

    def _format_reading(self, zone: int, pct: float | None) -> str:
        if pct is None:
            return f"Zone {zone}: the sensor gave no reading this time."
        return f"Zone {zone}: {pct:g}%, {_format_moisture_level(pct, self._site.zones[zone])}."

    def _format_forecast(self, forecast: Forecast) -> Iterator[str]:
        today, *later_days = forecast.days
        yield (
            f"Outside today: {today.temperature_c:.0f} C, {today.sun_mj_m2:.0f} MJ/m2 of sun, "
            f"{today.rain_chance_pct}% chance of rain. Sun measured since the last round: "
            f"{self._current_sun_mj_m2 - self._previous_sun_mj_m2:.0f}."
        )
        if today_mm := sum(today.demand_mm.values()):
            percentages = ", ".join(
                f"{100 * sum(day.demand_mm.values()) / today_mm:.0f}" for day in later_days
            )
            yield f"Water use on the next six days, in % of today's: {percentages}."
        if forecast.bulletin:
            yield f'Bulletin: "{forecast.bulletin}"'
        # One sentence per zone. With grouped zones, Granite 3.3 2B does not water the driest one.
        # With a list, SmolLM3 3B overwaters every zone.
        for number, zone in self._site.zones.items():
            minutes = _format_minutes(today.demand_mm[zone.crop] / zone.flow_mm_min)
            yield f"Zone {number} uses {minutes} minutes of watering today."

    def _format_valves(self, readings: ValveReadings) -> Iterator[str]:
        yield f"The pump has {'pressure' if readings.pump_pressure else 'no pressure'}."
        groups = defaultdict(list)
        for zone, valve in readings.zones.items():
            status = f"{self._format_valve_state(valve)}; {self._format_meter(zone, valve)}"
            groups[status].append(zone)
        for status, numbers in groups.items():
            yield f"{format_zone_list(numbers) if len(groups) > 1 else 'Every zone'}: {status}."
        drained_l = {
            zone: round(valve.drained_l - self._previous_valves[zone].drained_l)
            for zone, valve in readings.zones.items()
        }
        drains = ", ".join(f"{litres} from zone {z}" for z, litres in drained_l.items() if litres)
        yield f"Litres drained since the last round: {drains or 'none'}."
        if readings.quota_left_l is not None:
            yield f"Today's quota has {readings.quota_left_l:g} litres left."

    def _format_valve_state(self, valve: Valve) -> str:
        if valve.state == "waiting":
            return f"valve waits for the pump, which feeds {self._site.max_open_valves} at a time"
        if valve.state == "closed" and not valve.flow_l_min:
            return "valve closed"
        return f"valve {valve.state}, with {valve.flow_l_min:g} litres a minute flowing"

    def _format_meter(self, zone: int, valve: Valve) -> str:
        properties, previous = self._site.zones[zone], self._previous_valves[zone]
        expected_l = (
            (valve.open_minutes - previous.open_minutes)
            * properties.flow_mm_min
            * properties.area_m2
        )
        metered_l = valve.metered_l - previous.metered_l
        if expected_l < 1:
            return f"{f'{metered_l:.0f} litres' if metered_l >= 1 else 'nothing'} metered lately"
        return f"{5 * round(20 * metered_l / expected_l)} % of the last round's water was metered"


def _format_moisture_level(pct: float, zone: ZoneProperties) -> str:
    fraction = (pct - zone.low_pct) / (zone.high_pct - zone.low_pct)
    if fraction < 0:
        deficit_minutes = _format_minutes(
            (zone.low_pct - pct) * zone.mm_per_point / zone.flow_mm_min
        )
        return f"too dry. It lacks {deficit_minutes} more minutes of watering"
    if fraction > 1:
        return "too wet. It has no room for water"
    return "nearly dry" if fraction < 0.25 else "moist" if fraction < 0.75 else "nearly full"


def _format_quantity(count: float, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:.3g} {noun}s"


def _format_minutes(minutes: float) -> str:
    return f"{minutes:.0f}" if minutes >= 1.5 else f"{minutes:.1f}"


def _format_visit(visit: Visit) -> str:
    location = f"zone {visit.zone}" if visit.zone else "the pump"
    repaired = " and ".join(f"a {kind.replace('_', ' ')}" for kind in visit.repaired)
    outcome = f"repaired {repaired}" if repaired else "found nothing to repair"
    return f"After your message the grower came to {location}, and {outcome}."
