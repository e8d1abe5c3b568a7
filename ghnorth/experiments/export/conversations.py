"""Converts a trace's turns to conversations in OpenAI's chat format.

Only the recorded requests and replies are used, so the true greenhouse state in the trace cannot
leak into them.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from ghnorth.messages import Completion, Message
from ghnorth.models.backends.openai_format import serialize_messages
from ghnorth.models.interface import Request
from ghnorth.models.reply_log import iter_requests
from ghnorth.trace import Event, RoundEnded, Turn, group_by_round


@dataclass(frozen=True, slots=True)
class Conversation:
    round: int
    role: str  # such as "planner", where a pattern has several
    ending: str  # of its round
    messages: list[dict[str, Any]]
    tools: list[dict[str, Any]]


def iter_conversations(trace: Sequence[Event]) -> Iterator[Conversation]:
    """Yield each conversation: the last request of an exchange, followed by its reply."""
    requests = iter_requests(trace)
    for start, events in group_by_round(trace):
        last_turns: list[tuple[Turn, Request]] = []
        for turn, request in (next(requests) for e in events if isinstance(e, Turn)):
            if turn.reply.finish != "context_full":  # such a turn has no reply
                last_turns = [last for last in last_turns if not _is_continuation(request, last[1])]
                last_turns.append((turn, request))
        ending = next((e.ending for e in events if isinstance(e, RoundEnded)), "")
        for turn, request in last_turns:
            messages = list(serialize_messages([*request.messages, _to_message(turn.reply)]))
            tools = [{"type": "function", "function": tool} for tool in request.tools]
            yield Conversation(start.round, turn.role, ending, messages, tools)


def _is_continuation(request: Request, previous: Request) -> bool:
    """Return whether `request` extends `previous` with an assistant message."""
    length = len(previous.messages)
    return (
        len(request.messages) > length
        and request.messages[length]["role"] == "assistant"
        and request.messages[:length] == previous.messages
        and request.tools == previous.tools
    )


def _to_message(reply: Completion) -> Message:
    return {
        "role": "assistant",
        "content": reply.content,
        "calls": reply.calls,
        "thinking": reply.thinking,
    }
