"""The score: a run's profit relative to the profit bound, in percent of the crop's full value."""

from ghnorth_sim.accounts import Accounts

SCORE_VERSION = 2  # version 1, of format 2, was the profit in percent of the oracle's
SCORE_DEFINITION = (
    "100, less a point for each 1 % of the crop's full value by which the profit falls short of "
    "an upper bound that no controller can exceed."
)
LOST_POINT_METRICS = {
    "water": "points_lost_water",
    "crop": "points_lost_crop",
    "spoilage": "points_lost_spoilage",
    "call-outs": "points_lost_call_outs",
}


def compute_score_metrics(accounts: Accounts, bound: Accounts) -> dict[str, float | None]:
    """Return the score and its terms by metric name. Points are None if `full_value` is 0."""
    terms = {"profit_bound": bound.profit, "full_value": bound.full_value}
    if not bound.full_value:
        return dict.fromkeys(("score", *LOST_POINT_METRICS.values())) | terms
    losses = {
        "water": accounts.water_cost - bound.water_cost,
        "crop": bound.yield_value - accounts.yield_value,
        "spoilage": accounts.spoiled_value,
        "call-outs": accounts.call_out_cost,
    }
    points = {LOST_POINT_METRICS[k]: 100 * loss / bound.full_value for k, loss in losses.items()}
    # Without rounding, floating-point error can lift a run that attains the bound above 100.
    return {"score": round(100 - sum(points.values()), 10), **terms, **points}
