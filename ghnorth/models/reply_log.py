"""The reply log: recorded model replies and reviews, and the one matcher that replays them."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from copy import deepcopy
from pathlib import Path
from typing import NamedTuple, NoReturn, Self, cast

from pydantic import TypeAdapter
from pydantic_core import to_json, to_jsonable_python

from ghnorth.errors import ReplayMismatchError
from ghnorth.inputs.digests import compute_digest
from ghnorth.messages import Completion, Message, ToolSchema
from ghnorth.models.interface import Request
from ghnorth.redaction import redact_value
from ghnorth.trace import Event, Review, Turn, from_json_lines, to_json_lines

validate_messages = TypeAdapter(list[Message]).validator.validate_python  # returns a copy


def iter_requests(trace: Iterable[Event]) -> Iterator[tuple[Turn, Request]]:
    """Yield each turn with its full request. Traces of format 1 hold only the messages."""
    request = Request([])
    for turn in trace:
        if isinstance(turn, Turn):
            request = Request(
                [*request.messages[: turn.kept], *turn.sent],
                request.tools if turn.tools is None else cast(list[ToolSchema], turn.tools),
                request.json_schema if turn.json_schema is None else turn.json_schema or None,
            )
            yield turn, request


class HashedReply(NamedTuple):
    request: str  # the hash of the request that it answered
    reply: Completion


def hash_request(request: Request, redact: bool = False) -> str:
    """Hash `request`. Schemas count as text, because their key order changes a model's reply."""
    parts = [validate_messages(request.messages), list(request.tools), request.json_schema or None]
    messages, *schemas = to_jsonable_python(redact_value(parts) if redact else parts)
    return compute_digest([messages, to_json(schemas).decode()])


def build_hashed_replies(trace: Iterable[Event]) -> list[HashedReply]:
    return [
        HashedReply(hash_request(request), turn.reply) for turn, request in iter_requests(trace)
    ]


class ReplyLog:
    """Returns recorded entries in order, each reply only for the request that it answered.

    After the first mismatch the remaining entries are discarded. New events are appended to `path`.
    """

    def __init__(
        self, entries: Iterable[HashedReply | Review] = (), path: Path | None = None
    ) -> None:
        self._entries, self._path, self._used_count = deque(entries), path, 0

    @classmethod
    def from_events(cls, events: Iterable[Event], path: Path | None = None) -> Self:
        recorded = [event for event in events if isinstance(event, Turn | Review)]
        replies = iter(build_hashed_replies(recorded))
        return cls((e if isinstance(e, Review) else next(replies) for e in recorded), path)

    @classmethod
    def resume(cls, path: Path) -> Self:
        lines = path.read_bytes().split(b"\n")[:-1] if path.exists() else []  # drops a partial line
        return cls.from_events(from_json_lines(lines), path)

    def pop_reply(self, request: Request) -> Completion | None:
        """Return the next entry's reply if it answered `request`, which may be stored redacted."""
        hashes = (hash_request(request, redact) for redact in (False, True))
        entry = self._pop_if(lambda e: isinstance(e, HashedReply) and e.request in hashes)
        return deepcopy(entry.reply) if isinstance(entry, HashedReply) else None

    def pop_review(self) -> Review | None:
        return cast(Review | None, self._pop_if(lambda entry: isinstance(entry, Review)))

    def replay_reply(self, request: Request) -> Completion:
        """A `Backend` that raises ReplayMismatchError unless the log holds the reply."""
        return self.pop_reply(request) or _raise_mismatch()

    def replay_review(self, call: object) -> Review:
        return self.pop_review() or _raise_mismatch()

    def append(self, event: Turn | Review) -> None:
        if self._path is None:
            return
        with self._path.open("a+b") as file:
            if self._used_count >= 0:  # the first new event: truncate the unused entries
                file.seek(0)
                file.truncate(sum(len(file.readline()) for _ in range(self._used_count)))
                self._used_count = -1
            file.write(to_json_lines([event]))

    def _pop_if(self, matches: Callable[[object], bool]) -> HashedReply | Review | None:
        if self._entries and matches(self._entries[0]):
            self._used_count += 1
            return self._entries.popleft()
        self._entries.clear()
        return None


def _raise_mismatch() -> NoReturn:
    raise ReplayMismatchError("the controller sent a request that has no recorded answer")
