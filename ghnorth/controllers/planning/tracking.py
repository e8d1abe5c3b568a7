"""JIT-compiled per-zone filtering and fault detection. Water is in mm.

A track is one record of `TRACK_DTYPE`, and holds a zone's filter state. NaN is a missing reading.
"""

from math import isnan, nan, sqrt
from typing import Any

import numpy as np

from ghnorth.controllers.planning.kalman import (
    BIAS,
    DEMAND_FACTOR,
    STATE_SIZE,
    STORAGE,
    correct_state,
    predict_state,
)
from ghnorth.environment.site import Site
from ghnorth_sim.clock import DAY_MINUTES
from ghnorth_sim.hydrology.kernel import RecordArray, RootZone, build_float_fields
from ghnorth_sim.jit import jit_compile
from ghnorth_sim.weather.sun import FloatArray

SENSOR_WEIGHTS, GAUGE_WEIGHTS = np.array([1.0, 1, 0, 0]), np.array([0.0, 0, 0, 1])
USE_ERROR = 0.08  # relative error of a day's use, given the measured radiation
DEMAND_FACTOR_DRIFT = 0.02  # standard deviation per day
# Thresholds on the residual, in standard deviations. A one-sided CUSUM test accumulates residuals
# above CUSUM_SLACK, and flags the sensor at CUSUM_THRESHOLD. A residual below -JUMP_THRESHOLD
# indicates a step change in demand.
CUSUM_SLACK, CUSUM_THRESHOLD, JUMP_THRESHOLD = 0.8, 3.5, 3.5

# Each zone has two filters. BACKUP excludes the readings since the CUSUM became positive, or
# the reading of a jump that the next reading has yet to confirm.
PRIMARY, BACKUP = range(2)
TRACK_DTYPE = np.dtype(
    [
        *build_float_fields(*RootZone._fields, "area_m2", "flow_mm_min", "mm_per_point"),
        *build_float_fields("noise_variance", "drain_step_mm", "drain_error"),
        ("state", float, (2, STATE_SIZE)),
        ("covariance", float, (2, STATE_SIZE, STATE_SIZE)),
        *build_float_fields("metered_l", "drained_l", "open_minutes", "reading_pct"),  # latest
        *build_float_fields("inflow_mm", "drainage_mm", "use_mm", "leak_mm_min"),  # last interval
        *build_float_fields("flow_fraction"),  # metered flow / nominal flow
        *build_float_fields("max_flow_fraction"),  # 0 until it is measured
        *build_float_fields("baseline_demand_factor"),  # 0 unless the demand has jumped
        *build_float_fields("cusum"),  # of positive residuals
        ("is_sensor_suspect", bool),
        ("is_jump_unconfirmed", bool),  # the latest reading was a jump
        ("is_sensor_frozen", bool),  # it has repeated the reading of a jump ever since
        ("is_demand_confirmed", bool),  # a visit found no split pipe after a jump
        ("was_repaired", bool),  # since the meter was last read
    ],
    align=True,
)
Track = Any
# The columns of `observations`, which has one row per zone. DEMAND is the crop's demand since the
# last round.
READING_PCT, METERED_L, DRAINED_L, OPEN_MINUTES, LEAK_L_MIN, DEMAND = range(6)


def create_tracks(site: Site) -> RecordArray:
    """Return one track per zone, initialised with the prior state and covariance."""
    tracks, zones = np.zeros(len(site.zones), TRACK_DTYPE), site.zones.values()
    tracks[[*RootZone._fields, "area_m2", "flow_mm_min", "mm_per_point"]] = [
        (*zone.roots, zone.area_m2, zone.flow_mm_min, zone.mm_per_point) for zone in zones
    ]
    tracks["noise_variance"] = (site.sensors.noise_pct * tracks["mm_per_point"]) ** 2 + 0.01
    tracks["drain_step_mm"] = site.meters.drain_step_mm
    tracks["drain_error"] = site.meters.drain_error
    tracks["flow_fraction"], tracks["reading_pct"] = 1.0, nan

    state, covariance = tracks["state"][:, PRIMARY], tracks["covariance"][:, PRIMARY]
    band_mm = tracks["capacity_mm"] - tracks["stress_begins_mm"]
    state[:, STORAGE], state[:, DEMAND_FACTOR] = tracks["stress_begins_mm"] + band_mm / 4, 1
    covariance[:, STORAGE, STORAGE] = (band_mm / 3) ** 2
    covariance[:, BIAS, BIAS] = (site.sensors.bias_pct * tracks["mm_per_point"]) ** 2
    covariance[:, DEMAND_FACTOR, DEMAND_FACTOR] = (
        site.demand_std_dev**2 + site.meters.water_error**2 + 0.05**2
    )
    return tracks


