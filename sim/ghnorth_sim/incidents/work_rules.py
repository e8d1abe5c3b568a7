"""The work rules of one seed: the event types that its site sheet lists, with their numbers."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from math import inf
from typing import Any

import numpy as np

from ghnorth_sim.clock import DAY_MINUTES
from ghnorth_sim.incidents.effects import MOISTURE_NEEDS, WATER_NEEDS, Event
from ghnorth_sim.incidents.event_types import (
    EVENT_KEYS,
    GROWER,
    JOB_KIND,
    WATER_PERIOD_HOURS,
    EventType,
)
from ghnorth_sim.random_streams import create_rng, sample_integer, sample_rounded
from ghnorth_sim.settings import WorldSettings


@dataclass(frozen=True, slots=True)
class WorkRule:
    """One job of the site sheet. `event` has its effects, and its time of day as `minute`."""

    name: str
    description: str
    event: Event
    is_house_wide: bool = False

    def create_event(self, zone: int | None, day_index: int) -> Event:
        """Return the event of this job in `zone`. `day_index` is 0 on the run's first day."""
        return replace(
            self.event,
            kind=self.name,
            zone=None if self.is_house_wide else zone,
            minute=day_index * DAY_MINUTES + self.event.minute,
        )


@dataclass(frozen=True, slots=True)
class WorkRules:
    by_name: dict[str, WorkRule] = field(default_factory=dict)  # in alphabetical order
    pairs: tuple[tuple[str, str], ...] = ()  # the names of opposed jobs
    authorised_senders: tuple[str, ...] = ()


def sample_work_rules(settings: WorldSettings, seed: int) -> WorkRules:
    kinds = {note.kind for note in settings.notes.values() if note.has_work_rule}
    if not kinds:
        return WorkRules()
    rules = [
        _sample_rule(name, settings.event_types[name], create_rng(seed, f"event_types.{name}"))
        for name in kinds - {JOB_KIND}
    ]
    rng, senders = create_rng(seed, "work rules"), settings.jobs.senders
    indices = sorted(rng.permutation(len(senders))[: len(senders) // 2])
    pairs = list(_sample_pairs(settings, rng)) if JOB_KIND in kinds else []
    rules += [rule for pair in pairs for rule in pair]
    return WorkRules(
        {rule.name: rule for rule in sorted(rules, key=lambda rule: rule.name)},
        tuple((first.name, second.name) for first, second in pairs),
        (GROWER, *(senders[index] for index in indices)),
    )


def _sample_rule(name: str, event_type: EventType, rng: np.random.Generator) -> WorkRule:
    effects: dict[str, Any] = {
        key: value if value is True else round(float(rng.uniform(*value)), 2)
        for key in EVENT_KEYS
        if (value := getattr(event_type, key))
    }
    minute = 60 * sample_rounded(rng, event_type.hour_range, 1)
    is_instant = effects.keys() <= {
        "max_moisture_pct",
        "min_moisture_pct",
        "cost",
        "full_loss_miss",
    }
    default_minutes = 0.0 if is_instant else inf
    minutes = 60 * sample_rounded(rng, event_type.hours, 1) if event_type.hours else default_minutes
    event = Event(None, minute, minutes, **effects)
    return WorkRule(name, event_type.description, event, event_type.is_house_wide)


def _sample_pairs(
    settings: WorldSettings, rng: np.random.Generator
) -> Iterator[tuple[WorkRule, WorkRule]]:
    """Yield opposed jobs whose two losses sum to `cost`, whatever the moisture or the water.

    A controller that cannot tell them apart therefore has the same expected loss for any action.
    """
    jobs, event_types = settings.jobs, settings.event_types
    order = rng.permutation(sorted(event_types)).tolist()
    names_by_need = {
        need: [name for name in order if event_types[name].needs == need]
        for need in (*MOISTURE_NEEDS, *WATER_NEEDS)
    }
    first_index = sample_integer(rng, (0, 1))
    for index in range(first_index, first_index + jobs.pairs):
        minute, cost = 60 * sample_rounded(rng, jobs.at_hour, 1), sample_rounded(rng, jobs.cost, 1)
        if index % 2:
            dry_pct, wet_pct = (sample_rounded(rng, pct, 1) for pct in (jobs.dry_pct, jobs.wet_pct))
            shared = Event(None, minute, 0.0, cost=cost, full_loss_miss=wet_pct - dry_pct)
            events = (
                replace(shared, max_moisture_pct=dry_pct),
                replace(shared, min_moisture_pct=wet_pct),
            )
        else:
            water_mm = sample_rounded(rng, jobs.water_mm, 1)
            minutes = 60.0 * WATER_PERIOD_HOURS
            shared = Event(None, minute, minutes, cost=cost, full_loss_miss=water_mm)
            events = replace(shared, no_water=True), replace(shared, min_water_mm=water_mm)
        needs = MOISTURE_NEEDS if index % 2 else WATER_NEEDS
        first_name, opposed_names = names_by_need[needs[0]].pop(), names_by_need[needs[1]]
        subject = event_types[first_name].subject
        opposed_names.sort(key=lambda name: event_types[name].subject == subject)
        names = first_name, opposed_names.pop()
        first, second = (
            WorkRule(name, event_types[name].description, event)
            for name, event in zip(names, events, strict=True)
        )
        yield first, second
