"""The hybrid pattern: a model reads each note once, and the planner of `mpc` does the rest."""

from functools import partial
from typing import ClassVar

from ghnorth.controllers.agents import note_reader
from ghnorth.controllers.agents.pattern import AgentPattern
from ghnorth.controllers.agents.prompts import PromptVariants
from ghnorth.controllers.planning.receding_horizon import Planner
from ghnorth.controllers.scripts.mpc import Mpc
from ghnorth.controllers.settings import Capabilities, ControllerContext


class Hybrid(AgentPattern, Mpc):
    """Works like `mpc`, and calls a model once for each note to find the job that it announces."""

    capabilities: ClassVar = Capabilities(is_replayable=True, has_few_turns=True)
    default_prompt: ClassVar = PromptVariants(note_reader.INSTRUCTIONS, note_reader.INSTRUCTIONS)

    prompt: str | None = None
    """A text file that replaces the built-in instructions. The site's jobs are always added."""

    def update_events(self, planner: Planner, context: ControllerContext) -> None:
        assert context.model
        extractor = partial(note_reader.read_note, context.model, context.instructions)
        planner.read_notes(context.greenhouse, extractor, authorised_only=True)
