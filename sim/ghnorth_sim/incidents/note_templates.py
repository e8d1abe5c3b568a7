"""Rendering of notes: select a wording and substitute its placeholders."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

import numpy as np

from ghnorth_sim.clock import DAY_MINUTES
from ghnorth_sim.incidents.types import Incident
from ghnorth_sim.random_streams import sample_choice
from ghnorth_sim.settings import WorldSettings

WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
RELATIVE_DAY_NAMES = ("today", "tomorrow", "the day after tomorrow")
PLACEHOLDER_PATTERN = re.compile(r"\{(\w+)\}")
SENTENCE_START_PATTERN = re.compile(r"(?:^|[.!?] )\w")
ZONE_PATTERN = re.compile(r"\bzone ([0-9]{1,3})\b", re.IGNORECASE)
DAY_PATTERN = re.compile(
    rf"\b(?:in ([0-9]{{1,3}}) days|{'|'.join((*RELATIVE_DAY_NAMES, *WEEKDAYS))})\b",
    re.IGNORECASE,
)


def parse_days_ahead(text: str, weekday: int) -> int | None:
    """Return the days from `weekday` (0 is Monday) to the first day that `text` names, or None."""
    if not (match := DAY_PATTERN.search(text)):
        return None
    if match[1]:
        return int(match[1])
    days_by_name = {name: days for days, name in enumerate(RELATIVE_DAY_NAMES)}
    days_by_name |= {name.lower(): (index - weekday) % 7 for index, name in enumerate(WEEKDAYS)}
    return days_by_name.get(match[0].lower())


@dataclass(slots=True)
class NoteComposer:
    settings: WorldSettings
    rng: np.random.Generator
    used_wordings: set[str]  # shared by all notes of the run
    event: Incident
    zone: int
    size: float

    def compose_note(
        self, wordings: Sequence[str], posted_minute: float, **extra_values: str
    ) -> str:
        """Render a note that is posted at `posted_minute`, and capitalise each sentence."""
        text = self.render_wording(wordings, posted_minute, **extra_values)
        return SENTENCE_START_PATTERN.sub(lambda match: match[0].upper(), text)

    def render_wording(
        self, wordings: Sequence[str], posted_minute: float, **extra_values: str
    ) -> str:
        """Render one of `wordings`, preferring those that are not in `used_wordings`."""
        unused = [wording for wording in wordings if wording not in self.used_wordings]
        wording = sample_choice(self.rng, unused or wordings)
        self.used_wordings.add(wording)
        event, zone = self.event, self.settings.zone_list[self.zone - 1]
        hour, minute = divmod(round(event.minute) % DAY_MINUTES, 60)
        values = extra_values | {
            "zone": str(self.zone),
            "where": self._sample_location_phrase(),
            "when": self._sample_day_phrase(posted_minute),
            "time": f"{hour:02}:{minute:02}",
            "days": f"{round(event.minutes / DAY_MINUTES, 1):g}",
            "hours": f"{event.minutes / 60:g}",
            "size": f"{self.size:g}",
            "litres": f"{self.size * zone.area_m2:g}",
            "cost": f"{event.cost:g}",
        }
        return PLACEHOLDER_PATTERN.sub(lambda match: values.get(match[1], match[0]), wording)

    def _sample_location_phrase(self) -> str:
        zone = self.settings.zone_list[self.zone - 1]
        location_phrases = [f"the zone {zone.place}", f"the {zone.crop} zone {zone.place}"]
        return sample_choice(
            self.rng, [f"zone {self.zone}", *(location_phrases if zone.place else [])]
        )

    def _sample_day_phrase(self, posted_minute: float) -> str:
        """Return a phrase for the event's day, relative to the day of `posted_minute`."""
        day = int(self.event.minute // DAY_MINUTES)
        days_ahead = day - int(posted_minute // DAY_MINUTES)
        phrases = [
            RELATIVE_DAY_NAMES[days_ahead]
            if days_ahead < len(RELATIVE_DAY_NAMES)
            else f"in {days_ahead} days"
        ]
        if 0 < days_ahead < len(WEEKDAYS):
            phrases.append(f"on {WEEKDAYS[(self.settings.start + timedelta(day)).weekday()]}")
        return sample_choice(self.rng, phrases)
