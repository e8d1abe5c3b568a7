"""Profit calculation: crop value, water cost and call-out cost."""

from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from ghnorth_sim.world import World


@dataclass(frozen=True, slots=True)
class Accounts:
    full_value: float  # crop value at full yield
    yield_value: float  # crop value at the actual yield
    spoiled_value: float  # crop value destroyed by incidents
    water_cost: float
    call_outs: int
    call_out_cost: float

    @property
    def crop_value(self) -> float:
        return self.yield_value - self.spoiled_value

    @property
    def profit(self) -> float:
        return self.crop_value - self.water_cost - self.call_out_cost


def compute_accounts(world: "World", hours: int | None = None) -> Accounts:
    """Return the accounts of the first `hours` of `world`, by default of the whole run."""
    settings, ledger = world.settings, world.soil.ledger
    hours = len(ledger.unmet_mm) if hours is None else hours
    full_value = yield_value = 0.0
    for index, zone in enumerate(world.zones):
        yield_response = settings.crops[zone.crop].yield_response
        planting_hours = sorted(
            {0, hours, *(int(m // 60) for m, z in world.replantings if z == index + 1)}
        )
        for start_hour, end_hour in pairwise(planting_hours):
            value = world.value_per_day[index] * (end_hour - start_hour) / 24
            full_value += value
            if any(
                z == index + 1 and start_hour < m / 60 <= end_hour for m, z in world.soil.losses
            ):
                continue  # a lost zone forfeits its whole planting
            demand_mm = float(world.demand_mm[start_hour:end_hour, index].sum())
            deficit_fraction = (
                float(ledger.unmet_mm[start_hour:end_hour, index].sum()) / demand_mm
                if demand_mm
                else 0
            )
            yield_value += value * max(1 - yield_response * deficit_fraction, 0)  # FAO-33

    area_m2 = [zone.area_m2 for zone in world.zones]
    # The net gain in storage is credited at the base price.
    price_weighted_l = world.price_factors[:hours] @ (ledger.irrigation_mm[:hours] @ area_m2)
    storage_gain_l = (ledger.storage_mm[hours - 1] - ledger.start_mm) @ area_m2 if hours else 0
    prices = settings.prices
    return Accounts(
        full_value,
        yield_value,
        world.spoiled_value,
        prices.water_per_l * float(price_weighted_l - storage_gain_l),
        world.call_outs,
        prices.call_out * world.call_outs,
    )
