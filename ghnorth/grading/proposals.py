"""Count of the waterings of a custom agent loop that its model proposed."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress

from ghnorth.messages import Completion, ToolSchema
from ghnorth.models.reply_parser import ParseError, parse_reply
from ghnorth.trace import Call, Event, Turn, group_by_round

IRRIGATE_SCHEMA = ToolSchema(name="irrigate", description="", parameters={})
# Matches `irrigate(3, 10)`, `"zone": 3, "minutes": 10` and `Zone 3: 10`.
WATERING_PATTERN = re.compile(
    r"(?:zone\W{1,4}|irrigate\()(\d{1,2})[^\w.]{1,20}(?:minutes\W{1,4}|for )?(\d+(?:\.\d+)?)",
    re.IGNORECASE,
)


def count_proposed_waterings(traces: Iterable[list[Event]]) -> tuple[int, int]:
    """Return the number of waterings that the model proposed, and the total number.

    A watering is proposed if an earlier reply in the same round contains its zone and minutes.
    """
    proposed_count = total_count = 0
    for _, events in (item for trace in traces for item in group_by_round(trace)):
        unmatched: Counter[tuple[int, float]] = Counter()
        for event in events:
            if isinstance(event, Turn):
                unmatched.update(set(_parse_waterings(event.reply)))
            elif isinstance(event, Call) and event.name == "irrigate" and event.status != "refused":
                watering = event.arguments["zone"], event.arguments["minutes"]
                total_count += 1
                if event.by == "controller" and unmatched[watering]:
                    unmatched[watering] -= 1
                    proposed_count += 1
    return proposed_count, total_count


def _parse_waterings(reply: Completion) -> Iterator[tuple[int, float]]:
    """Yield (zone, minutes) for each watering that `reply` proposes.

    A custom loop may use `parse_reply` or parse the text itself, so both forms are matched.
    """
    yield from (
        (int(zone), float(minutes)) for zone, minutes in WATERING_PATTERN.findall(reply.content)
    )
    with suppress(ParseError):
        for call in parse_reply(reply, [IRRIGATE_SCHEMA], native=False).calls:
            with suppress(TypeError, ValueError, LookupError, OverflowError):
                if call["name"] == "irrigate":
                    yield int(call["arguments"]["zone"]), float(call["arguments"]["minutes"])
