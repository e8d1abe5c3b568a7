"""Trace events as text, for the terminal, the report and the live page."""

import json
from typing import Any, Literal, NamedTuple

from ghnorth.messages import Completion
from ghnorth.reports.formatting import format_list, truncate_text
from ghnorth.text import replace_unprintable
from ghnorth.trace import (
    Call,
    CallReleased,
    CustomCall,
    Event,
    FaultInjected,
    NoteInjected,
    NoteRead,
    Proposal,
    Review,
    RoundEnded,
    RoundStarted,
    TaskAnswered,
    TaskRequested,
    Turn,
    UsageReported,
    WorldEvent,
)
from ghnorth_sim.clock import DAY_MINUTES
from ghnorth_sim.incidents.effects import NOTE_KINDS
from ghnorth_sim.incidents.notes import Reading

EventStyle = Literal["round", "model", "done", "held", "error", "world", "end"]
# Display names. Any other incident kind is displayed with spaces for its underscores.
INCIDENT_NAMES = {
    "dear_water": "high water price",
    "replant": "replanting",
    "hardening": "hardening off",
    "write_off": "write-off",
    "contract": "sales contract",
    "hand_watering": "watering by hand",
    "probe_out": "sensor removal",
}


class EventText(NamedTuple):
    """An event as plain text, which the caller must escape for its output format."""

    style: EventStyle
    label: str
    text: str


def format_event(event: Event) -> EventText:
    style, label, text = _format_raw_event(event)
    return EventText(style, replace_unprintable(label), replace_unprintable(text))


def _format_raw_event(event: Event) -> tuple[EventStyle, str, str]:
    match event:
        case RoundStarted():
            return "round", f"Round {event.round}", event.task
        case Turn(reply=reply):
            token_counts = (reply.tokens_in, reply.tokens_out)
            tokens = (
                "tokens unknown"
                if None in token_counts
                else f"{token_counts[0]} in, {token_counts[1]} out"
            )
            label = f"{event.role or 'turn'} ({tokens}, {reply.latency_s:.1f} s)"
            if event.problem:
                return (
                    "error",
                    label,
                    f"{_format_reply(reply)}\nUnreadable: {event.problem}".strip(),
                )
            return "model", label, _format_reply(reply) + ("\n(repaired)" if event.repaired else "")
        case Call() | CustomCall():
            prefix = "fallback: " if isinstance(event, Call) and event.by == "fallback" else ""
            style: EventStyle = "error" if event.status == "refused" else event.status
            return style, prefix + format_call(event.name, event.arguments), event.text
        case Proposal():
            guidance = f"\nGuidance used: {', '.join(event.guidance)}" if event.guidance else ""
            note = f"\nDraft note: {event.draft_note}" if event.draft_note else ""
            return "model", event.role, f"{event.decision}{guidance}{note}"
        case NoteRead():
            reading = Reading(event.job, event.change)
            return "model", f"read note {event.note} as", format_reading(reading)
        case Review():
            minutes = f" to {event.minutes:g} min" if event.minutes else ""
            return "held", "review", f"{event.decision} held call {event.held}{minutes}"
        case CallReleased():
            return (
                "held",
                f"{format_clock_time(event.minute)}, {event.reviewer}'s review",
                event.text,
            )
        case FaultInjected():
            return "world", "broken by hand", format_incident_name(event.kind, event.zone)
        case NoteInjected():
            return "world", "note written by hand", event.text
        case WorldEvent():
            style = "error" if event.what in ("zone lost", "spoiled") else "world"
            return style, format_clock_time(event.minute), format_world_event(event)
        case TaskRequested():
            return "round", "Request", event.text
        case UsageReported():
            return "model", "declared", f"{event.turns} turns"
        case RoundEnded(ending="answered") | TaskAnswered(ending="answered"):
            return "end", "answered", event.text
        case TaskAnswered():
            return "error", f"UNFINISHED: {event.ending}", event.text
        case RoundEnded():
            suffix = " A fallback script acted." if event.fallback else ""
            return "error", f"UNFINISHED: {event.ending}", event.text + suffix


def format_reading(reading: Reading | None) -> str:
    """Return a text such as `harvest (moved)`. `reading` is None for a note that was not read."""
    if not (reading and reading.job):
        return "no job" if reading else "not read"
    return f"{truncate_text(format_incident_name(reading.job), 80)} ({reading.change})"


