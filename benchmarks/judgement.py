"""What reading is worth in the `judgement` tier: python benchmarks/judgement.py

Tunes each non-reader on the open jobs and training seeds, and stores its settings for the tests.
Then prints each controller's lead over `mpc`, on the held-out jobs and the test seeds.
"""

import json
from functools import cache
from pathlib import Path
from statistics import fmean

from ghnorth.controllers.scripts.mpc import Informed, Keywords, Mpc
from ghnorth.inputs.seeds import TRAINING_SEEDS
from ghnorth_sim.accounts import compute_accounts
from ghnorth_sim.clock import DAY_MINUTES
from ghnorth_sim.incidents.sampling import get_announced_incidents
from headroom import NON_READING_BASELINES, load_tier_scenarios, run_controller

TUNING_PATH = Path(__file__).with_name("judgement-tuning.json")
TEST_SEEDS = range(8200, 8290)
TUNING_SEEDS = TRAINING_SEEDS[:18]


class GuessJob(Mpc):
    """Knows each real job's zone and day, and plans for one rule of each of `needs` there."""

    needs: tuple[str, ...]

    def update_events(self, planner, context):
        rules = {rule.event.need: rule for rule in context.greenhouse.site.work_rules.values()}
        planner.events = [
            rules[need].create_event(event.zone, event.minute // DAY_MINUTES)
            for event in get_announced_incidents(context.run.world.posted_notes)
            for need in self.needs
        ]


GUESSERS = {
    **{f"always {n}": GuessJob(needs=(n,)) for n in ("dry", "wet", "no_water", "extra_water")},
    "the dry side": GuessJob(needs=("dry", "no_water")),
    "the wet side": GuessJob(needs=("wet", "extra_water")),
    "a hedge": GuessJob(needs=("dry", "wet", "no_water", "extra_water")),
}


def compute_mean_points(controller, wordings="held-out", seeds=TEST_SEEDS):
    """Return the mean profit in percent of the crop's full value, with one run for each seed.

    The scenarios take the seeds in turn. A difference of two results is a difference in score.
    """
    scenarios = load_tier_scenarios("judgement", wordings)
    results = (run_controller(controller, scenarios[s % len(scenarios)], s) for s in seeds)
    all_accounts = (compute_accounts(result.world) for result in results)
    return fmean(100 * accounts.profit / accounts.full_value for accounts in all_accounts)


@cache
def load_tuned_non_readers():
    stored = json.loads(TUNING_PATH.read_text(encoding="utf-8"))
    return {
        name: {repr(settings): settings for settings in grid}[stored[name]]
        for name, grid in NON_READING_BASELINES.items()
    }


if __name__ == "__main__":
    tuned = {
        name: repr(max(grid, key=lambda s: compute_mean_points(s, "open", TUNING_SEEDS)))
        for name, grid in NON_READING_BASELINES.items()
    }
    TUNING_PATH.write_text(json.dumps(tuned, indent=1) + "\n", encoding="utf-8")
    mpc_points = compute_mean_points(Mpc())
    readers = {"`keywords`": Keywords(), "`informed`": Informed()}
    for name, controller in (load_tuned_non_readers() | GUESSERS | readers).items():
        print(f"{compute_mean_points(controller) - mpc_points:+5.1f}  {name}")
