"""`Tool`, which exposes a Python function to a model."""

import inspect
import reprlib
from collections.abc import Callable, Collection, Mapping
from functools import cached_property, lru_cache, partial
from typing import Any, NotRequired, get_type_hints

from pydantic import ConfigDict, TypeAdapter, ValidationError, with_config
from typing_extensions import TypedDict

from ghnorth.messages import ToolSchema


class Refusal(Exception):
    """A tool call is rejected. The message states the cause and the allowed values."""


class Tool:
    """Wraps a function. Its signature defines the schema, and its docstring the description.

    Parameters named `self` or `greenhouse` are supplied by the caller, not by the model. `choices`
    maps parameter names to their allowed values, such as the zone numbers.
    """

    def __init__(
        self, function: Callable[..., Any], choices: Mapping[str, Collection[Any]] | None = None
    ) -> None:
        self.function = function
        self.name: str = function.__name__
        self._choices = choices or {}

    @cached_property
    def description(self) -> str:
        return " ".join((self.function.__doc__ or "").split("\n\n")[0].split())

    @property
    def takes_greenhouse(self) -> bool:
        return "greenhouse" in inspect.signature(self.function).parameters

    @property
    def schema(self) -> ToolSchema:
        """A new copy of the tool's schema, which the caller may mutate."""
        flat_schemas, required = _build_flat_schema(self.function)
        properties = {name: dict(entry) for name, entry in flat_schemas.items()}
        for name in properties.keys() & self._choices.keys():
            properties[name]["enum"] = list(self._choices[name])
        return {
            "name": self.name,
            "description": self.description,
            "parameters": {"type": "object", "properties": properties, "required": [*required]},
        }

    @cached_property
    def _validator(self) -> Callable[[Any], dict[str, Any]]:
        return _build_arguments_adapter(self.function).validator.validate_python

    @cached_property
    def serialize_result(self) -> Callable[[Any], Any]:
        """A function that converts this tool's result to JSON values.

        It is specialised for the return type, and three times as fast as a generic serializer.
        """
        adapter: TypeAdapter[Any] = TypeAdapter(get_type_hints(self.function)["return"])
        return partial(adapter.serializer.to_python, mode="json")

    def validate_arguments(self, arguments: Any) -> dict[str, Any]:
        """Return `arguments` coerced to their types ("3" becomes 3), or raise Refusal."""
        try:
            validated = self._validator(arguments)
        except ValidationError as error:
            raise self._build_refusal(_format_validation_error(error)) from None
        choices = self._choices
        for name, value in validated.items():
            if type(arguments[name]) is bool and type(value) is not bool:  # pydantic coerces it
                raise self._build_refusal(f"{name} must be a number")
            if name in choices and value not in choices[name] and value is not None:
                allowed = ", ".join(map(str, choices[name]))
                raise self._build_refusal(
                    f"There is no {name} {reprlib.repr(value)}, only {allowed}"
                )
        return validated

    def _build_refusal(self, cause: str) -> Refusal:
        return Refusal(f"{cause}. Use {format_signature(self.schema)}.")


def format_signature(schema: ToolSchema) -> str:
    """Format `schema` as in `send_message(text, zone?)`, where `?` marks an optional parameter."""
    parameters = schema["parameters"]
    names = [n if n in parameters["required"] else f"{n}?" for n in parameters["properties"]]
    return f"{schema['name']}({', '.join(names)})"


@lru_cache(maxsize=64)
def _build_arguments_adapter(function: Callable[..., Any]) -> TypeAdapter[Any]:
    hints = get_type_hints(function, include_extras=True)
    fields = {
        name: hints.get(name, str) if p.default is p.empty else NotRequired[hints.get(name, str)]
        for name, p in inspect.signature(function).parameters.items()
        if name not in ("self", "greenhouse")
    }
    arguments = TypedDict(function.__name__, fields)  # type: ignore[misc]
    return TypeAdapter(with_config(ConfigDict(extra="forbid", allow_inf_nan=False))(arguments))


@lru_cache(maxsize=64)
def _build_flat_schema(function: Callable[..., Any]) -> tuple[dict[str, dict[str, Any]], list[str]]:
    """Return the schema of each parameter, and the names of the required parameters.

    The schemas are flat, because Ollama's client drops `anyOf`, `minimum` and `maximum`.
    """
    schema, properties = _build_arguments_adapter(function).json_schema(), {}
    for name, full_schema in schema["properties"].items():
        entry = full_schema.get("anyOf", [{}])[0] | full_schema
        properties[name] = {key: entry[key] for key in ("type", "enum", "items") if key in entry}
    return properties, schema.get("required", [])


def _format_validation_error(error: ValidationError) -> str:
    detail = error.errors()[0]
    name = str(detail["loc"][0])[:40] if detail["loc"] else "the argument list"
    if detail["type"] == "missing":
        return f"{name} is missing"
    if detail["type"] == "extra_forbidden":
        return f"there is no argument '{name}'"
    constraint = detail["msg"].replace("Input should", "it must")
    return f"{name} is {reprlib.repr(detail['input'])}, but {constraint}"
