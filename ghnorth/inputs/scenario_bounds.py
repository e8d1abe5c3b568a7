"""Bounds on a scenario's numbers and on the size of a run.

They apply to new input only. They are not validators of `Scenario`, which also parses stored
results.
"""

from ghnorth.errors import InputError
from ghnorth.inputs.files import flatten_table
from ghnorth.inputs.scenario import Scenario

# No product or quotient of a few numbers in this range overflows or underflows a float.
MIN_MAGNITUDE, MAX_MAGNITUDE = 1e-12, 1e12
MAX_ZONE_ROUNDS = 500_000  # memory is proportional to zones x rounds


def check_magnitudes(scenario: Scenario, source: str) -> None:
    """Raise InputError for a nonzero number outside `MIN_MAGNITUDE` to `MAX_MAGNITUDE`."""
    for key, value in flatten_table(scenario.model_dump()).items():
        for number in value if isinstance(value, tuple) else [value]:
            is_nonzero_float = isinstance(number, float) and number != 0
            if is_nonzero_float and not MIN_MAGNITUDE <= abs(number) <= MAX_MAGNITUDE:
                raise InputError(
                    f"{source}: {key} is {number:g}: the magnitude of a nonzero number must be "
                    f"between {MIN_MAGNITUDE:g} and {MAX_MAGNITUDE:g}."
                )


def check_run_size(scenario: Scenario, round_count: int, source: str) -> None:
    """Raise InputError if the zone count times `round_count` exceeds `MAX_ZONE_ROUNDS`."""
    zone_count = len(scenario.zones)
    if zone_count * round_count > MAX_ZONE_ROUNDS:
        raise InputError(
            f"{source}: {zone_count} zones x {round_count:,} rounds in {scenario.days} days is "
            f"{zone_count * round_count:,}, over the limit of {MAX_ZONE_ROUNDS:,} for one run. "
            "Reduce days or zones, or increase the interval between rounds (every_hours)."
        )
