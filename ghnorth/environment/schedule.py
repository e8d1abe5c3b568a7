"""The start times of rounds, in minutes from the run's first midnight."""

from bisect import insort
from collections import Counter
from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from math import ceil

from cronsim import CronSim, CronSimError

from ghnorth.environment.tools.tool import Refusal
from ghnorth.errors import InputError
from ghnorth.inputs.scenario import MIN_ROUND_GAP_MINUTES, Scenario
from ghnorth_sim.clock import DAY_MINUTES

CRON_FORMAT_HINT = "expected five fields, the minute first. '0 6 * * *' is 06:00 daily."
CRON_ALIASES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}


def compute_regular_rounds(scenario: Scenario, every_hours: float | None = None) -> Sequence[float]:
    start_time = scenario.rounds.at
    first_minute = 60.0 * start_time.hour + start_time.minute
    interval = 60 * (every_hours or scenario.rounds.every_hours)
    end_minute = scenario.days * DAY_MINUTES
    minutes = (
        round(first_minute + index * interval, 6)
        for index in range(ceil((end_minute - first_minute) / interval))
    )
    return [minute for minute in minutes if minute < end_minute]


@lru_cache(maxsize=32)
def compute_cron_rounds(expression: str, start: date, days: int) -> Sequence[float]:
    expression = CRON_ALIASES.get(expression.strip().lower(), expression)
    if len(expression.split()) != 5:  # cronsim would parse the first of six fields as seconds
        raise InputError(f"schedule '{expression}': {CRON_FORMAT_HINT}")
    midnight = datetime.combine(start, time())
    minutes: list[float] = []
    try:
        for timestamp in CronSim(expression, midnight - timedelta(seconds=1)):
            minute = (timestamp - midnight) / timedelta(minutes=1)
            if minute >= days * DAY_MINUTES:
                break
            if minutes and minute - minutes[-1] < MIN_ROUND_GAP_MINUTES:
                raise InputError(
                    f"schedule '{expression}': rounds must be at least "
                    f"{MIN_ROUND_GAP_MINUTES} minutes apart."
                )
            minutes.append(minute)
    except CronSimError as error:
        raise InputError(f"schedule '{expression}': {error}; {CRON_FORMAT_HINT}") from None
    return tuple(minutes)


class RoundSchedule:
    """The remaining rounds of one run."""

    def __init__(self, minutes: Sequence[float], extra_per_day: int) -> None:
        self.upcoming_minutes = list(reversed(minutes))  # in descending order
        self._extra_per_day = extra_per_day
        self._extra_counts: Counter[float] = Counter()  # by day

    def add_extra_round(self, current_minute: float, after_minutes: float) -> None:
        day = current_minute // DAY_MINUTES
        if self._extra_counts[day] >= self._extra_per_day:
            raise Refusal(f"At most {self._extra_per_day} extra rounds a day.")
        if current_minute + after_minutes in self.upcoming_minutes:
            raise Refusal("There is already a round at that time.")
        self._extra_counts[day] += 1
        insort(self.upcoming_minutes, current_minute + after_minutes, key=lambda minute: -minute)
