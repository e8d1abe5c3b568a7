"""Validation of settings tables, with errors that name the source, the key and the fix."""

import reprlib
from collections.abc import Iterator, Sequence
from typing import Any, Literal, TypeVar, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from ghnorth.errors import InputError, suggest_name

ModelT = TypeVar("ModelT", bound=BaseModel)


def validate_model(model: type[ModelT], values: Any, source: str) -> ModelT:
    try:
        return model.model_validate(values)
    except ValidationError as error:
        raise InputError(f"{source}: {format_validation_error(error, model)}") from None


def format_validation_error(error: ValidationError, model: type[BaseModel]) -> str:
    # Models receive this text after an invalid reply, so recordings match it by hash.
    errors = error.errors(include_url=False)
    # A misspelt key is also a missing one, and an invalid item also makes its list too short.
    errors.sort(key=lambda details: details["type"] != "extra_forbidden")
    causes = [details for details in errors if details["type"] != "too_short"] or errors
    return "\n  ".join(_format_error_details(details, model) for details in causes[:5])


def _format_error_details(details: ErrorDetails, model: type[BaseModel]) -> str:
    path = [str(part) for part in details["loc"] if part != "[key]"]
    key = ".".join(path)
    message = details["msg"].removeprefix("Value error, ")
    match details["type"]:
        case "extra_forbidden":
            return (
                f"unknown key '{key}'. {suggest_name(path[-1], _iter_valid_keys(model, path[:-1]))}"
            )
        case "missing":
            return f"'{key}' is missing."
        case "value_error" if isinstance(details["ctx"]["error"], InputError):
            return message
        case "value_error" if isinstance(details["input"], dict):
            return f"{key}: {message}." if key else f"{message}."
        case "model_type" | "dict_type":
            message = f"this is a table, so set one of its keys, as in {key}.KEY"
        case error_type if error_type.startswith("date_"):
            message = "give a date as YYYY-MM-DD"
    message = message.replace("Input should", "it should")
    return f"{key or 'the whole'} is {reprlib.repr(details['input'])}: {message}."


def _iter_valid_keys(annotation: Any, path: Sequence[str]) -> Iterator[str]:
    """Yield the valid keys of the table at `path` inside the type `annotation`."""
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        if not path:
            yield from annotation.model_fields
        elif path[0] in annotation.model_fields:
            yield from _iter_valid_keys(annotation.model_fields[path[0]].annotation, path[1:])
    elif get_origin(annotation) in (dict, list, tuple):
        for item in get_args(annotation):
            yield from _iter_valid_keys(item, path[1:])
    elif get_origin(annotation) is not Literal:
        for member in get_args(annotation):
            yield from _iter_valid_keys(member, path)
