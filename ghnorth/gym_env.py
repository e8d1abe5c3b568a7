"""The greenhouse as a Gymnasium environment. An episode is a run, and a step is a round."""

from collections.abc import Mapping
from datetime import date
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ghnorth.environment.episode import Episode
from ghnorth.environment.greenhouse import Greenhouse
from ghnorth.errors import InputError, require_extra
from ghnorth.experiments.builder import build_experiment
from ghnorth.experiments.execution.episode_runner import create_run
from ghnorth.experiments.execution.interactive import has_user_actions, save_runs
from ghnorth.inputs.seeds import TRAINING_SEEDS
from ghnorth.results.metrics.definitions import compute_metrics
from ghnorth.results.metrics.running_profit import RunningProfit
from ghnorth.specs.experiment import Experiment, RunSpec
from ghnorth.specs.request import ExperimentRequest
from ghnorth.trace import Call
from ghnorth_sim.copying import NonCopyable
from ghnorth_sim.weather.sun import FloatArray

try:
    import gymnasium
    from gymnasium.spaces import Box, Dict
except ImportError:
    require_extra("gymnasium", "gym")
    raise

Observation = dict[str, FloatArray]
MISSING_VALUE = -1.0  # no sensor reading, or no quota
FORECAST_DAYS = 2
REPORT_THRESHOLD = 0.5
FAULT_REPORT_TEXT = "Please look for a fault here."
FINITE_BOUND = 1e12  # Gymnasium warns of infinite bounds
OBSERVATION_BOUNDS = {  # low, high, and the length if it is not the number of zones
    "moisture_pct": (MISSING_VALUE, FINITE_BOUND, None),
    "metered_l": (0, FINITE_BOUND, None),
    "drained_l": (0, FINITE_BOUND, None),
    "repaired": (-1, 1, None),
    "demand_mm": (0, FINITE_BOUND, None),
    "sun_mj_m2": (0, FINITE_BOUND, FORECAST_DAYS),
    "temperature_c": (-FINITE_BOUND, FINITE_BOUND, FORECAST_DAYS),
    "rain_chance_pct": (0, 100, FORECAST_DAYS),
    "measured_sun_mj_m2": (0, FINITE_BOUND, 1),
    "pump_pressure": (0, 1, 1),
    "quota_left_l": (MISSING_VALUE, FINITE_BOUND, 1),
    "hour": (0, 24, 1),
}


