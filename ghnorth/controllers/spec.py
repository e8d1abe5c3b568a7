"""`ControllerSpec`, the data that identifies a controller and is sufficient to rebuild it."""

from functools import cached_property
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, InstanceOf

from ghnorth.controllers.custom.user_code import UserCode
from ghnorth.controllers.registry import CONTROLLER_TYPES, compute_controller_version
from ghnorth.controllers.settings import Capabilities, ControllerSettings
from ghnorth.environment.run import Interface
from ghnorth.environment.tools.actions import STANDARD_TOOLS, TOOL_NAMES
from ghnorth.inputs.digests import compute_digest, format_varied_title
from ghnorth.models.interface import MOCK_MODEL_NAME, RECORDED_PREFIX, ModelInfo
from ghnorth.redaction import redact_setting

ModelSource = Literal["mock", "recording", "custom", "server"]
_UNHASHED_FIELDS = {"typed", "varied", "original_digest", "state_digest", "redacted"}


class ControllerSpec(BaseModel):
    model_config = ConfigDict(frozen=True, defer_build=True)

    label: str  # the selector text, or its `label=`
    typed: str  # the selector text, valid as an argument of `-c`
    kind: str
    settings: dict[str, Any]  # all settings, including defaults
    version: int = Field(1, ge=1)  # of its built-in code
    model: ModelInfo | None = None
    instructions: str = ""
    files: dict[str, str] = {}  # the source of the user's code, for display
    code_uses: list[str] = []  # the roles of that code: "controller", "model", or "tool NAME"
    revision: int = 1  # incremented when the user's code no longer reproduces the stored runs
    by_hand: bool = False  # executed on the live page, where a person can intervene
    varied: dict[str, Any] = {}  # the keys that a sweep varies
    original_digest: str = Field("", pattern="^[0-9a-f]*$")  # the digest in an earlier format
    # A hash of the values that the user's code captures. Runs are pooled only if it is the same.
    state_digest: str = ""
    redacted: list[str] = []  # the files and settings that are stored without a secret or a path
    # Never stored, so that opening a results directory cannot execute code.
    code: dict[str, InstanceOf[UserCode]] = Field({}, exclude=True)

    @cached_property
    def digest(self) -> str:
        """The hash that is used in run names.

        Fields with default values are excluded, so adding a field changes no run name.
        """
        stored = self.model_dump(mode="json", exclude=_UNHASHED_FIELDS, exclude_defaults=True)
        return self.original_digest or compute_digest(stored)

    @cached_property
    def inputs_digest(self) -> str:
        """A hash of the spec without its code.

        Settings that were added after the spec was stored are included with their defaults.
        """
        excluded = _UNHASHED_FIELDS | {"files", "revision", "version"}
        stored = self.model_dump(mode="json", exclude=excluded, exclude_defaults=True)
        return compute_digest(stored | {"settings": self.options.model_dump(mode="json")})

    @cached_property
    def options(self) -> ControllerSettings:
        return CONTROLLER_TYPES[self.kind].model_validate(self.settings)

    @property
    def runtime_options(self) -> ControllerSettings:
        """The `options`, with the original value of each redacted argument."""
        code = self.code.get("controller")
        if not code or not code.private_arguments:
            return self.options
        stored = self.settings["arguments"]
        arguments = stored | {
            key: value
            for key, value in code.private_arguments.items()
            if key in stored and redact_setting(key, value) == stored[key]
        }
        return self.options.model_copy(update={"arguments": arguments})

    @property
    def capabilities(self) -> Capabilities:
        return CONTROLLER_TYPES[self.kind].capabilities

    @cached_property
    def tools(self) -> list[str]:
        """The names of the built-in tools that the controller may call."""
        return [
            name for name in getattr(self.options, "tools", STANDARD_TOOLS) if name in TOOL_NAMES
        ]

    @property
    def interface(self) -> Interface:
        """The format of tool results.

        A person, an MCP client and a model get `plain`. Code reads the typed results, so it gets
        `raw`, which is faster.
        """
        return getattr(self.options, "interface", "raw")

    @property
    def is_current(self) -> bool:
        """Whether `version` equals the version of the installed built-in code."""
        return self.version == compute_controller_version(self.options)

    @property
    def model_source(self) -> ModelSource | None:
        """The origin of its model's replies, or None if it has no model."""
        if self.model is None:
            return None
        if self.model.name == MOCK_MODEL_NAME:
            return "mock"
        if self.model.name.startswith(RECORDED_PREFIX):
            return "recording"
        return "custom" if "model" in self.code_uses else "server"

    @property
    def has_live_model(self) -> bool:
        """Whether a model is called while it runs, which takes time and may cost money."""
        return self.model_source in ("server", "custom")

    @property
    def is_built_in_script(self) -> bool:
        """Whether its runs are determined by the settings and the seed alone."""
        return self.capabilities.is_replayable and not self.model and not self.by_hand

    @property
    def can_rerun(self) -> bool:
        """Whether the installed code reproduces its calls from the recorded model replies."""
        has_other_inputs = self.by_hand or set(self.code_uses) - {"model"}
        return self.capabilities.is_replayable and self.is_current and not has_other_inputs

    @cached_property
    def title(self) -> str:
        """The display name for tables and plots. It includes the model, if there is one."""
        title = format_varied_title(self.label, self.varied)
        if self.capabilities.is_reference:
            return f"{title} (reference)"
        if self.model and self.model.name not in title and self.model.title not in title:
            return f"{title} ({self.model.title})"
        return title
