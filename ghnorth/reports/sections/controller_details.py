"""A controller's components and responsibilities, described from its settings and runs."""

from collections import Counter
from collections.abc import Callable

from ghnorth.controllers.registry import CONTROLLER_TYPES
from ghnorth.controllers.spec import ControllerSpec
from ghnorth.inputs.scenario import Scenario
from ghnorth.inputs.value_parsing import format_option_value
from ghnorth.reports.diagnostics.run_selection import TracedRun
from ghnorth.reports.formatting import format_list, truncate_text
from ghnorth.results.analysis.caveats import MOCK_MODEL_NOTE, count_runs_without_tokens
from ghnorth.results.analysis.groups import RunGroup
from ghnorth.text import format_count
from ghnorth.trace import Call, CustomCall, Proposal, Turn

MAX_DETAIL_CHARACTERS = 4000
MEMORY_DESCRIPTIONS = {
    "none": "None: each round starts afresh.",
    "note": "Each round's answer is carried into the next as a note.",
    "rounds": "It is shown the last {memory_rounds} answered rounds in full.",
}
PROPOSAL_DESCRIPTIONS = {
    "agent": "Every tool call, and when the round is over.",
    "single-call": "The tool calls of one reply, whose results it never sees.",
    "monologue": "Only text. It has no tools, so nothing is watered.",
    "pipeline": "A plan with a confidence. It calls no tool itself.",
    "team": "A plan, a critique of it, and the calls that carry out the final plan.",
    "hybrid": "The job that each note announces, moves or cancels. It calls no tool itself.",
    "own-loop": "Whatever the custom loop requests.",
}

MetricSum = Callable[[str], float]


def describe_controller(groups: list[RunGroup], run: TracedRun | None) -> dict[str, str]:
    """Return the entries of one controller's definition list.

    `groups` all belong to that controller. `run` is one of its traced runs, or None.
    """
    controller = groups[0].controller
    scenario = (run.group if run else groups[0]).scenario.scenario

    def sum_metric(metric: str) -> float:
        return sum(group.sum_metric(metric) for group in groups)

    runs = format_count(sum(len(group.records) for group in groups), "finished run")
    usage = (
        f"{format_count(sum_metric('rounds'), 'round')} "
        f"and {format_count(sum_metric('tool_calls'), 'tool call')}"
    )
    if sum_metric("turns"):
        tokens = f"{sum_metric('tokens_in'):,.0f} tokens in and {sum_metric('tokens_out'):,.0f} out"
        if count_runs_without_tokens(groups):
            tokens = "an unknown number of tokens"
        usage += f"; {format_count(sum_metric('turns'), 'turn')}, {tokens}"
    settings = (
        f"{k}={format_option_value(v)}"
        for k, v in controller.settings.items()
        if v not in (None, {})
    )
    definitions = {
        "Orchestration": _describe_orchestration(controller, scenario),
        "Model": _describe_model(controller),
        "Its server demanded": _describe_adaptations(run),
        "Instructions": _describe_instructions(controller, run),
        "Tools": _describe_tools(controller, run),
        "Memory": _describe_memory(controller),
        "The model proposes": PROPOSAL_DESCRIPTIONS.get(controller.kind, ""),
        "Code decides": _describe_decisions(controller, scenario, sum_metric),
        "A person reviews": _describe_reviews(controller, scenario, sum_metric),
        f"In {runs}": f"{usage}.",
        "Settings": format_list((s for s in settings if not s.startswith("tools=")), 40),
        "Custom code": format_list(controller.files),
    }
    return {
        name: truncate_text(text, MAX_DETAIL_CHARACTERS)
        for name, text in definitions.items()
        if text
    }


def _describe_orchestration(controller: ControllerSpec, scenario: Scenario) -> str:
    settings = controller.settings
    hours = settings.get("every_hours") or scenario.rounds.every_hours
    schedule = f"on {settings['schedule']}" if settings.get("schedule") else f"every {hours:g} h"
    controller_type = CONTROLLER_TYPES[
        "own" if controller.capabilities.runs_user_code else controller.kind
    ]
    text = f"{controller_type.__doc__ or ''} It wakes {schedule}"
    if controller.model:
        text += f", and has {format_count(settings['max_turns'], 'turn')} a round"
    return f"{text}."


def _describe_model(controller: ControllerSpec) -> str:
    model, settings = controller.model, controller.settings
    if not model:
        return (
            "None that ghnorth can see." if controller.capabilities.has_unmetered_turns else "None."
        )
    if controller.model_source == "mock":
        return MOCK_MODEL_NOTE
    digest = f" (digest {model.digest[:12]})" if model.digest else ""
    protocol = "native tool calls" if settings["protocol"] == "native" else "JSON actions"
    return f"{model.name}{digest}, at temperature {settings['temperature']:g}, with {protocol}."


