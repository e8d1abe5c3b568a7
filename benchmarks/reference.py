"""Record the reference scores of a new physics version: python benchmarks/reference.py"""

import json
from pathlib import Path

from ghnorth.experiments.builder import build_experiment
from ghnorth.experiments.execution.workers import execute_run
from ghnorth.inputs.scenario_files import list_built_in_scenarios
from ghnorth.specs.request import ExperimentRequest
from ghnorth_sim import PHYSICS_VERSION

CONTROLLERS = ("cron", "threshold", "thermostat", "balance", "oracle", "agent", "pipeline", "team")
# `tokens_in` detects changes to the text of prompts and tool results, which affect model scores.
METRICS = ("water_l", "net_water_l", "stress_pct", "tool_calls", "tokens_in")


def compute_reference_metrics():
    experiment = build_experiment(
        ExperimentRequest.from_options(
            scenarios=list(list_built_in_scenarios()), controllers=CONTROLLERS, seeds=[7]
        )
    )
    metrics_by_run = {
        spec.title: execute_run(spec, False).record.metrics for spec in experiment.iter_runs()
    }
    return {
        title: [round(metrics[m], 8) for m in METRICS] for title, metrics in metrics_by_run.items()
    }


if __name__ == "__main__":
    path = Path(__file__).parents[1] / "tests" / "inputs" / f"reference-{PHYSICS_VERSION}.json"
    lines = ",\n".join(
        f"{json.dumps(title)}: {values}" for title, values in compute_reference_metrics().items()
    )
    with path.open("x", encoding="utf-8") as file:  # a version's scores are never rewritten
        file.write(f"{{\n{lines}\n}}\n")
