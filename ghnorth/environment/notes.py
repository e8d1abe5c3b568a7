"""A note as a controller receives it, the parsing of its zone and day, and its public types."""

import re
from dataclasses import dataclass
from datetime import date, timedelta

from ghnorth.environment.site import Site
from ghnorth_sim.incidents.effects import Event as Event
from ghnorth_sim.incidents.note_templates import ZONE_PATTERN, parse_days_ahead
from ghnorth_sim.incidents.notes import Reading as Reading
from ghnorth_sim.incidents.work_rules import WorkRule as WorkRule


@dataclass(frozen=True, slots=True)
class Note:
    number: int  # 1-based, in the order of posting
    written_on: date
    sender: str  # empty if the note is unsigned
    text: str  # without the sender

    def find_zone(self, site: Site) -> int | None:
        """Return the zone that `text` names by its number or location, or None."""
        if match := re.search(ZONE_PATTERN, self.text):
            return int(match[1]) if int(match[1]) in site.zones else None
        text = self.text.casefold()
        return next((n for n, name in site.zone_locations.items() if name.casefold() in text), None)

    def find_date(self) -> date | None:
        """Return the first day that `text` names, such as "tomorrow" or "on Friday", or None."""
        days = parse_days_ahead(self.text, self.written_on.weekday())
        return None if days is None else self.written_on + timedelta(days)
