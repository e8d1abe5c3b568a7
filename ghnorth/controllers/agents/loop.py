"""The agent loop: call the model, execute its tool calls, append the results, and repeat."""

from ghnorth.controllers.agents.repeat_detector import RepeatDetector
from ghnorth.controllers.agents.toolbox import Tools
from ghnorth.messages import Message, tool_result, user
from ghnorth.models.metered import Model, Reply
from ghnorth.trace import Ending


def run_round(model: Model, tools: Tools, messages: list[Message], guard: RepeatDetector) -> Ending:
    while model.has_budget:
        # Decide: the model only proposes tool calls.
        reply = model.ask(messages, tools.schemas)
        if ending := apply_reply(reply, tools, messages, guard):
            return ending
    return model.out_of_budget  # Stop: out_of_turns.


def apply_reply(
    reply: Reply, tools: Tools, messages: list[Message], guard: RepeatDetector
) -> Ending | None:
    messages.append(reply.message)
    if reply.ending:  # Stop: unreadable or context_full.
        return reply.ending
    if reply.feedback:  # Retry: a parse error, or no tool call yet in this round.
        messages.append(user(reply.feedback))
        return None
    if not reply.calls:  # Stop: the model has finished.
        return Ending("answered", reply.text)
    if guard.detect_loop(reply.calls):  # Stop: the model only repeats itself.
        return Ending("stuck", "It kept repeating its calls.")

    for call in reply.calls:
        # Actuate: the executor validates the call, and executes or refuses it.
        result = tools.call_tool(call["name"], call["arguments"])
        # Sense: the result or the refusal is the model's next input.
        messages.append(tool_result(call, result))
    if guard.warning:
        messages.append(user(guard.warning))
    return None
