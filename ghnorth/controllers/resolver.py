"""Resolves a controller selector: validates settings, reads files and looks up the model."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter
from pydantic_core import to_jsonable_python

from ghnorth.controllers.agents.agent import ToolCallingPattern
from ghnorth.controllers.agents.pattern import AgentPattern
from ghnorth.controllers.custom.captured_state import inspect_captured_state
from ghnorth.controllers.custom.controller import (
    check_not_generator,
    get_setting_parameters,
    has_model_parameter,
)
from ghnorth.controllers.custom.isolation import Isolation
from ghnorth.controllers.custom.user_code import UserCode, format_user_error
from ghnorth.controllers.registry import (
    BASELINE_SCRIPTS,
    BUILT_IN_CONTROLLERS,
    CONTROLLER_TYPES,
    compute_controller_version,
)
from ghnorth.controllers.selector import ControllerSelector
from ghnorth.controllers.settings import ModelSettings, ToolNames, ToolSettings
from ghnorth.controllers.spec import ControllerSpec
from ghnorth.environment.tools.actions import STANDARD_TOOLS, TOOL_NAMES
from ghnorth.errors import InputError, require_extra, suggest_name
from ghnorth.inputs.digests import copy_with
from ghnorth.inputs.files import read_text
from ghnorth.inputs.validation import validate_model
from ghnorth.inputs.value_parsing import parse_value
from ghnorth.models.interface import MOCK_MODEL_NAME, ModelInfo
from ghnorth.redaction import redact_setting, redact_source, redact_text, register_secrets

ModelSelector = str | Callable[..., Any]
ModelInfoLookup = Callable[[str], ModelInfo]


def resolve_controller(
    selector: ControllerSelector, model: ModelSelector | None, get_model_info: ModelInfoLookup
) -> ControllerSpec:
    """Return the spec of the controller that `selector` names.

    `model` is the default if `selector` sets none. `get_model_info` queries a model's server.
    """
    raw_settings = dict(selector.settings)
    code: dict[str, UserCode] = {}
    arguments = None
    if user_code := _resolve_user_code(selector.target):
        code["controller"] = user_code
        target = load_user_code(user_code)
        kind = "own-loop" if has_model_parameter(target) else "own"
        arguments = _pop_custom_arguments(
            target, raw_settings, user_code.name, list(CONTROLLER_TYPES[kind].model_fields)
        )
    else:
        kind = _resolve_built_in_name(str(selector.target))
    selector_text = selector.typed
    source = f"controller '{selector_text}'"
    raw_settings = {key.lower(): value for key, value in raw_settings.items()}
    label = str(raw_settings.pop("label", "") or selector_text)
    settings_type = CONTROLLER_TYPES[kind]

    if arguments is not None:
        raw_settings["arguments"] = arguments
    if "tools" in raw_settings and issubclass(settings_type, ToolSettings):
        raw_settings["tools"] = _resolve_tools(
            raw_settings["tools"], code, source, issubclass(settings_type, ToolCallingPattern)
        )
    if issubclass(settings_type, ModelSettings):
        raw_settings.setdefault("model", model or MOCK_MODEL_NAME)
        if model_code := _resolve_user_code(raw_settings["model"]):
            code["model"], raw_settings["model"] = model_code, f"own/{model_code.name}"
    instructions = ""
    if raw_settings.get("prompt") and issubclass(settings_type, AgentPattern):
        path = Path(raw_settings["prompt"])
        instructions, raw_settings["prompt"] = read_text(path), path.name
        if not instructions.strip():
            raise InputError(f"{path}: the prompt is empty.")

    options = validate_model(settings_type, raw_settings, source)
    settings, model_info = options.model_dump(mode="json"), None
    if isinstance(options, ModelSettings):
        model_info = _resolve_model_info(options, code.get("model"), get_model_info, source)
        if options.protocol == "auto":  # with native calls, small models report unmade calls
            settings["protocol"] = "native" if "model" in code else "json"
        if options.fallback not in (None, *BASELINE_SCRIPTS):
            hint = suggest_name(options.fallback or "", BASELINE_SCRIPTS)
            raise InputError(f"{source}: fallback must be a built-in script. {hint}")
    if isinstance(options, AgentPattern):
        instructions = instructions or options.select_prompt(options.default_prompt)
    if settings.get("backend") == "mcp":
        require_extra("mcp", "mcp")
    spec = ControllerSpec(
        label=label,
        typed=selector_text,
        kind=kind,
        settings=settings,
        version=compute_controller_version(options),
        model=model_info,
        instructions=instructions,
        files={file: text for part in code.values() for file, text in part.sources.items()},
        code_uses=list(code),
        code=code,
    )
    return _redact_spec(spec)


def _redact_spec(spec: ControllerSpec) -> ControllerSpec:
    """Return `spec` as it is stored, with the digest of the state that its code captures.

    Redaction precedes hashing, so stored results verify, and a new API key changes no run name.
    """
    arguments = spec.settings.get("arguments", {})
    changes: dict[str, Any] = {}
    if spec.code:
        # Include the arguments, because two absolute paths can have the same stored file name.
        state = inspect_captured_state([arguments, *map(load_user_code, spec.code.values())])
        secrets = state.secrets.union(*(part.assigned_secrets for part in spec.code.values()))
        register_secrets(secrets)
        code = {use: replace(part, secrets=secrets) for use, part in spec.code.items()}
        changes = {"state_digest": state.digest, "code": code}
    stored_arguments = redact_setting("", arguments)
    private = {key: value for key, value in arguments.items() if value != stored_arguments[key]}
    if private:
        code["controller"] = replace(code["controller"], private_arguments=private)
        changes["settings"] = spec.settings | {"arguments": stored_arguments}
    files = {name: redact_source(source) for name, source in spec.files.items()}
    instructions = redact_source(spec.instructions)
    redacted = [name for name in files if files[name] != spec.files[name]]
    redacted += [f"the setting {key}" for key in private]
    redacted += ["the prompt"] if instructions != spec.instructions else []
    return copy_with(
        spec,
        label=redact_text(spec.label),
        typed=redact_text(spec.typed),
        instructions=instructions,
        files=files,
        redacted=redacted,
        **changes,
    )


def _resolve_built_in_name(name: str) -> str:
    if name.lower() in BUILT_IN_CONTROLLERS:
        return name.lower()
    if name.lower().endswith(".py"):
        raise InputError(f"controller '{name}': the function name is missing. Write {name}:NAME.")
    raise InputError(f"There is no controller '{name}'. {suggest_name(name, BUILT_IN_CONTROLLERS)}")


def _resolve_user_code(target: Any) -> UserCode | None:
    if callable(target):
        code = UserCode.from_object(target)
    elif ".py:" in str(target).lower():
        code = UserCode.from_file(target)
    else:
        return None
    check_not_generator(load_user_code(code))
    return code


def load_user_code(code: UserCode) -> Callable[..., Any]:
    """Load `code` in isolation for inspection. Raise InputError if loading fails."""
    register_secrets(code.assigned_secrets)
    try:
        with Isolation([code], seed=0):
            return code.load_callable()
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(format_user_error(error)) from None


def _pop_custom_arguments(
    target: Callable[..., Any], raw_settings: dict[str, Any], name: str, built_in_keys: list[str]
) -> dict[str, Any]:
    """Remove the parameters of `target` from `raw_settings`, and return their values."""
    parameters = get_setting_parameters(target)
    for key in raw_settings:
        if key not in parameters and key.lower() not in (*built_in_keys, "label"):
            raise InputError(
                f"{name} has no setting '{key}'. {suggest_name(key, [*parameters, *built_in_keys])}"
            )
    arguments = {}
    for key, parameter in parameters.items():
        if key in raw_settings:
            value = raw_settings.pop(key)
            is_text = isinstance(parameter.default, str) or parameter.annotation is str
            if isinstance(value, str) and not is_text:
                value = parse_value(value)
            arguments[key] = _serialize_argument(value, key)
        elif parameter.default is parameter.empty:
            raise InputError(f"{name} needs a value for '{key}'. Add {key}=VALUE to its settings.")
    return arguments


def _serialize_argument(value: Any, key: str) -> Any:
    try:
        return to_jsonable_python(value, fallback=lambda numpy_value: numpy_value.tolist())
    except AttributeError:
        raise InputError(
            f"'{key}' must be a number, text or a list, got {type(value).__name__}. "
            "Bind other objects with functools.partial."
        ) from None


def _resolve_tools(
    value: Any, code: dict[str, UserCode], source: str, allows_custom_tools: bool
) -> list[str]:
    entries = TypeAdapter(ToolNames).validate_python(value) if isinstance(value, str) else value
    names_by_prefix: dict[str, list[str]] = {"": [], "+": [], "-": []}
    for entry in entries if isinstance(entries, list | tuple) else [entries]:
        if user_code := _resolve_user_code(
            entry.removeprefix("+") if isinstance(entry, str) else entry
        ):
            if not allows_custom_tools or user_code.name in TOOL_NAMES:
                raise InputError(
                    f"{source}: cannot add the custom tool '{user_code.name}'. Only agent and "
                    "single-call accept custom tools, and not under a built-in tool's name."
                )
            code[f"tool {user_code.name}"] = user_code
            names_by_prefix["+"].append(user_code.name)
            continue
        name = str(entry).lstrip("+-").lower()
        if name not in TOOL_NAMES:
            raise InputError(
                f"{source}: there is no tool '{name}'. {suggest_name(name, TOOL_NAMES)}"
            )
        names_by_prefix[entry[0] if entry[0] in "+-" else ""].append(name)
    names = dict.fromkeys([*(names_by_prefix[""] or STANDARD_TOOLS), *names_by_prefix["+"]])
    return [name for name in names if name not in names_by_prefix["-"]]


def _resolve_model_info(
    options: ModelSettings, user_code: UserCode | None, get_model_info: ModelInfoLookup, source: str
) -> ModelInfo:
    if "mistakes" in options.model_fields_set and not options.mistake_rate:
        raise InputError(f"{source}: mistakes requires a rate, as in mistake_rate=0.3.")
    if options.model == MOCK_MODEL_NAME:
        return ModelInfo(MOCK_MODEL_NAME, "", native_tools=True)
    if options.mistake_rate:
        raise InputError(f"{source}: mistake_rate is for the stand-in, not for {options.model}.")
    model_info = ModelInfo(options.model, "", True) if user_code else get_model_info(options.model)
    if options.protocol == "native" and not model_info.native_tools:
        raise InputError(
            f"{source}: {model_info.name} has no native tool calls. Use protocol=json."
        )
    return model_info
