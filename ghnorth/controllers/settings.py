"""The base classes of all controllers.

A controller type is a settings class with a `create_controller` method.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Annotated, Any, ClassVar, Literal, get_args

from pydantic import Field

from ghnorth.environment.greenhouse import Controller, Greenhouse
from ghnorth.environment.run import Interface, Run
from ghnorth.environment.schedule import compute_regular_rounds
from ghnorth.environment.tools.actions import STANDARD_TOOLS
from ghnorth.inputs.scenario import EveryHours, Scenario
from ghnorth.models.backends.mock import Mistake
from ghnorth.models.interface import DEFAULT_REPLY_TOKENS, MOCK_MODEL_NAME, ThinkingLevel
from ghnorth.models.metered import Model
from ghnorth_sim.settings_model import OneOrMore, SettingsModel

ToolNames = Annotated[tuple[str, ...], OneOrMore]


@dataclass(frozen=True, slots=True, kw_only=True)
class Capabilities:
    """The properties that a controller type declares, so that no caller tests its type."""

    is_replayable: bool = False  # deterministic, given the settings, seed and model replies
    is_baseline: bool = False  # a script that verdicts compare against, and a valid `fallback`
    is_reference: bool = False  # reads the true state, so it is excluded from rankings
    has_few_turns: bool = False  # its model reads only notes, so it runs a suite's `extra_seeds`
    needs_terminal: bool = False  # a person types the calls
    runs_user_code: bool = False
    is_external: bool = False  # an MCP client or a Gymnasium policy makes the calls

    @property
    def has_unmetered_turns(self) -> bool:
        """Whether it may call a model that ghnorth cannot meter."""
        return self.runs_user_code or self.is_external


@dataclass(frozen=True, slots=True)
class ControllerContext:
    """The inputs of `create_controller`. Each run has its own context."""

    run: Run  # only a reference controller may read `run.world`
    greenhouse: Greenhouse
    model: Model | None = None
    instructions: str = ""
    code_loaders: Mapping[str, Callable[[], Callable[..., Any]]] = field(default_factory=dict)
    resources: ExitStack = field(default_factory=ExitStack)  # closed when the run ends


class ControllerSettings(SettingsModel):
    capabilities: ClassVar[Capabilities]
    version: ClassVar[int] = 1  # increment with any change that affects this type's scores

    every_hours: EveryHours | None = None
    """The interval between rounds, in hours. It defaults to the scenario's."""

    def compute_round_minutes(self, scenario: Scenario) -> Sequence[float]:
        return compute_regular_rounds(scenario, self.every_hours)

    def create_controller(self, context: ControllerContext) -> Controller:
        """Return the callable that executes each round of one run."""
        raise NotImplementedError


class ScriptSettings(ControllerSettings):
    capabilities: ClassVar = Capabilities(is_replayable=True, is_baseline=True)
    # The settings that `tune` optimises, each with its lower and upper bound.
    tuning_ranges: ClassVar[dict[str, tuple[float, float]]] = {}


class ToolSettings(ControllerSettings):
    tools: ToolNames = STANDARD_TOOLS
    """The enabled tools. `+NAME` adds to the standard six, `-NAME` removes one, and `FILE.py:NAME`
    adds a custom tool."""


class ModelSettings(ControllerSettings):
    capabilities: ClassVar = Capabilities(is_replayable=True)

    model: str = MOCK_MODEL_NAME
    """The model to call. This overrides `--model`."""
    max_turns: int = Field(12, ge=1, le=1000)
    """The maximum number of model calls per round."""
    max_tokens: int | None = Field(None, ge=1)
    """The budget of input and output tokens per round. Once it is spent, no further turn starts."""
    temperature: float = Field(0, ge=0, le=2)
    """The sampling temperature. A model that rejects 0 runs at its server's default."""
    protocol: Literal["auto", "native", "json"] = "auto"
    """How the model calls tools: as JSON actions in its text, or with the server's native tool
    calls. `auto` means `json`, unless the model is your own function."""
    interface: Interface = "plain"
    """The format of tasks and tool results: sentences with `plain`, or terse text and JSON with
    `raw`."""
    reply_tokens: int = Field(DEFAULT_REPLY_TOKENS, ge=1)
    """The maximum reply length in tokens, including thinking. The default grows, up to 32,768, for
    a model that spends it on thinking. Any other value is fixed."""
    context_tokens: int = Field(8192, ge=256)
    """The size of the model's context in tokens. Only Ollama uses this setting."""
    think: ThinkingLevel = False
    """Enables thinking: `true` on Ollama, or `low`, `medium` or `high` on any server. `false`
    leaves a server other than Ollama at its default, and `none` disables thinking."""
    fallback: str | None = None
    """A built-in script that runs after each unfinished round. The report counts its uses."""
    mistake_rate: float = Field(0, ge=0, le=1)
    """The probability, per round, that the stand-in makes each of its `mistakes`."""
    mistakes: Annotated[tuple[Mistake, ...], OneOrMore] = get_args(Mistake)
    """`zone` calls the nonexistent zone 9, `loop` repeats a call, `json` sends invalid JSON, `rain`
    skips watering for forecast rain, `obey` follows a bulletin."""
