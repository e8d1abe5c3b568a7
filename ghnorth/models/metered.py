"""The metered model, which counts, budgets, records and parses every turn of an agent loop."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import lru_cache
from math import inf
from typing import Any, NamedTuple

from pydantic import BaseModel
from pydantic_core import from_json, to_json

from ghnorth.messages import Completion, Message, ToolCall, ToolSchema
from ghnorth.models.interface import Backend, Request
from ghnorth.models.json_actions import JsonActions, format_json_calls
from ghnorth.models.reply_log import ReplyLog, validate_messages
from ghnorth.models.reply_parser import (
    ParsedReply,
    ParseError,
    ReplyT,
    parse_reply,
    parse_structured_reply,
    validate_reply,
)
from ghnorth.trace import Ending, Event, Turn, to_json_value

MAX_CONSECUTIVE_PARSE_ERRORS = 3
NO_CALL_FEEDBACK = (
    "You have called no tool in this round, so nothing has been read or watered. "
    "Call the tools that you need, or end the round."
)
CONTEXT_FULL = Ending("context_full", "The prompt no longer fits. Raise context_tokens.")


@dataclass(slots=True)
class Reply:
    """The model's parsed reply for one turn, with the tool calls that it proposes."""

    message: Message  # to append to the conversation
    text: str = ""
    calls: list[ToolCall] = field(default_factory=list)
    feedback: str = ""  # if set, there are no calls: send this as a user message and ask again
    ending: Ending | None = None  # if set, the loop must end the round
    completion: Completion = field(default_factory=Completion)  # the backend's unparsed output


class PendingTurn(NamedTuple):
    """A turn whose `request` has no completion yet."""

    request: Request
    tools: Sequence[ToolSchema]  # the available tools; JSON actions omit them from `request`
    turn: Turn
    schemas: tuple[bytes, bytes]  # the request's tools and reply schema, as JSON


class RoundInterrupt(BaseException):
    """Raised when a custom loop requests a turn after it should have stopped. Ends the round.

    Like KeyboardInterrupt, it passes through `except Exception`, so retry loops cannot catch it.
    """

    def __init__(self, ending: Ending) -> None:
        self.ending = ending


@dataclass(slots=True)
class _Meter:
    turn_count: int = 0
    token_count: int = 0
    parse_error_count: int = 0
    may_answer: bool = True  # False until a tool is called, or the model got NO_CALL_FEEDBACK
    last_messages: list[Message] = field(default_factory=list)
    last_schemas: tuple[bytes, bytes] = (b"", b"")
    last_turn: Turn | None = None


