"""Results and traces in the terminal. Everything is printed as text, never as markup."""

from collections import Counter
from collections.abc import Sequence
from io import StringIO
from textwrap import wrap

from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.text import Text

from ghnorth.reports.document import Table
from ghnorth.reports.event_text import EventStyle, format_event, summarize_actions
from ghnorth.reports.formatting import truncate_diff
from ghnorth.reports.sections import leaderboard, metrics_table
from ghnorth.reports.sections.metrics_table import (
    MAX_TABLE_ROWS,
    MAX_VERDICTS,
    is_between_scripts,
    sort_verdicts,
)
from ghnorth.reports.sections.readings import build_accuracy_table
from ghnorth.results.analysis.groups import SUCCESS_CRITERIA
from ghnorth.results.analysis.leaderboard import Leaderboard
from ghnorth.results.analysis.verdict import VERDICT_RULE
from ghnorth.results.results import Results
from ghnorth.text import replace_unprintable
from ghnorth.trace import Event, RoundEnded, RoundStarted

TWO_LINE_HEADINGS = ("worst run", "zones lost")  # wrapped, because their values are short
MIN_FULL_TABLE_WIDTH = 90  # in characters; a narrower terminal omits the "water L" column
MAX_TERMINAL_DIFF_LINES = 20
RICH_STYLES: dict[EventStyle, str] = {
    "round": "bold",
    "model": "cyan",
    "done": "green",
    "held": "yellow",
    "error": "bold red",
    "world": "magenta",
    "end": "bold",
}


def create_console(stderr: bool = False) -> Console:
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False)
    if not console.is_terminal:  # a file or a pipe has no width to wrap at
        console.width = 400
    return console


def print_text(console: Console, text: str = "", style: str = "") -> None:
    console.print(Text(replace_unprintable(text), style), soft_wrap=True)


def _print_wrapped(console: Console, text: str, style: str = "", indent: int = 0) -> None:
    """Print `text` with word wrap. Use `print_text` for commands and paths, which must not wrap."""
    for line in text.split("\n"):
        lines = wrap(line, console.width - indent, break_on_hyphens=False) or [""]
        print_text(console, "\n".join(" " * indent + part for part in lines), style)


def format_results(results: Results) -> str:
    buffer = StringIO()
    print_results(Console(file=buffer, width=200, force_jupyter=False), results)
    return buffer.getvalue().strip("\n")


def print_results(console: Console, results: Results) -> None:
    for change in reversed(results.changes):
        _print_wrapped(console, f"\n{change.summary}", "bold")
        for line in truncate_diff(change.diff_lines, MAX_TERMINAL_DIFF_LINES):
            print_text(console, f"  {line}", {"+": "green", "-": "red"}.get(line[:1], "dim"))
    if len(results.groups) > 1:  # a single controller is no comparison
        for index, finding in enumerate(results.findings):
            _print_wrapped(console, f"\n{finding}", "" if index or results.changes else "bold")
    if results.leaderboard:
        _print_leaderboard(console, results, results.leaderboard)
    else:
        print_tables(console, results)
        _print_verdicts(console, results)
    if costs := metrics_table.build_cost_table(results):
        _print_captioned_table(console, costs)
        print_text(console)
    for group in results.groups[:MAX_TABLE_ROWS]:
        if group.repeats > 1:
            success_rate = group.estimate_success_rate()
            _print_wrapped(
                console,
                f"{group.controller.title} in {group.scenario.title}: pass^{group.repeats} is "
                f"{success_rate.mean:.0%} ({success_rate.low:.0%} to {success_rate.high:.0%}). "
                f"A run succeeds with {SUCCESS_CRITERIA}.",
            )
    for caveat in results.caveats:
        prefix, style = ("WARNING", "bold red") if caveat.is_warning else ("Note", "yellow")
        _print_wrapped(console, f"{prefix}: {caveat.text}", style)


def _print_leaderboard(console: Console, results: Results, board: Leaderboard) -> None:
    for tier in leaderboard.describe_tiers(results, board):
        _print_wrapped(console, f"\n{tier.title}", "bold")
        for name, text in tier.definitions.items():
            _print_wrapped(console, f"{name}: {text}", indent=2)
    print_text(console, f"\n{board.title}", "bold")
    rows = [
        (cells, group.controller.capabilities.is_reference)
        for group, cells in leaderboard.build_rows(board)
    ]
    _print_table(console, leaderboard.build_headings(board), rows)
    for table in leaderboard.build_reading_tables(board):
        print_text(console)
        _print_captioned_table(console, table)
    _print_wrapped(console, f"\n{leaderboard.LEADERBOARD_NOTE}\n", "dim")
    for line in leaderboard.list_overall_verdicts(board):
        _print_wrapped(console, line, indent=2)
    print_text(console)


