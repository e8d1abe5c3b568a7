"""The sections of a report. Every table has a row limit, and names the file with all its rows."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from math import isnan
from typing import get_args

from ghnorth.controllers.spec import ControllerSpec
from ghnorth.reports.diagnostics.run_selection import (
    RunSelection,
    TracedRun,
    get_traced_records,
    select_runs,
)
from ghnorth.reports.document import (
    Block,
    CaveatList,
    Cell,
    Code,
    Conclusion,
    DefinitionList,
    Diff,
    Image,
    Paragraph,
    Row,
    Section,
    Table,
    VerdictList,
)
from ghnorth.reports.formatting import (
    format_list,
    format_metric_label,
    truncate_diff,
    truncate_text,
)
from ghnorth.reports.grid import get_grid_axes
from ghnorth.reports.plots.line_styles import (
    assign_line_styles,
    format_family_title,
    get_line_style,
    group_by_label,
)
from ghnorth.reports.sections import leaderboard, metrics_table
from ghnorth.reports.sections.controller_details import describe_controller, select_example_proposal
from ghnorth.reports.sections.diagnostics import build_diagnostics
from ghnorth.reports.sections.metrics_table import MAX_TABLE_ROWS, MAX_VERDICTS
from ghnorth.reports.sections.readings import build_readings
from ghnorth.reports.sections.rounds import build_review_package
from ghnorth.results.analysis.caveats import Caveat
from ghnorth.results.analysis.groups import SUCCESS_CRITERIA, RunGroup
from ghnorth.results.analysis.leaderboard import Leaderboard
from ghnorth.results.analysis.ranking import WINNER_RULE
from ghnorth.results.analysis.statistics import Estimate, compute_mean_interval
from ghnorth.results.analysis.verdict import VERDICT_RULE, VerdictOutcome
from ghnorth.results.metrics.definitions import HEADLINE_METRICS, METRICS
from ghnorth.results.results import Results
from ghnorth.text import format_count

MAX_CAVEATS, MAX_DESCRIBED_CONTROLLERS, MAX_ZONE_SEEDS = 20, 12, 100
MAX_REPORT_DIFF_LINES = 80
MAX_EXPANDED_ROWS = 12  # of the score tables; with more, they and the verdicts are collapsed


class ReportBuilder:
    def __init__(self, results: Results) -> None:
        self.results = results
        self.styles = assign_line_styles(results.experiment.controllers)
        self.has_multiple_scenarios = len(results.groups_by_scenario) > 1

    @cached_property
    def selections(self) -> list[RunSelection]:
        return select_runs(self.results)

    @property
    def title(self) -> str:
        if board := self.results.leaderboard:
            return f"the benchmark, {board.suite.title}"
        return format_list((scenario.name for scenario in self.results.experiment.scenarios), 4)

    def build_report(self, main_images: Sequence[Image], images: Sequence[Image]) -> list[Block]:
        """Return the summary with `main_images`, followed by the reference sections."""
        diagnostics = build_diagnostics(
            self.results, self.selections, self.styles, self._build_group_cell
        )
        return [
            *self.build_summary(main_images),
            *_build_sections(
                {
                    "Plots": [*images, *self._build_selection_note()],
                    "Notes": build_readings(self.results),
                    "Why": diagnostics,
                },
                is_collapsed=self.has_multiple_scenarios or self._is_large,
            ),
            *_build_sections(
                {
                    "Worst cases": self._build_worst_cases(),
                    "Zones": map(self._build_zone_table, self.selections),
                    "Controllers": self._build_controller_details(),
                    "Definitions": self._build_definitions(),
                    "Reproduce": self._build_commands(),
                }
            ),
        ]

    def build_summary(self, images: Sequence[Image] = ()) -> list[Block]:
        """Return the conclusion and its evidence. Large results have their tables collapsed."""
        results = self.results
        caveats = [
            Caveat(truncate_text(c.text, 1000), c.is_warning) for c in results.caveats[:MAX_CAVEATS]
        ]
        if omitted_count := len(results.caveats) - len(caveats):
            caveats.append(Caveat(f"The terminal lists {omitted_count:,} more notes."))
        blocks = list(self._build_conclusions())
        if warnings := [caveat for caveat in caveats if caveat.is_warning]:
            blocks.append(CaveatList(warnings))
        costs = [table] if (table := metrics_table.build_cost_table(results)) else []
        sections: dict[str, Iterable[Block]] = {}
        if board := results.leaderboard:
            blocks += [*self._build_leaderboard(board), *costs, *images]
            sections["Verdicts"] = map(Paragraph, leaderboard.list_overall_verdicts(board))
            sections["Scores"] = self._build_score_tables()
        elif self._is_large:
            blocks += images
            sections["Verdicts"] = self._build_verdicts()
            sections["Scores"] = [*self._build_score_tables(), *costs]
        elif results.changes:
            blocks += [*self._build_verdicts(), *self._build_score_tables(), *costs, *images]
        else:
            blocks += [*images, *self._build_score_tables(), *costs, *self._build_verdicts()]
        if notes := [caveat for caveat in caveats if not caveat.is_warning]:
            blocks.append(CaveatList(notes))
        return [*blocks, *_build_sections({"Who wins where": self._build_winners()} | sections)]

    def _build_conclusions(self) -> Iterator[Block]:
        """Yield the changes between joined directories, latest first, then the findings."""
        results = self.results
        for change in reversed(results.changes):
            yield Conclusion(change.summary)
            yield Diff(truncate_diff(change.diff_lines, MAX_REPORT_DIFF_LINES))
        for index, finding in enumerate(results.findings):
            yield Paragraph(finding) if index or results.changes else Conclusion(finding)
        questions = {scenario.settings["question"] for scenario in results.experiment.scenarios}
        question = questions.pop() if len(questions) == 1 else ""
        sample = (
            f"{format_count(len(results.records), 'run')} in "
            f"{format_count(len(results.groups_by_scenario), 'scenario')}"
        )
        if len(results.directories) > 1:
            sample += f", from {len(results.directories)} directories"
        yield Paragraph(f"{sample}. {question}".strip(), is_muted=True)

    def _build_leaderboard(self, board: Leaderboard) -> Iterator[Block]:
        yield from leaderboard.describe_tiers(self.results, board)
        rows: list[Row] = [
            [self._build_controller_cell(group.controller), *cells[1:]]
            for group, cells in leaderboard.build_rows(board)
        ]
        yield Table(board.title, leaderboard.build_headings(board), rows)
        yield from leaderboard.build_reading_tables(board)
        yield Paragraph(leaderboard.LEADERBOARD_NOTE, is_muted=True)

    def _build_verdicts(self) -> Iterator[Block]:
        if not (verdicts := self.results.verdicts):
            return
        if len(verdicts) > MAX_VERDICTS:
            yield from self._build_verdict_counts()
        else:
            yield VerdictList(metrics_table.sort_verdicts(verdicts), self.has_multiple_scenarios)
        yield Paragraph(VERDICT_RULE, is_muted=True)

    @property
    def _is_large(self) -> bool:
        return len(self.results.groups) > MAX_EXPANDED_ROWS

    def _build_controller_cell(self, controller: ControllerSpec, title: str = "") -> Cell:
        return Cell(title or controller.title, get_line_style(self.styles, controller).color)

    def _build_group_cell(self, group: RunGroup) -> Cell:
        suffix = f" in {group.scenario.title}" if self.has_multiple_scenarios else ""
        return self._build_controller_cell(group.controller, group.controller.title + suffix)

    def _build_verdict_counts(self) -> Iterator[Block]:
        """Yield a table of verdict counts by outcome, for more than `MAX_VERDICTS` verdicts.

        A controller's variants are summed. Each verdict is counted once.
        """
        outcomes: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
        families = group_by_label(self.results.experiment.controllers)
        titles = {label: format_family_title(variants) for label, variants in families.items()}
        for verdict in self.results.verdicts:
            label, baseline_label = verdict.group.controller.label, verdict.against.controller.label
            baselines = [
                titles[baseline_label] if label != baseline_label or not verdict.reason else "",
                verdict.reason,
            ]
            against = "before the change" if verdict.names else ", ".join(filter(None, baselines))
            outcomes[label, against][verdict.outcome] += 1
        rows: list[Row] = []
        for (label, against), counts in outcomes.items():
            cells = (f"{counts[o]:,}" if counts[o] else "" for o in get_args(VerdictOutcome))
            rows.append(
                [self._build_controller_cell(families[label][0], titles[label]), against, *cells]
            )
        caption = f"A count of the {len(self.results.verdicts):,} verdicts in differences.csv"
        headings = ["controller", "against", *get_args(VerdictOutcome)]
        yield from _build_truncated_table(caption, headings, rows, 2, "differences.csv")

    def _build_score_tables(self) -> Iterator[Block]:
        tables, omitted_count = metrics_table.truncate_tables(self.results.groups_by_scenario)
        for caption, groups in tables:
            rows: list[Row] = [
                [self._build_controller_cell(g.controller), *metrics_table.format_row(g)[1:]]
                for g in groups
            ]
            yield Table(caption, metrics_table.HEADINGS, rows)
        if omitted_count:
            yield Paragraph(f"{omitted_count:,} more rows are in summary.csv.", is_muted=True)

    def _build_winners(self) -> Iterator[Block]:
        rankings = self.results.rankings
        if not rankings or not self.has_multiple_scenarios:
            return
        yield Paragraph(WINNER_RULE, is_muted=True)
        rows: list[Row] = []
        for ranking in rankings:
            leader, rival = ranking.leader, ranking.verdicts[0]
            names = (
                self._build_controller_cell(leader.controller),
                self._build_controller_cell(rival.against.controller),
            )
            wins = "yes" if ranking.winner else "no"
            rows.append([leader.scenario.title, names[0], wins, names[1], rival.difference])
        headings = ["scenario", "leader", "wins", "strongest rival", "leader less rival"]
        yield from _build_truncated_table("", headings, rows, 5, "summary.csv")

    def _build_selection_note(self) -> Iterator[Block]:
        plotted_groups = {run.group for selection in self.selections for run in selection.runs}
        scenario_digests = {group.scenario.digest for group in plotted_groups}
        omitted_groups = [g for g in self.results.groups if g.records and g not in plotted_groups]
        sentences = []
        if plotted_groups and any(
            g.scenario.digest not in scenario_digests and get_traced_records(g)
            for g in omitted_groups
        ):
            sentences.append(
                "The plots over time, the zones and the rounds are those of one scenario: "
                f"{self.selections[0].groups[0].scenario.title}, which had the most stressed "
                "traced run."
            )
        if titles := format_list(
            g.controller.title for g in omitted_groups if g.scenario.digest in scenario_digests
        ):
            sentences.append(
                f"Not drawn over time, for lack of room or of a stored trace: {titles}."
            )
        if sentences:
            yield Paragraph(" ".join(sentences), is_muted=True)

    def _build_worst_cases(self) -> Iterator[Block]:
        groups = [group for group in self.results.groups if group.records]
        if not groups:
            return
        if len(groups) > MAX_TABLE_ROWS:
            groups.sort(key=lambda group: -group.find_worst_value("stress_pct"))
        has_oracle = any(map(self.results.get_oracle_group, groups))
        k = max(group.repeats for group in groups)
        yield Paragraph(
            "A mean can hide rare failures, so this table counts seeds, with exact 95 % bounds. "
            f"A run succeeds with {SUCCESS_CRITERIA}. pass^{k} counts the seeds on which "
            + ("the run succeeded." if k == 1 else f"all {k} repeats did; a script runs once.")
        )
        worst_metrics = ("stress_pct", "water_l")
        oracle_metrics = ("net_water_l", "stress_pct") if has_oracle else ()
        headings = [
            "controller",
            *(format_metric_label(name, "most {}, {}") for name in worst_metrics),
        ]
        headings += ["lost a zone", f"pass^{k}"]
        headings += [format_metric_label(name, "{} over oracle, {}") for name in oracle_metrics]
        rows: list[Row] = []
        for group in groups[:MAX_TABLE_ROWS]:
            worst_values = [metrics_table.format_worst(group, name) for name in worst_metrics]
            proportions = map(
                _format_proportion, (group.estimate_loss_rate(), group.estimate_success_rate())
            )
            oracle = self.results.get_oracle_group(group)
            differences = [
                metrics_table.format_estimate(
                    group.estimate_difference(oracle, m), METRICS[m].decimals
                )
                if oracle
                else ""
                for m in oracle_metrics
            ]
            rows.append([self._build_group_cell(group), *worst_values, *proportions, *differences])
        caption = "The most stressed first" if len(groups) > MAX_TABLE_ROWS else ""
        yield from _build_truncated_table(caption, headings, rows, 1, "summary.csv", len(groups))

    def _build_zone_table(self, selection: RunSelection) -> Table:
        scenario = selection.groups[0].scenario
        rows_by_metric: dict[str, list[Row]] = defaultdict(list)
        for group in selection.groups:
            record_by_seed = {
                record.key.seed: record for record in reversed(get_traced_records(group))
            }
            records = [record_by_seed[seed] for seed in sorted(record_by_seed)[:MAX_ZONE_SEEDS]]
            by_run = [
                _compute_zone_metrics(TracedRun(self.results, group, record)) for record in records
            ]
            for metric in by_run[0]:
                name, decimals = format_metric_label(metric), METRICS[metric].decimals
                zones = zip(*(run[metric] for run in by_run), strict=True)
                cells = [
                    metrics_table.format_estimate(compute_mean_interval(zone), decimals)
                    for zone in zones
                ]
                first_cell = "" if rows_by_metric[name] else name
                rows_by_metric[name].append(
                    [first_cell, self._build_controller_cell(group.controller), *cells]
                )
        crops = [f"{n} {zone.crop}" for n, zone in enumerate(scenario.scenario.zone_list, 1)]
        has_intervals = any(len(group.seeds) > 1 for group in selection.groups)
        caption = f"{scenario.title}: each zone" + (
            ", means with 95 % intervals" if has_intervals else ""
        )
        if any(
            len(group.records) > min(len(group.seeds), MAX_ZONE_SEEDS) for group in selection.groups
        ):
            caption += f", from the first run on each of up to {MAX_ZONE_SEEDS} seeds"
        rows = [row for metric_rows in rows_by_metric.values() for row in metric_rows]
        return Table(caption, ["", "controller", *crops], rows, 2)

    def _build_controller_details(self) -> Iterator[Block]:
        runs = {r.group.controller.digest: r for s in reversed(self.selections) for r in s.runs}
        groups = defaultdict(list)
        for group in self.results.groups:
            groups[group.controller.digest].append(group)
        controllers = [controller_groups[0].controller for controller_groups in groups.values()]
        if len(controllers) > MAX_DESCRIBED_CONTROLLERS:
            yield Paragraph(
                "Only the first variant of each is described. experiment.json has them all.",
                is_muted=True,
            )
            controllers = [variants[0] for variants in group_by_label(controllers).values()][
                :MAX_TABLE_ROWS
            ]
        for controller in controllers:
            run = runs.get(controller.digest)
            definitions = describe_controller(groups[controller.digest], run)
            yield DefinitionList(
                self._build_controller_cell(controller),
                definitions,
                is_collapsed=controller.is_built_in_script,
            )
            if run and (proposal := select_example_proposal(run)):
                title = f"{controller.title}: a review package from seed {run.record.key.seed}"
                yield DefinitionList(
                    self._build_controller_cell(controller, title),
                    build_review_package(proposal),
                    is_collapsed=False,
                )

    def _build_definitions(self) -> Iterator[Block]:
        descriptions = {
            name: metric.description.replace("`", "") for name, metric in METRICS.items()
        }
        headline = [metric.name for metric in HEADLINE_METRICS]
        yield Paragraph(
            "A run is one controller in one scenario with one seed. A round is one waking of the "
            "controller. A seed gives every controller the same weather, sensor errors and faults, "
            "so differences are paired by seed. Intervals are Student's t over seeds. The worst "
            "run has the most stress."
        )
        yield DefinitionList(
            "Headline metrics", {name: descriptions.pop(name) for name in headline}, False
        )
        yield DefinitionList("The other columns of metrics.csv", descriptions)

    def _build_commands(self) -> Iterator[Block]:
        experiment = self.results.experiment
        yield Code("\n".join(dict.fromkeys(batch.command for batch in experiment.batches)))
        if varied := get_grid_axes(self.results.groups):
            rows = [
                [key, truncate_text(format_list(values), 600)] for key, values in varied.items()
            ]
            yield from _build_truncated_table(
                "Settings that differ", ["setting", "values"], rows, 2, "metrics.csv"
            )
        physics = format_list(scenario.physics for scenario in experiment.scenarios)
        yield Paragraph(
            "Run the commands in a directory that contains any files that they name. These results "
            f"were made by ghnorth {experiment.product}, with physics version {physics}.",
            is_muted=True,
        )


def _build_sections(
    blocks_by_heading: dict[str, Iterable[Block]], is_collapsed: bool = True
) -> list[Section]:
    sections = (Section(h, list(blocks), is_collapsed) for h, blocks in blocks_by_heading.items())
    return [section for section in sections if section.blocks]


def _build_truncated_table(
    caption: str,
    headings: list[str],
    rows: Sequence[Sequence[str | Cell]],
    text_columns: int,
    csv_filename: str,
    row_count: int = 0,
) -> Iterator[Block]:
    yield Table(caption, headings, rows[:MAX_TABLE_ROWS], text_columns)
    if (omitted_count := (row_count or len(rows)) - MAX_TABLE_ROWS) > 0:
        yield Paragraph(
            f"{omitted_count:,} more rows are left out. See {csv_filename}.", is_muted=True
        )


def _format_proportion(proportion: Estimate) -> str:
    if isnan(proportion.mean):
        return "unknown"
    bounds = f"{100 * proportion.low:.0f} to {100 * proportion.high:.0f} %"
    return f"{proportion.mean * proportion.seeds:.0f} of {proportion.seeds} ({bounds})"


def _compute_zone_metrics(run: TracedRun) -> dict[str, list[float]]:
    series = run.series
    return {
        "stress_pct": series.stress_pct,
        "water_l": run.convert_to_litres(series.irrigation_mm).sum(axis=0).tolist(),
        "drainage_l": run.convert_to_litres(series.drainage_mm).sum(axis=0).tolist(),
    }
