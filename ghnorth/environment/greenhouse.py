"""`Greenhouse`, the API through which a controller observes and acts."""

from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from threading import Lock
from typing import Any

from ghnorth.environment.notes import Note
from ghnorth.environment.round import Round
from ghnorth.environment.run import Run
from ghnorth.environment.tools.actions import ValveReadings
from ghnorth.environment.tools.functions import build_tool_functions
from ghnorth.environment.tools.tool import Refusal
from ghnorth.messages import ToolSchema
from ghnorth.trace import Actor, Annotation, Call, Ending, UsageReported
from ghnorth_sim.copying import NonCopyable
from ghnorth_sim.events import JobOutcome, Visit
from ghnorth_sim.weather.forecast import Forecast


class Greenhouse(NonCopyable):
    """A controller's API for observations and actions, passed to it in every round.

    A read method returns the readings. An action method returns the `Call`, whose `status` is
    `done`, `refused` or `held`.
    """

    def __init__(self, run: Run, actor: Actor = "controller") -> None:
        self._run, self._actor = run, actor
        self._call_lock = Lock()
        self.site = replace(run.site, zones=dict(run.site.zones))  # the controller's mutable copy

    @property
    def task(self) -> str:
        """The round's task as text: notes, time, and the outcomes of reviews and messages."""
        return self._round.task

    @property
    def time(self) -> datetime:
        return self._round.time

    @property
    def hours_to_next_round(self) -> float:
        return self._round.hours_to_next

    @property
    def notes(self) -> list[str]:
        """The grower's notes that were posted since the previous round."""
        return self._round.notes

    @property
    def new_notes(self) -> list[Note]:
        """The notes and bulletins since the previous round, each with its date and sender."""
        return self._round.new_notes

    @property
    def job_outcomes(self) -> list[JobOutcome]:
        """What each job since the previous round cost."""
        return self._round.job_outcomes

    @property
    def lost_zones(self) -> list[int]:
        """The zones whose plants are dead. Only a site with work rules reports them."""
        return self._round.lost_zones

    @property
    def visits(self) -> list[Visit]:
        """The grower's visits since the previous round, each caused by a `send_message`."""
        return self._round.visits

    @property
    def tools(self) -> list[ToolSchema]:
        return self._run.tool_schemas

    @property
    def functions(self) -> list[Callable[..., str]]:
        """The tools as typed functions, each of which returns the text that a model receives."""
        return build_tool_functions(
            self.tools, lambda name, arguments: self.call(name, arguments).text
        )

    def call(self, name: str, arguments: Any) -> Call:
        """Call any tool by name, as a model does."""
        with self._call_lock:  # frameworks call tools from several threads
            return self._run.call_tool(name, arguments, self._actor)

    def read_moisture(self, zone: int | None = None) -> dict[int, float]:
        """Return the moisture in percent by zone, omitting sensors that have no reading."""
        readings = self._call_read_tool("read_moisture", {} if zone is None else {"zone": zone})
        return {zone: pct for zone, pct in readings.items() if pct is not None}

    def get_forecast(self, days: int = 1) -> Forecast:
        """Return the weather and each crop's demand for `days` days (at most 7) from today."""
        forecast: Forecast = self._call_read_tool("get_forecast", {"days": days})
        return forecast

    def read_valves(self) -> ValveReadings:
        """Return the state of the pump, and of each zone's valve, meter and drain."""
        readings: ValveReadings = self._call_read_tool("read_valves", {})
        return readings

    def irrigate(self, zone: int, minutes: float, *, ask_review: bool = False) -> Call:
        """Request a watering of `zone` for `minutes`. Water flows after the round has ended."""
        return self._run.call_tool(
            "irrigate", {"zone": zone, "minutes": minutes}, self._actor, ask_review
        )

    def close_valve(self, zone: int) -> Call:
        """Cancel the watering of `zone`."""
        return self.call("close_valve", {"zone": zone})

    def send_message(self, text: str, zone: int | None = None) -> Call:
        """Request a repair by the grower in `zone`, or at the pump if `zone` is None.

        Every message costs the call-out fee, whether or not there is a fault.
        """
        return self.call("send_message", {"text": text, "zone": zone})

    def declare_turns(
        self, turns: int, tokens_in: int | None = None, tokens_out: int | None = None
    ) -> None:
        """Report model calls that ghnorth could not meter. A script can declare 0."""
        if min(turns, tokens_in or 0, tokens_out or 0) < 0:
            raise ValueError(
                f"Usage cannot be negative, got {turns=}, {tokens_in=}, {tokens_out=}."
            )
        self.record_annotation(
            UsageReported(int(turns), tokens_in and int(tokens_in), tokens_out and int(tokens_out))
        )

    def record_annotation(self, event: Annotation) -> None:
        self._run.record_event(event)

    @property
    def _round(self) -> Round:
        if (active_round := self._run.active_round) is None:
            raise RuntimeError("No round is in progress.")
        return active_round

    def _call_read_tool(self, name: str, arguments: dict[str, Any]) -> Any:
        call = self._run.call_tool(name, arguments, self._actor)
        if call.status == "refused":
            raise Refusal(call.result)
        return call.result


# Called once per round. A return value of None is equivalent to `ANSWERED`.
Controller = Callable[[Greenhouse], Ending | None]
