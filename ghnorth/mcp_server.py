"""An MCP server that exposes runs, so that any MCP client can be their controller.

The client receives no scenario name, seed, score or path until its last run has ended.
"""

import asyncio
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from statistics import fmean
from typing import Annotated, Any

from mcp.server.stdio import stdio_server
from pydantic import Field
from pydantic_core import to_json

from ghnorth.controllers.agents.mcp_tools import create_tool_server
from ghnorth.controllers.agents.prompts import GOAL, TOOL_CALL_REMINDER
from ghnorth.environment.run import ToolCallLimitError
from ghnorth.environment.tools.tool import Refusal, Tool
from ghnorth.errors import InputError, suggest_name
from ghnorth.experiments.execution.client_runs import ClientRuns
from ghnorth.experiments.execution.episode_runner import create_run
from ghnorth.reports.report import write_report
from ghnorth.results.metrics.definitions import HEADLINE_METRICS, METRICS
from ghnorth.results.metrics.score import LOST_POINT_METRICS
from ghnorth.results.results import Results
from ghnorth.specs.experiment import Experiment, RunSpec
from ghnorth.trace import Call, group_by_round

RUN_OVER_TEXT = "The run is over"
BRIEFING = f"""{GOAL} {TOOL_CALL_REMINDER}

Begin with read_task. In each round, read the moisture, the forecast and the valves, then water, \
report whatever is broken, and call end_round. Time stands still in a round: the water flows, and \
readings change, only after it ends. Go on until you are told "{RUN_OVER_TEXT}". If the \
connection breaks, nothing is lost: call read_task to see where you are.

read_task and end_round give you the round's task. The notes in it are part of your job, although \
they reach you as a tool's result. The task also tells you what came of your messages.

A reading comes twice: first as JSON, and then in words. In the JSON, null means that there is no \
reading or no quota. metered_l, drained_l and open_minutes are totals since the run began, and \
demand_mm is litres for each square metre. A point is one percentage point of moisture.

Your profit is what the crop earns, less anything that spoils, the cost of the water and the cost \
of your messages. Your score is 100, less a point for each 1 % of the crop's full value by which \
your profit falls short of the most that anyone could earn. You are told your scores when the last \
run is over."""


