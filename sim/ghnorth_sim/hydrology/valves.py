"""The valves, and the pump that supplies a limited number of them concurrently."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

from ghnorth_sim.clock import Clock
from ghnorth_sim.hydrology.soil import Soil
from ghnorth_sim.incidents.types import Incident

ValveState = Literal["closed", "waiting", "open"]


@dataclass(slots=True, eq=False)
class _WateringRequest:
    zone: int
    minutes: float
    start_minute: float = 0.0
    end_minute: float = 0.0


class Valves:
    def __init__(
        self,
        clock: Clock,
        soil: Soil,
        flows_mm_min: list[float],
        max_open: int,
        active_incidents: list[Incident],
        on_watered: Callable[[int], None],
    ) -> None:
        """`on_watered(zone)` is called when a valve closes after delivering water."""
        self._clock = clock
        self._soil = soil
        self._flows_mm_min = flows_mm_min
        self._max_open = max_open
        self._active_incidents, self._on_watered = active_incidents, on_watered
        self._open: dict[int, _WateringRequest] = {}
        self._queue: list[_WateringRequest] = []
        self._completed_minutes = [0.0] * len(flows_mm_min)

    def get_state(self, zone: int) -> ValveState:
        if zone in self._open:
            return "open"
        for watering in self._queue:
            if watering.zone == zone:
                return "waiting"
        return "closed"

    def get_open_minutes(self, zone: int) -> float:
        """Return the cumulative open time of the zone's valve."""
        watering = self._open.get(zone)
        elapsed_minutes = self._clock.minute - watering.start_minute if watering else 0.0
        return self._completed_minutes[zone - 1] + elapsed_minutes

    @property
    def has_pressure(self) -> bool:
        return not any(incident.stops_water for incident in self._active_incidents)

    def request_watering(self, zone: int, minutes: float) -> bool:
        """Open the valve for `minutes` and return True, or queue the request and return False."""
        watering = _WateringRequest(zone, minutes)
        if len(self._open) < self._max_open and zone not in self._open:
            self._start_watering(watering)
            return True
        self._queue.append(watering)
        return False

    def close_valve(self, zone: int) -> float:
        """Stop or cancel the zone's waterings, and return their remaining minutes."""
        remaining_minutes = sum(
            watering.minutes for watering in self._queue if watering.zone == zone
        )
        self._queue = [watering for watering in self._queue if watering.zone != zone]
        if watering := self._open.get(zone):
            remaining_minutes += watering.end_minute - self._clock.minute
            self._finish_watering(watering)
        return remaining_minutes

    def update_flow(self, zone: int) -> None:
        """Recompute the zone's inflow from its valve state and the active incidents."""
        flow = self._flows_mm_min[zone - 1] if zone in self._open else 0.0
        extra_flow, delivered_fraction = 0.0, 1.0
        for incident in self._active_incidents:
            if incident.stops_water:
                flow = extra_flow = 0.0
                break
            if incident.zone == zone:
                flow *= incident.get_flow_fraction(self._clock.minute)
                extra_flow += incident.get_extra_flow_mm_min()
                delivered_fraction *= incident.get_delivered_fraction()
        self._soil.inflow_mm_min[zone - 1] = flow + extra_flow
        self._soil.delivered_fraction[zone - 1] = delivered_fraction

    def _start_watering(self, watering: _WateringRequest) -> None:
        self._open[watering.zone] = watering
        watering.start_minute = now = self._clock.minute
        watering.end_minute = now + watering.minutes
        self._clock.schedule_at(watering.end_minute, partial(self._finish_watering, watering))
        self.update_flow(watering.zone)

    def _finish_watering(self, watering: _WateringRequest) -> None:
        zone, now = watering.zone, self._clock.minute
        if self._open.get(zone) is not watering:
            return  # already closed by `close_valve`
        self._completed_minutes[zone - 1] += now - watering.start_minute
        del self._open[zone]
        if (
            self._active_incidents
            and now > watering.start_minute
            and self._soil.inflow_mm_min[zone - 1]
        ):
            self._on_watered(zone)
        self.update_flow(zone)
        for queued in self._queue:  # the pump has capacity for one more valve
            if queued.zone not in self._open:
                self._queue.remove(queued)
                self._start_watering(queued)
                break