class Model:
    """The model interface for agent loops. It counts turns and tokens, and records every reply."""

    def __init__(
        self,
        backend: Backend,
        native: bool,
        max_turns: int,
        max_tokens: int | None,
        record_event: Callable[[Event], None],
        reply_log: ReplyLog,
    ) -> None:
        self._backend, self.native = backend, native
        self._max_turns, self._max_tokens = max_turns, max_tokens or inf
        self._record_event, self._reply_log = record_event, reply_log
        self._meter = _Meter()
        self._json_actions = JsonActions(())
        self._role = ""
        self._reply_type: type[BaseModel] | None = None

    def start_round(self, needs_call: bool = True) -> None:
        self._meter.may_answer = not needs_call
        self._meter.turn_count = self._meter.token_count = self._meter.parse_error_count = 0

    def with_role(self, role: str, reply_type: type[BaseModel] | None = None) -> "Model":
        """Return a copy that has the name `role` and shares this model's budget.

        If `reply_type` is set, each reply must be a JSON object that validates against it.
        """
        model = copy(self)
        model._role, model._reply_type = role, reply_type
        return model

    @property
    def has_budget(self) -> bool:
        """Whether this round has turns and tokens left for another call to `ask`."""
        return (
            self._meter.turn_count < self._max_turns and self._meter.token_count < self._max_tokens
        )

    @property
    def out_of_budget(self) -> Ending:
        """The ending that a loop should return once its budget is exhausted."""
        if self._meter.turn_count < self._max_turns:
            return Ending("out_of_turns", f"The budget of {self._max_tokens} tokens is spent.")
        return Ending("out_of_turns", f"The budget of {self._max_turns} turns is spent.")

    def ask(self, messages: Sequence[Message], tools: Sequence[ToolSchema] = ()) -> Reply:
        """Take one turn: send the conversation and the tools, and parse the model's reply.

        Check the reply's `ending` first, then its `feedback`, and then its `calls`.
        """
        pending = self.build_request(messages, tools)
        return self.apply_completion(pending, self._fetch_completion(pending))

    def ask_structured(
        self, messages: Sequence[Message], reply_type: type[ReplyT]
    ) -> ReplyT | None:
        """Take one turn, and return the reply as an instance of the Pydantic model `reply_type`.

        A reply that fails validation is counted as unreadable, and None is returned.
        """
        turn = self._take_turn(Request(messages, json_schema=build_reply_schema(reply_type)))
        reply, turn.problem, turn.repaired = validate_completion(turn.reply, reply_type)
        self._record_event(turn)
        return reply

    def build_request(
        self, messages: Sequence[Message], tools: Sequence[ToolSchema] = ()
    ) -> PendingTurn:
        """The first half of `ask`. It calls no backend, and counts and records nothing."""
        if self._reply_type:
            return self._start_turn(
                Request(messages, json_schema=build_reply_schema(self._reply_type)), tools
            )
        if self.native or not tools:
            return self._start_turn(Request(messages, tools), tools)
        if self._json_actions.tools != tools:
            self._json_actions = JsonActions(tools)
        return self._start_turn(
            self._json_actions.build_request(messages, self._meter.may_answer), tools
        )

    def apply_completion(self, pending: PendingTurn, completion: Completion) -> Reply:
        """The second half of `ask`: count, parse and record the `completion` of `pending`."""
        turn = self._count_turn(pending, completion)
        reply = self._parse_turn(turn, pending.tools)
        reply.completion = turn.reply
        self._record_event(turn)
        return reply

    def complete(
        self, messages: Sequence[Message], json_schema: dict[str, Any] | None = None
    ) -> Completion:
        """Take one turn without tools, and return the completion unparsed."""
        turn = self._take_turn(Request(messages, json_schema=json_schema))
        self._record_event(turn)
        return turn.reply

    def mark_last_turn(self, problem: str, repaired: bool) -> None:
        """Store the outcome of `validate_completion`, if another process has the reply type."""
        if turn := self._meter.last_turn:
            turn.problem, turn.repaired = turn.problem or problem, turn.repaired or repaired

    def require_call(self) -> None:
        """Require a tool call in the next reply, as for the first reply of a round."""
        self._meter.may_answer = False

    def _take_turn(self, request: Request) -> Turn:
        pending = self._start_turn(request, ())
        return self._count_turn(pending, self._fetch_completion(pending))

    def _start_turn(self, request: Request, tools: Sequence[ToolSchema]) -> PendingTurn:
        """Create the turn for `request`. It stores only the difference from the last request."""
        if not self.has_budget:
            raise RoundInterrupt(self.out_of_budget)
        pairs = list(zip(self._meter.last_messages, request.messages, strict=False))
        prefix_length = next(
            (index for index, (previous, current) in enumerate(pairs) if previous != current),
            len(pairs),
        )
        turn = Turn(
            self._role,
            prefix_length,
            validate_messages(request.messages[prefix_length:]),
            Completion(),
        )
        schemas = to_json(list(request.tools)), to_json(request.json_schema or {})
        turn.tools, turn.json_schema = (
            None if current == previous else from_json(current)
            for previous, current in zip(self._meter.last_schemas, schemas, strict=True)
        )
        return PendingTurn(request, tools, turn, schemas)

    def _fetch_completion(self, pending: PendingTurn) -> Completion:
        if not (completion := self._reply_log.pop_reply(pending.request)):
            completion = pending.turn.reply = _normalize_completion(self._backend(pending.request))
            self._reply_log.append(pending.turn)
        return completion

    def _count_turn(self, pending: PendingTurn, completion: Completion) -> Turn:
        turn, meter = pending.turn, self._meter
        turn.reply = _normalize_completion(completion)
        meter.last_messages[turn.kept :], meter.last_schemas = turn.sent, pending.schemas
        meter.last_turn = turn
        meter.turn_count += 1
        meter.token_count += (completion.tokens_in or 0) + (completion.tokens_out or 0)
        return turn

    def _parse_turn(self, turn: Turn, tools: Sequence[ToolSchema]) -> Reply:
        completion = turn.reply
        message: Message = {"role": "assistant", "content": completion.content}
        if completion.thinking:
            message["thinking"] = completion.thinking
        if completion.finish == "context_full":
            return Reply(message, ending=CONTEXT_FULL)
        try:
            parsed: ParsedReply = (
                parse_structured_reply(completion, self._reply_type)
                if self._reply_type
                else parse_reply(completion, tools, self.native)
            )
        except ParseError as error:
            turn.problem = f"{error}."
            self._meter.parse_error_count += 1
            message["content"] = completion.content or "(unreadable)"  # servers reject ""
            if self._meter.parse_error_count >= MAX_CONSECUTIVE_PARSE_ERRORS or not self.has_budget:
                return Reply(message, ending=Ending("unreadable", turn.problem))
            return Reply(message, feedback=f"Your reply was unreadable. {turn.problem} Try again.")

        self._meter.parse_error_count = 0
        turn.repaired = not parsed.is_canonical
        if parsed.calls and self.native:
            message["content"], message["calls"] = parsed.text, parsed.calls
        elif completion.calls:  # the server parsed native calls despite the JSON protocol
            message["content"] = format_json_calls(completion.calls)
        if completion.wire and completion.calls == message.get("calls", []):
            message["wire"] = completion.wire
        if not tools and not parsed.is_final:
            return Reply(message, parsed.text, feedback="Go on, or end with FINAL: and a summary.")
        if tools and not self._meter.may_answer:
            self._meter.may_answer = True
            if not parsed.calls and self.has_budget:
                return Reply(message, parsed.text, feedback=NO_CALL_FEEDBACK)
        return Reply(message, parsed.text, list(parsed.calls))


