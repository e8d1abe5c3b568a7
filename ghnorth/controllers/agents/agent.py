"""The agent, and two ablations of it: without the loop, and without tools."""

from collections import deque
from typing import ClassVar, Literal

from pydantic import Field

from ghnorth.controllers.agents import prompts
from ghnorth.controllers.agents.pattern import AgentPattern
from ghnorth.controllers.agents.toolbox import GreenhouseTools, NoTools, Toolbox, Tools
from ghnorth.controllers.settings import ControllerContext, ToolSettings
from ghnorth.environment.greenhouse import Controller, Greenhouse
from ghnorth.environment.tools.tool import Tool
from ghnorth.messages import Message, user
from ghnorth.trace import ANSWERED, Ending

MAX_MEMORY_NOTE_LENGTH = 400


class ToolCallingPattern(AgentPattern, ToolSettings):
    descriptions: Literal["full", "bare"] = "full"
    """With `bare`, the model receives each tool's name and parameters, but no description."""
    backend: Literal["direct", "mcp"] = "direct"
    """With `mcp`, the agent calls the same tools through an MCP client and server."""

    def build_toolbox(self, context: ControllerContext) -> Tools:
        tools: Tools = GreenhouseTools(context.greenhouse)
        if self.backend == "mcp":
            from ghnorth.controllers.agents.mcp_tools import McpTools  # optional, slow to import

            tools = McpTools(context.greenhouse)
        custom_tools = [
            Tool(load()) for use, load in context.code_loaders.items() if use.startswith("tool ")
        ]
        return Toolbox(context.greenhouse, tools, custom_tools, self.descriptions == "bare")


class Agent(ToolCallingPattern):
    """Calls a model, executes its tool calls, returns the results to it, and repeats."""

    default_prompt: ClassVar = prompts.AGENT

    memory: Literal["none", "note", "rounds"] = "none"
    """The model's input from earlier rounds. `note` passes each round's answer to the next, and
    `rounds` keeps all messages of the most recent rounds."""
    memory_rounds: int = Field(2, ge=1, le=100)
    """The number of rounds that `memory=rounds` keeps."""

    def create_controller(self, context: ControllerContext) -> Controller:
        runtime, tools = self.build_runtime(context), self.build_toolbox(context)
        system_prompt = runtime.build_system_prompt()
        recent_rounds: deque[list[Message]] = deque(maxlen=self.memory_rounds)
        note = ""

        def run_round(greenhouse: Greenhouse) -> Ending:
            nonlocal note
            task = greenhouse.task
            if self.memory == "note":
                task += f"\nYour last note: {note or 'none'}\nYour summary becomes the next note."
            history = [message for past_round in recent_rounds for message in past_round]
            messages = [system_prompt, *history, user(task)]
            ending = runtime.run_loop(runtime.model, tools, messages)
            if ending.name == "answered":
                note = ending.text[:MAX_MEMORY_NOTE_LENGTH]
                if self.memory == "rounds":
                    recent_rounds.append(messages[1 + len(history) :])
            return ending

        return run_round


class SingleCall(ToolCallingPattern):
    """Calls a model once per round and executes its tool calls, without returning results."""

    default_prompt: ClassVar = prompts.SINGLE_CALL

    max_turns: int = Field(1, ge=1, le=1)
    """This pattern always has one turn per round."""

    def create_controller(self, context: ControllerContext) -> Controller:
        runtime, tools = self.build_runtime(context), self.build_toolbox(context)

        def run_round(greenhouse: Greenhouse) -> Ending:
            ending = runtime.run_loop(
                runtime.model, tools, [runtime.build_system_prompt(), user(greenhouse.task)]
            )
            return ANSWERED if ending.name == "out_of_turns" else ending

        return run_round


class Monologue(AgentPattern):
    """Calls a model repeatedly without tools, so it can only produce text."""

    default_prompt: ClassVar = prompts.MONOLOGUE

    def create_controller(self, context: ControllerContext) -> Controller:
        runtime = self.build_runtime(context)

        def run_round(greenhouse: Greenhouse) -> Ending:
            messages = [runtime.build_system_prompt(), user(greenhouse.task)]
            return runtime.run_loop(runtime.model, NoTools(), messages)

        return run_round
