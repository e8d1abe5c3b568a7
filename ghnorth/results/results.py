"""Stored results, loaded and grouped. Loading executes no custom code and no simulation."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from itertools import chain
from math import inf
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from ghnorth.controllers.spec import ControllerSpec
from ghnorth.errors import InputError
from ghnorth.results.analysis.caveats import Caveat, build_caveats
from ghnorth.results.analysis.changes import ExperimentDiff
from ghnorth.results.analysis.groups import RunGroup
from ghnorth.results.analysis.leaderboard import (
    OVERALL,
    Leaderboard,
    average_best_scripts,
    average_groups,
    build_leaderboard,
    iter_leaderboard_caveats,
)
from ghnorth.results.analysis.ranking import Ranking, format_conclusion, format_entrant_conclusion
from ghnorth.results.analysis.verdict import BEST_SCRIPT, Verdict, build_pairings, find_best_script
from ghnorth.results.metrics.definitions import METRICS
from ghnorth.results.metrics.series import Series
from ghnorth.results.storage.directory import (
    ARCHIVE_DIRECTORY,
    SERIES_DIRECTORY,
    TRACES_DIRECTORY,
    read_experiment,
    read_records,
)
from ghnorth.results.storage.journal import RunRecord
from ghnorth.results.storage.migrations import migrate_event
from ghnorth.specs.experiment import Experiment, RunKey, RunSpec
from ghnorth.trace import Event, from_json_lines

_SERIES_ADAPTER = TypeAdapter(Series)


def validate_token_price(price: float | None) -> float | None:
    if price is not None and not (isinstance(price, int | float) and 0 <= price < inf):
        raise InputError(f"The token price must be a finite number of at least 0, got {price!r}.")
    return price


class Results:
    """The stored runs of an experiment. Each trace is in one of `directories`."""

    def __init__(
        self,
        experiment: Experiment,
        records: Mapping[RunKey, RunRecord],
        directories: Iterable[Path],
    ) -> None:
        self.experiment = experiment
        self.directories = list(directories)
        self.records: dict[RunKey, RunRecord] = {}
        self.missing_run_count = 0
        # By joined controller digest: the stored spec, followed by the directories that hold it.
        self.origins: dict[str, tuple[ControllerSpec, *tuple[Path, ...]]] = {}
        self.changes: list[ExperimentDiff] = []  # between consecutive joined directories
        self.token_price: float | None = None  # per million tokens; displayed, never stored
        for spec in experiment.iter_runs():
            if record := records.get(spec.key):
                self.records[record.key] = record
            else:
                self.missing_run_count += 1

    @classmethod
    def from_directory(cls, directory: Path) -> "Results":
        experiment = read_experiment(directory)
        return cls(experiment, read_records(directory, experiment), [directory])

    @cached_property
    def groups(self) -> list[RunGroup]:
        """The non-empty groups, by scenario and then by controller, in request order."""
        groups = {
            (scenario.digest, controller.digest): RunGroup(scenario, controller)
            for scenario in self.experiment.scenarios
            for controller in self.experiment.controllers
        }
        for key in sorted(self.records):
            group, record = groups[key.scenario, key.controller], self.records[key]
            (group.records if record.status == "ok" else group.failed_records).append(record)
        return [group for group in groups.values() if group.records or group.failed_records]

    @cached_property
    def metric_names(self) -> list[str]:
        """The names of the stored metrics. Runs of an earlier release lack newer metrics."""
        stored_names = set().union(*(record.metrics for record in self.records.values()))
        return [name for name in METRICS if name in stored_names or not stored_names]

    @cached_property
    def groups_by_scenario(self) -> list[list[RunGroup]]:
        by_digest = defaultdict(list)
        for group in self.groups:
            by_digest[group.scenario.digest].append(group)
        return list(by_digest.values())

    @cached_property
    def pairings(self) -> list[Verdict]:
        """Every compared pair, including pairs without scores, which `verdicts` omits."""
        diff_verdicts = [verdict for diff in self.changes for verdict in diff.verdicts]
        diff_pairs = {frozenset((verdict.group, verdict.against)) for verdict in diff_verdicts}
        default_verdicts = (
            v
            for groups in self.groups_by_scenario
            for v in build_pairings(groups, self.experiment.against)
        )
        return diff_verdicts + [
            verdict
            for verdict in default_verdicts
            if frozenset((verdict.group, verdict.against)) not in diff_pairs
        ]

    @cached_property
    def verdicts(self) -> list[Verdict]:
        return [verdict for verdict in self.pairings if verdict.has_scores]

    @cached_property
    def rankings(self) -> list[Ranking]:
        return [
            ranking
            for groups in self.groups_by_scenario
            if (ranking := Ranking.from_groups(groups))
        ]

    @property
    def conclusion(self) -> str:
        """The opening statement of every report."""
        return self.changes[-1].summary if self.changes else self.findings[0]

    @cached_property
    def findings(self) -> list[str]:
        """The best entrant against the best script, if there are both, and then the winner."""
        if board := self.leaderboard:
            groups = board.get_ranked_groups()
            if entrant_conclusion := format_entrant_conclusion([(groups, board.best_script)]):
                return list(filter(None, [entrant_conclusion, board.describe_tiers_with_turns()]))
            ranking = Ranking.from_groups(groups)
            return [format_conclusion([groups], [ranking] if ranking else [])]
        scenarios = [(groups, find_best_script(groups)) for groups in self._latest_scenarios]
        entrant_conclusion = format_entrant_conclusion(scenarios)
        if entrant_conclusion and len(scenarios) < len(self.groups_by_scenario):
            entrant_conclusion = f"In {self.changes[-1].after}: {entrant_conclusion}"
        winner_summary = format_conclusion(self.groups_by_scenario, self.rankings)
        return list(filter(None, [entrant_conclusion, winner_summary]))

    @cached_property
    def overall_groups(self) -> list[RunGroup]:
        """Each complete controller's mean over the scenarios, and that of their best scripts."""
        scenarios = self._latest_scenarios
        if board := self.leaderboard:
            averages = [entry.get_tier_group() for entry in board.paired.entries]
            script = board.paired.best_script
        elif len(scenarios) <= 1:
            averages, script = list(chain(*scenarios)), None
        else:
            by_digest = defaultdict(list)
            for group in chain(*scenarios):
                by_digest[group.controller.digest].append(group)
            complete = [groups for groups in by_digest.values() if len(groups) == len(scenarios)]
            seeds = sorted({seed for group in chain(*complete) for seed in group.seeds})
            averages = [average_groups(OVERALL, groups, seeds) for groups in complete]
            script = average_best_scripts(scenarios, seeds, f"{BEST_SCRIPT} of each scenario")
        if script and all(g.controller.digest != script.controller.digest for g in averages):
            averages.append(script)
        return [group for group in averages if group.has_score]

    @cached_property
    def _latest_scenarios(self) -> list[list[RunGroup]]:
        """The `groups_by_scenario`, without scenarios that a later joined directory changed."""
        verdicts = [v for diff in self.changes for v in diff.verdicts if v.is_across_scenarios]
        replaced = {verdict.against.scenario.digest for verdict in verdicts}
        replaced -= {verdict.group.scenario.digest for verdict in verdicts[-1:]}
        return [g for g in self.groups_by_scenario if g[0].scenario.digest not in replaced]

    @cached_property
    def side_suffixes(self) -> dict[RunGroup, str]:
        """The text " in DIRECTORY" for each group on either side of a before/after verdict."""
        return {
            group: f" in {name}"
            for diff in self.changes
            for verdict in diff.verdicts
            for group, name in ((verdict.against, diff.before), (verdict.group, diff.after))
        }

    @cached_property
    def leaderboard(self) -> Leaderboard | None:
        return build_leaderboard(self.experiment, self.groups)

    @cached_property
    def caveats(self) -> list[Caveat]:
        leaderboard_caveats = iter_leaderboard_caveats(self.experiment, self.leaderboard)
        run_caveats = build_caveats(self.groups, self.missing_run_count, self.side_suffixes)
        return [*leaderboard_caveats, *run_caveats]

    @property
    def has_failed_runs(self) -> bool:
        return any(group.failed_records for group in self.groups)

    def get_oracle_group(self, group: RunGroup) -> RunGroup | None:
        return self._oracle_groups.get(group.scenario.digest)

    @cached_property
    def _oracle_groups(self) -> dict[str, RunGroup]:
        oracles = (g for g in reversed(self.groups) if g.controller.kind == "oracle" and g.records)
        return {group.scenario.digest: group for group in oracles}

    def read_trace(self, spec: RunSpec) -> list[Event]:
        path = self._find_run_file(spec, TRACES_DIRECTORY, "jsonl")
        try:
            return from_json_lines(map(migrate_event, path.read_bytes().splitlines()))
        except (ValueError, LookupError, AttributeError):
            raise InputError(f"{path} is damaged.") from None

    def read_series(self, spec: RunSpec) -> Series:
        path = self._find_run_file(spec, SERIES_DIRECTORY, "json")
        try:
            return _SERIES_ADAPTER.validate_json(path.read_bytes())
        except ValidationError:
            raise InputError(f"{path} is damaged.") from None

    def _find_run_file(self, spec: RunSpec, subdirectory: str, suffix: str) -> Path:
        directories = self.directories
        if origin := self.origins.get(spec.controller.digest):
            spec, directories = replace(spec, controller=origin[0]), list(origin[1:])
        relative_path = Path(subdirectory, f"{spec.name}.{suffix}")
        # A later command may have archived the run since these results were loaded.
        archives = (
            path for directory in directories for path in directory.glob(f"{ARCHIVE_DIRECTORY}/*")
        )
        for directory in chain(directories, archives):
            if (directory / relative_path).is_file():
                return directory / relative_path
        raise InputError(f"{directories[0] / relative_path} is missing.")
