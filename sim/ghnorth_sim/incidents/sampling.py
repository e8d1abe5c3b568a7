"""Sampling of a scenario's faults and notes for one seed."""

from collections.abc import Iterator
from dataclasses import replace
from math import inf

import numpy as np

from ghnorth_sim.clock import DAY_MINUTES
from ghnorth_sim.incidents.effects import NOTE_KINDS, Event, create_built_in_event
from ghnorth_sim.incidents.job_notes import sample_job_notes
from ghnorth_sim.incidents.note_templates import NoteComposer
from ghnorth_sim.incidents.notes import WorldNote
from ghnorth_sim.incidents.settings import POSTPONEMENT_RANGE_DAYS, IncidentSettings, NoteSettings
from ghnorth_sim.incidents.types import INCIDENT_TYPES, Incident
from ghnorth_sim.incidents.work_rules import sample_work_rules
from ghnorth_sim.random_streams import create_rng, sample_choice, sample_integer, sample_rounded
from ghnorth_sim.settings import WorldSettings


def sample_faults(settings: WorldSettings, seed: int) -> Iterator[Incident]:
    for name, fault in sorted(settings.faults.items()):
        rng = create_rng(seed, f"faults.{name}")
        midnight = _sample_midnight(fault, rng)
        zone = sample_choice(rng, fault.zones or settings.zone_numbers)
        size = float(rng.uniform(*(fault.size or (0, 0))))
        minutes = 60 * float(rng.uniform(*fault.hours)) if fault.hours else inf
        minute = midnight + 60 * int(rng.integers(24))
        if rng.random() < fault.chance:
            yield INCIDENT_TYPES[fault.kind].from_parameters(zone, minute, minutes, size)


def sample_notes(settings: WorldSettings, seed: int) -> list[WorldNote]:
    """Return the notes for `seed`, sorted by `posted_minute`."""
    rules = sample_work_rules(settings, seed)
    notes = list(sample_job_notes(settings, seed, rules)) if rules.by_name else []
    used_zones: set[int] = set()
    used_wordings: set[str] = set()
    for name, note_settings in sorted(settings.notes.items()):
        rng = create_rng(seed, f"notes.{name}")
        for _ in range(0 if note_settings.has_work_rule else note_settings.count):
            if rng.random() < note_settings.chance:
                notes += _sample_note(note_settings, settings, rng, used_zones, used_wordings)
    if notes:  # shuffle, so that the order within a day does not reveal the notes' names
        order = create_rng(seed, "order of notes").permutation(len(notes))
        notes = sorted((notes[index] for index in order), key=lambda note: note.posted_minute)
    return notes


def get_announced_incidents(notes: list[WorldNote]) -> list[Event]:
    """Return the incidents that `notes` announce and do not cancel."""
    cancelled = [note.cancelled_incident for note in notes]
    return [
        note.announced_incident
        for note in notes
        if note.announced_incident and note.announced_incident not in cancelled
    ]


def _sample_note(
    note_settings: NoteSettings,
    settings: WorldSettings,
    rng: np.random.Generator,
    used_zones: set[int],
    used_wordings: set[str],
) -> Iterator[WorldNote]:
    """Yield a note, and the follow-up note if its fate is postponed or withdrawn."""
    note_kind, posted_minute = NOTE_KINDS[note_settings.kind], _sample_midnight(note_settings, rng)
    zones = note_settings.zones or settings.zone_numbers
    zone = sample_choice(rng, [zone for zone in zones if zone not in used_zones] or zones)
    if not note_kind.is_house_wide:
        used_zones.add(zone)
    size, cost = (
        sample_rounded(rng, note_settings.size, 1),
        sample_rounded(rng, note_settings.cost, 5),
    )
    minutes = 60 * sample_rounded(rng, note_settings.hours, 24) if note_settings.hours else 0
    minute = (
        posted_minute
        + DAY_MINUTES * sample_integer(rng, note_settings.lead_days)
        + 60 * note_settings.after_hours
    )
    event = create_built_in_event(note_settings.kind, zone, minute, minutes, size, cost)
    fate = sample_choice(rng, note_settings.fate)
    postponed_event = replace(
        event, minute=minute + DAY_MINUTES * sample_integer(rng, POSTPONEMENT_RANGE_DAYS)
    )
    expiry_minute = (postponed_event if fate == "postponed" else event).end_minute

    composer = NoteComposer(settings, rng, used_wordings, event, zone, size)
    text = composer.compose_note(
        note_settings.wording or settings.wordings[note_settings.kind].notes, posted_minute
    )
    if fate == "unauthorised":
        text = composer.compose_note(settings.wordings[fate].notes, posted_minute, note=text)
    announced = event if fate != "unauthorised" and note_kind.has_effect else None
    yield WorldNote(
        posted_minute, expiry_minute, text, note_settings.bulletin, announced_incident=announced
    )

    if fate in ("postponed", "withdrawn"):
        subject = composer.render_wording(
            settings.wordings[note_settings.kind].subjects, posted_minute
        )
        composer.event, posted_minute = postponed_event, posted_minute + DAY_MINUTES
        text = composer.compose_note(settings.wordings[fate].notes, posted_minute, subject=subject)
        replacement = postponed_event if fate == "postponed" else None
        yield WorldNote(
            posted_minute,
            expiry_minute,
            text,
            note_settings.bulletin,
            announced_incident=replacement,
            cancelled_incident=event,
        )


def _sample_midnight(settings: IncidentSettings, rng: np.random.Generator) -> float:
    return float((sample_integer(rng, settings.day) - 1) * DAY_MINUTES)
