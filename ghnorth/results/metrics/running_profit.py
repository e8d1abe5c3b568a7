"""Incremental profit of a run, for reinforcement learning with a reward in every round."""

import numpy as np

from ghnorth_sim.accounts import compute_accounts
from ghnorth_sim.world import World


class RunningProfit:
    """Tracks a run's profit. The gains sum to it, because the last uses `compute_accounts`."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._area_m2 = np.array([zone.area_m2 for zone in world.zones])
        self._value_per_hour = np.array(world.value_per_day) / 24
        yield_response = [world.settings.crops[zone.crop].yield_response for zone in world.zones]
        hourly_demand_mm = np.maximum(world.demand_mm.mean(axis=0), 1e-9)
        self._loss_per_mm = self._value_per_hour * yield_response / hourly_demand_mm  # FAO-33

        self._hour = self._loss_count = self._replanting_count = 0
        self._is_alive = np.ones(len(world.zones), bool)
        self._standing_value = np.zeros(len(world.zones))  # accrued by each zone's planting
        self._harvested_value = self._water_cost = self._profit = 0.0

    def compute_gain(self) -> float:
        """Return the change in profit since the previous call."""
        world, previous_profit = self._world, self._profit
        is_finished = world.clock.minute == world.end_minute
        self._profit = compute_accounts(world).profit if is_finished else self._accumulate_profit()
        return self._profit - previous_profit

    def _accumulate_profit(self) -> float:
        """Return the profit up to the last full hour, reading only the hours not yet summed."""
        world, ledger, prices = self._world, self._world.soil.ledger, self._world.settings.prices
        hours = slice(self._hour, int(world.clock.minute // 60))
        self._hour = hours.stop
        self._update_plantings()
        accrued_value = self._value_per_hour * (hours.stop - hours.start)
        accrued_value -= self._loss_per_mm * ledger.unmet_mm[hours].sum(axis=0)
        self._standing_value += accrued_value * self._is_alive

        drawn_l = ledger.irrigation_mm[hours] @ self._area_m2
        self._water_cost += prices.water_per_l * float(world.price_factors[hours] @ drawn_l)
        stored_mm = ledger.storage_mm[self._hour - 1] if self._hour else ledger.start_mm
        credit = prices.water_per_l * float((stored_mm - ledger.start_mm) @ self._area_m2)
        crop_value = self._harvested_value + float(self._standing_value.sum()) - world.spoiled_value
        return crop_value - self._water_cost + credit - prices.call_out * world.call_outs

    def _update_plantings(self) -> None:
        """Reset the standing value of lost zones, and harvest that of replanted zones."""
        losses, replantings = self._world.soil.losses, self._world.replantings
        changes = [(minute, False, zone) for minute, zone in losses[self._loss_count :]]
        changes += [(minute, True, zone) for minute, zone in replantings[self._replanting_count :]]
        self._loss_count, self._replanting_count = len(losses), len(replantings)
        for _, is_replanted, zone in sorted(changes):
            if is_replanted:
                self._harvested_value += float(self._standing_value[zone - 1])
            self._standing_value[zone - 1], self._is_alive[zone - 1] = 0, is_replanted
