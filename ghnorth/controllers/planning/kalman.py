"""A JIT-compiled extended Kalman filter for one zone's water balance. Water is in mm."""

import numpy as np

from ghnorth_sim.hydrology.kernel import RootZone, compute_drain_fraction, compute_outflows
from ghnorth_sim.jit import jit_compile
from ghnorth_sim.weather.sun import FloatArray

# Indices of the state vector: the storage, the sensor bias, the ratio of the zone's water use to
# its crop's demand, and the drainage since the last round.
STORAGE, BIAS, DEMAND_FACTOR, DRAINAGE = range(4)
STATE_SIZE = 4


@jit_compile
def predict_state(
    root_zone: RootZone,
    state: FloatArray,
    covariance: FloatArray,
    inflow: float,
    demand: float,
    step_fractions: FloatArray,
    minutes: float,
) -> None:
    """Prediction step, in place. `step_fractions` distributes `demand` over the steps."""
    step_minutes = minutes / len(step_fractions)
    drain_fraction = compute_drain_fraction(root_zone, step_minutes)
    # Trajectories 1 and 2 perturb the storage and the demand factor, for a finite-difference
    # Jacobian.
    storage, drainage = np.zeros(3), np.zeros(3)
    for trajectory in range(3):
        storage[trajectory] = state[STORAGE] + inflow + (1.0 if trajectory == 1 else 0.0)
    for fraction in step_fractions:
        for trajectory in range(3):
            step_demand = (
                demand * fraction * (state[DEMAND_FACTOR] + (0.1 if trajectory == 2 else 0.0))
            )
            uptake, drained = compute_outflows(
                root_zone, storage[trajectory], 0.0, step_demand, step_minutes, drain_fraction
            )
            storage[trajectory] -= uptake + drained
            drainage[trajectory] += drained
    jacobian, prior = np.zeros((STATE_SIZE, STATE_SIZE)), np.zeros((STATE_SIZE, STATE_SIZE))
    jacobian[BIAS, BIAS] = jacobian[DEMAND_FACTOR, DEMAND_FACTOR] = 1
    for row, values in ((STORAGE, storage), (DRAINAGE, drainage)):
        state[row] = values[0]
        jacobian[row, STORAGE] = values[1] - values[0]
        jacobian[row, DEMAND_FACTOR] = (values[2] - values[0]) / 0.1

    for i in range(STATE_SIZE):
        for j in range(STATE_SIZE):
            prior[i, j], covariance[i, j] = covariance[i, j], 0.0
    for i in range(STATE_SIZE):
        for j in range(STATE_SIZE):
            for k in range(STATE_SIZE):
                for m in range(STATE_SIZE):
                    covariance[i, j] += jacobian[i, k] * prior[k, m] * jacobian[j, m]


@jit_compile
def correct_state(
    state: FloatArray,
    covariance: FloatArray,
    weights: FloatArray,
    measurement: float,
    variance: float,
) -> None:
    """Correction step, in place, for a `measurement` of `weights @ state`."""
    cross_covariance, innovation = np.zeros(STATE_SIZE), measurement
    for i in range(STATE_SIZE):
        innovation -= weights[i] * state[i]
        for j in range(STATE_SIZE):
            cross_covariance[i] += covariance[i, j] * weights[j]
        variance += weights[i] * cross_covariance[i]
    for i in range(STATE_SIZE):
        state[i] += cross_covariance[i] * innovation / variance
        for j in range(STATE_SIZE):
            covariance[i, j] -= cross_covariance[i] * cross_covariance[j] / variance
