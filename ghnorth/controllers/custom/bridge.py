"""The bridge to agent frameworks: the tools as functions, and the metered model as an endpoint."""

from collections.abc import Callable, Iterator
from threading import Lock
from typing import Any

from ghnorth.controllers.agents.prompts import AGENT
from ghnorth.controllers.custom.call_order import CallOrder
from ghnorth.controllers.settings import ControllerContext
from ghnorth.environment.greenhouse import Greenhouse
from ghnorth.environment.tools.functions import build_tool_functions
from ghnorth.messages import Completion, Message, ToolCall, ToolSchema, user
from ghnorth.models.json_actions import format_json_calls
from ghnorth.models.metered import CONTEXT_FULL, Reply, RoundInterrupt
from ghnorth.models.proxy.chat_requests import ChatRequest
from ghnorth.models.proxy.server import BadRequestError, serve_loopback

FINAL_ANSWER_TOOL = "final_answer"  # carries the answer if every reply must be a tool call


class Bridge:
    """Connects an agent framework to one run.

    Configure the framework's OpenAI client with `base_url` and `api_key`, and pass it `tools` and
    `instructions`. All four are constant for the whole run.
    """

    def __init__(self, context: ControllerContext) -> None:
        assert context.model
        self._model, self._greenhouse = context.model, context.greenhouse
        self._call_order, self._request_lock = CallOrder(), Lock()
        self._in_round = False
        self._stop_error: BaseException | None = None
        self._reply_count = 0
        self._replies_by_call_id: dict[str, Reply] = {}

        server = context.resources.enter_context(serve_loopback(self._handle_request))
        self.base_url, self.api_key = server.base_url, server.api_key
        self.tools = build_tool_functions(context.greenhouse.tools, self._call_tool)
        self.instructions = f"{AGENT.plain}\n\n{context.run.formatter.format_site_sheet()}"

    def run_round(self, controller: Callable[[Greenhouse], Any], greenhouse: Greenhouse) -> Any:
        """Call `controller` for one round.

        A framework may wrap or suppress exceptions, so the one that stopped the model is re-raised.
        """
        self._in_round, self._stop_error = True, None
        self._call_order.set_expected_calls([])
        try:
            result = controller(greenhouse)
        except Exception:
            if self._stop_error is None:
                raise
        finally:
            self._in_round = False
        with self._request_lock:  # wait for any request that the framework abandoned
            if self._stop_error:
                raise self._stop_error
        return result

    def _call_tool(self, name: str, arguments: dict[str, Any]) -> str:
        with self._call_order.wait_for_earlier_calls(name, arguments):
            return self._greenhouse.call(name, arguments).text

    def _handle_request(self, body: bytes) -> tuple[str, str]:
        request = ChatRequest.from_json(body)
        with self._request_lock:
            if not self._in_round:
                raise BadRequestError("The model accepts requests only during a round.")
            if self._stop_error is None:
                self._reply_count += 1
                try:
                    handler = (
                        self._request_tool_calls if request.tool_schemas else self._request_text
                    )
                    return request.build_response(self._reply_count, *handler(request))
                except BaseException as error:  # including RoundInterrupt and KeyboardInterrupt
                    self._stop_error = error
            # Clients do not retry status 400, and server errors have already been retried.
            if isinstance(self._stop_error, RoundInterrupt):
                raise BadRequestError(f"The round is over. {self._stop_error.ending.text}")
            raise BadRequestError("The model's server failed, so this run has stopped.")

    def _request_text(self, request: ChatRequest) -> tuple[Message, list[Completion]]:
        completion = self._model.complete(
            list(self._restore_messages(request)), request.json_schema
        )
        if completion.finish == "context_full":
            raise RoundInterrupt(CONTEXT_FULL)
        text = request.truncate_at_stop(completion.content)
        return {"role": "assistant", "content": text}, [completion]

    def _request_tool_calls(self, request: ChatRequest) -> tuple[Message, list[Completion]]:
        """Call the model until its reply is valid. Each attempt counts as a turn."""
        messages, tools = (
            list(self._restore_messages(request)),
            self._restore_enums(request.tool_schemas),
        )
        has_answer_tool = request.needs_call and any(t["name"] == FINAL_ANSWER_TOOL for t in tools)
        if request.needs_call and not has_answer_tool:
            self._model.require_call()
        completions = []
        while True:
            reply = self._model.ask(messages, tools)
            completions.append(reply.completion)
            if reply.ending:
                raise RoundInterrupt(reply.ending)
            if not reply.feedback:
                break
            messages += [reply.message, user(reply.feedback)]

        calls = reply.calls
        if has_answer_tool and not calls:
            calls = [ToolCall(name=FINAL_ANSWER_TOOL, arguments={"answer": reply.text})]
        # Frameworks require unique ids, and some sort by id.
        calls = [call | {"id": f"call_{self._reply_count}_{n:02}"} for n, call in enumerate(calls)]
        if reply.calls:
            self._replies_by_call_id[calls[0]["id"]] = reply
        self._call_order.set_expected_calls(calls)
        return {"role": "assistant", "content": reply.text, "calls": calls}, completions

    def _restore_messages(self, request: ChatRequest) -> Iterator[Message]:
        """Yield the messages of `request`, with the model's earlier replies in their original form.

        The framework's copies lack the model's call ids and its thinking.
        """
        original_calls: dict[str, ToolCall] = {}  # by the id that was sent to the framework
        for request_message in request.messages:
            message = request_message.to_message()
            # Without tool schemas, calls are not converted to JSON actions.
            if (calls := message.get("calls")) and (request.tool_schemas or self._model.native):
                reply = self._replies_by_call_id.get(calls[0]["id"])
                if reply and _strip_ids(calls) == _strip_ids(reply.calls):
                    message, originals = reply.message, reply.calls
                else:  # the framework created or edited this reply
                    originals = calls
                    if not self._model.native:
                        message = {"role": "assistant", "content": format_json_calls(calls)}
                original_calls |= {
                    c["id"]: original for c, original in zip(calls, originals, strict=True)
                }
            elif call := original_calls.get(message.get("call_id", "")):
                message["name"], message["call_id"] = call["name"], call["id"]
            yield message

    def _restore_enums(self, tools: list[ToolSchema]) -> list[ToolSchema]:
        """Add each parameter's `enum`, such as the valid zones, to the framework's `tools`.

        The functions' type hints omit it, because a framework would otherwise reject an invalid
        zone before the executor could count the call.
        """
        built_in_properties = {
            tool["name"]: tool["parameters"]["properties"] for tool in self._greenhouse.tools
        }
        for tool in tools:
            for name, entry in built_in_properties.get(tool["name"], {}).items():
                framework_entry = tool["parameters"]["properties"].get(name, {})
                if "enum" in entry and framework_entry.get("type") == entry["type"]:
                    framework_entry.setdefault("enum", entry["enum"])
        return tools


def _strip_ids(calls: list[ToolCall]) -> list[tuple[str, Any]]:
    return [(call["name"], call["arguments"]) for call in calls]
