"""The JSON protocol: a reply is one object, whose keys are the tools that it calls.

On a server that enforces the reply schema, a model cannot describe a call without making it. The
format is minimal, because every output token adds latency.
"""

import json
import re
from collections.abc import Iterable, Sequence
from copy import deepcopy
from typing import Any

from ghnorth.environment.tools.tool import format_signature
from ghnorth.messages import Message, ToolCall, ToolSchema
from ghnorth.models.interface import Request
from ghnorth.models.schemas import has_nested_properties, inline_references

Json = dict[str, Any]
PER_ZONE_TOOL = "irrigate"  # its value maps zones to minutes, and expands to one call per zone
ZONE_KEY = re.compile(r"[0-9]{1,9}")


class JsonActions:
    """Converts a request with `tools` into a request for a JSON reply."""

    def __init__(self, tools: Sequence[ToolSchema]) -> None:
        self.tools = deepcopy(tools)  # a snapshot, because a custom loop may mutate its schemas
        tools = [
            tool | {"parameters": _build_object_schema({}) | inline_references(tool["parameters"])}
            for tool in tools
        ]
        # Tools without required arguments can share a reply. Any other tool needs a separate reply:
        # a small model that is allowed more keys adds them, and cancels its own irrigation.
        # The order is reversed so that moisture is read last, where a small model weights it most.
        nullary_tools = [tool for tool in reversed(tools) if not tool["parameters"]["required"]]
        # Servers enforce a schema's key order, and a custom prompt may use either order.
        key_orders = [nullary_tools, nullary_tools[::-1]][: len(nullary_tools)]
        alternatives = [
            _build_object_schema({tool["name"]: _build_arguments_schema(tool) for tool in order})
            for order in key_orders
        ]
        for tool in tools:
            if tool not in nullary_tools:
                alternatives.append(
                    _build_object_schema(
                        {tool["name"]: _build_arguments_schema(tool)}, [tool["name"]]
                    )
                )
        answer_schema = _build_object_schema({"answer": {"type": "string"}}, ["answer"])
        self._call_schema = {"type": "object", "anyOf": alternatives}
        self._call_or_answer_schema = {"type": "object", "anyOf": [*alternatives, answer_schema]}
        self._instructions = "\n".join(_iter_instructions(tools, nullary_tools))

    def build_request(self, messages: Sequence[Message], may_answer: bool) -> Request:
        """Move the tools into the system prompt, and send tool results as user messages."""
        system = [message["content"] for message in messages if message["role"] == "system"]
        rewritten: list[Message] = [
            {"role": "system", "content": "\n\n".join([*system, self._instructions])}
        ]
        last_tool = None
        for message in messages:
            role, content, tool = message["role"], message["content"], message.get("name")
            if role == "tool":
                role, content = "user", content if tool == last_tool else f"{tool}:\n{content}"
            last_tool = tool
            if role == "user" == rewritten[-1]["role"]:
                rewritten[-1]["content"] += f"\n{content}"
            elif role == "assistant":
                rewritten.append(message.copy())  # keeps its thinking and signature
                rewritten[-1].pop("calls", None)
            elif role != "system":
                rewritten.append({"role": role, "content": content})
        schema = self._call_or_answer_schema if may_answer else self._call_schema
        return Request(rewritten, json_schema=schema)


def parse_json_calls(reply: Json) -> list[ToolCall]:
    """Return the tool calls in `reply`. A zone with 0 minutes produces no call."""
    calls: list[tuple[str, Any]] = []
    for name, value in reply.items():
        if (
            name == PER_ZONE_TOOL
            and isinstance(value, dict)
            and all(map(ZONE_KEY.fullmatch, value))
        ):
            durations = [(int(zone), minutes) for zone, minutes in value.items()]
            calls += [(name, {"zone": z, "minutes": m}) for z, m in durations if not is_zero(m)]
        elif isinstance(value, list) and (value or name == PER_ZONE_TOOL):
            calls += [(name, arguments) for arguments in value]
        else:
            calls.append((name, {} if value in (None, []) else value))
    return [{"name": name, "arguments": a, "id": f"call_{n}"} for n, (name, a) in enumerate(calls)]


def is_zero(minutes: Any) -> bool:
    """Whether `minutes` is 0, as a number or a string."""
    return re.fullmatch(r"-?0+(\.0*)?", str(minutes)) is not None


def format_json_calls(calls: Sequence[ToolCall]) -> str:
    """Serialize `calls` as a JSON reply."""
    reply: Json = {}
    for name in dict.fromkeys(call["name"] for call in calls):
        arguments = [call["arguments"] for call in calls if call["name"] == name]
        irrigations = [
            a for a in arguments if isinstance(a, dict) and a.keys() == {"zone", "minutes"}
        ]
        by_zone = {str(a["zone"]): a["minutes"] for a in irrigations}
        if name == PER_ZONE_TOOL and len(by_zone) == len(arguments):
            reply[name] = by_zone
        else:
            reply[name] = arguments if arguments[1:] else arguments[0]
    return json.dumps(reply, separators=(",", ":"))


def _iter_instructions(
    tools: Sequence[ToolSchema], nullary_tools: Sequence[ToolSchema]
) -> Iterable[str]:
    yield "Tools:"
    for tool in [*nullary_tools, *(tool for tool in tools if tool not in nullary_tools)]:
        yield f"{format_signature(tool)}: {tool['description']}".rstrip(": ")
        if has_nested_properties(tool["parameters"]):  # a signature shows only the top level
            yield f"  Its arguments fit this schema: {json.dumps(_build_arguments_schema(tool))}"
    yield (
        "\nReply with JSON on one line, and nothing else. Each key is a tool that you call, and "
        "its value holds the arguments."
    )
    if nullary_tools:
        yield "To read: " + format_json_calls(
            [{"name": t["name"], "arguments": {}} for t in nullary_tools]
        )
    if any(tool["name"] == PER_ZONE_TOOL for tool in tools):
        yield f'To water, give the minutes of every zone: {{"{PER_ZONE_TOOL}":{{"1":MINUTES,...}}}}'
    yield 'To end the round: {"answer":"Done."}'


def _build_arguments_schema(tool: ToolSchema) -> Json:
    properties, required = tool["parameters"]["properties"], tool["parameters"]["required"]
    if tool["name"] == PER_ZONE_TOOL and (zones := properties.get("zone", {}).get("enum")):
        # Every zone is required, so that the model cannot omit one.
        return _build_object_schema(
            {str(zone): {"type": "number"} for zone in zones}, map(str, zones)
        )
    return _build_object_schema(properties, required)


def _build_object_schema(properties: Json, required: Iterable[str] = ()) -> Json:
    return {
        "type": "object",
        "properties": properties,
        "required": list(required),
        "additionalProperties": False,
    }