class GreenhouseEnv(NonCopyable, gymnasium.Env[Observation, ArrayLike]):
    """The greenhouse as a Gymnasium environment. It accepts the options of `ghnorth.run`.

    An action is the watering duration of each zone, in minutes. With `report_faults`, one flag for
    each zone and one for the pump follow, and a flag above 0.5 reports a fault to the grower. The
    rewards of an episode sum to its profit.
    """

    greenhouse: Greenhouse

    def __init__(
        self,
        scenario: str | Path = "baseline",
        *,
        days: int | None = None,
        weather: str | Path | None = None,
        start: str | date | None = None,
        set: Mapping[str, Any] | None = None,
        label: str | None = None,
        report_faults: bool = False,
        render_mode: None = None,
    ) -> None:
        if render_mode is not None:
            raise InputError("render_mode must be None. To see an episode, call save().")
        request = ExperimentRequest.from_options(
            command="gymnasium",
            scenarios=[scenario],
            days=days,
            weather=weather,
            start=start,
            set=set,
            label=label,
        )
        self._experiment = build_experiment(request)
        self._spec = next(self._experiment.iter_runs())
        self._create_episode()
        self._observation: Observation = {}
        self._zone_count = zone_count = len(self.greenhouse.site.zones)
        # The target None is the pump.
        self._report_targets = [*self.greenhouse.site.zones, None] if report_faults else []
        action_high = [self.greenhouse.site.limits.max_minutes] * zone_count + [1] * len(
            self._report_targets
        )
        self.action_space = Box(0, np.array(action_high, float), dtype=np.float64)
        self.observation_space = Dict(  # type: ignore[assignment]
            {
                key: Box(low, high, (length or zone_count,), np.float64)
                for key, (low, high, length) in OBSERVATION_BOUNDS.items()
            }
        )

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Observation, dict[str, Any]]:
        """Start an episode. `seed` is equivalent to `--seed`, and is sampled if omitted."""
        super().reset(seed=seed)
        if seed is None or seed >= TRAINING_SEEDS.start:  # RL libraries pass any 32-bit seed
            seed = int(self.np_random.integers(TRAINING_SEEDS.start))
        self._spec = RunSpec(self._spec.scenario, self._spec.controller, seed)
        self._create_episode()
        self._episode.reset()
        return self._read_observation(), {"seed": seed, "task": self.greenhouse.task}

    def step(self, action: ArrayLike) -> tuple[Observation, float, bool, bool, dict[str, Any]]:
        if not self._episode.run.round:
            raise gymnasium.error.ResetNeeded("No episode is in progress. Call reset().")
        calls = self._apply_action(np.asarray(action, float))
        info: dict[str, Any] = {"calls": tuple(call.text for call in calls)}
        if next_round := self._episode.step():
            observation, info["task"] = self._read_observation(), next_round.task
        else:  # tools cannot be called after the last round
            observation = {name: values.copy() for name, values in self._observation.items()}
            info["metrics"] = compute_metrics(
                self._episode.run.get_result(), self._spec.controller.capabilities
            )
        return observation, self._profit.compute_gain(), next_round is None, False, info

    def save(self, out: str | Path | None = None) -> Path:
        """Save this episode as a results directory, and return its path."""
        from ghnorth.reports.report import write_report

        if not has_user_actions(self._episode.run):
            raise InputError("There is nothing to save yet. Call reset() and step().")
        request = self._experiment.request.with_options(seeds=[self._spec.seed])
        experiment = Experiment.from_request(
            request, [self._spec.scenario], [self._spec.controller]
        )
        return save_runs(experiment, [self._episode.run], out, write_report)

    def _create_episode(self) -> None:
        self._episode = Episode(create_run(self._spec))
        self.greenhouse = self._episode.greenhouse
        self._profit = RunningProfit(self._episode.run.world)

    def _apply_action(self, action: FloatArray) -> list[Call]:
        if action.shape != self.action_space.shape:
            flags_text = f", then {len(self._report_targets)} flags" if self._report_targets else ""
            raise InputError(
                f"action must contain the minutes of {self._zone_count} zones{flags_text}, got "
                f"shape {action.shape}."
            )
        minutes, flags = action[: self._zone_count].tolist(), action[self._zone_count :].tolist()
        calls = [
            self.greenhouse.irrigate(zone, duration)
            for zone, duration in enumerate(minutes, 1)
            if duration
        ]
        for target, flag in zip(self._report_targets, flags, strict=True):
            if flag > REPORT_THRESHOLD:
                calls.append(self.greenhouse.send_message(FAULT_REPORT_TEXT, target))
        return calls

    def _read_observation(self) -> Observation:
        greenhouse = self.greenhouse
        moisture_pct = greenhouse.read_moisture()
        forecast = greenhouse.get_forecast(FORECAST_DAYS)
        days, valves, current_time = forecast.days, greenhouse.read_valves(), greenhouse.time
        repaired = {visit.zone: 1 if visit.repaired else -1 for visit in greenhouse.visits}
        readings: dict[str, list[float]] = {
            "moisture_pct": [moisture_pct.get(zone, MISSING_VALUE) for zone in valves.zones],
            "metered_l": [valve.metered_l for valve in valves.zones.values()],
            "drained_l": [valve.drained_l for valve in valves.zones.values()],
            "repaired": [repaired.get(zone, 0) for zone in valves.zones],
            "demand_mm": [days[0].demand_mm[zone.crop] for zone in greenhouse.site.zones.values()],
            "sun_mj_m2": [day.sun_mj_m2 for day in days],
            "temperature_c": [day.temperature_c for day in days],
            "rain_chance_pct": [day.rain_chance_pct for day in days],
            "measured_sun_mj_m2": [forecast.measured_sun_mj_m2],
            "pump_pressure": [valves.pump_pressure],
            "quota_left_l": [MISSING_VALUE if valves.quota_left_l is None else valves.quota_left_l],
            "hour": [current_time.hour + current_time.minute / 60],
        }
        self._observation = {name: np.array(values, float) for name, values in readings.items()}
        return self._observation


gymnasium.register("GHNorth-v0", "ghnorth.gym_env:GreenhouseEnv")
