"""The tools as typed Python functions, for agent frameworks to wrap."""

from collections.abc import Callable, Sequence
from inspect import Parameter, Signature
from typing import Any

from ghnorth.messages import ToolSchema
from ghnorth.text import format_count

CallTool = Callable[[str, dict[str, Any]], str]
_PYTHON_TYPES: dict[str, Any] = {"integer": int, "number": float, "string": str}
_PARAMETER_DESCRIPTIONS = {  # frameworks reject a parameter without a description
    "zone": "The zone's number.",
    "minutes": "How long to water.",
    "days": "How many days, from today.",
    "text": "What to tell the grower.",
    "topic": "What the advice should be about.",
    "expression": "The sum.",
    "hours": "How many hours from now.",
}


def build_tool_functions(
    tools: Sequence[ToolSchema], call_tool: CallTool
) -> list[Callable[..., str]]:
    return [_build_tool_function(tool, call_tool) for tool in tools]


def _build_tool_function(tool: ToolSchema, call_tool: CallTool) -> Callable[..., str]:
    properties, required = tool["parameters"]["properties"], tool["parameters"]["required"]
    parameters = [
        Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, annotation=_PYTHON_TYPES[entry["type"]])
        for name, entry in properties.items()
    ]
    parameters = [
        p if p.name in required else p.replace(annotation=p.annotation | None, default=None)
        for p in parameters
    ]

    def invoke_tool(*args: Any, **kwargs: Any) -> str:
        # The executor validates the arguments, so that an invalid call is refused and counted.
        if len(args) > len(properties):
            raise TypeError(
                f"{tool['name']} takes at most {format_count(len(properties), 'argument')}."
            )
        return call_tool(tool["name"], dict(zip(properties, args, strict=False)) | kwargs)

    parameter_docs = "".join(
        f"\n    {name}: {_PARAMETER_DESCRIPTIONS[name]}" for name in properties
    )
    invoke_tool.__name__ = invoke_tool.__qualname__ = tool["name"]
    invoke_tool.__doc__ = tool["description"] + (
        f"\n\nArgs:{parameter_docs}" if parameter_docs else ""
    )
    invoke_tool.__annotations__ = {p.name: p.annotation for p in parameters} | {"return": str}
    vars(invoke_tool)["__signature__"] = Signature(parameters, return_annotation=str)
    return invoke_tool
