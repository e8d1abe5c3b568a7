"""Converts a script's run to an agent's trace, for fine-tuning.

The agent runs on the same seed, with the script's calls as the model's replies. A demonstration
therefore contains exactly the prompt and the readings that a model would receive.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache

from ghnorth.controllers.resolver import resolve_controller
from ghnorth.controllers.selector import ControllerSelector
from ghnorth.controllers.spec import ControllerSpec
from ghnorth.environment.run import Run
from ghnorth.errors import InputError
from ghnorth.experiments.execution.episode_runner import EpisodeRunner
from ghnorth.experiments.execution.replay import load_trace
from ghnorth.messages import Completion, ToolCall
from ghnorth.models.backends.servers import describe_model
from ghnorth.models.interface import Backend
from ghnorth.models.json_actions import format_json_calls
from ghnorth.results.metrics.definitions import is_same_value
from ghnorth.results.results import Results
from ghnorth.results.storage.journal import RunRecord
from ghnorth.specs.experiment import RunSpec
from ghnorth.trace import Call, Event, group_by_round
from ghnorth_sim.accounts import compute_accounts

SENSOR_TOOL_NAMES = ("read_moisture", "get_forecast", "read_valves")
FINAL_ANSWER = "Done."


def build_demonstration(
    results: Results, teacher: RunSpec, record: RunRecord, native: bool
) -> list[Event]:
    """Return the trace of an agent that makes the same calls as `teacher`."""
    _check_teacher(teacher)
    rounds, scenario = group_by_round(load_trace(results, teacher)), teacher.scenario.scenario
    agent = _resolve_agent(native, teacher.controller.options.every_hours)
    if list(agent.options.compute_round_minutes(scenario)) != [start.minute for start, _ in rounds]:
        raise InputError(
            f"{teacher.title}: its round schedule differs from an agent's, "
            "so it cannot be exported as a demonstration."
        )

    def create_backend(run: Run) -> Backend:
        replies = [_iter_replies(events, scenario.zone_numbers, native) for _, events in rounds]
        return lambda _: next(replies[run.round.number - 1]) if run.round else Completion()

    result = EpisodeRunner(replace(teacher, controller=agent), backend=create_backend).run_to_end()
    if not is_same_value(record.metrics["profit"], compute_accounts(result.world).profit):
        raise InputError(
            f"{teacher.title}: an agent that makes the same calls earns a different profit, "
            "so this run cannot be exported as a demonstration."
        )
    return result.trace


def _check_teacher(teacher: RunSpec) -> None:
    if teacher.controller.kind == "oracle":
        raise InputError(
            "The oracle acts on the true state, which no model receives. Use -c informed instead."
        )
    if not (teacher.scenario.is_current and teacher.controller.is_current):
        raise InputError(
            f"{teacher.title} was made by another release of ghnorth. Rerun it to export it."
        )
    if teacher.needs_reviewer:
        raise InputError(f"{teacher.title}: a run with manual reviews cannot be exported.")


@cache
def _resolve_agent(native: bool, every_hours: float | None) -> ControllerSpec:
    protocol = "native" if native else "json"
    settings = {"protocol": protocol, "every_hours": every_hours, "max_turns": 1000}
    return resolve_controller(ControllerSelector("agent", settings, "agent"), None, describe_model)


def _iter_replies(events: Sequence[Event], zones: range, native: bool) -> Iterator[Completion]:
    """Yield the replies of one round, in the prompt's order: read, irrigate, report, answer."""
    action_calls = [
        ToolCall(name=e.name, arguments={k: v for k, v in e.arguments.items() if v is not None})
        for e in events
        if isinstance(e, Call) and e.status != "refused" and e.name not in SENSOR_TOOL_NAMES
    ]
    irrigation_calls = [call for call in action_calls if call["name"] == "irrigate"]
    if irrigation_calls and not native:  # a JSON action specifies the minutes of every zone
        minutes_by_zone = {
            call["arguments"]["zone"]: call["arguments"]["minutes"] for call in irrigation_calls
        }
        irrigation_calls = [
            ToolCall(
                name="irrigate", arguments={"zone": zone, "minutes": minutes_by_zone.get(zone, 0)}
            )
            for zone in zones
        ]
    sensor_calls = [ToolCall(name=name, arguments={}) for name in SENSOR_TOOL_NAMES]
    other_calls = [[call] for call in action_calls if call["name"] != "irrigate"]
    for step, calls in enumerate(filter(None, [sensor_calls, irrigation_calls, *other_calls])):
        if native:
            yield Completion(calls=[c | {"id": f"call_{step}_{n}"} for n, c in enumerate(calls)])
        else:
            yield Completion(format_json_calls(calls))
    yield Completion(FINAL_ANSWER if native else f'{{"answer":"{FINAL_ANSWER}"}}')
