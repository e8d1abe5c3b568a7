"""Trace events: the inputs and outputs of a run, in chronological order."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cache
from typing import Annotated, Any, Literal, get_args

from pydantic import Field, TypeAdapter
from pydantic_core import PydanticSerializationError, from_json, to_json

from ghnorth.messages import Completion, Message
from ghnorth.redaction import redact_json_lines
from ghnorth_sim.events import WorldEvent as WorldEvent
from ghnorth_sim.incidents.notes import Change

EndingName = Literal["answered", "out_of_turns", "stuck", "unreadable", "context_full"]
ENDINGS: tuple[EndingName, ...] = get_args(EndingName)
CallStatus = Literal["done", "refused", "held"]
Actor = Literal["controller", "fallback"]
Decision = Literal["approve", "edit", "reject"]


@dataclass(frozen=True, slots=True)
class Ending:
    """How a round ended. `text` is the controller's answer or an error message."""

    name: EndingName
    text: str = ""

    def __post_init__(self) -> None:
        if self.name not in ENDINGS or not isinstance(self.text, str):
            raise ValueError(
                f"Ending.text must be a str, and Ending.name one of: {', '.join(ENDINGS)}."
            )


ANSWERED = Ending("answered")


def to_ending(return_value: object) -> Ending:
    """Convert a controller's `return_value` to an Ending. A string becomes the answer."""
    if isinstance(return_value, Ending):
        return return_value
    return Ending("answered", return_value) if isinstance(return_value, str) else ANSWERED


@dataclass(slots=True)
class RoundStarted:
    round: int  # from 1
    minute: float
    task: str
    true_moisture_pct: list[float]  # for analysis only; hidden from controllers
    event: Literal["round"] = "round"


@dataclass(slots=True)
class Turn:
    """One model call, stored as the difference from the previous request.

    The messages are the first `kept` of the previous request, followed by `sent`.
    `models.reply_log` reconstructs the full requests.
    """

    role: str
    kept: int
    sent: list[Message]
    reply: Completion
    problem: str = ""  # the parse error, if any
    repaired: bool = False  # the tool calls were extracted from plain text
    tools: list[dict[str, Any]] | None = None  # None if unchanged from the previous request
    json_schema: dict[str, Any] | None = None  # likewise; empty for an unconstrained reply
    event: Literal["turn"] = "turn"


@dataclass(slots=True)
class _CallOutcome:
    name: str
    arguments: Any
    status: CallStatus
    result: Any  # for a refusal: the error message, with the allowed values
    words: str = ""  # the result as text, for the plain interface

    @property
    def text(self) -> str:
        """The outcome as the text that a model receives."""
        if self.words:
            return self.words
        text = self.result if isinstance(self.result, str) else to_json(self.result).decode()
        return text if self.status == "done" else f"{self.status}: {text}"


@dataclass(slots=True)
class Call(_CallOutcome):
    """A tool call and the executor's result."""

    by: Actor = "controller"
    asked_review: bool = False
    event: Literal["call"] = "call"


@dataclass(slots=True)
class CustomCall(_CallOutcome):
    """A call that bypassed the executor: to a custom tool, or outside a team's plan."""

    event: Literal["own_call"] = "own_call"


@dataclass(slots=True)
class Proposal:
    """A plan of `pipeline` or `team`, with the decision of the gate, critic or planner."""

    role: str
    plan: dict[str, Any] | None
    decision: str
    guidance: dict[str, str] = field(default_factory=dict)
    draft_note: str = ""
    event: Literal["proposal"] = "proposal"


@dataclass(slots=True)
class NoteRead:
    """An extractor's reading of a note. Notes are numbered from 1, in the order of posting."""

    note: int
    job: str | None
    change: Change
    event: Literal["reading"] = "reading"


@dataclass(slots=True)
class Review:
    """A person's decision on a held call. Held calls are numbered from 1."""

    held: int
    decision: Decision
    minutes: float | None = None
    event: Literal["review"] = "review"


@dataclass(slots=True)
class CallReleased:
    """A held call left the queue. `minutes` is the executed duration, or 0."""

    held: int
    minute: float
    zone: int
    asked_minutes: float
    reviewer: Literal["person", "grower"]
    decision: Decision
    minutes: float
    text: str
    event: Literal["released"] = "released"


@dataclass(slots=True)
class FaultInjected:
    """A manually injected fault. It starts at `minute`, or immediately if that is None."""

    kind: str
    zone: int | None
    size: float | None
    minute: float | None = None
    event: Literal["injected"] = "injected"


@dataclass(slots=True)
class NoteInjected:
    """A manually injected note. It is posted at `minute`, or immediately if that is None."""

    text: str
    days: float  # how long the note is active
    minute: float | None = None
    event: Literal["noted"] = "noted"


@dataclass(slots=True)
class TaskRequested:
    """A task that the user sent to the agent from the live page."""

    text: str
    event: Literal["asked"] = "asked"


@dataclass(slots=True)
class TaskAnswered:
    """The agent's ending for a `TaskRequested`."""

    ending: EndingName
    text: str = ""
    event: Literal["answered"] = "answered"


@dataclass(slots=True)
class UsageReported:
    """Model usage that ghnorth could not meter, as reported by the controller."""

    turns: int
    tokens_in: int | None = None
    tokens_out: int | None = None
    event: Literal["declared"] = "declared"


@dataclass(slots=True)
class RoundEnded:
    ending: EndingName
    text: str = ""
    fallback: bool = False  # the fallback script ran after this ending
    event: Literal["end"] = "end"


# Controller events that do not change the simulation state.
Annotation = Turn | CustomCall | Proposal | NoteRead | UsageReported
# Events that originate from the live page.
InjectedEvent = FaultInjected | NoteInjected
ChatEvent = TaskRequested | TaskAnswered
Event = (
    RoundStarted
    | Call
    | Review
    | CallReleased
    | WorldEvent
    | RoundEnded
    | Annotation
    | InjectedEvent
    | ChatEvent
)


def group_by_round(trace: Iterable[Event]) -> list[tuple[RoundStarted, list[Event]]]:
    """Return each RoundStarted with the events between it and the next one."""
    rounds: list[tuple[RoundStarted, list[Event]]] = []
    for event in trace:
        if isinstance(event, RoundStarted):
            rounds.append((event, []))
        elif rounds:
            rounds[-1][1].append(event)
    return rounds


def to_json_value(value: Any) -> Any:
    """Return `value` after a JSON round trip, so that a replay gets the same value."""
    try:  # the lists reserve the nesting depth that the enclosing event adds
        return from_json(
            to_json([[[value]]], inf_nan_mode="strings", fallback=_convert_unknown_type)
        )[0][0][0]
    except (PydanticSerializationError, ValueError):  # invalid Unicode, or nested too deeply
        return "(a value that cannot be written as JSON)"


def _convert_unknown_type(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else f"<{type(value).__name__}>"


@cache
def _get_event_adapter() -> TypeAdapter[Event]:
    return TypeAdapter(Annotated[Event, Field(discriminator="event")])


def to_json_lines(events: Iterable[Event]) -> bytes:
    """Serialise `events` as redacted JSON Lines. Every stored event passes through here."""
    dump = _get_event_adapter().serializer.to_json
    return redact_json_lines(b"".join([dump(event) + b"\n" for event in events]))


def from_json_lines(lines: Iterable[bytes]) -> list[Event]:
    return [_get_event_adapter().validate_json(line) for line in lines]
