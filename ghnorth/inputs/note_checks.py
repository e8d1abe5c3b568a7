"""Validation of a new scenario's wordings and zone `place` values.

Each note must state its event exactly. Stored results keep the values that they ran with, so their
notes are reproducible.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple
from unicodedata import normalize

from ghnorth.errors import InputError, suggest_name
from ghnorth.inputs.scenario import Scenario
from ghnorth.inputs.validation import validate_model
from ghnorth_sim.incidents.settings import NoteSettings

COMMON_PLACEHOLDERS = ("where", "zone", "when", "time")
EVENT_PLACEHOLDERS = ("days", "hours", "size", "cost", "litres")
FATE_PLACEHOLDERS = {"postponed": "subject", "withdrawn": "subject", "unauthorised": "note"}
ALL_PLACEHOLDERS = (*COMMON_PLACEHOLDERS, *EVENT_PLACEHOLDERS, *FATE_PLACEHOLDERS.values())
# Also matches a placeholder with extra spaces, or doubled or missing braces. Does not match JSON.
PLACEHOLDER_CANDIDATE = re.compile(rf"\{{+\s*\w+(?:\s*\}}+)?|\b(?:{'|'.join(ALL_PLACEHOLDERS)})\}}")
DURATION_IN_DAYS = re.compile(r"\{days\}([ -](?:\w+ )?)day(s?)\b")


class WordingList(NamedTuple):
    """A list of wordings, which is `table[key]`."""

    table_name: str
    table: dict[str, Any]
    key: str
    fate_placeholders: tuple[str, ...] = ()


def resolve_wordings(scenario: Scenario, source: str) -> Scenario:
    """Validate the placeholders that each note uses, and state a fraction of a day in hours."""
    values = scenario.model_dump()
    for name, note in scenario.notes.items():
        if note.has_work_rule:
            continue
        placeholders = _list_placeholders(note)
        has_partial_days = any(hours % 24 for hours in note.hours or ())
        for table_name, table, key, fate_placeholders in _find_wording_lists(values, name, note):
            location = f"{source}: {table_name}.{key}"
            for text in table[key]:
                check_placeholders(text, [*placeholders, *fate_placeholders], note.kind, location)
            if has_partial_days:
                table[key] = [_convert_days_to_hours(text, name, location) for text in table[key]]
    return validate_model(Scenario, values, source)


def remove_ambiguous_places(scenario: Scenario) -> tuple[Scenario, list[str]]:
    """Clear each `place` that occurs in another zone's. Return the scenario and any warning."""
    places = {
        key: " ".join(normalize("NFKC", zone.place).casefold().split())
        for key, zone in scenario.zones.items()
    }
    ambiguous = {
        key: zone.model_copy(update={"place": ""})
        for key, zone in scenario.zones.items()
        if zone.place and sum(places[key] in other for other in places.values()) > 1
    }
    if not (scenario.notes and ambiguous):
        return scenario, []
    keys = ", ".join(f"zones.{key}.place" for key in ambiguous)
    warning = f"Notes use the zone's number where its place also matches another zone: {keys}."
    return scenario.model_copy(update={"zones": scenario.zones | ambiguous}), [warning]


def _find_wording_lists(
    values: dict[str, Any], name: str, note: NoteSettings
) -> Iterator[WordingList]:
    """Yield the lists in `values` from which the note called `name` is sampled."""
    shared = values["wordings"]
    if note.wording:
        yield WordingList(f"notes.{name}", values["notes"][name], "wording")
    else:
        yield WordingList(f"wordings.{note.kind}", shared[note.kind], "notes")
    if note.kind in shared:
        yield WordingList(f"wordings.{note.kind}", shared[note.kind], "subjects")
    for fate, placeholder in FATE_PLACEHOLDERS.items():
        if fate in note.fate:
            yield WordingList(f"wordings.{fate}", shared[fate], "notes", (placeholder,))


def _list_placeholders(note: NoteSettings) -> list[str]:
    """Return the placeholders for which the event of `note` has a value."""
    is_hand_watering = note.kind == "hand_watering"
    has_value = {
        "days": note.hours,
        "hours": note.hours or is_hand_watering,
        "size": note.size,
        "cost": note.cost,
        "litres": is_hand_watering,
    }
    return [
        *COMMON_PLACEHOLDERS,
        *(placeholder for placeholder in EVENT_PLACEHOLDERS if has_value[placeholder]),
    ]


def check_placeholders(text: str, placeholders: list[str], kind: str, location: str) -> None:
    valid = [f"{{{placeholder}}}" for placeholder in placeholders]
    for candidate in PLACEHOLDER_CANDIDATE.findall(text):
        if candidate not in valid:
            is_known = candidate in (f"{{{placeholder}}}" for placeholder in ALL_PLACEHOLDERS)
            hint = (
                f"Choose from: {', '.join(valid)}." if is_known else suggest_name(candidate, valid)
            )
            raise InputError(
                f"{location}: {candidate!r} is not a valid placeholder for a {kind}, in {text!r}. "
                f"{hint}"
            )


def _convert_days_to_hours(text: str, note_name: str, location: str) -> str:
    converted = DURATION_IN_DAYS.sub(r"{hours}\1hour\2", text)
    if "{days}" in converted:
        raise InputError(
            f"{location}: {{days}} cannot state notes.{note_name}.hours, which is not a multiple "
            f"of 24, in {text!r}. Use {{hours}}."
        )
    return converted
