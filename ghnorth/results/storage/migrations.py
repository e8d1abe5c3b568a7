"""Migrations of stored JSON. Each converts one format version to the next."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

from pydantic_core import from_json, to_json

from ghnorth.inputs.digests import compute_digest
from ghnorth.results.metrics.score import compute_score_metrics
from ghnorth.results.storage.journal import RunRecord
from ghnorth.specs.experiment import FORMAT_VERSION, Experiment
from ghnorth_sim.accounts import Accounts
from ghnorth_sim.profit_bound import compute_profit_bound
from ghnorth_sim.world import World

Json = dict[str, Any]
# Required in every stored run. Metrics added since format 1 may be absent from older results.
FORMAT_1_METRICS = (
    *("water_l", "net_water_l", "drainage_l", "stress_pct", "worst_zone_stress_pct", "zones_lost"),
    *("turns", "turns_source", "tokens_in", "tokens_out", "model_seconds", "tool_calls"),
    *("rounds", "rounds_unfinished", "rounds_out_of_turns", "rounds_stuck", "rounds_unreadable"),
    *("rounds_context_full", "fallback_rounds", "unreadable_replies", "repaired_replies"),
    *("rejected_calls", "held_calls", "reviews_approved", "reviews_edited", "reviews_rejected"),
    *("prevented_water_l", "messages", "false_alarms", "faults_repaired"),
    *("bulletins_read", "bulletins_obeyed"),
)


def migrate_experiment(stored: Json) -> Json:
    """Migrate the contents of `experiment.json` to `FORMAT_VERSION`."""
    for version in range(stored["format"], FORMAT_VERSION):
        stored = _EXPERIMENT_MIGRATIONS[version](stored) | {"format": version + 1}
    return stored


def migrate_records(records: Iterable[RunRecord], experiment: Experiment) -> None:
    """Rescore the format 2 runs among `records` in place, from their stored accounts.

    The stored score becomes `oracle_share_pct`. A run of other physics or random streams gets no
    score, because its profit bound cannot be computed.
    """
    scenarios = {spec.digest: spec for spec in experiment.scenarios if spec.is_current}

    @cache
    def compute_bound(digest: str, seed: int) -> Accounts:
        spec = scenarios[digest]
        return compute_profit_bound(World(spec.scenario, seed, spec.weather))

    for record in records:
        metrics = record.metrics
        if "oracle_profit" not in metrics or "oracle_share_pct" in metrics:
            continue
        metrics["oracle_share_pct"] = metrics.pop("score")
        if record.key.scenario in scenarios:
            bound = compute_bound(record.key.scenario, record.key.seed)
            accounts = Accounts(
                bound.full_value,
                metrics["crop_value"] + metrics["spoiled_value"],
                metrics["spoiled_value"],
                metrics["water_cost"],
                metrics["call_outs"],
                metrics["call_out_cost"],
            )
            metrics |= compute_score_metrics(accounts, bound)


def migrate_event(line: bytes) -> bytes:
    """Migrate one line of a stored trace to `FORMAT_VERSION`."""
    if b'"event":"happened"' not in line or "kind" in (event := from_json(line)):
        return line
    # Format 1 encoded both `kind` and `what` in the `what` string.
    kind, _, what = event["what"].partition(" ")
    if event["what"] == "note":
        event["what"] = "note posted"
    elif event["what"] not in ("false alarm", "zone lost"):
        event |= {"kind": kind, "what": what or "began"}
    return to_json(event)


def _migrate_experiment_v1(stored: Json) -> Json:
    # Journal keys and file names derive from these digests. They are computed as in format 1,
    # before any field changes, so that later fields and migrations cannot alter them.
    for scenario in stored["scenarios"]:
        settings = _omit_keys(scenario["settings"], "weather_file", "question")
        versions = [scenario[key] for key in ("weather_digest", "physics", "random_streams")]
        scenario["original_digest"] = compute_digest([scenario["name"], settings, *versions])
        scenario["notes"] = scenario.pop("weather_notes")
    for controller in stored["controllers"]:
        controller["original_digest"] = compute_digest(_omit_keys(controller, "typed", "varied"))
        if controller["model"]:
            controller["settings"]["interface"] = "raw"  # the only interface in format 1
        controller["code_uses"] = list(controller.pop("code_digests"))
        if "model" in controller["code_uses"]:
            controller["model"]["digest"] = ""  # format 1 stored the custom code's digest here
    for batch in stored["batches"]:
        batch["command_text"] = batch.pop("command")
        batch["request"] = {"seeds": batch.pop("seeds"), "repeats": batch.pop("repeats")}
    return stored


def _omit_keys(mapping: Json, *keys: str) -> Json:
    return {key: value for key, value in mapping.items() if key not in keys}


_EXPERIMENT_MIGRATIONS: dict[int, Callable[[Json], Json]] = {
    1: _migrate_experiment_v1,
    2: lambda stored: stored,  # only the journal changed: see `migrate_records`
}
