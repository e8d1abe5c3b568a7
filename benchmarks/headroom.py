"""The headroom above the scripts in two tiers of the full suite: python benchmarks/headroom.py

Each baseline is tuned for the tier on training seeds, and then scored on separate test seeds.
"""

from copy import copy
from functools import cache
from itertools import product
from statistics import fmean

from ghnorth.controllers.registry import CONTROLLER_TYPES
from ghnorth.controllers.settings import ControllerContext, ControllerSettings
from ghnorth.environment.episode import Episode, run_episode
from ghnorth.environment.run import Run
from ghnorth.inputs.seeds import TRAINING_SEEDS
from ghnorth.inputs.suites import load_suite
from ghnorth.results.metrics.run_summary import RunSummary
from naive_baselines import FollowCalendar, HoldLevel, ReactToNotes

TEST_SEEDS = range(8200, 8220)
TUNING_SEEDS = TRAINING_SEEDS[:5]


def build_grid(factory, **values):
    return [factory(**dict(zip(values, point, strict=True))) for point in product(*values.values())]


SETPOINT_BASELINES = {
    "holds a level": build_grid(
        HoldLevel, tray_level=(0.15, 0.4, 0.7), bed_level=(-0.2, 0.15, 0.3, 0.45, 0.6, 1)
    ),
    "holds a level, reports on fixed days": build_grid(
        HoldLevel,
        tray_level=(0.4,),
        bed_level=(0.15, 0.3, 0.5),
        report_on=((3,), (5,), (7,), (4, 7), tuple(range(1, 11))),
    ),
    "`threshold`": build_grid(
        CONTROLLER_TYPES["threshold"], below=(30, 32, 34, 36), minutes=(10, 15, 22)
    ),
    "`thermostat`": build_grid(CONTROLLER_TYPES["thermostat"], below=(31, 33, 35), band=(1, 3)),
}
NON_READING_BASELINES = SETPOINT_BASELINES | {
    "`cron`": build_grid(CONTROLLER_TYPES["cron"], minutes=(6, 8, 10, 12)),
    "`feedforward`": build_grid(CONTROLLER_TYPES["feedforward"], factor=(0.9, 1, 1.15)),
    "`radiation`": build_grid(CONTROLLER_TYPES["radiation"], factor=(0.9, 1.05, 1.25)),
    "`balance`": build_grid(
        CONTROLLER_TYPES["balance"], reserve=(0.1, 0.3, 0.45, 0.6), safety=(1, 1.3)
    ),
    "`mpc`": build_grid(CONTROLLER_TYPES["mpc"], caution=(1, 2, 4, 8)),
    "follows the calendar": build_grid(
        FollowCalendar,
        default_level=(0.15, 0.35),
        scheduled_level=(-0.4, 0.8),
        days=((2, 3), (3, 4), (4, 5, 6), (3, 4, 5, 6, 7)),
    ),
    "reacts to any note": build_grid(
        ReactToNotes,
        default_level=(0.15, 0.35),
        alert_level=(-0.4, 0.8),
        days=(1, 3),
        trigger=("note", "bulletin"),
    ),
}


@cache
def load_tier_scenarios(tier, wordings="held-out"):
    suite = load_suite("full").model_copy(update={"wordings": wordings})
    return [spec.scenario for spec in suite.load_scenarios() if spec.scenario.tier == tier]


def run_controller(controller, scenario, seed):
    """`controller` is the settings of a built-in controller, or a `naive_baselines` instance."""
    is_built_in = isinstance(controller, ControllerSettings)
    run = Run(
        scenario,
        seed,
        round_minutes=controller.compute_round_minutes(scenario) if is_built_in else None,
        outline=True,
    )
    episode = Episode(run)
    context = ControllerContext(run, episode.greenhouse)
    run_round = controller.create_controller(context) if is_built_in else copy(controller)
    return run_episode(episode, run_round)


def compute_score(controller, scenario, seed):
    return RunSummary(run_controller(controller, scenario, seed)).compute_score()


def compute_mean_score(controller, scenarios, seeds=TEST_SEEDS):
    return fmean(
        compute_score(controller, scenario, seed) for scenario in scenarios for seed in seeds
    )


def compute_tuned_scores(baselines, tier):
    """Return each baseline's test score, with the settings that score best on TUNING_SEEDS."""
    scenarios = load_tier_scenarios(tier)
    return {
        name: compute_mean_score(
            max(settings, key=lambda s: compute_mean_score(s, scenarios, TUNING_SEEDS)), scenarios
        )
        for name, settings in baselines.items()
    }


def compute_default_score(controller_type, tier, wordings="held-out"):
    return compute_mean_score(
        CONTROLLER_TYPES[controller_type](), load_tier_scenarios(tier, wordings)
    )


if __name__ == "__main__":
    for tier, baselines in (
        ("routine", {}),
        ("inference", SETPOINT_BASELINES),
    ):
        scores = {
            f"{name}, tuned": value for name, value in compute_tuned_scores(baselines, tier).items()
        }
        scores["`mpc`"] = compute_default_score("mpc", tier)
        print(tier, *(f"  {value:5.1f}  {name}" for name, value in scores.items()), sep="\n")