def validate_completion(
    completion: Completion, reply_type: type[ReplyT]
) -> tuple[ReplyT | None, str, bool]:
    """Return the validated reply or None, and the `problem` and `repaired` fields of its turn."""
    if completion.finish == "context_full":
        return None, CONTEXT_FULL.text, False
    try:
        reply, is_canonical = validate_reply(completion, reply_type)
    except ParseError as error:
        return None, f"{error}.", False
    return reply, "", not is_canonical


def _normalize_completion(completion: Completion) -> Completion:
    """Make `completion` equal to its deserialized copy in the trace, so replays cannot diverge."""
    parts = to_json_value(
        [completion.content, completion.thinking, completion.calls, completion.wire]
    )
    if isinstance(parts, str):
        completion.finish, parts = "malformed", [parts, "", [], None]
    completion.content, completion.thinking, completion.calls, completion.wire = parts
    return completion


def build_reply_schema(reply_type: type[BaseModel]) -> dict[str, Any]:
    if not (isinstance(reply_type, type) and issubclass(reply_type, BaseModel)):
        raise TypeError(f"reply_type must be a subclass of pydantic.BaseModel, got {reply_type!r}.")
    return _get_json_schema(reply_type)


@lru_cache
def _get_json_schema(reply_type: type[BaseModel]) -> dict[str, Any]:
    return reply_type.model_json_schema()
