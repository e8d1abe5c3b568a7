"""An MCP server for a set of tools, and the MCP client of the built-in agent."""

import asyncio
import weakref
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import Future
from queue import SimpleQueue
from threading import Thread
from typing import Any, TypeVar

from mcp import Client, types
from mcp.server import Server
from pydantic_core import to_json

from ghnorth import __version__
from ghnorth.environment.greenhouse import Greenhouse
from ghnorth.messages import ToolSchema
from ghnorth.trace import Call

T = TypeVar("T")
RequestQueue = SimpleQueue[tuple[Callable[[Client], Awaitable[Any]], Future[Any]] | None]


def create_tool_server(
    schemas: Sequence[ToolSchema], execute_call: Callable[[str, Any], Call], instructions: str = ""
) -> Server[Any]:
    """Create an MCP server that lists `schemas` and forwards each call to `execute_call`.

    It uses the SDK's low-level server, which does not validate arguments. Invalid arguments
    therefore reach the executor, and are counted.
    """
    tools = [
        types.Tool(name=s["name"], description=s["description"], input_schema=s["parameters"])
        for s in schemas
    ]

    async def list_tools(*_: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=tools)

    async def call_tool(_: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        call = execute_call(params.name, params.arguments or {})
        # A reading has two content blocks: JSON for programs, then text for models.
        is_reading = call.words and not isinstance(call.result, str)
        texts = [to_json(call.result).decode(), call.words] if is_reading else [call.text]
        return types.CallToolResult(
            content=[types.TextContent(text=text) for text in texts],
            is_error=call.status == "refused",
        )

    return Server(
        "ghnorth",
        version=__version__,
        instructions=instructions,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


class McpTools:
    """The executor's tools, discovered and called by the SDK's client, within this process."""

    def __init__(self, greenhouse: Greenhouse) -> None:
        self._greenhouse = greenhouse
        self._request_queue: RequestQueue = SimpleQueue()
        proxy = weakref.proxy(greenhouse)  # the thread must not keep the run alive
        server = create_tool_server(
            greenhouse.tools, lambda name, arguments: proxy.call(name, arguments)
        )
        client = Client(server, validate_tool_results=False)
        # Use a separate thread, because a notebook's main thread already runs an event loop.
        Thread(
            target=asyncio.run, args=[_relay_requests(client, self._request_queue)], daemon=True
        ).start()
        weakref.finalize(self, self._request_queue.put, None)
        self.schemas = [
            ToolSchema(name=t.name, description=t.description or "", parameters=t.input_schema)
            for t in self._send_request(Client.list_tools).tools
        ]

    def call_tool(self, name: str, arguments: Any) -> str:
        if not isinstance(arguments, dict):  # invalid in MCP, but the refusal must be counted
            return self._greenhouse.call(name, arguments).text
        content = self._send_request(lambda client: client.call_tool(name, arguments)).content
        return [part.text for part in content if isinstance(part, types.TextContent)][-1]

    def _send_request(self, request: Callable[[Client], Awaitable[T]]) -> T:
        future: Future[T] = Future()
        self._request_queue.put((request, future))
        return future.result()


async def _relay_requests(client: Client, queue: RequestQueue) -> None:
    """Send each request in `queue` through `client`, on one connection for the whole run."""
    async with client:
        while item := queue.get():
            request, future = item
            try:
                future.set_result(await request(client))
            except BaseException as error:  # including interrupts, or the caller blocks forever
                future.set_exception(error)
            del item, request, future  # an exception's traceback references the run