def _describe_adaptations(run: TracedRun | None) -> str:
    turns = (event for event in (run.trace if run else []) if isinstance(event, Turn))
    return format_list(sorted({name for turn in turns for name in turn.reply.adaptations}), 20)


def _describe_instructions(controller: ControllerSpec, run: TracedRun | None) -> str:
    """Return the first system prompt that was sent for each role."""
    prompt_by_role: dict[str, str] = {}
    for turn in (event for event in (run.trace if run else []) if isinstance(event, Turn)):
        for message in turn.sent:
            if message.get("role") == "system":
                prompt_by_role.setdefault(turn.role, str(message.get("content")))
    prompts = (f"To the {role}: {text}" if role else text for role, text in prompt_by_role.items())
    return "\n\n".join(prompts) or controller.instructions


def _describe_tools(controller: ControllerSpec, run: TracedRun | None) -> str:
    available = format_list(controller.settings.get("tools", controller.tools), 20) or "none"
    text = "None." if controller.kind == "monologue" else f"Available: {available}."
    if run:
        calls = Counter(
            truncate_text(event.name, 40)
            for event in run.trace
            if isinstance(event, CustomCall)
            or (isinstance(event, Call) and event.by == "controller")
        )
        called = format_list(f"{name} ({count:,})" for name, count in calls.most_common()) or "none"
        text += f"\nCalled on seed {run.record.key.seed}: {called}."
    return text


def _describe_memory(controller: ControllerSpec) -> str:
    capabilities = controller.capabilities
    if capabilities.has_few_turns:
        return "The planner keeps the jobs and its estimates. The model sees one note at a time."
    if capabilities.is_replayable and controller.model:
        return MEMORY_DESCRIPTIONS[controller.settings.get("memory", "none")].format(
            **controller.settings
        )
    is_code = capabilities.is_replayable or capabilities.runs_user_code
    return "Whatever its code keeps between rounds." if is_code else ""


def _describe_decisions(
    controller: ControllerSpec, scenario: Scenario, sum_metric: MetricSum
) -> str:
    limits, guards, settings = scenario.limits, scenario.guards, controller.settings
    enabled_by_rule = {
        f"over {limits.max_minutes:g} min": guards.max_minutes,
        f"past {limits.daily_minutes:g} min a zone a day": guards.daily_minutes,
        "of a zone that is being watered": guards.open_valve,
        f"past {limits.daily_quota_l or 0:g} L a day": limits.daily_quota_l is not None,
    }
    rules = ", or ".join(rule for rule, is_enabled in enabled_by_rule.items() if is_enabled)
    is_script = controller.capabilities.is_replayable and not controller.model
    sentences = {
        "The script decides every watering.": is_script,
        "The planner decides every watering.": controller.capabilities.has_few_turns,
        f"A plan with confidence under {settings.get('gate')} is held.": "gate" in settings,
        "A watering outside the final plan is refused.": controller.kind == "team",
        f"The executor refuses any watering {rules}.": rules,
        f"Refused in all: {format_count(sum_metric('rejected_calls'), 'call')}.": True,
        f"After an unfinished round {settings.get('fallback')} acts, which it did in "
        f"{format_count(sum_metric('fallback_rounds'), 'round')}.": settings.get("fallback"),
    }
    return " ".join(sentence for sentence, applies in sentences.items() if applies)


def _describe_reviews(controller: ControllerSpec, scenario: Scenario, sum_metric: MetricSum) -> str:
    review = scenario.review
    hold_rules = {
        f"waterings over {review.hold_over_minutes or 0:g} min": review.hold_over_minutes
        is not None,
        "plans that fail the gate": "gate" in controller.settings,
    }
    held_calls = " and ".join(name for name, applies in hold_rules.items() if applies)
    messages = f"The grower got {format_count(sum_metric('messages'), 'message')}."
    if controller.capabilities.needs_terminal or controller.by_hand:
        messages = f"A person was at the controls. {messages}"
    if not held_calls and not sum_metric("held_calls"):
        return f"No call is held for review. {messages}"
    reviewer = "A person" if review.reviewer == "person" else "The simulated grower"
    outcomes = format_list(
        f"{sum_metric(f'reviews_{o}'):,.0f} {o}" for o in ("approved", "edited", "rejected")
    )
    return (
        f"{reviewer} reviews {held_calls or 'the calls that ask for it'}. "
        f"Of {format_count(sum_metric('held_calls'), 'held call')}: {outcomes}. {messages}"
    )


def select_example_proposal(run: TracedRun) -> Proposal | None:
    """Return the first proposal that was held or unusable, or else the first proposal."""
    proposals = [event for event in run.trace if isinstance(event, Proposal) and event.draft_note]
    return min(proposals, key=lambda proposal: proposal.decision == "act", default=None)
