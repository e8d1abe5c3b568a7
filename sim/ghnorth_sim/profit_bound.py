"""An upper bound on the profit of any controller, computed from the scenario and seed alone.

All inflow is metered, leaks and added water included, so the net water of a zone is its uptake plus
its drainage. A planting therefore earns at most its yield, less its uptake at the lowest price.
That amount is convex in the uptake, so its maximum is at full uptake or at none.
"""

from itertools import pairwise

from ghnorth_sim.accounts import Accounts
from ghnorth_sim.world import World


def compute_profit_bound(world: World) -> Accounts:
    """Return the accounts whose `profit` no run of `world` exceeds. The run need not have begun."""
    base_price = world.settings.prices.water_per_l
    # Capped at the base price, at which the water that a zone starts with is charged.
    min_price = base_price * min(float(world.price_factors.min()), 1)
    full_value = yield_value = water_cost = 0.0
    for index, zone in enumerate(world.zones):
        dry_yield_fraction = max(1 - world.settings.crops[zone.crop].yield_response, 0)  # FAO-33
        for start_hour, end_hour in pairwise(_list_planting_boundaries(world, index + 1)):
            value = world.value_per_day[index] * (end_hour - start_hour) / 24
            demand_l = zone.area_m2 * float(world.demand_mm[start_hour:end_hour, index].sum())
            full_value += value
            if value - min_price * demand_l >= value * dry_yield_fraction:
                yield_value += value
                water_cost += min_price * demand_l
            else:
                yield_value += value * dry_yield_fraction
        # Water that is bought at `min_price` and left in the zone is credited at `base_price`.
        medium = world.settings.media[zone.medium]
        headroom_mm = (medium.saturation_pct - medium.start_pct) * medium.depth_mm / 100
        water_cost -= (base_price - min_price) * headroom_mm * zone.area_m2
    return Accounts(full_value, yield_value, 0.0, water_cost, 0, 0.0)


def _list_planting_boundaries(world: World, zone: int) -> list[int]:
    """Return the hours at which the plantings of `zone` begin, followed by the run's last hour."""
    crop, end_hour = world.settings.crops[world.zones[zone - 1].crop], len(world.demand_mm)
    hours = {
        int(incident.minute // 60)
        for incident in world.incidents
        if incident.replants_zone and incident.zone == zone
    }
    if crop.replanted:
        hours.update(range(0, end_hour, 24 * crop.growth_days))
    return [0, *sorted(hour for hour in hours if 0 < hour < end_hour), end_hour]
