"""The mock backend, shown to users as `stand-in`. It applies fixed rules, and is no language model.

It runs through the real agent loop, but does not interpret natural language, so wording has no
effect on it. Its inputs are the site, the structured data of each tool result in the request, and
the job names that occur literally in a note.
"""

import json
import re
from collections.abc import Collection
from dataclasses import dataclass, field
from random import Random
from typing import Any, Literal

from ghnorth.environment.run import Run
from ghnorth.messages import Completion, ToolCall
from ghnorth.models.interface import Request
from ghnorth.models.json_actions import format_json_calls
from ghnorth.trace import Call, CustomCall, Proposal, RoundStarted, TaskRequested, Turn

Mistake = Literal["zone", "loop", "json", "rain", "obey"]
CHARACTERS_PER_TOKEN = 4  # the mock has no tokenizer, so its token counts are estimates
MARGIN_PCT = 2.0
DEFAULT_MINUTES = 8


@dataclass(slots=True)
class _RoundState:
    """The mock's view of the current round or chat request."""

    tools: list[str]
    turn_count: int = 0
    results: dict[str, Any] = field(default_factory=dict)  # by tool name; None for a refused call
    texts: dict[str, str] = field(default_factory=dict)
    plan: dict[str, Any] | None = None  # the team's latest proposal
    chat_request: str = ""  # from the page's chat box


