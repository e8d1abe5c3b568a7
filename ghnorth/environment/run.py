"""A run: one controller in one scenario with one seed."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from functools import partial
from math import inf
from typing import Any, Literal

from ghnorth.environment.notes import Note
from ghnorth.environment.plain_formatter import PlainFormatter
from ghnorth.environment.raw_formatter import RawFormatter
from ghnorth.environment.reviews import HeldCall, ReviewQueue
from ghnorth.environment.round import Round
from ghnorth.environment.schedule import RoundSchedule, compute_regular_rounds
from ghnorth.environment.site import Site
from ghnorth.environment.tools.actions import STANDARD_TOOLS, Actions, build_tools
from ghnorth.environment.tools.executor import ToolExecutor
from ghnorth.environment.tools.guidance import build_guidance
from ghnorth.environment.tools.policy import WateringPolicy
from ghnorth.errors import InputError
from ghnorth.inputs.scenario import Scenario
from ghnorth.inputs.validation import validate_model
from ghnorth.messages import ToolSchema
from ghnorth.trace import (
    ANSWERED,
    Actor,
    Call,
    ChatEvent,
    Ending,
    Event,
    FaultInjected,
    InjectedEvent,
    NoteInjected,
    Review,
    RoundEnded,
    RoundStarted,
    TaskRequested,
)
from ghnorth_sim.clock import DAY_MINUTES
from ghnorth_sim.copying import NonCopyable
from ghnorth_sim.hydrology.soil import Ledger
from ghnorth_sim.incidents.notes import WorldNote
from ghnorth_sim.incidents.settings import FaultSettings
from ghnorth_sim.incidents.types import INCIDENT_TYPES, Incident
from ghnorth_sim.weather.types import Weather
from ghnorth_sim.world import World

Interface = Literal["plain", "raw"]
MAX_CALLS_PER_ROUND = 2000


class ToolCallLimitError(RuntimeError):
    """A controller exceeded `MAX_CALLS_PER_ROUND`, typically by polling for a change."""


@dataclass(frozen=True, slots=True)
class RunResult:
    scenario: Scenario
    trace: list[Event]
    ledger: Ledger
    world: World

    @property
    def weather(self) -> Weather:
        return self.world.weather


class Run(NonCopyable):
    """The world, tool executor and trace of one run.

    It never calls a controller. An `Episode` calls `start_next_round` and `end_round`, and only
    `start_next_round` advances the clock.

    Set `outline` for a built-in script whose trace is not stored. The trace then contains only the
    events that the metrics count, and no task is formatted.
    """

    def __init__(
        self,
        scenario: Scenario,
        seed: int,
        weather: Weather | None = None,
        round_minutes: Sequence[float] | None = None,
        tools: Iterable[str] = STANDARD_TOOLS,
        on_event: Callable[[Event], None] | None = None,
        interface: Interface = "raw",
        outline: bool = False,
    ) -> None:
        self.scenario = scenario
        self.world = world = World(scenario, seed, weather)
        self.site = Site.from_scenario(scenario, world.work_rules)
        self.round_minutes = (
            compute_regular_rounds(scenario) if round_minutes is None else round_minutes
        )
        self.trace: list[Event] = []
        self.round: Round | None = None  # the round in progress
        self._latest_round: Round | None = None
        self._is_chat_active = False
        self._on_event = on_event
        self._outline = outline and not scenario.may_have_bulletins  # their metrics need the calls
        self.record_event: Callable[[Event], None] = (
            self._record_and_notify if on_event else self.trace.append
        )
        self._schedule = RoundSchedule(self.round_minutes, scenario.limits.extra_rounds_per_day)
        policy = WateringPolicy(scenario, world)
        guidance = build_guidance(scenario)
        actions = Actions(world, policy, self._schedule, guidance)
        self.formatter = (PlainFormatter if interface == "plain" else RawFormatter)(
            self.site, actions
        )
        self._reviews = ReviewQueue(
            world.clock,
            scenario.review.delay_minutes,
            self.site,
            policy,
            actions,
            self.record_event,
        )
        all_tools = build_tools(scenario.zone_numbers, tuple(guidance))
        self._executor = ToolExecutor(
            all_tools,
            tools,
            policy,
            actions,
            self._reviews,
            self.formatter,
            self.record_event,
            self._outline,
        )
        self._midnight = datetime.combine(scenario.start, time())
        self._round_count = self._call_count = self._delivered_note_count = 0
        # The last round reports the preceding interval, so a controller cannot detect the end.
        last_two = self.round_minutes[-2:]
        self._last_gap_h = (
            (last_two[1] - last_two[0]) / 60 if last_two[1:] else scenario.rounds.every_hours
        )

    @property
    def tool_schemas(self) -> list[ToolSchema]:
        return [self.formatter.format_schema(tool.schema) for tool in self._executor.tools.values()]

    @property
    def held_calls(self) -> list[HeldCall]:
        """The held calls that have no review yet."""
        return [call for call in self._reviews.held_calls.values() if call.review is None]

    @property
    def active_round(self) -> Round | None:
        """The round in which tools can be called.

        This is the round in progress or, during a chat request from the live page, the latest one.
        """
        return self._latest_round if self._is_chat_active else self.round

    def start_next_round(self) -> Round | None:
        """Advance the clock to the next round and return it, or None at the end of the run."""
        if self.round:
            raise RuntimeError("A round is in progress: call end_round before start_next_round.")
        world, upcoming = self.world, self._schedule.upcoming_minutes
        minute = min(upcoming.pop(), world.end_minute) if upcoming else world.end_minute
        world.clock.run_until(minute)
        for event in world.drain_events():
            self.record_event(event)
        if minute == world.end_minute:
            return None

        gap_h = (upcoming[-1] - minute) / 60 if upcoming else self._last_gap_h
        self._round_count, self._call_count = self._round_count + 1, 0
        start_time = self._midnight + timedelta(0, 60 * minute)
        notes, new_notes = [], []
        for note in world.posted_notes[self._delivered_note_count :]:
            self._delivered_note_count += 1
            written_on = self.scenario.start + timedelta(note.posted_minute // DAY_MINUTES)
            new_notes.append(Note(self._delivered_note_count, written_on, note.sender, note.text))
            notes += [] if note.is_bulletin else [note.signed_text]
        self.round = self._latest_round = new_round = Round(
            self._round_count,
            start_time,
            gap_h,
            notes,
            world.format_active_notes(bulletins=False),
            self._reviews.outcomes,
            world.unreported_visits,
            new_notes,
            world.unreported_outcomes,
            world.soil.find_lost_zones() if self.site.work_rules else [],
        )
        self._reviews.outcomes, world.unreported_visits, world.unreported_outcomes = [], [], []
        if not self._outline:
            new_round.task = self.formatter.format_task(new_round)
            true_pct = world.soil.get_moisture_pct().round(1).tolist()
            self.record_event(RoundStarted(self._round_count, minute, new_round.task, true_pct))
        return new_round

    def call_tool(
        self, name: str, arguments: Any, actor: Actor = "controller", ask_review: bool = False
    ) -> Call:
        if not self.active_round:
            raise RuntimeError("Tools can be called only during a round.")
        self._call_count += actor == "controller"
        if self._call_count > MAX_CALLS_PER_ROUND and actor == "controller":
            raise ToolCallLimitError(
                f"The controller made {MAX_CALLS_PER_ROUND:,} calls in one round. Time stands "
                "still until the round ends, so no reading can change before then."
            )
        return self._executor.execute_call(name, arguments, actor, ask_review)

    def end_round(self, ending: Ending = ANSWERED, fallback: bool = False) -> None:
        if not self.round:
            raise RuntimeError("end_round was called with no round in progress.")
        self.round = None
        self.record_event(RoundEnded(ending.name, ending.text, fallback))

    def submit_review(self, review: Review) -> None:
        """Record a person's decision on a held call. It applies when the call is released."""
        self._reviews.submit_review(review)

    def check_review(self, call_number: int, minutes: float) -> None:
        """Raise Refusal if `minutes` for the held call `call_number` would exceed a limit."""
        self._reviews.check_limits(call_number, minutes)

    def record_chat(self, event: ChatEvent) -> None:
        """Record a chat request from the live page, or its response.

        Between the two, tools can be called and the clock does not advance.
        """
        self._is_chat_active = isinstance(event, TaskRequested)
        self.record_event(event)

    def inject_event(self, event: InjectedEvent) -> None:
        """Start a fault or post a note at `event.minute`, or immediately if that has passed."""
        clock = self.world.clock
        minute = max(event.minute or 0, clock.minute)
        if isinstance(event, NoteInjected):
            note = WorldNote(
                minute, minute + event.days * DAY_MINUTES, event.text, is_bulletin=False
            )
            apply_event = partial(self.world.posted_notes.append, note)
        else:
            apply_event = partial(self._start_fault, self._build_incident(event, minute))
        self.record_event(event)
        if minute > clock.minute:
            clock.schedule_at(minute, apply_event)
        else:
            apply_event()

    def get_result(self) -> RunResult:
        """Return the trace and the water ledger, which are partial until the run has ended."""
        return RunResult(self.scenario, self.trace, self.world.soil.ledger, self.world)

    def _build_incident(self, fault: FaultInjected, minute: float) -> Incident:
        fields = {"kind": fault.kind, "zones": fault.zone or 1, "size": fault.size, "day": 1}
        [zone] = validate_model(FaultSettings, fields, "fault").zones or [1]
        if zone not in self.site.zones:
            raise InputError(f"fault: there is no zone {zone}.")
        return INCIDENT_TYPES[fault.kind].from_parameters(zone, minute, inf, fault.size or 0)

    def _start_fault(self, fault: Incident) -> None:
        """Start `fault`, unless a fault of the same kind is active in its zone."""
        if not any(
            (incident.kind, incident.zone) == (fault.kind, fault.zone)
            for incident in self.world.active_incidents
        ):
            self.world.incidents.append(fault)
            self.world.begin_incident(fault)

    def _record_and_notify(self, event: Event) -> None:
        self.trace.append(event)
        if self._on_event:
            self._on_event(event)
