"""Validation of the wordings of event types. Each must name one zone and one day."""

import re

from ghnorth.errors import InputError
from ghnorth.inputs.note_checks import check_placeholders
from ghnorth.inputs.scenario import Scenario
from ghnorth_sim.incidents.note_templates import DAY_PATTERN, ZONE_PATTERN


def check_event_type_wordings(scenario: Scenario, source: str) -> None:
    """Raise InputError for a wording whose zone or day `Note` could not parse."""
    lists = {
        (name, f"event_types.{name}.{key}"): getattr(event_type, key)
        for name, event_type in scenario.event_types.items()
        for key in ("notes", "lookalikes", "moved", "cancelled")
    } | {
        (note.kind, f"notes.{name}.wording"): note.wording
        for name, note in scenario.notes.items()
        if note.kind in scenario.event_types
    }
    locations = [re.escape(zone.place) for zone in scenario.zone_list if zone.place]
    literal_pattern = re.compile(
        "|".join([DAY_PATTERN.pattern, ZONE_PATTERN.pattern, *locations]), re.IGNORECASE
    )
    for (name, key), texts in lists.items():
        required = [] if scenario.event_types[name].is_house_wide else ["{where}"]
        required += [] if key.endswith(".cancelled") else ["{when}"]
        for text in texts:
            check_placeholders(text, ["where", "when"], name, f"{source}: {key}")
            if missing := [placeholder for placeholder in required if placeholder not in text]:
                raise InputError(f"{source}: {key}: {missing[0]} is missing from {text!r}.")
            if match := literal_pattern.search(text):
                raise InputError(
                    f"{source}: {key}: {match[0]!r} names a second zone or day in {text!r}. "
                    "Use only {where} and {when}."
                )
