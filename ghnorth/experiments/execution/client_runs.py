"""Runs that an MCP client drives, with an action log for resuming after a restart."""

import json
from collections import deque
from contextlib import ExitStack, suppress
from glob import escape
from pathlib import Path
from typing import Any

from ghnorth.environment.episode import Episode
from ghnorth.environment.run import Run, ToolCallLimitError
from ghnorth.errors import InputError
from ghnorth.experiments.execution.episode_runner import create_run
from ghnorth.experiments.execution.interactive import reserve_directory
from ghnorth.experiments.execution.workers import build_run_output, execute_run
from ghnorth.redaction import redact_value
from ghnorth.results.results import Results
from ghnorth.results.storage.directory import (
    lock_results_directory,
    open_writer,
    prepare_replies_path,
)
from ghnorth.results.storage.tables import write_tables
from ghnorth.specs.experiment import Experiment, RunSpec
from ghnorth.trace import Call, Ending


class ClientRuns:
    """The runs of one client, executed in sequence.

    Each action is logged before it is applied, and the log is replayed after a restart. The trace
    is stored only when a run ends, because it contains the true state, which the client must not
    read.
    """

    def __init__(
        self,
        experiment: Experiment,
        specs: list[RunSpec],
        output_directory: Path | None,
        resources: ExitStack,
    ) -> None:
        self._experiment, self.specs = experiment, specs
        self.directory = _lock_output_directory(experiment, output_directory, resources)
        self._writer = resources.enter_context(open_writer(self.directory, experiment))
        self._unfinished = deque(
            spec for spec in specs if not self._writer.has_run(spec, traced=True)
        )
        self.was_complete_at_start = not self._unfinished
        # The runs that an earlier server process finished or began under this label.
        self.inherited_run_count = self.finished_count + sum(
            path.exists() and path.stat().st_size > 0
            for path in (prepare_replies_path(self.directory, spec) for spec in self._unfinished)
        )
        self._episode = Episode(create_run(specs[0]))
        self._open_next_run()

    @property
    def run(self) -> Run:
        return self._episode.run

    @property
    def finished_count(self) -> int:
        return len(self.specs) - len(self._unfinished)

    @property
    def results(self) -> Results:
        return Results(self._writer.experiment, self._writer.records, [self.directory])

    def call_tool(self, name: str, arguments: Any) -> Call:
        self._log_action({"call": name, "arguments": arguments})
        return self.run.call_tool(name, arguments)

    def end_round(self, summary: str) -> None:
        self._log_action({"end_round": summary})
        if not self._episode.step(Ending("answered", summary)):
            self._store_run()
            self._open_next_run()

    def _log_action(self, action: dict[str, Any]) -> None:
        with prepare_replies_path(self.directory, self._unfinished[0]).open(
            "a", encoding="utf-8"
        ) as file:
            file.write(json.dumps(redact_value(action)) + "\n")

    def _open_next_run(self) -> None:
        """Open the next unfinished run. If none remains, `run` has no active round."""
        while self._unfinished:
            self._episode = Episode(create_run(self._unfinished[0]))
            self._episode.reset()
            self._replay_actions(prepare_replies_path(self.directory, self._unfinished[0]))
            if self.run.round:
                return
            self._store_run()

    def _replay_actions(self, path: Path) -> None:
        with path.open("a+b") as file:
            file.seek(0)
            lines = [line for line in file if line.endswith(b"\n")]
            file.truncate(sum(map(len, lines)))  # a killed process may leave a partial line
        for line_number, line in enumerate(lines, 1):
            try:
                action = json.loads(line)
                if "end_round" in action:
                    self._episode.step(Ending("answered", action["end_round"]))
                else:
                    with suppress(ToolCallLimitError):
                        self.run.call_tool(action["call"], action["arguments"])
            except (ValueError, LookupError, TypeError, RuntimeError):
                raise InputError(
                    f"{path}, line {line_number}: this line is damaged. "
                    "Delete it and all later lines."
                ) from None

    def _store_run(self) -> None:
        """Store the run that has just ended.

        In a suite, the scripts are first executed on the same seed, so that the leaderboard is
        always up to date.
        """
        spec = self._unfinished[0]
        script_controllers = (
            c for c in self._experiment.controllers if not c.capabilities.is_external
        )
        script_specs = [
            RunSpec(spec.scenario, controller, spec.seed) for controller in script_controllers
        ]
        script_outputs = [
            execute_run(s, trace_scripts=False)
            for s in script_specs
            if not self._writer.has_run(s, False)
        ]
        self._writer.write_runs([*script_outputs, build_run_output(spec, self.run.get_result())])
        self._unfinished.popleft()
        write_tables(self.results, self.directory)


def _lock_output_directory(
    experiment: Experiment, output_directory: Path | None, resources: ExitStack
) -> Path:
    """Select the output directory, lock it and return it.

    A suite extends the leaderboard in its directory. Other experiments get a new directory, unless
    an existing one contains the same runs unfinished.
    """
    directory = experiment.get_output_directory(output_directory)
    if not experiment.request.suite:
        base_directory, run_keys = (
            directory.resolve(),
            {spec.key for spec in experiment.iter_runs()},
        )
        for candidate in [
            base_directory,
            *sorted(base_directory.parent.glob(f"{escape(base_directory.name)}-[0-9]*")),
        ]:
            with suppress(InputError):  # no results there, or locked by another client
                stored = Results.from_directory(candidate)
                if (
                    stored.missing_run_count
                    and {spec.key for spec in stored.experiment.iter_runs()} == run_keys
                ):
                    resources.enter_context(lock_results_directory(candidate))
                    return candidate
        directory = reserve_directory(directory)
    resources.enter_context(lock_results_directory(directory))
    return directory
