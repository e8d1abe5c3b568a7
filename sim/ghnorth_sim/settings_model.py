"""The base class of all settings models, and their shared field types."""

from datetime import date, time
from typing import Annotated, Any, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, field_validator


class SettingsModel(BaseModel):
    """Immutable settings. Unknown keys are rejected. Field docstrings generate the manual."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    @field_validator("*", mode="before")
    @classmethod
    def _reject_unsafe_coercion(cls, value: Any, info: Any) -> Any:
        """Reject pydantic's coercions of a bool to a number, and of a number to a date or time."""
        expected = cls.model_fields[info.field_name].annotation
        if isinstance(value, bool) and bool not in (expected, *get_args(expected)):
            raise ValueError(f"must not be a boolean, got {str(value).lower()}")
        if isinstance(value, int | float) and expected in (date, time):
            raise ValueError(
                "expected a date as YYYY-MM-DD"
                if expected is date
                else 'expected a time such as "06:00"'
            )
        return value.zfill(5) if expected is time and isinstance(value, str) else value


def _parse_list(value: Any) -> Any:
    if isinstance(value, str):
        return [part.strip() for part in value.split(",") if part.strip()]
    return value if isinstance(value, list | tuple) else [value]


def _parse_range(value: Any) -> Any:
    bounds = value if isinstance(value, list | tuple) else [value, value]
    if len(bounds) != 2 or any(isinstance(bound, bool) for bound in bounds):
        raise ValueError("expected one number, or [low, high]")
    return bounds


# Accepts one value, a list, or a comma-separated string.
OneOrMore = BeforeValidator(_parse_list)
# Accepts a number, or a range [low, high] to sample from.
OneOrRange = BeforeValidator(_parse_range)
NumberRange = Annotated[tuple[float, float], OneOrRange]

MAX_DAYS = 1100

TextList = tuple[Annotated[str, Field(max_length=2000)], ...]
Percent = Annotated[float, Field(ge=0, le=100)]
ZoneList = Annotated[tuple[Annotated[int, Field(ge=1)], ...], OneOrMore, Field(min_length=1)]


def build_range_validator(low: float, high: float) -> AfterValidator:
    def validate_range(bounds: tuple[float, float]) -> tuple[float, float]:
        if not low <= bounds[0] <= bounds[1] <= high:
            raise ValueError(f"must lie between {low:g} and {high:g}, lower bound first")
        return bounds

    return AfterValidator(validate_range)


DayRange = Annotated[NumberRange, build_range_validator(1, MAX_DAYS)]
HourRange = Annotated[NumberRange, build_range_validator(0, 24 * MAX_DAYS)]