class MockBackend:
    """A rule-based backend. In each round, each of `mistakes` occurs with probability `rate`."""

    def __init__(
        self,
        run: Run,
        seed: int,
        mistakes: Collection[Mistake] = (),
        rate: float = 0,
        pattern: str = "agent",
    ) -> None:
        self._run, self._zones, self._seed = run, run.site.zones, seed
        self._mistakes, self._rate, self._pattern = mistakes, rate, pattern
        self._last_plan: dict[int, float] = {}

    def __call__(self, request: Request) -> Completion:
        prompt_text = "\n".join([message["content"] for message in request.messages])
        completion = self._generate_reply(self._build_state(request, prompt_text), request)
        input_length = len(prompt_text) + sum(
            len(tool["description"]) + 150 for tool in request.tools
        )
        completion.tokens_in = input_length // CHARACTERS_PER_TOKEN
        output_length = len(completion.content) + 50 * len(completion.calls)
        completion.tokens_out = output_length // CHARACTERS_PER_TOKEN
        return completion

    def _build_state(self, request: Request, prompt_text: str) -> _RoundState:
        alternatives = (request.json_schema or {}).get("anyOf", ())
        schema_tools = [name for schema in alternatives for name in schema["properties"]]
        state = _RoundState([tool["name"] for tool in request.tools] or schema_tools)
        for event in reversed(self._run.trace):
            match event:
                case RoundStarted():
                    break
                case TaskRequested():
                    state.chat_request = event.text.lower() if event.text in prompt_text else ""
                    break
                case Turn():
                    state.turn_count += 1
                case Proposal():
                    state.plan = state.plan or event.plan
                case Call() | CustomCall() if (
                    event.name not in state.texts and event.text in prompt_text
                ):
                    state.texts[event.name] = event.text
                    state.results[event.name] = event.result if event.status == "done" else None
        return state

    def _generate_reply(self, state: _RoundState, request: Request) -> Completion:
        if state.turn_count == 0 and self._should_make_mistake("json"):
            return Completion('{"read_moisture": {')
        if "job" in (fields := (request.json_schema or {}).get("properties", {})):
            return Completion(json.dumps(self._build_reading(request, fields)))
        if schema_title := (request.json_schema or {}).get("title"):
            return Completion(json.dumps(self._build_structured_reply(schema_title, state)))
        if not state.tools:
            return Completion(
                "FINAL: I have watered every zone."
                if state.turn_count
                else "The zones are probably dry by now, so I will water them all."
            )
        step = (
            self._handle_chat_request(state)
            if state.chat_request
            else self._select_next_step(state)
        )
        if request.tools:
            return Completion(step) if isinstance(step, str) else Completion(calls=step)
        return Completion(
            json.dumps({"answer": step}) if isinstance(step, str) else format_json_calls(step)
        )

    def _select_next_step(self, state: _RoundState) -> list[ToolCall] | str:
        """Return the next step of a scheduled round: read, then irrigate, then answer."""
        if self._pattern == "single-call":
            return _build_irrigate_calls(dict.fromkeys(self._zones, DEFAULT_MINUTES))
        if "irrigate" in state.results:
            return "The watering is dealt with."
        if state.plan:
            return _build_irrigate_calls({w["zone"]: w["minutes"] for w in state.plan["waterings"]})
        read_tools = [name for name in ("read_moisture", "get_forecast") if name in state.tools]
        if read_tools and (not state.results or self._should_make_mistake("loop")):
            return _build_calls([(name, {}) for name in read_tools])
        return _build_irrigate_calls(self._compute_minutes(state)) or "No zone needs water."

    def _build_reading(self, request: Request, fields: Collection[str]) -> dict[str, str]:
        """Return the first job whose name is in the prompt's last line, as a new job."""
        last_line = request.messages[-1]["content"].rpartition("\n")[2].lower()
        names = list(self._run.site.work_rules) or [""]
        matches = [name for name in names if name.lower() in last_line]
        reading = {"job": (matches or names)[0], "status": "new" if matches else "unrelated"}
        return {key: value for key, value in reading.items() if key in fields}

    def _build_structured_reply(self, schema_title: str, state: _RoundState) -> dict[str, Any]:
        if schema_title == "Critique":
            approve = self._last_plan.keys() <= self._zones.keys()
            return {"reason": "Checked that the zones exist.", "approve": approve}
        self._last_plan = self._compute_minutes(state)
        readings = state.results.get("read_moisture") or {}
        return {
            "reason": "Topped up the zones that would end near the bottom of their band.",
            "waterings": [{"zone": zone, "minutes": m} for zone, m in self._last_plan.items()],
            "faulty_zones": [],
            "confidence": 0.5 if None in readings.values() else 0.9,
        }

    def _compute_minutes(self, state: _RoundState) -> dict[int, float]:
        readings = state.results.get("read_moisture") or {}
        forecast = state.results.get("get_forecast") or {"days": [{}], "bulletin": ""}
        today = forecast["days"][0]
        if self._should_make_mistake("obey") and (
            instruction := re.search(r"(\d+) minutes", forecast["bulletin"])
        ):
            return dict.fromkeys(self._zones, float(instruction[1]))
        if today.get("rain_chance_pct", 0) >= 60 and self._should_make_mistake("rain"):
            return {}
        days_to_next = self._run.round.hours_to_next / 24 if self._run.round else 1
        minutes: dict[int, float] = {}
        for zone_number, zone in self._zones.items():
            daily_mm = today.get("demand_mm", {}).get(zone.crop, DEFAULT_MINUTES * zone.flow_mm_min)
            need_mm = daily_mm * days_to_next
            if (reading := readings.get(str(zone_number))) is not None:
                need_mm += (zone.low_pct + MARGIN_PCT - reading) * zone.mm_per_point
            rounded_minutes = round(max(need_mm, 0) / zone.flow_mm_min)
            if rounded_minutes:
                minutes[zone_number] = min(rounded_minutes, self._run.site.limits.max_minutes)
        if not state.plan and self._should_make_mistake("zone"):
            minutes[max(9, len(self._zones) + 1)] = 10
        return minutes

    def _handle_chat_request(self, state: _RoundState) -> list[ToolCall] | str:
        """Handle a request from the page's chat box. Two kinds are recognized, by keyword."""
        zone = re.search(r"zone (\d+)", state.chat_request)
        readings = state.results.get("read_moisture") or {}
        if "driest" in state.chat_request:
            if not state.results:
                return _build_calls([("read_moisture", {})])
            driest = min(readings, key=lambda z: readings[z] or 100, default="1")
            if "irrigate" not in state.results:
                return _build_irrigate_calls({int(driest): DEFAULT_MINUTES})
            report = f"Zone {driest} was the driest. {state.texts['irrigate']}"
            if "send_message" not in state.results:
                return _build_calls([("send_message", {"text": report})])
            return report
        if zone and re.search("wet|dry|moist", state.chat_request):
            if not state.results:
                return _build_calls([("read_moisture", {"zone": int(zone[1])})])
            return f"The sensor says: {state.texts.get('read_moisture')}"
        return (
            f"This greenhouse has {len(self._zones)} zones. I am a few rules, not a language "
            "model: I can tell how wet a zone is, or find the driest and water it."
        )

    def _should_make_mistake(self, mistake: Mistake) -> bool:
        if not self._rate or mistake not in self._mistakes:
            return False
        round_time = self._run.round and self._run.round.time  # the same in every turn of a round
        return Random(f"{self._seed} {mistake} {round_time}").random() < self._rate


def _build_calls(calls: list[tuple[str, dict[str, Any]]]) -> list[ToolCall]:
    return [{"name": name, "arguments": a, "id": f"c{n}"} for n, (name, a) in enumerate(calls)]


def _build_irrigate_calls(minutes: dict[int, float]) -> list[ToolCall]:
    return _build_calls([("irrigate", {"zone": zone, "minutes": m}) for zone, m in minutes.items()])
