"""The benchmark as an Inspect task: `inspect eval ghnorth/bench --model PROVIDER/NAME`."""

from collections import defaultdict
from functools import partial
from statistics import fmean

from anyio import from_thread, to_thread
from inspect_ai import Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import (
    ChatMessage,
    ChatMessageAssistant,
    ChatMessageSystem,
    ChatMessageUser,
    ContentReasoning,
    GenerateConfig,
    ModelName,
    ResponseSchema,
    get_model,
)
from inspect_ai.scorer import Metric, SampleScore, Score, Scorer, Target, metric, scorer
from inspect_ai.solver import Generate, Solver, TaskState, solver
from inspect_ai.util import JSONSchema

from ghnorth.controllers.settings import ModelSettings
from ghnorth.errors import InputError, ServerError
from ghnorth.experiments.bench import build_benchmark
from ghnorth.experiments.execution.episode_runner import EpisodeRunner, compute_sampling_seed
from ghnorth.inputs.suites import DEFAULT_SUITE
from ghnorth.messages import Completion, Message
from ghnorth.models.backends.errors import has_answer_in_thinking
from ghnorth.models.backends.reply_limit import wrap_with_growing_limit
from ghnorth.models.interface import Backend, Request
from ghnorth.models.schemas import inline_references, merge_alternatives
from ghnorth.results.analysis.leaderboard import OVERALL
from ghnorth.results.metrics.definitions import compute_metrics
from ghnorth.results.metrics.score import SCORE_VERSION
from ghnorth.specs.experiment import RunSpec
from ghnorth.specs.request import ExperimentRequest

METRICS_KEY = "ghnorth_metrics"  # the key of a run's metrics in its sample's store
# For these providers Inspect sets additionalProperties to false at a schema's root, where an
# `anyOf` then admits no key.
_CLOSED_ROOT_PROVIDERS = ("anthropic", "bedrock")


@task
def bench(
    suite: str = DEFAULT_SUITE, seeds: str | int | None = None, agent: str | list[str] = "agent"
) -> Task:
    """Create the task, with one sample for each run of `suite`.

    `agent` selects a built-in pattern and its settings, as `-c` does.
    """
    agent = agent if isinstance(agent, str) else ",".join(agent)  # Inspect's -T splits at commas
    experiment = build_benchmark(
        ExperimentRequest.from_options(
            command="bench", suite=suite, seeds=seeds, controllers=[agent]
        )
    )
    specs = {
        f"{spec.scenario.name}-{spec.seed}": spec
        for spec in experiment.iter_runs()
        if spec.controller.model_source == "mock"
        and not spec.controller.code  # Inspect's model replaces it
    }
    options = next((spec.controller.options for spec in specs.values()), None)
    if not isinstance(options, ModelSettings) or options.protocol != "json":
        raise InputError(
            f"agent: '{agent}' must be a built-in pattern, such as agent or pipeline, without "
            "model= or protocol=native. Give the model to Inspect's --model."
        )
    samples = [
        Sample(
            id=name,
            input="Water the greenhouse.",
            metadata={
                "tier": spec.scenario.scenario.tier,
                "scenario": spec.scenario.name,
                "seed": spec.seed,
            },
        )
        for name, spec in specs.items()
    ]

    @solver
    def greenhouse_rounds() -> Solver:
        async def solve(state: TaskState, generate: Generate) -> TaskState:
            reply_tokens = get_model().config.max_tokens or options.reply_tokens
            await to_thread.run_sync(_run_episode, specs[str(state.sample_id)], state, reply_tokens)
            return state

        return solve

    loaded_suite = experiment.batches[-1].suite
    assert loaded_suite
    return Task(
        dataset=samples,
        solver=greenhouse_rounds(),
        scorer=greenhouse_score(),
        config=GenerateConfig(temperature=options.temperature, max_tokens=options.reply_tokens),
        version=f"{loaded_suite.version}-score{SCORE_VERSION}",
        metadata={"suite": loaded_suite.name, "physics": experiment.scenarios[0].physics},
    )


