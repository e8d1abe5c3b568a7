"""The queue of held calls, which a person or the simulated grower approves, edits or rejects."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from ghnorth.environment.site import Site
from ghnorth.environment.tools.actions import Actions
from ghnorth.environment.tools.policy import WateringPolicy
from ghnorth.environment.tools.tool import Refusal, Tool
from ghnorth.trace import CallReleased, Event, Review
from ghnorth_sim.clock import Clock


@dataclass(slots=True)
class HeldCall:
    number: int
    zone: int
    minutes: float
    review: Review | None = None  # a person's decision; if None, the simulated grower decides


class ReviewQueue:
    def __init__(
        self,
        clock: Clock,
        delay_minutes: float,
        site: Site,
        policy: WateringPolicy,
        actions: Actions,
        record_event: Callable[[Event], None],
    ) -> None:
        self._clock, self._delay_minutes, self._site = clock, delay_minutes, site
        self._policy, self._actions, self._record_event = policy, actions, record_event
        self._call_count = 0
        self.held_calls: dict[int, HeldCall] = {}
        self.outcomes: list[str] = []  # for the next round's task

    def hold_call(self, zone: int, minutes: float) -> str:
        self._call_count += 1
        call = self.held_calls[self._call_count] = HeldCall(self._call_count, zone, minutes)
        self._policy.held_zones.append(zone)
        self._clock.schedule_at(
            self._clock.minute + self._delay_minutes, partial(self._release_call, call)
        )
        return f"zone {zone} waits for review; the next round will tell the outcome"

    def submit_review(self, review: Review) -> None:
        call = self.held_calls.get(review.held)
        if call is None or call.review:
            raise Refusal(f"Held call {review.held} is not waiting for a decision.")
        if review.decision == "edit":
            Tool(Actions.irrigate).validate_arguments(
                {"zone": call.zone, "minutes": review.minutes}
            )
        call.review = review
        self._record_event(review)

    def check_limits(self, call_number: int, minutes: float) -> None:
        """Raise Refusal if `minutes` for the held call, plus approved calls, exceeds a limit."""
        approved = {
            call.zone: _get_approved_minutes(call, call.review)
            for call in self.held_calls.values()
            if call.review
        }
        self._policy.copy_with_waterings(approved).check_limits(
            self.held_calls[call_number].zone, minutes
        )

    def _release_call(self, call: HeldCall) -> None:
        del self.held_calls[call.number]
        self._policy.held_zones.remove(call.zone)
        review = call.review or self._simulate_grower_review(call)
        minutes = _get_approved_minutes(call, review)
        outcome = "rejected"
        if minutes:
            outcome = "approved" if review.decision == "approve" else f"changed to {minutes:g} min"
            try:
                self._policy.check_limits(call.zone, minutes)
                self._actions.irrigate(call.zone, minutes)
            except Refusal as refusal:
                minutes, outcome = 0.0, f"{outcome}, then refused: {str(refusal).rstrip('.')}"
        text = f"Zone {call.zone} for {call.minutes:.3g} min was {outcome}."
        self.outcomes.append(text)
        self._record_event(
            CallReleased(
                call.number,
                self._clock.minute,
                call.zone,
                call.minutes,
                "person" if call.review else "grower",
                review.decision,
                minutes,
                text,
            )
        )

    def _simulate_grower_review(self, call: HeldCall) -> Review:
        """Read the zone's sensor, and allow only the minutes that keep it below `high_pct`."""
        reading = self._actions.read_moisture(call.zone)[call.zone]
        if reading is None:
            return Review(call.number, "approve")
        zone = self._site.zones[call.zone]
        max_minutes = (zone.high_pct - reading) * zone.mm_per_point / zone.flow_mm_min
        if call.minutes <= max_minutes:
            return Review(call.number, "approve")
        if max_minutes >= 1:
            return Review(call.number, "edit", float(int(max_minutes)))
        return Review(call.number, "reject")


def _get_approved_minutes(call: HeldCall, review: Review) -> float:
    return {"approve": call.minutes, "edit": review.minutes}.get(review.decision) or 0.0