def _print_verdicts(console: Console, results: Results) -> None:
    """Print the verdicts. Those between built-in scripts take one line, unless all are such."""
    verdicts = results.verdicts
    if len(verdicts) > MAX_VERDICTS:
        outcomes = Counter(verdict.outcome for verdict in verdicts)
        counts = ", ".join(f"{count:,} {outcome}" for outcome, count in outcomes.most_common())
        _print_wrapped(console, f"Verdicts: {counts}. differences.csv has each one.\n")
    elif verdicts:
        print_text(console, "Verdict", "bold")
        has_multiple_scenarios = len(results.groups_by_scenario) > 1
        only_scripts = all(map(is_between_scripts, verdicts))
        for verdict in sort_verdicts(verdicts):
            prefix = (
                f"{verdict.group.scenario.title}: "
                if has_multiple_scenarios and not verdict.names
                else ""
            )
            if is_between_scripts(verdict) and not only_scripts and not verdict.names:
                line = f"{prefix}{verdict.headline}, {verdict.difference}. {verdict.seeds_hint}"
                _print_wrapped(console, line, indent=2)
                continue
            _print_wrapped(console, f"{prefix}{verdict.headline}.", "bold", 2)
            _print_wrapped(console, f"{verdict.evidence}\n{verdict.break_even}".strip(), indent=4)
        _print_wrapped(console, VERDICT_RULE.replace(". ", ".\n"), "dim", 2)
        print_text(console)


def print_tables(console: Console, results: Results) -> None:
    tables, omitted_count = metrics_table.truncate_tables(results.groups_by_scenario)
    for caption, groups in tables:
        _print_wrapped(console, f"\n{caption}", "bold")
        rows = [
            (metrics_table.format_row(group), group.controller.capabilities.is_reference)
            for group in groups
        ]
        _print_table(console, metrics_table.HEADINGS, rows)
    if omitted_count:
        print_text(console, f"... and {omitted_count} more rows, in summary.csv.")
    print_text(console)
    if accuracy_table := build_accuracy_table(results):
        _print_captioned_table(console, accuracy_table)
        print_text(console)


def _print_captioned_table(console: Console, table: Table) -> None:
    _print_wrapped(console, table.caption, "bold")
    _print_table(console, table.headings, [(list(map(str, row)), False) for row in table.rows])


def _print_table(
    console: Console, headings: Sequence[str], rows: list[tuple[list[str], bool]]
) -> None:
    """Print `rows`, each of which is its cells and whether it is dimmed.

    Intervals go below their means unless the table fits without that. An overlong name is printed
    on a separate line above its values.
    """
    names = [" ".join(replace_unprintable(cells[0]).split()) for cells, _ in rows]
    columns = [
        (heading, cells)
        for heading, *cells in zip(headings, *(cells for cells, _ in rows), strict=True)
        if heading != "water L" or console.width >= MIN_FULL_TABLE_WIDTH
    ][1:]
    value_width = sum(2 + max(map(len, (heading, *cells))) for heading, cells in columns)
    is_stacked = max(map(cell_len, names), default=0) + value_width > console.width
    text_columns = []  # each has two lines for the heading and for each row
    for heading, cells in columns:
        lines = heading.split() if heading in TWO_LINE_HEADINGS else ["", heading]
        for cell in cells:
            mean, _, interval = cell.partition(" (")
            lines += [mean, interval.removesuffix(")")] if is_stacked else [cell, ""]
        text_columns.append([line.rjust(2 + max(map(len, lines))) for line in lines])
    value_lines = ["".join(cells) for cells in zip(*text_columns, strict=True)]
    max_name_width = console.width - len(value_lines[0])
    name_width = max((w for w in map(cell_len, names) if w <= max_name_width), default=0)

    def print_line(name: str, values: str, style: str) -> None:
        if values.strip():
            print_text(console, set_cell_size(name, name_width) + values.rstrip(), style)

    print_line("", value_lines[0], "bold")
    print_line(headings[0] if len(headings[0]) <= name_width else "", value_lines[1], "bold")
    print_text(console, "─" * (name_width + len(value_lines[0])))
    for index, (name, (_, is_dimmed)) in enumerate(zip(names, rows, strict=True), 1):
        style = "dim" if is_dimmed else ""
        if cell_len(name) > name_width:
            _print_wrapped(console, name, style)
        print_line(name if cell_len(name) <= name_width else "", value_lines[2 * index], style)
        print_line("", value_lines[2 * index + 1], "dim")


class TracePrinter:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._round_events: list[Event] = []

    def __call__(self, event: Event) -> None:
        style, label, text = format_event(event)
        if isinstance(event, RoundStarted):
            self._round_events = []
            print_text(self._console)
        elif isinstance(event, RoundEnded):
            text = f"{text}\nActions: {summarize_actions(self._round_events)}".strip()
        self._round_events.append(event)
        indent = "" if style in ("round", "world") else "    " if event.event == "call" else "  "
        text = text.replace("\n", f"\n{indent}  ")
        line = Text.assemble(indent, (label, RICH_STYLES[style]), "  ", text)
        self._console.print(line, soft_wrap=True)