def _run_episode(spec: RunSpec, state: TaskState, reply_tokens: int) -> None:
    """Execute `spec` with Inspect's model. This blocks, so call it in a worker thread."""

    def create_backend(limit: int) -> Backend:
        max_tokens = limit if limit > reply_tokens else None  # None keeps Inspect's setting
        return partial(
            from_thread.run,
            partial(_generate_completion, state, compute_sampling_seed(spec), max_tokens),
        )

    backend = wrap_with_growing_limit(create_backend, reply_tokens, may_hide_thinking=True)
    result = EpisodeRunner(spec, backend=lambda _: backend).run_to_end()
    state.store.set(METRICS_KEY, compute_metrics(result, spec.controller.capabilities))


async def _generate_completion(
    state: TaskState, seed: int, max_tokens: int | None, request: Request
) -> Completion:
    model, config = get_model(), GenerateConfig(seed=seed, max_tokens=max_tokens)
    if request.json_schema:
        schema = inline_references(request.json_schema)  # Inspect drops `$ref`
        if ModelName(model).api in _CLOSED_ROOT_PROVIDERS:
            schema = merge_alternatives(schema)
        json_schema = JSONSchema.model_validate(schema)
        config.response_schema = ResponseSchema(name="reply", json_schema=json_schema)
    messages = list(map(_to_inspect_message, request.messages))
    state.output = output = await model.generate(messages, config=config)
    stop_reason = output.stop_reason if output.choices else "unknown"
    is_aborted = stop_reason == "unknown" and (output.error or not output.completion)
    if is_aborted or stop_reason == "content_filter":
        raise ServerError(f"The provider's stop_reason is {stop_reason}, so the run is not scored.")
    thinking = "".join(
        part.reasoning for part in output.message.content if isinstance(part, ContentReasoning)
    )
    completion = Completion(output.completion, thinking=thinking, latency_s=output.time or 0.0)
    if usage := output.usage:
        cached_tokens = (usage.input_tokens_cache_read or 0) + (usage.input_tokens_cache_write or 0)
        completion.tokens_in, completion.tokens_out = (
            usage.input_tokens + cached_tokens,
            usage.output_tokens,
        )
    if stop_reason == "max_tokens":
        completion.finish = "length"
    elif stop_reason == "model_length":
        completion.finish = "context_full"
    if has_answer_in_thinking(request, completion):
        raise ServerError("The provider returned the JSON as thinking, so the run is not scored.")
    return completion


def _to_inspect_message(message: Message) -> ChatMessage:
    """Convert a message. With JSON actions, tool results are already part of user messages."""
    if message["role"] == "system":
        return ChatMessageSystem(content=message["content"])
    if message["role"] == "assistant":
        return ChatMessageAssistant(content=message["content"])
    return ChatMessageUser(content=message["content"])


@metric
def leaderboard_score() -> Metric:
    """Average the scores as the leaderboard does, with equal weight for each tier."""

    def compute_means(scores: list[SampleScore]) -> dict[str, float]:
        by_tier = defaultdict(list)
        for sample in scores:
            by_tier[(sample.sample_metadata or {})["tier"]].append(sample.score.as_float())
        means = {tier: fmean(values) for tier, values in by_tier.items()}
        return {OVERALL: fmean(means.values())} | means

    return compute_means


@scorer(metrics=[leaderboard_score()])
def greenhouse_score() -> Scorer:
    async def score(state: TaskState, target: Target) -> Score:
        if (metrics := state.store.get(METRICS_KEY)) is None:
            raise RuntimeError("The run exceeded one of Inspect's limits, so it is not scored.")
        if metrics["score"] is None:
            raise RuntimeError("The crop's full_value is 0, so the run has no score.")
        return Score(value=metrics["score"], metadata=metrics)

    return score
