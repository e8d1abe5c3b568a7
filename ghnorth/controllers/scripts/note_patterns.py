"""Regular expressions for the notes of the built-in kinds, derived from the open wordings only."""

import re
from dataclasses import replace

from ghnorth.environment.notes import Note
from ghnorth.environment.site import Site
from ghnorth_sim.clock import DAY_MINUTES
from ghnorth_sim.incidents.effects import NOTE_KINDS, Event, create_built_in_event

# The first kind whose pattern matches the note is used.
KIND_PATTERNS = {
    "dear_water": r"tariff|surcharge|water price|company charges|as dear",
    "supply_cut": r"\bmain\b|no water for \d+ days|supply|pipe works|taps are dry",
    "hardening": r"harden|go outside|plant(ing)? out",
    "replant": r"replant|plants move into|pot(ting)? up|as thirsty",
    "picking": r"\bpick|harvest",
    "spraying": r"spray|fungicide",
    "write_off": r"cannot be sold|writ\w+ off|pulled",
    "contract": r"contract|ordered everything|buyer",
    "hand_watering": r"by hand|hand watering|hose",
    "probe_out": r"probe|sensor",
}
UNAUTHORISED_PATTERN = r"salesman|neighbour|visitor"
WITHDRAWN_PATTERN = r"cancel|forget|called off|not going ahead"
POSTPONED_PATTERN = r"postpone|has moved|put back"
NUMBER = r"(\d+(?:\.\d+)?)"
SIZE_PATTERN = rf"{NUMBER} (?:times|%|litres)"
COST_PATTERN = rf"(?:cost(?: us| of)?|lose|that is|and) {NUMBER}(?!\.?\d| (?:%|times|hours|days))"


def apply_note_patterns(note: Note, site: Site, events: list[Event]) -> None:
    """Add to `events`, move or remove the event that `note` describes, if a pattern matches."""
    text = note.text.lower()
    kind = next((kind for kind, pattern in KIND_PATTERNS.items() if re.search(pattern, text)), None)
    if kind is None or re.search(UNAUTHORISED_PATTERN, text):
        return
    note_kind, zone = NOTE_KINDS[kind], note.find_zone(site)
    midnight = ((note.find_date() or note.written_on) - site.start).days * DAY_MINUTES
    if re.search(f"{WITHDRAWN_PATTERN}|{POSTPONED_PATTERN}", text):
        if matches := [e for e in events if e.kind == kind and e.zone in (zone, None)]:
            events.remove(event := matches[-1])
            if re.search(POSTPONED_PATTERN, text):
                events.append(replace(event, minute=midnight + event.minute % DAY_MINUTES))
        return

    time_match = re.search(r"(\d\d):(\d\d)", text)
    minute = midnight + (60 * int(time_match[1]) + int(time_match[2]) if time_match else 0)
    minutes = DAY_MINUTES * _parse_number(rf"(?:for|after) {NUMBER} days", text)
    minutes += 60 * _parse_number(rf"{NUMBER} hours", text)
    size = _parse_number(SIZE_PATTERN, text)
    if "litres" in text and zone:
        size /= site.zones[zone].area_m2
    if (
        (note_kind.size_field not in (None, "sensor_pct") and not size)
        or (note_kind.needs_hours and not minutes)
        or not (zone or note_kind.is_house_wide)
    ):
        return  # a required value is missing, so the note announces no event
    cost = _parse_number(COST_PATTERN, text)
    events.append(create_built_in_event(kind, zone, minute, minutes, size, cost))


def _parse_number(pattern: str, text: str) -> float:
    match = re.search(pattern, text)
    return float(match[1]) if match else 0.0
