"""The oracle: maximises profit with full information, under the scenario's rounds and limits."""

from bisect import bisect_left
from collections import Counter
from dataclasses import replace
from math import ceil
from typing import ClassVar

import numpy as np

from ghnorth.controllers.planning.dynamic_programming import STEPS_PER_STAGE
from ghnorth.controllers.planning.watering_plan import (
    WATERING_WINDOW_MINUTES,
    WateringPlan,
    compute_step_boundaries,
)
from ghnorth.controllers.settings import Capabilities, ControllerContext, ControllerSettings
from ghnorth.environment.greenhouse import Controller, Greenhouse
from ghnorth.environment.run import Run
from ghnorth.environment.tools.actions import STANDARD_TOOLS
from ghnorth_sim.clock import DAY_MINUTES
from ghnorth_sim.incidents.types import Fault, Incident

QUOTA_ITERATIONS = 60  # more than for `mpc`, because the oracle plans only once
MIN_GAP_MINUTES = 90  # between two rounds, so that every watering has ended


class Oracle(ControllerSettings):
    """Plans for profit from the true moisture, weather and incidents. It is a reference."""

    capabilities: ClassVar = Capabilities(is_replayable=True, is_reference=True)
    tools: ClassVar = (*STANDARD_TOOLS, "check_again")

    def create_controller(self, context: ControllerContext) -> Controller:
        run, world = context.run, context.run.world
        regular_rounds = set(run.round_minutes)
        plan: WateringPlan | None = None
        rounds: list[float] = []
        faults_to_report: list[Incident] = []
        incident_count = 0

        def execute_plan(greenhouse: Greenhouse) -> None:
            nonlocal plan, rounds, faults_to_report, incident_count
            if plan is None or incident_count < len(world.incidents):  # a fault was injected
                rounds, incident_count = _select_rounds(run), len(world.incidents)
                plan, faults_to_report = _find_best_plan(run, rounds)
            for fault in [fault for fault in faults_to_report if fault in world.active_incidents]:
                faults_to_report.remove(fault)
                greenhouse.send_message(f"Please repair: {fault.kind}.", fault.zone)
            quota_l = run.site.limits.daily_quota_l and greenhouse.read_valves().quota_left_l
            now = world.clock.minute
            stage = bisect_left(rounds, now + 1) - 1
            for zone, minutes in plan.compute_minutes(
                stage, world.soil.storage_mm.copy(), quota_l
            ).items():
                if world.valves.get_state(zone) == "closed":
                    greenhouse.irrigate(zone, minutes)
            if stage + 1 < len(rounds) and rounds[stage + 1] not in regular_rounds:
                greenhouse.call("check_again", {"hours": (rounds[stage + 1] - now) / 60})

        return execute_plan


def _select_rounds(run: Run) -> list[float]:
    """Return the scenario's round minutes, plus extra rounds to request with `check_again`.

    Extra rounds are at the start of a fault, to report it, and just before and after an incident
    that stops or forbids watering, or that raises the price or the demand.
    """
    candidates = []
    for incident in run.world.incidents:
        if isinstance(incident, Fault) and not incident.corrupts_sensor:
            candidates.append(incident.minute)
        raises_cost = incident.get_price_factor() > 1 or incident.get_demand_factor() > 1
        if incident.stops_water or incident.spoils_if_watered or raises_cost:
            candidates += [incident.minute - WATERING_WINDOW_MINUTES, incident.end_minute]
    rounds, extra_round_counts = list(run.round_minutes), Counter[float]()
    for minute in sorted(ceil(m) for m in candidates if rounds[0] < m < run.world.end_minute):
        index = bisect_left(rounds, minute)
        day, gap = rounds[index - 1] // DAY_MINUTES, minute - rounds[index - 1]
        has_min_gap = gap >= MIN_GAP_MINUTES and (
            index == len(rounds) or rounds[index] - minute >= MIN_GAP_MINUTES
        )
        if (
            has_min_gap
            and gap <= DAY_MINUTES
            and extra_round_counts[day] < run.site.limits.extra_rounds_per_day
        ):
            extra_round_counts[day] += 1
            rounds.insert(index, minute)
    return rounds


def _find_best_plan(run: Run, rounds: list[float]) -> tuple[WateringPlan, list[Incident]]:
    """Return the solved plan, and the faults whose repair saves more than a call-out costs."""
    faults_to_report: list[Incident] = []
    plan, cost = _solve_with_repairs(run, rounds, faults_to_report)
    for fault in run.world.incidents:
        if isinstance(fault, Fault) and not fault.corrupts_sensor:
            repaired_planner, repaired_cost = _solve_with_repairs(
                run, rounds, [*faults_to_report, fault]
            )
            if repaired_cost + run.site.prices.call_out < cost:
                plan, cost, faults_to_report = (
                    repaired_planner,
                    repaired_cost,
                    [*faults_to_report, fault],
                )
    return plan, faults_to_report


def _solve_with_repairs(
    run: Run, round_minutes: list[float], reported: list[Incident]
) -> tuple[WateringPlan, float]:
    world = run.world
    rounds = np.array([*round_minutes, world.end_minute])
    total_mm = np.vstack([np.zeros(len(world.zones)), world.demand_mm.cumsum(axis=0)])
    hours, steps = np.arange(len(total_mm)), compute_step_boundaries(rounds) / 60
    demand_mm = np.diff([np.interp(steps, hours, zone) for zone in total_mm.T])
    demand_mm = demand_mm.reshape(len(world.zones), -1, STEPS_PER_STAGE)

    def apply_repair(incident: Incident) -> Incident:
        if incident not in reported:
            return incident
        next_round = rounds[bisect_left(round_minutes, incident.minute)]
        repair_minute = next_round + 60 * run.site.repair_hours
        return replace(incident, minutes=min(incident.minutes, repair_minute - incident.minute))

    plan = WateringPlan(
        run.site, rounds, demand_mm, np.array(world.flows_mm_min), run.scenario.days
    )
    incidents = (incident for incident in world.incidents if incident.minute < world.end_minute)
    plan.apply_incidents(map(apply_repair, incidents), changes_demand=False)
    return plan, plan.solve_plan(world.soil.ledger.start_mm, iterations=QUOTA_ITERATIONS)