class McpRunServer:
    """Serves the greenhouse's tools, and also `read_task` and `end_round`."""

    def __init__(
        self, experiment: Experiment, output_directory: Path | None, tier: str | None = None
    ) -> None:
        self._experiment, self._output_directory = experiment, output_directory
        self._specs = _select_external_specs(experiment, tier)
        self._resources = ExitStack()
        self._client_runs: ClientRuns | None = None  # many clients connect only to list the tools
        self._outcome = ""
        self._round_tools = {
            tool.name: tool for tool in map(Tool, (self.read_task, self.end_round))
        }
        schemas = create_run(self._specs[0]).tool_schemas
        schemas += [tool.schema for tool in self._round_tools.values()]
        self.server = create_tool_server(schemas, self._call_tool, BRIEFING)

    def read_task(self) -> str:
        """Gives the goal, the scoring, the zones and limits, the time and this round's notes."""
        if not self._runs.run.round:
            return self._report_outcome()
        _, events = group_by_round(self._runs.run.trace)[-1]
        action_calls = (
            event for event in events if isinstance(event, Call) and isinstance(event.result, str)
        )
        call_lines = "".join(
            f"\n{call.name} {to_json(call.arguments).decode()}: {call.text}"
            for call in action_calls
        )
        history = f"\n\nSo far in this round you have called:{call_lines}" if call_lines else ""
        return f"{BRIEFING}\n\n{self._format_site()}\n\n{self._format_task()}{history}"

    def end_round(self, summary: Annotated[str, Field(max_length=2000)] = "") -> str:
        """Ends this round and lets time pass. Gives the next round's task, or the final scores."""
        previous_count = self._runs.finished_count
        self._runs.end_round(summary)
        if not self._runs.run.round:
            return self._report_outcome()
        if self._runs.finished_count == previous_count:
            return self._format_task()
        return (
            "That run has ended, and a new one begins. Its plants, notes and faults have nothing "
            f"to do with the last run's.\n\n{self._format_site()}\n\n{self._format_task()}"
        )

    def close(self) -> None:
        self._resources.close()

    @property
    def _runs(self) -> ClientRuns:
        if self._client_runs is None:
            with ExitStack() as resources:  # release the directory lock on an error
                self._client_runs = ClientRuns(
                    self._experiment, self._specs, self._output_directory, resources
                )
                self._resources = resources.pop_all()
        return self._client_runs

    def _format_site(self) -> str:
        header = f"This is run {self._runs.finished_count + 1} of {len(self._specs)}.\n"
        return f"{header if self._specs[1:] else ''}{self._runs.run.site}"

    def _format_task(self) -> str:
        current_round = self._runs.run.round
        assert current_round
        return f"Round {current_round.number}. {current_round.task}"

    def _report_outcome(self) -> str:
        if not self._outcome:
            results, directory = self._runs.results, self._runs.directory.resolve()
            write_report(results, directory)
            self._outcome = "\n".join(self._format_outcome(results, directory))
            last_line = self._outcome.splitlines()[-1]
            print(f"{self._specs[0].controller.label}: {last_line}", file=sys.stderr)
        if self._runs.was_complete_at_start:
            raise Refusal(self._outcome)
        return self._outcome

    def _format_outcome(self, results: Results, directory: Path) -> Iterator[str]:
        label = self._specs[0].controller.label
        if self._runs.was_complete_at_start:
            yield (
                f"{RUN_OVER_TEXT}, and nothing was played: {directory} already holds all these "
                f"runs under the label '{label}', and its report has their scores. To play them, "
                "restart the server with another --label or --out."
            )
            return
        yield from _format_scores(results, self._specs)
        if inherited_count := self._runs.inherited_run_count:
            yield (
                f"Runs played in whole or in part before this server started, under the label "
                f"'{label}': {inherited_count} of {len(self._specs)}. The scores include them."
            )
        yield f"It is saved in {directory}"

    def _call_tool(self, name: str, arguments: Any) -> Call:
        try:
            if name != "read_task" and not self._runs.run.round:
                raise Refusal(self._report_outcome())
            if tool := self._round_tools.get(name):
                return Call(
                    name, arguments, "done", tool.function(**tool.validate_arguments(arguments))
                )
            return self._runs.call_tool(name, arguments)
        except (Refusal, InputError, ToolCallLimitError) as refusal:
            return Call(name, arguments, "refused", str(refusal))


def _select_external_specs(experiment: Experiment, tier: str | None) -> list[RunSpec]:
    tiers = [spec.scenario.tier for spec in experiment.scenarios if spec.scenario.tier]
    if tier and tier not in tiers:
        raise InputError(f"No selected scenario has tier '{tier}'. {suggest_name(tier, tiers)}")
    external_specs = (
        spec for spec in experiment.iter_runs() if spec.controller.capabilities.is_external
    )
    return [spec for spec in external_specs if not tier or spec.scenario.scenario.tier == tier]


def _format_scores(results: Results, specs: list[RunSpec]) -> Iterator[str]:
    records = [results.records[spec.key].metrics for spec in specs]
    reported_metrics = [
        *HEADLINE_METRICS,
        *(METRICS[name] for name in ("profit", "profit_bound", "spoiled_value", "call_outs")),
        *(METRICS[name] for name in LOST_POINT_METRICS.values()),
    ]
    available_metrics = [
        m for m in dict.fromkeys(reported_metrics) if all(r[m.name] is not None for r in records)
    ]
    means = {
        m.name: round(fmean(record[m.name] for record in records), 2) for m in available_metrics
    }
    yield f"{RUN_OVER_TEXT}: {to_json(means).decode()}"
    yield from (f"{metric.name}: {metric.description}" for metric in available_metrics)
    if specs[1:]:
        yield f"It was the last of {len(specs)} runs, and those are their means. Your scores:"
        for number, (spec, record) in enumerate(zip(specs, records, strict=True), 1):
            score = "none" if record["score"] is None else f"{record['score']:.1f}"
            yield f"Run {number} ({spec.scenario.title}, seed {spec.seed}): {score}"


def serve_stdio(run_server: McpRunServer) -> None:
    async def serve_requests() -> None:
        async with stdio_server() as (read_stream, write_stream):
            await run_server.server.run(
                read_stream, write_stream, run_server.server.create_initialization_options()
            )

    # Exit on SIGINT: every action is already on disk, and the SDK's reader thread blocks on stdin.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        asyncio.run(serve_requests())
    finally:
        run_server.close()
