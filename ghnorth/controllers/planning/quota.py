"""JIT-compiled search for the daily shadow prices at which a plan meets a binding quota."""

import numpy as np
from numpy.typing import NDArray

from ghnorth.controllers.planning.dynamic_programming import PlanningProblem, solve_problem
from ghnorth_sim.jit import jit_compile
from ghnorth_sim.weather.sun import FloatArray


@jit_compile
def compute_shadow_prices(
    problem: PlanningProblem,
    stage_days: NDArray[np.int64],
    quota_l: FloatArray,
    used_l: FloatArray,
    initial_step: float,
    iterations: int,
) -> tuple[FloatArray, FloatArray]:
    """Return each day's shadow price, and each stage's quota use at those prices.

    `stage_days` holds each stage's day index, and `used_l` its use at a shadow price of zero.

    A day's price rises while its use exceeds `quota_l`, and falls otherwise. The step size grows
    until the excess changes sign, and then shrinks. Prices and uses oscillate around the optimum,
    so the second half of the iterations is averaged.
    """
    day_count, stage_count = len(quota_l), len(stage_days)
    price, excess, step = np.zeros(day_count), np.zeros(day_count), np.full(day_count, initial_step)
    price_sum, used_sum_l, stage_price = (
        np.zeros(day_count),
        np.zeros(stage_count),
        np.zeros(stage_count),
    )
    for iteration in range(iterations):
        daily_use_l = np.zeros(day_count)
        for t in range(stage_count):
            daily_use_l[stage_days[t]] += used_l[t]
        for d in range(day_count):
            previous_excess, excess[d] = (
                excess[d],
                min((daily_use_l[d] - quota_l[d]) / max(quota_l[d], 1.0), 1.0),
            )
            step[d] *= 0.5 if excess[d] * previous_excess < 0 else 1.3
            price[d] = max(price[d] + excess[d] * step[d], 0.0)
        for t in range(stage_count):
            stage_price[t] = price[stage_days[t]]
        used_l = solve_problem(problem, stage_price)[1]
        if iteration >= iterations // 2:
            price_sum += price
            used_sum_l += used_l
    sample_count = iterations - iterations // 2
    return price_sum / sample_count, used_sum_l / sample_count