def apply_visit(zone: Track, was_repaired: bool, had_split_pipe: bool) -> None:
    """Reset the fault detection of `zone` after the grower's visit."""
    state, covariance = zone.state[PRIMARY], zone.covariance[PRIMARY]
    if zone.is_sensor_suspect:
        covariance[STORAGE, STORAGE] += (2 * zone.mm_per_point) ** 2
        covariance[DEMAND_FACTOR, DEMAND_FACTOR] += 0.0 if was_repaired else 0.3**2
    if zone.baseline_demand_factor and had_split_pipe:
        state[DEMAND_FACTOR] = zone.baseline_demand_factor
        covariance[STORAGE, STORAGE] += zone.use_mm**2
    elif zone.baseline_demand_factor:
        zone.is_demand_confirmed = True
    zone.is_sensor_suspect, zone.was_repaired = False, was_repaired
    if was_repaired:
        zone.is_jump_unconfirmed = zone.is_sensor_frozen = False
    zone.baseline_demand_factor = zone.cusum = 0.0


@jit_compile
def read_meters(tracks: RecordArray, observations: FloatArray, had_pressure: bool) -> list[float]:
    """Update `tracks` from the meters, and return the use ratios that are not NaN."""
    ratios = []
    for z in range(len(tracks)):
        _read_zone_meters(tracks[z], observations[z], had_pressure)
        ratio = _compute_use_ratio(tracks[z], observations[z, READING_PCT], observations[z, DEMAND])
        if not isnan(ratio):
            ratios.append(ratio)
    return ratios


@jit_compile
def advance_tracks(
    tracks: RecordArray,
    observations: FloatArray,
    weather_factor: float,
    step_fractions: FloatArray,
    minutes: float,
) -> list[tuple[float, float, float, float, float, float, float, bool]]:
    """Advance by `minutes`, apply the sensor readings, and return the `ZoneEstimate` fields.

    `weather_factor` multiplies the demand, and `step_fractions` distributes it over the steps.
    """
    estimates = []
    for z in range(len(tracks)):
        zone = tracks[z]
        if minutes:
            _advance_filters(
                zone, observations[z, DEMAND] * weather_factor, step_fractions, minutes
            )
        _read_sensor(zone, observations[z, READING_PCT])
        estimates.append(
            (
                zone.state[PRIMARY, STORAGE],
                sqrt(max(zone.covariance[PRIMARY, STORAGE, STORAGE], 0.0)),
                zone.state[PRIMARY, DEMAND_FACTOR],
                zone.baseline_demand_factor,
                zone.flow_fraction,
                zone.max_flow_fraction,
                zone.leak_mm_min,
                zone.is_sensor_suspect,
            )
        )
    return estimates


@jit_compile
def _read_zone_meters(zone: Track, row: FloatArray, had_pressure: bool) -> None:
    zone.inflow_mm = (row[METERED_L] - zone.metered_l) / zone.area_m2
    zone.drainage_mm = (row[DRAINED_L] - zone.drained_l) / zone.area_m2
    nominal_mm = (row[OPEN_MINUTES] - zone.open_minutes) * zone.flow_mm_min
    was_leaking = zone.leak_mm_min > 0
    zone.metered_l, zone.drained_l = row[METERED_L], row[DRAINED_L]
    zone.open_minutes, zone.leak_mm_min = (row[OPEN_MINUTES], row[LEAK_L_MIN] / zone.area_m2)
    if zone.was_repaired:
        zone.flow_fraction, zone.was_repaired = zone.max_flow_fraction or 1.0, False
    elif nominal_mm > 0.2 and had_pressure and not (was_leaking or zone.leak_mm_min > 0):
        fraction = zone.inflow_mm / nominal_mm
        if fraction < 1.3 * (zone.max_flow_fraction or 2.0):  # a far higher ratio is hand watering
            zone.flow_fraction = max(fraction, 0.01)
            zone.max_flow_fraction = max(
                zone.max_flow_fraction, fraction if fraction > 0.4 else 0.0
            )


@jit_compile
def _compute_use_ratio(zone: Track, reading_pct: float, demand: float) -> float:
    """Return the ratio of the use implied by `reading_pct` to the expected use, or NaN."""
    state = zone.state[PRIMARY]
    storage, expected = reading_pct * zone.mm_per_point - state[BIAS], demand * state[DEMAND_FACTOR]
    if zone.is_sensor_suspect or expected < 1 or storage < zone.stress_begins_mm - 1:
        return nan
    return float((state[STORAGE] + zone.inflow_mm - zone.drainage_mm - storage) / expected)


