"""The append-only lists of a run's events that the page displays."""

import json

import numpy as np

from ghnorth.environment.run import Run
from ghnorth.reports.event_text import (
    format_call,
    format_clock_time,
    format_event,
    format_incident_name,
    summarize_actions,
)
from ghnorth.reports.formatting import format_list
from ghnorth.text import replace_unprintable
from ghnorth.trace import (
    Call,
    CustomCall,
    Event,
    RoundEnded,
    RoundStarted,
    TaskAnswered,
    TaskRequested,
    Turn,
    UsageReported,
)
from ghnorth.web.view import Json
from ghnorth_sim.events import Visit


class EventLog:
    def __init__(self, run: Run) -> None:
        self.lines: list[Json] = []
        self.outbox: list[Json] = []  # the messages to the grower
        self.grower_lines: list[Json] = []  # those messages, and the visits that they caused
        self.turn_count = 0
        self._run = run
        self._events: list[Event] = []  # of the round or the request in progress
        self._metered_mm: np.ndarray | None = (
            None  # cumulative, by zone, at the latest round's start
        )

    def add_event(self, event: Event) -> None:
        line = _build_line(event)
        self._events.append(event)
        match event:
            case RoundStarted() if self._run.round:
                self._events = []
                self._log_flows_and_visits(self._run.round.visits)
            case TaskRequested():
                self._events = []
            case RoundEnded() | TaskAnswered():
                line["actions"] = replace_unprintable(summarize_actions(self._events))
                self._events = []
            case Turn():
                self.turn_count += 1
            case UsageReported():
                self.turn_count += event.turns
            case Call(name="send_message", status="done"):
                self.outbox.append({"time": self._clock_time, "zone": None} | event.arguments)
                location = _format_location(event.arguments.get("zone"))
                self._add_grower_line(f"Called out to {location}: {event.arguments['text']}")
        self.lines.append(line)

    def add_final_lines(self) -> None:
        self._log_flows_and_visits(self._run.world.unreported_visits)

    @property
    def _clock_time(self) -> str:
        return format_clock_time(self._run.world.clock.minute)

    def _log_flows_and_visits(self, visits: list[Visit]) -> None:
        """Log `visits` and the metered flow, which reviews and faults can change."""
        previous_mm, self._metered_mm = self._metered_mm, self._run.world.soil.metered_mm.copy()
        if previous_mm is not None:
            zones, delta_mm = self._run.site.zones, self._metered_mm - previous_mm
            volumes_l = {
                number: delta_mm[number - 1] * zone.area_m2 for number, zone in zones.items()
            }
            flows = [
                f"zone {number} {volume_l:,.0f} L"
                for number, volume_l in volumes_l.items()
                if volume_l >= 0.5
            ]
            text = f"{format_list(flows, len(zones)) or 'no water'}."
            label = f"flowed by {self._clock_time}"
            self.lines.append({"event": "flowed", "tone": "world", "lead": label, "text": text})
        for visit in visits:
            repaired = " and ".join(f"the {format_incident_name(kind)}" for kind in visit.repaired)
            outcome = f"repaired {repaired}" if repaired else "found nothing to repair"
            self._add_grower_line(f"Has been to {_format_location(visit.zone)}, and {outcome}.")

    def _add_grower_line(self, text: str) -> None:
        self.grower_lines.append({"time": self._clock_time, "text": replace_unprintable(text)})


def _format_location(zone: int | None) -> str:
    return f"zone {zone}" if zone else "the pump"


def _build_line(event: Event) -> Json:
    line: Json = dict(
        zip(("event", "tone", "lead", "text"), (event.event, *format_event(event)), strict=True)
    )
    if isinstance(event, Call | CustomCall):
        line |= {"status": event.status, "text": line["text"].removeprefix(f"{event.status}: ")}
    elif isinstance(event, Turn):
        line |= {
            "kept": event.kept,
            "thinking": replace_unprintable(event.reply.thinking),
            "sent": [],
        }
        for message in event.sent:
            calls = [
                format_call(call["name"], call["arguments"]) for call in message.get("calls", [])
            ]
            text = replace_unprintable("\n".join([message["content"], *calls]).strip())
            line["sent"].append({"role": message["role"], "text": text})
        schemas = {"tool schemas": event.tools, "schema of the reply": event.json_schema}
        line["schemas"] = [
            {"name": name, "text": json.dumps(schema, indent=1)}
            for name, schema in schemas.items()
            if schema
        ]
    return line
