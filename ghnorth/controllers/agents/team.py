"""The team pattern: three roles share one model and one budget. The planner's plan is final."""

from typing import Any, ClassVar

from ghnorth.controllers.agents import prompts
from ghnorth.controllers.agents.pattern import AgentPattern
from ghnorth.controllers.agents.plan_schema import (
    Critique,
    Plan,
    build_plan_schema,
    collect_observations,
)
from ghnorth.controllers.agents.toolbox import NoTools
from ghnorth.controllers.settings import ControllerContext
from ghnorth.environment.greenhouse import Controller, Greenhouse
from ghnorth.environment.tools.actions import Actions
from ghnorth.environment.tools.tool import Refusal, Tool
from ghnorth.messages import user
from ghnorth.models.json_actions import is_zero
from ghnorth.trace import CustomCall, Ending, Proposal

EXECUTOR_ROLE_TOOLS = ("irrigate", "send_message")


class Team(AgentPattern):
    """Uses one model as a planner, a critic that advises once, and an executor of the plan."""

    default_prompt: ClassVar = prompts.PLANNER

    def create_controller(self, context: ControllerContext) -> Controller:
        runtime = self.build_runtime(context)
        planner = runtime.model.with_role(
            "planner", build_plan_schema(len(context.greenhouse.site.zones))
        )
        critic = runtime.model.with_role("critic", Critique)
        executor = runtime.model.with_role("executor")
        critic_prompt = runtime.build_system_prompt(self.select_prompt(prompts.CRITIC))
        executor_prompt = runtime.build_system_prompt(self.select_prompt(prompts.EXECUTOR))

        def run_round(greenhouse: Greenhouse) -> Ending:
            observations = collect_observations(greenhouse)
            planner_messages = [runtime.build_system_prompt(), user(observations)]
            planner_ending = runtime.run_loop(planner, NoTools(), planner_messages)
            if planner_ending.name != "answered":
                return planner_ending

            critic_message = user(f"{observations}\nplan: {planner_ending.text}")
            critic_ending = runtime.run_loop(critic, NoTools(), [critic_prompt, critic_message])
            if critic_ending.name != "answered":
                return critic_ending
            critique = Critique.model_validate_json(critic_ending.text)
            plan = Plan.model_validate_json(planner_ending.text)
            decision = f"{'approves' if critique.approve else 'objects'}: {critique.reason}"
            greenhouse.record_annotation(Proposal("critic", plan.model_dump(), decision))

            if not critique.approve:
                planner_messages.append(
                    user(f"critique: {critic_ending.text}\nGive your final plan.")
                )
                planner_ending = runtime.run_loop(planner, NoTools(), planner_messages)
                if planner_ending.name != "answered":
                    return planner_ending
                plan = Plan.model_validate_json(planner_ending.text)
            greenhouse.record_annotation(Proposal("planner", plan.model_dump(), "final"))
            if not plan.nonzero_waterings and not plan.faulty_zones:
                return Ending("answered", plan.reason)

            executor_message = user(f"{greenhouse.task}\nplan: {planner_ending.text}")
            tools = _PlanRestrictedTools(greenhouse, plan)
            return runtime.run_loop(executor, tools, [executor_prompt, executor_message])

        return run_round


class _PlanRestrictedTools:
    """The tools of the executor role, which refuse any watering that is not in `plan`."""

    def __init__(self, greenhouse: Greenhouse, plan: Plan) -> None:
        self._greenhouse = greenhouse
        self._planned_waterings = [watering.model_dump() for watering in plan.nonzero_waterings]
        self.schemas = [tool for tool in greenhouse.tools if tool["name"] in EXECUTOR_ROLE_TOOLS]

    def call_tool(self, name: str, arguments: Any) -> str:
        try:
            if name not in EXECUTOR_ROLE_TOOLS:
                raise Refusal("Your tools are irrigate and send_message.")
            minutes = arguments.get("minutes") if isinstance(arguments, dict) else None
            if name == "irrigate" and is_zero(minutes):
                return "That zone gets no water."
            if (
                name == "irrigate"
                and Tool(Actions.irrigate).validate_arguments(arguments)
                not in self._planned_waterings
            ):
                raise Refusal("That watering is not in the plan. Use its zones and minutes.")
        except Refusal as refusal:
            refused_call = CustomCall(name, arguments, "refused", str(refusal))
            self._greenhouse.record_annotation(refused_call)
            return refused_call.text
        return self._greenhouse.call(name, arguments).text
