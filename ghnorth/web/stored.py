"""The catalog of stored runs, and the session that replays one without a model."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from ghnorth.errors import InputError, ReplayMismatchError, suggest_name
from ghnorth.experiments.execution.episode_runner import EpisodeRunner, create_run
from ghnorth.experiments.execution.replay import apply_events
from ghnorth.experiments.recording_checks import is_recorded
from ghnorth.results.results import Results
from ghnorth.results.storage.bundled_recordings import load_bundled_recordings
from ghnorth.specs.experiment import RunSpec
from ghnorth.trace import Event, RoundStarted, Turn
from ghnorth.web.session import Session
from ghnorth.web.view import Json


class CatalogEntry(NamedTuple):
    spec: RunSpec
    read_trace: Callable[[RunSpec], list[Event]]
    description: str = ""


class RunCatalog:
    """The runs from `--stored` and saved directories, and from the bundled recordings."""

    def __init__(self, directories: Iterable[Path]) -> None:
        self._directory_runs: dict[str, CatalogEntry] = {}
        for directory in directories:
            if not self.add_directory(directory, str(directory)):
                raise InputError(
                    f"{directory} has no run that the page can replay, which requires a trace "
                    "and the current physics version. Try ghnorth replay."
                )

    @property
    def runs(self) -> dict[str, CatalogEntry]:
        """The runs by name. Benchmark recordings are excluded, because they are too numerous."""
        return self._directory_runs | {
            f"{name}: {spec.title}": CatalogEntry(spec, _replay_recording, recording.about)
            for name, recording in load_bundled_recordings().items()
            if not recording.experiment.request.suite
            for spec in recording.experiment.iter_runs()
        }

    def add_directory(self, directory: Path, name: str) -> int:
        """Add the replayable runs in `directory` with the prefix `name`. Return their count."""
        results = Results.from_directory(directory)
        specs = [
            group.get_run_spec(record)
            for group in results.groups
            for record in group.records
            if record.traced and group.scenario.is_current
        ]
        self._directory_runs |= {
            f"{name}: {spec.title}": CatalogEntry(spec, results.read_trace) for spec in specs
        }
        return len(specs)

    def load_run(self, name: str) -> tuple[RunSpec, list[Event]]:
        if name not in (runs := self.runs):
            raise InputError(f"There is no stored run '{name}'. {suggest_name(name, runs)}")
        spec, read_trace, _ = runs[name]
        return spec, read_trace(spec)


def _replay_recording(spec: RunSpec) -> list[Event]:
    if not is_recorded(spec):
        raise InputError(
            "The recording is out of date: this ghnorth version sends different requests."
        )
    return EpisodeRunner(spec).run_to_end().trace


class StoredSession(Session):
    """A stored run on the page. Its calls are replayed, so none of its code is executed."""

    def __init__(self, spec: RunSpec, baseline_spec: RunSpec, trace: list[Event]) -> None:
        self._trace = trace
        super().__init__(spec, baseline_spec, create_run(spec, self._handle_event))

    def get_state(self, since: int) -> Json:
        return super().get_state(since) | {"stored": self.spec.title, "held": []}

    def _execute_run(self) -> None:
        apply_events(self.run, self._iter_paced_events())

    def _iter_paced_events(self) -> Iterator[Event]:
        for event in self._trace:
            if isinstance(event, RoundStarted):
                self._wait_for_round()
            elif isinstance(event, Turn):
                self._wait_for_turn()
            yield event
            if isinstance(event, RoundStarted) and self.run.trace[-1] != event:
                raise ReplayMismatchError(
                    f"round {event.round} does not start as recorded in the trace"
                )
        self._wait_for_round()
