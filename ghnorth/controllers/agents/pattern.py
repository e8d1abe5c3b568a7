"""The base class and the per-run state of the agent patterns."""

from dataclasses import dataclass
from typing import ClassVar

from ghnorth.controllers.agents.loop import run_round
from ghnorth.controllers.agents.prompts import PromptVariants
from ghnorth.controllers.agents.repeat_detector import RepeatDetector
from ghnorth.controllers.agents.toolbox import Tools
from ghnorth.controllers.settings import ControllerContext, ModelSettings
from ghnorth.messages import Message, system
from ghnorth.models.metered import Model
from ghnorth.trace import Ending


@dataclass(frozen=True, slots=True)
class PatternRuntime:
    model: Model
    instructions: str
    site_sheet: str
    detect_repeats: bool

    def build_system_prompt(self, instructions: str | None = None) -> Message:
        """Return the instructions and the site sheet as one system message.

        It is the same in every round, so a server can cache it as a prompt prefix.
        """
        return system(f"{(instructions or self.instructions).strip()}\n\n{self.site_sheet}")

    def run_loop(self, model: Model, tools: Tools, messages: list[Message]) -> Ending:
        return run_round(model, tools, messages, RepeatDetector(self.detect_repeats))


class AgentPattern(ModelSettings):
    default_prompt: ClassVar[PromptVariants]

    prompt: str | None = None
    """A text file that replaces the built-in instructions. The site sheet is always added."""

    def select_prompt(self, prompt: PromptVariants) -> str:
        return prompt.plain if self.interface == "plain" else prompt.raw

    def build_runtime(self, context: ControllerContext) -> PatternRuntime:
        assert context.model
        detect_repeats = context.run.scenario.guards.repeats
        return PatternRuntime(
            context.model,
            context.instructions,
            context.run.formatter.format_site_sheet(),
            detect_repeats,
        )
