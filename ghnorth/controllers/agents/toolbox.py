"""The agent loop's interface to tools: their schemas, and calls that return text."""

from collections.abc import Sequence
from typing import Any, Protocol

from ghnorth.environment.greenhouse import Greenhouse
from ghnorth.environment.tools.tool import Refusal, Tool
from ghnorth.messages import ToolSchema
from ghnorth.trace import CustomCall, to_json_value


class Tools(Protocol):
    @property
    def schemas(self) -> Sequence[ToolSchema]: ...

    def call_tool(self, name: str, arguments: Any) -> str: ...


class NoTools:
    schemas: Sequence[ToolSchema] = ()

    def call_tool(self, name: str, arguments: Any) -> str:
        return "refused: There are no tools here."


class GreenhouseTools:
    """The executor's tools, called directly."""

    def __init__(self, greenhouse: Greenhouse) -> None:
        self._greenhouse = greenhouse
        self.schemas = greenhouse.tools

    def call_tool(self, name: str, arguments: Any) -> str:
        return self._greenhouse.call(name, arguments).text


class Toolbox:
    """An agent's tools: the built-in `tools`, plus the user's `custom_tools`."""

    def __init__(
        self,
        greenhouse: Greenhouse,
        tools: Tools,
        custom_tools: Sequence[Tool],
        omit_descriptions: bool,
    ):
        self._greenhouse, self._tools = greenhouse, tools
        self._custom_tools = {tool.name: tool for tool in custom_tools}
        self.schemas = [*tools.schemas, *(tool.schema for tool in custom_tools)]
        if omit_descriptions:
            self.schemas = [schema | {"description": ""} for schema in self.schemas]

    def call_tool(self, name: str, arguments: Any) -> str:
        if (tool := self._custom_tools.get(name)) is None:
            return self._tools.call_tool(name, arguments)
        try:
            injected = {"greenhouse": self._greenhouse} if tool.takes_greenhouse else {}
            call = CustomCall(
                name,
                arguments,
                "done",
                to_json_value(tool.function(**injected, **tool.validate_arguments(arguments))),
            )
        except Refusal as refusal:
            call = CustomCall(name, arguments, "refused", str(refusal))
        self._greenhouse.record_annotation(call)
        return call.text