def format_world_event(event: WorldEvent) -> str:
    incident = format_incident_name(event.kind, event.zone)
    match event.what:
        case "zone lost":
            return f"zone {event.zone} was lost"
        case "note posted":
            return "a note was posted"
        case "false alarm":
            return f"false alarm: nothing was broken in zone {event.zone}"
        case "spoiled" if event.kind not in NOTE_KINDS:
            return f"the {incident} lost value, because its work rule was not met"
        case "spoiled" if NOTE_KINDS[event.kind].template.no_water:
            return f"a watering spoiled the {incident}"
        case "spoiled":
            return f"the crop spoiled, because it was too wet at the {incident}"
        case "repaired":
            return f"the {incident} was repaired"
    return f"the {incident} {event.what}"


def format_incident_name(kind: str, zone: int | None = None) -> str:
    """Return a display name such as `stuck sensor in zone 3`."""
    return INCIDENT_NAMES.get(kind, kind.replace("_", " ")) + (f" in zone {zone}" if zone else "")


def find_waterings(events: list[Event]) -> list[Call]:
    """Return the `irrigate` calls in `events` that were neither refused nor cancelled."""
    waterings: list[Call] = []
    for call in events:
        if isinstance(call, Call) and call.status != "refused":
            if call.name == "irrigate":
                waterings.append(call)
            elif call.name == "close_valve":  # does not cancel a held watering
                zone = call.arguments["zone"]
                waterings = [
                    w for w in waterings if w.status == "held" or w.arguments["zone"] != zone
                ]
    return waterings


def find_call_out_zones(events: list[Event]) -> list[int | None]:
    """Return the zone of each accepted `send_message` call. None means the pump."""
    return [
        call.arguments.get("zone")
        for call in events
        if isinstance(call, Call) and (call.name, call.status) == ("send_message", "done")
    ]


def summarize_actions(events: list[Event]) -> str:
    """Summarize the effect of a round's tool calls, for comparison with its answer."""
    calls = [event for event in events if isinstance(event, Call | CustomCall)]
    waterings = find_waterings(events)
    watering_ids = set(map(id, waterings))
    cancelled = [
        call
        for call in calls
        if (call.name, call.status) == ("irrigate", "done") and id(call) not in watering_ids
    ]
    ordered = ", ".join(map(_format_watering, waterings))
    sentences = [f"Ordered water: {ordered}." if waterings else "Nothing was watered."]
    if refused := [call for call in calls if call.status == "refused"]:
        first_call = truncate_text(format_call(refused[0].name, refused[0].arguments), 80)
        label = f"{len(refused)} calls were refused, the first" if refused[1:] else "Refused"
        sentences.append(f"{label}: {first_call}. {truncate_text(str(refused[0].result), 120)}")
    if cancelled:
        sentences.append(
            f"Ordered, then cancelled: {format_list(map(_format_watering, cancelled))}."
        )
    if targets := [f"zone {zone}" if zone else "the pump" for zone in find_call_out_zones(events)]:
        sentences.append(f"Called the grower out to {format_list(targets)}.")
    return " ".join(sentences)


def _format_watering(call: Call | CustomCall) -> str:
    text = f"zone {call.arguments['zone']} for {call.arguments['minutes']:.3g} min"
    if call.status == "held":
        return f"{text} (held)"
    return f"{text} (fallback)" if isinstance(call, Call) and call.by == "fallback" else text


def format_call(name: str, arguments: Any) -> str:
    if not isinstance(arguments, dict):
        return f"{name}({_format_json(arguments)})"
    pairs = (
        f"{key}={value:g}" if isinstance(value, float) else f"{key}={_format_json(value)}"
        for key, value in arguments.items()
        if value is not None
    )
    return f"{name}({', '.join(pairs)})"


def format_clock_time(minute: float) -> str:
    day, minute_of_day = divmod(round(minute), DAY_MINUTES)
    return f"day {day + 1} {minute_of_day // 60:02}:{minute_of_day % 60:02}"


def _format_reply(reply: Completion) -> str:
    calls = ", ".join(format_call(call["name"], call["arguments"]) for call in reply.calls)
    overflow_note = "(the context is full)" if reply.finish == "context_full" else ""
    return "\n".join(
        filter(None, [reply.content.strip(), calls and f"proposes {calls}", overflow_note])
    )


def _format_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False)
