"""The benchmark under Inspect's runner, with its mock model."""

import json
from pathlib import Path
from statistics import fmean

import inspect_ai
import pytest
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import SampleScore, Score

from ghnorth import InputError
from ghnorth.experiments.bench import build_benchmark
from ghnorth.experiments.execution.scheduler import Parallelism
from ghnorth.experiments.runner import ExperimentObserver, run_experiment
from ghnorth.inspect_task import bench, leaderboard_score
from ghnorth.specs.request import ExperimentRequest
from support.mock_servers import mock_ollama
from support.runs import read_csv_rows

SAMPLING_KEYS = ("seed", "temperature", "num_predict")


@pytest.fixture(autouse=True)
def isolated_directories(monkeypatch, tmp_path):
    for name in ("XDG_DATA_HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path / name))


def build_reply(texts):
    """Irrigate the zones reported as dry for longer, so that the score depends on `texts`."""
    if len(texts) == 2:
        return '{"read_moisture":{}}'
    lines = [line for line in texts[-1].splitlines() if "%" in line]
    minutes = {str(zone): 17 if "dry" in line else 6 for zone, line in enumerate(lines, 1)}
    return json.dumps({"irrigate": minutes} if len(texts) == 4 else {"answer": "Done."})


def run_evaluation(requests, **options):
    def generate_output(messages, tools, tool_choice, config):
        requests.append((messages, config))
        output = ModelOutput.from_content("mockllm", build_reply([m.text for m in messages]))
        output.usage = ModelUsage(input_tokens=100, output_tokens=10, total_tokens=110)
        return output

    model = get_model("mockllm/model", custom_outputs=generate_output, memoize=False)
    [log] = inspect_ai.eval("ghnorth/bench", model=model, display="none", **options)
    return log


def test_inspect_task_requests_and_scores_match_bench():
    log = run_evaluation(requests := [], task_args={"seeds": "3-3"})
    assert log.status == "success"
    with mock_ollama(lambda body: build_reply([m["content"] for m in body["messages"]])) as server:
        experiment = build_benchmark(
            ExperimentRequest.from_options(
                command="bench", controllers=["agent"], models="mock", seeds=[3]
            )
        )
        model_experiment = experiment.with_controllers(experiment.controllers[-1:])
        run_experiment(model_experiment, Path("out"), Parallelism(), ExperimentObserver())

    leaderboard = [
        row for row in read_csv_rows("out/leaderboard.csv") if "mock" in row["controller"]
    ]
    expected = {row["tier"]: float(row["score"]) for row in leaderboard if row["scenario"] == "all"}
    scores = {name: metric.value for name, metric in log.results.scores[0].metrics.items()}
    assert set(expected) == {"all", "inference", "judgement"}
    assert scores == pytest.approx(expected, abs=1e-3)
    tokens = [sample.scores["greenhouse_score"].metadata["tokens_in"] for sample in log.samples]
    assert fmean(tokens) == pytest.approx(float(leaderboard[0]["tokens_in"]))

    inspect_requests = [
        ([m.text for m in messages], config.seed, config.temperature, config.max_tokens)
        for messages, config in requests
    ]
    bench_requests = [
        ([m["content"] for m in body["messages"]], *map(body["options"].get, SAMPLING_KEYS))
        for body in server.requests
    ]
    assert sorted(inspect_requests) == sorted(bench_requests)
    schema = requests[0][1].response_schema.json_schema.model_dump(exclude_none=True)
    assert schema == server.requests[0]["format"]


@pytest.mark.smoke
def test_leaderboard_score_unequal_tier_sizes_weights_tiers_equally():
    runs = [("routine", 100), ("judgement", 70), ("judgement", 90)]
    scores = [SampleScore(score=Score(value=v), sample_metadata={"tier": t}) for t, v in runs]
    assert leaderboard_score()(scores) == {"all": 90, "routine": 100, "judgement": 80}


def test_inspect_task_token_limit_exceeded_is_not_scored():
    log = run_evaluation([], limit=1, token_limit=500)
    assert log.status == "error" and "exceeded one of Inspect's limits" in log.error.message


@pytest.mark.parametrize("agent", ["cron", "agent:protocol=native"])
def test_bench_unsupported_agent_raises_input_error(agent):
    with pytest.raises(InputError, match="built-in pattern"):
        bench(agent=agent)
