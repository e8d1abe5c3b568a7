"""The irrigation performance of a real model: python benchmarks/models.py MODEL [SEEDS]

It takes about ten minutes on two cores, and resumes after an interruption. Test a new prompt on
seeds from 100 up, and keep the default seeds for the figures in docs/models.md.
"""

import sys

import ghnorth

SCENARIOS = ("baseline", "dull-spell")
HEADINGS = (
    "model | scenario | score | stress | zones lost | net water | `cron`'s | rounds answered | "
    "turns a round | tokens out a round"
)


def format_row(model, scenario, metrics):
    """Format one table row from the `metrics` of a comparison of `agent` and `cron`."""
    agent, cron = (metrics[metrics.controller == name] for name in ("agent", "cron"))
    rounds = agent.rounds.sum()
    cells = [
        f"`{model}`",
        f"`{scenario}`",
        f"{agent.score.mean():.1f}",
        f"{agent.stress_pct.mean():.2f} %",
        f"{agent.zones_lost.sum()}",
        f"{agent.net_water_l.mean():,.0f} L",
        f"{cron.net_water_l.mean():,.0f} L",
        f"{rounds - agent.rounds_unfinished.sum()} of {rounds}",
        f"{agent.turns.sum() / rounds:.2f}",
        f"{agent.tokens_out.sum() / rounds:.0f}",
    ]
    return f"| {' | '.join(cells)} |"


def main(model, seeds="1-3"):
    print(f"| {HEADINGS} |\n{'|---' * 10}|")
    for scenario in SCENARIOS:
        results = ghnorth.compare(["cron", "agent"], scenario, model=model, days=7, seeds=seeds)
        print(format_row(model, scenario, results.metrics), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
