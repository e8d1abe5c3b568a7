"""Sampling of the notes about work rules.

The day, zone, job and wording are sampled in the same way for every fate, so that only a note's
meaning and its sender's authority show whether it announces an event.
"""

from collections.abc import Iterator
from math import inf

import numpy as np

from ghnorth_sim.clock import DAY_MINUTES
from ghnorth_sim.incidents.event_types import JOB_KIND
from ghnorth_sim.incidents.note_templates import NoteComposer
from ghnorth_sim.incidents.notes import Reading, WorldNote
from ghnorth_sim.incidents.settings import JOB_POSTPONEMENT_DAYS, NoteSettings
from ghnorth_sim.incidents.work_rules import WorkRules
from ghnorth_sim.random_streams import create_rng, sample_choice, sample_integer
from ghnorth_sim.settings import WorldSettings


def sample_job_notes(settings: WorldSettings, seed: int, rules: WorkRules) -> Iterator[WorldNote]:
    rng = create_rng(seed, "job notes")
    tables = [
        table
        for _, table in sorted(settings.notes.items())
        for _ in range(table.count)
        if table.has_work_rule and rng.random() < table.chance
    ]
    sampler = _JobNoteSampler(settings, rules, rng)
    for index in rng.permutation(len(tables)):
        yield from sampler.sample_notes(tables[index])


class _JobNoteSampler:
    def __init__(self, settings: WorldSettings, rules: WorkRules, rng: np.random.Generator) -> None:
        self._settings, self._rules, self._rng = settings, rules, rng
        self._used_wordings: set[str] = set()
        self._days_by_zone: dict[int, list[int]] = {zone: [] for zone in settings.zone_numbers}
        self._jobs_by_zone: dict[int, set[str]] = {zone: set() for zone in settings.zone_numbers}

    def sample_notes(self, table: NoteSettings) -> Iterator[WorldNote]:
        """Yield a note, and the follow-up note if its fate is postponed or withdrawn."""
        rng, authorised = self._rng, self._rules.authorised_senders
        posted_day = sample_integer(rng, table.day) - 1
        day = posted_day + sample_integer(rng, table.lead_days)
        zone = self._sample_zone(table, day)
        name = self._sample_job(zone) if table.kind == JOB_KIND else table.kind
        rule, texts = self._rules.by_name[name], self._settings.event_types[name]
        fate = sample_choice(rng, table.fate)
        others = [sender for sender in self._settings.jobs.senders if sender not in authorised]
        sender = sample_choice(rng, others if fate == "unauthorised" else authorised)

        event = rule.create_event(zone, day)
        moved = (
            rule.create_event(zone, day + JOB_POSTPONEMENT_DAYS) if fate == "postponed" else None
        )
        end_minute, minute = (moved or event).end_minute, float(posted_day * DAY_MINUTES)
        composer = NoteComposer(self._settings, rng, self._used_wordings, event, zone, 0)
        wordings = texts.lookalikes if fate == "lookalike" else table.wording or texts.notes
        yield WorldNote(
            minute,
            end_minute,
            composer.compose_note(wordings, minute),
            table.bulletin,
            sender,
            announced_incident=None if fate in ("lookalike", "unauthorised") else event,
            reading=Reading(None if fate == "lookalike" else name),
        )
        if fate in ("postponed", "withdrawn"):
            composer.event, minute = moved or event, minute + DAY_MINUTES
            yield WorldNote(
                minute,
                end_minute,
                composer.compose_note(texts.moved if moved else texts.cancelled, minute),
                table.bulletin,
                sample_choice(rng, authorised),
                announced_incident=moved,
                cancelled_incident=event,
                reading=Reading(name, "moved" if moved else "cancelled"),
            )

    def _sample_zone(self, table: NoteSettings, day: int) -> int:
        """Select a zone whose other notes name days that are farthest from `day`."""
        gaps = {
            zone: min((abs(day - other) for other in self._days_by_zone[zone]), default=inf)
            for zone in table.zones or self._settings.zone_numbers
        }
        max_gap = max(gaps.values())
        zone = sample_choice(self._rng, [zone for zone, gap in gaps.items() if gap == max_gap])
        self._days_by_zone[zone].append(day)
        return zone

    def _sample_job(self, zone: int) -> str:
        """Select either job of a pair that is new to `zone`, so that a follow-up is unambiguous."""
        pairs, used_jobs = self._rules.pairs, self._jobs_by_zone[zone]
        pair = sample_choice(self._rng, [p for p in pairs if used_jobs.isdisjoint(p)] or pairs)
        used_jobs.update(pair)
        return sample_choice(self._rng, pair)