@jit_compile
def _advance_filters(
    zone: Track, demand: float, step_fractions: FloatArray, minutes: float
) -> None:
    """Advance the filters by `minutes`, and correct them with the drain gauge's reading."""
    zone.use_mm, days = demand * zone.state[PRIMARY, DEMAND_FACTOR], minutes / DAY_MINUTES
    gauge_variance = zone.drain_step_mm**2 / 4 + (2 * zone.drain_error * zone.drainage_mm) ** 2
    # The relative error of the demand is larger over part of a day than over a whole day.
    use_variance = (USE_ERROR * zone.use_mm) ** 2 / min(days, 1.0) + 0.01 * days
    for filter_index in range(2 if zone.cusum or zone.is_jump_unconfirmed else 1):
        state, covariance = zone.state[filter_index], zone.covariance[filter_index]
        predict_state(zone, state, covariance, zone.inflow_mm, demand, step_fractions, minutes)
        covariance[STORAGE, STORAGE] += use_variance
        covariance[DEMAND_FACTOR, DEMAND_FACTOR] += DEMAND_FACTOR_DRIFT**2 * days
        if days > 0.4:
            correct_state(state, covariance, GAUGE_WEIGHTS, zone.drainage_mm, gauge_variance)


@jit_compile
def _read_sensor(zone: Track, reading_pct: float) -> None:
    """Correct the filter with `reading_pct`, unless the sensor is suspect."""
    is_repeated, zone.reading_pct = reading_pct == zone.reading_pct, reading_pct
    if isnan(reading_pct):
        return
    state, covariance = zone.state[PRIMARY], zone.covariance[PRIMARY]
    reading = reading_pct * zone.mm_per_point
    if zone.is_jump_unconfirmed:
        _confirm_jump(zone, reading, is_repeated)
    if zone.is_sensor_frozen:
        zone.is_sensor_frozen = zone.is_sensor_suspect = is_repeated
    residual = _compute_residual(zone, PRIMARY, reading)
    if zone.is_sensor_suspect:
        if abs(residual) > 1 or is_repeated:
            return
        zone.is_sensor_suspect = False

    was_accumulating = zone.cusum > 0
    if not was_accumulating and (residual > CUSUM_SLACK or residual < -JUMP_THRESHOLD):
        _copy_filter(zone, PRIMARY, BACKUP)
    zone.cusum = max(zone.cusum + residual - CUSUM_SLACK, 0.0) if zone.use_mm else 0.0
    if (is_repeated and abs(residual) > 2.5) or zone.cusum > CUSUM_THRESHOLD:
        if was_accumulating:
            _copy_filter(zone, BACKUP, PRIMARY)
        zone.is_sensor_suspect, zone.cusum = True, 0.0
        return
    if residual < -JUMP_THRESHOLD and zone.use_mm > 0.3:
        # Accept an unexpectedly dry reading, because overwatering is the safer error.
        zone.is_jump_unconfirmed = True
        if not zone.is_demand_confirmed:
            zone.baseline_demand_factor = zone.baseline_demand_factor or state[DEMAND_FACTOR]
        demand = zone.use_mm / state[DEMAND_FACTOR]  # storage lost per unit of demand factor
        covariance[DEMAND_FACTOR, DEMAND_FACTOR] += 1
        covariance[STORAGE, STORAGE] += demand**2
        covariance[STORAGE, DEMAND_FACTOR] -= demand
        covariance[DEMAND_FACTOR, STORAGE] -= demand
    correct_state(state, covariance, SENSOR_WEIGHTS, reading, zone.noise_variance)
    state[DEMAND_FACTOR] = min(max(state[DEMAND_FACTOR], 0.2), 10.0)


@jit_compile
def _confirm_jump(zone: Track, reading: float, is_repeated: bool) -> None:
    """Undo the latest jump if `reading` repeats it exactly, or contradicts it."""
    zone.is_jump_unconfirmed = False
    residual = _compute_residual(zone, PRIMARY, reading)
    if is_repeated or residual > max(JUMP_THRESHOLD, abs(_compute_residual(zone, BACKUP, reading))):
        _copy_filter(zone, BACKUP, PRIMARY)
        zone.baseline_demand_factor, zone.is_demand_confirmed = 0.0, False
        zone.is_sensor_frozen = is_repeated


@jit_compile
def _compute_residual(zone: Track, filter_index: int, reading: float) -> float:
    """Return the error of a filter's prediction of `reading`, in standard deviations."""
    state, covariance = zone.state[filter_index], zone.covariance[filter_index]
    variance = covariance[STORAGE, STORAGE] + 2 * covariance[STORAGE, BIAS] + covariance[BIAS, BIAS]
    return float((reading - state[STORAGE] - state[BIAS]) / sqrt(variance + zone.noise_variance))


@jit_compile
def _copy_filter(zone: Track, source: int, target: int) -> None:
    for i in range(STATE_SIZE):
        zone.state[target, i] = zone.state[source, i]
        for j in range(STATE_SIZE):
            zone.covariance[target, i, j] = zone.covariance[source, i, j]
