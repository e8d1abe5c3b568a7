"""The reply schemas of `pipeline` and `team`, and the observations that their planner receives."""

from functools import cache

from pydantic import BaseModel, ConfigDict, Field, JsonValue, create_model

from ghnorth.environment.greenhouse import Greenhouse


class StructuredReply(BaseModel):
    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, defer_build=True)


# `zone` and `minutes` are unbounded here, so that the executor enforces limits and counts refusals.
class Watering(StructuredReply):
    zone: int
    minutes: float


class Plan(StructuredReply):
    # `reason` is last: a small model that generates it first waters only the zones that it named.
    waterings: list[Watering]
    faulty_zones: list[int]
    confidence: float = Field(ge=0, le=1)
    reason: str

    @property
    def nonzero_waterings(self) -> list[Watering]:
        """The waterings, excluding those of 0 minutes, which mean no watering."""
        return [watering for watering in self.waterings if watering.minutes]


class Critique(StructuredReply):
    reason: str
    approve: bool


@cache
def build_plan_schema(zone_count: int) -> type[Plan]:
    """Return a subclass of `Plan` for a greenhouse with `zone_count` zones.

    Its lists have a maximum length, because small models otherwise never terminate them. The JSON
    schema requires one watering per zone, so that none is omitted, but validation also accepts a
    shorter plan.
    """
    length_bounds: dict[str, JsonValue] = {"minItems": zone_count, "maxItems": zone_count}
    return create_model(
        "Plan",
        __base__=Plan,
        waterings=(
            list[Watering],
            Field(max_length=2 * zone_count, json_schema_extra=length_bounds),
        ),
        faulty_zones=(list[int], Field(max_length=zone_count)),
    )


def collect_observations(greenhouse: Greenhouse) -> str:
    """Return the round's task, followed by the results of the three read tools."""
    names = ("read_valves", "get_forecast", "read_moisture")
    return "\n".join([greenhouse.task, *(f"{n}:\n{greenhouse.call(n, {}).text}" for n in names)])
