"""The planning scripts: one `Planner`, with different sources of events."""

from typing import ClassVar

from pydantic import Field

from ghnorth.controllers.planning.receding_horizon import RESERVE_DAYS, Planner
from ghnorth.controllers.scripts.keywords import read_note
from ghnorth.controllers.scripts.note_patterns import apply_note_patterns
from ghnorth.controllers.settings import Capabilities, ControllerContext, ScriptSettings
from ghnorth.environment.greenhouse import Controller, Greenhouse
from ghnorth_sim.incidents.sampling import get_announced_incidents


class Mpc(ScriptSettings):
    """Estimates each zone's storage and demand, and plans a week ahead. It reads no text."""

    version: ClassVar = 2
    tuning_ranges: ClassVar = {"caution": (0.3, 4)}

    caution: float = Field(1, ge=0, le=20)
    """The multiplier of the moisture's standard deviation, and so of the safety margin."""
    reserve_days: float = Field(RESERVE_DAYS, ge=0, le=30)
    """The length of an outage for which it stores water, once a note is posted at a site that has
    no work rules."""

    def update_events(self, planner: Planner, context: ControllerContext) -> None:
        """Update `planner.events` at the start of a round."""

    def create_controller(self, context: ControllerContext) -> Controller:
        planner = Planner(self.caution, self.reserve_days)

        def plan_and_irrigate(greenhouse: Greenhouse) -> None:
            self.update_events(planner, context)
            planner.irrigate(greenhouse)

        return plan_and_irrigate


class Keywords(Mpc):
    """Works like `mpc`, and also matches notes against patterns made from the open wordings."""

    def update_events(self, planner: Planner, context: ControllerContext) -> None:
        greenhouse = context.greenhouse
        planner.read_notes(greenhouse, read_note)
        for note in greenhouse.new_notes:
            if not note.sender:  # a note of a built-in kind, which states its own numbers
                apply_note_patterns(note, greenhouse.site, planner.events)


class Informed(Mpc):
    """Works like `mpc`, but receives the true event of each note. It is a reference."""

    capabilities: ClassVar = Capabilities(is_replayable=True, is_reference=True)

    reserve_days: float = Field(0, ge=0, le=30)
    """As for `mpc`. It needs no reserve, because it knows of every announced outage."""

    def update_events(self, planner: Planner, context: ControllerContext) -> None:
        planner.events = get_announced_incidents(context.run.world.posted_notes)
