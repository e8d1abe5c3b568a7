"""The pipeline pattern: code collects readings, the model proposes a plan, and code gates it."""

from typing import ClassVar

from pydantic import Field

from ghnorth.controllers.agents import prompts
from ghnorth.controllers.agents.pattern import AgentPattern
from ghnorth.controllers.agents.plan_schema import Plan, build_plan_schema, collect_observations
from ghnorth.controllers.agents.toolbox import NoTools
from ghnorth.controllers.settings import ControllerContext
from ghnorth.environment.greenhouse import Controller, Greenhouse
from ghnorth.messages import user
from ghnorth.trace import Ending, Proposal


class Pipeline(AgentPattern):
    """Asks a model for a plan, and executes it or holds it for review, by its confidence."""

    default_prompt: ClassVar = prompts.PLANNER
    tools: ClassVar = (
        *("read_moisture", "get_forecast", "read_valves", "lookup_guidance"),
        *("irrigate", "send_message"),
    )

    gate: float = Field(0.65, ge=0, le=1)
    """A plan whose confidence is below this threshold is held for review."""

    def create_controller(self, context: ControllerContext) -> Controller:
        runtime = self.build_runtime(context)
        planner = runtime.model.with_role(
            "planner", build_plan_schema(len(context.greenhouse.site.zones))
        )

        def run_round(greenhouse: Greenhouse) -> Ending:
            observations, guidance = collect_observations(greenhouse), _fetch_guidance(greenhouse)
            notes = "".join(f"\nGuidance on {topic}: {note}" for topic, note in guidance.items())
            prompt = runtime.build_system_prompt(runtime.instructions.strip() + notes)
            ending = runtime.run_loop(planner, NoTools(), [prompt, user(observations)])
            if ending.name != "answered":
                draft = f"No usable plan this round ({ending.name}). Please check the zones."
                greenhouse.record_annotation(Proposal("gate", None, "fallback", guidance, draft))
                greenhouse.send_message(draft)
                return ending

            plan = Plan.model_validate_json(ending.text)
            route = "act" if plan.confidence >= self.gate else "review"
            draft = _format_draft_note(plan, route)
            greenhouse.record_annotation(
                Proposal("gate", plan.model_dump(), route, guidance, draft)
            )
            for watering in plan.nonzero_waterings:
                greenhouse.irrigate(watering.zone, watering.minutes, ask_review=route == "review")
            for zone in plan.faulty_zones:
                greenhouse.send_message(f"Please check zone {zone}.", zone)
            return Ending("answered", draft)

        return run_round


def _fetch_guidance(greenhouse: Greenhouse) -> dict[str, str]:
    topics = [*sorted({zone.crop for zone in greenhouse.site.zones.values()}), "sensors", "valves"]
    [lookup_schema] = (tool for tool in greenhouse.tools if tool["name"] == "lookup_guidance")
    return {
        topic: greenhouse.call("lookup_guidance", {"topic": topic}).text
        for topic in topics
        if topic in lookup_schema["parameters"]["properties"]["topic"]["enum"]
    }


def _format_draft_note(plan: Plan, route: str) -> str:
    waterings = ", ".join(f"zone {w.zone} for {w.minutes:g} min" for w in plan.nonzero_waterings)
    prefix = "Watering" if route == "act" else "Please review"
    return f"{prefix}: {waterings or 'nothing'} (confidence {plan.confidence:g}). {plan.reason}"
