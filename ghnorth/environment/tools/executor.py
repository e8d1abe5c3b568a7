"""The tool executor, which validates, executes and records every call of every controller."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from ghnorth.environment.raw_formatter import RawFormatter
from ghnorth.environment.reviews import ReviewQueue
from ghnorth.environment.tools.actions import Actions
from ghnorth.environment.tools.policy import WateringPolicy
from ghnorth.environment.tools.tool import Refusal, Tool
from ghnorth.redaction import redact_value
from ghnorth.trace import Actor, Call, CallStatus, Event, to_json_value


class ToolExecutor:
    def __init__(
        self,
        tools: dict[str, Tool],
        enabled_names: Iterable[str],
        policy: WateringPolicy,
        actions: Actions,
        reviews: ReviewQueue,
        formatter: RawFormatter,
        record_event: Callable[[Event], None],
        outline: bool,
    ) -> None:
        """If `outline` is set, a successful call is recorded without arguments or result."""
        self._outline = outline
        self.tools = {name: tools[name] for name in enabled_names}
        self._all_tools, self._policy, self._actions = tools, policy, actions
        self._reviews, self._formatter, self._record_event = reviews, formatter, record_event

    def execute_call(self, name: str, arguments: Any, actor: Actor, ask_review: bool) -> Call:
        """Validate, execute and record one tool call.

        The returned `Call` has the typed result. The trace stores a copy as JSON values.
        """
        if not self._outline:  # validate the redacted arguments, as a replay does
            arguments = redact_value(arguments)
        # A fallback script may call any tool, including those that are disabled for the agent.
        tool = (self.tools if actor == "controller" else self._all_tools).get(name)
        status: CallStatus = "done"
        text = ""
        try:
            if tool is None:
                raise Refusal(f"There is no such tool. The tools: {', '.join(self.tools)}.")
            arguments = tool.validate_arguments(arguments)
            if name == "irrigate":
                self._policy.check_limits(arguments["zone"], arguments["minutes"])
                if ask_review or self._policy.needs_review(arguments["minutes"]):
                    status = "held"
            if status == "held":
                result = self._reviews.hold_call(**arguments)
            else:
                result = tool.function(self._actions, **arguments)
                text = self._formatter.format_result(name, arguments, result)
        except Refusal as refusal:
            name, status, result = to_json_value(name), "refused", to_json_value(str(refusal))
            self._record_event(
                Call(name, to_json_value(arguments), status, result, text, actor, ask_review)
            )
        else:
            if self._outline and status == "done":
                self._record_event(_get_outline_call(name, actor))
            else:
                stored = result if type(result) is str else tool.serialize_result(result)
                self._record_event(
                    Call(name, arguments.copy(), status, stored, text, actor, ask_review)
                )
        return Call(name, arguments, status, result, text, actor, ask_review)


@cache
def _get_outline_call(name: str, actor: Actor) -> Call:
    return Call(name, None, "done", None, by=actor)
