"""The registry of controller types, by name."""

from ghnorth.controllers.agents.agent import Agent, Monologue, SingleCall
from ghnorth.controllers.agents.hybrid import Hybrid
from ghnorth.controllers.agents.pipeline import Pipeline
from ghnorth.controllers.agents.team import Team
from ghnorth.controllers.custom.controller import (
    CustomController,
    CustomModelController,
    ExternalController,
)
from ghnorth.controllers.human import Human
from ghnorth.controllers.scripts.balance import Balance
from ghnorth.controllers.scripts.mpc import Informed, Keywords, Mpc
from ghnorth.controllers.scripts.oracle import Oracle
from ghnorth.controllers.scripts.simple import (
    Cron,
    Feedforward,
    Never,
    Radiation,
    Thermostat,
    Threshold,
)
from ghnorth.controllers.settings import ControllerSettings

CONTROLLER_TYPES: dict[str, type[ControllerSettings]] = {
    "none": Never,
    "cron": Cron,
    "threshold": Threshold,
    "thermostat": Thermostat,
    "feedforward": Feedforward,
    "radiation": Radiation,
    "balance": Balance,
    "mpc": Mpc,
    "keywords": Keywords,
    "informed": Informed,
    "oracle": Oracle,
    "hybrid": Hybrid,
    "agent": Agent,
    "single-call": SingleCall,
    "monologue": Monologue,
    "pipeline": Pipeline,
    "team": Team,
    "human": Human,
    "own": CustomController,
    "own-loop": CustomModelController,
    "outside": ExternalController,
}
# The controllers that `-c NAME` can select.
BUILT_IN_CONTROLLERS = {
    name: controller_type
    for name, controller_type in CONTROLLER_TYPES.items()
    if not (controller_type.capabilities.runs_user_code or controller_type.capabilities.is_external)
}
BASELINE_SCRIPTS = {
    name: controller_type
    for name, controller_type in CONTROLLER_TYPES.items()
    if controller_type.capabilities.is_baseline
}


def compute_controller_version(options: ControllerSettings) -> int:
    """Return the combined version of the built-in code of `options` and of its fallback."""
    fallback = BASELINE_SCRIPTS.get(getattr(options, "fallback", ""), ControllerSettings)
    return options.version + fallback.version - 1
