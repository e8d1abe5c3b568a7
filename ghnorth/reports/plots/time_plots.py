"""Plots over the days of one seed: moisture, water and turns."""

from collections.abc import Iterator
from functools import partial
from math import inf

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from ghnorth.reports.diagnostics.run_selection import RunSelection, TracedRun
from ghnorth.reports.event_text import format_clock_time, format_incident_name
from ghnorth.reports.formatting import format_list, truncate_line
from ghnorth.reports.plots.figure_factory import (
    MUTED_COLOUR,
    TEXT_COLOUR,
    Chart,
    FigureFactory,
    Plot,
)
from ghnorth.reports.plots.line_styles import LineStyle
from ghnorth.trace import RoundEnded, Turn, UsageReported
from ghnorth_sim.clock import DAY_MINUTES

HEALTHY_COLOUR, EVENT_COLOUR = "#e6f2e6", "#0000000f"
DAMAGE_LEGEND = {
    "zone lost": ("zone lost", LineStyle(TEXT_COLOUR, "X", (0, 1))),
    "spoiled": ("spoilage", LineStyle(TEXT_COLOUR, "*", (0, 1))),
}
MAX_MARKERS, MAX_LABELS = 60, 6
UNFINISHED_STYLE = LineStyle(TEXT_COLOUR, "x", (0, 1))


def build_time_charts(selection: RunSelection, is_only_selection: bool) -> Iterator[Chart]:
    """Yield the charts. A report shows only the moisture, unless `is_only_selection`."""
    incident_list = format_list(
        f"{format_clock_time(incident.start_minute)} {incident.name}"
        for incident in selection.incidents
    )
    moisture_caption = (
        f"True moisture in each zone ({selection.title}). The green band is healthy: below it "
        "plants are stressed, and above it water drains away. Each mark under the curves is a "
        "watering that was ordered."
    )
    if incident_list:
        moisture_caption += f" Upright lines mark: {incident_list}."
    if any(incident.announced_incident for incident in selection.incidents):
        moisture_caption += (
            " A bar along the top runs from the day of a note to the event that it announced."
        )
    if any(
        incident.announced_incident and incident.incident_type.has_duration
        for incident in selection.incidents
    ):
        moisture_caption += " Grey shading shows how long an announced event lasted."
    yield Chart("moisture", moisture_caption, partial(_draw_moisture, selection))
    yield Chart(
        "water",
        f"Water drawn so far, leaks included ({selection.title}).",
        partial(_draw_water, selection),
        is_in_report=is_only_selection,
    )
    turns_caption = f"Model calls in each round ({selection.title}). Scripts make none."
    if unknown_titles := format_list(
        r.group.controller.title for r in selection.runs if not _has_turn_count(r)
    ):
        turns_caption += f" They are unknown for {unknown_titles}."
    # The ladder plot shows the turns of a run, so this one adds only the unfinished rounds.
    has_unfinished = any(run.record.metrics["rounds_unfinished"] for run in selection.runs)
    draw = partial(_draw_turns, selection)
    yield Chart("turns", turns_caption, draw, is_in_report=is_only_selection and has_unfinished)


def _draw_moisture(selection: RunSelection, factory: FigureFactory) -> Plot:
    scenario, runs = selection.groups[0].scenario.scenario, selection.runs
    title = f"Moisture by zone: {selection.title}"
    zone_count = len(scenario.zones)
    titles = [f"Zone {n}: {zone.crop}" for n, zone in enumerate(scenario.zone_list, 1)]
    damage_events = [
        [event for event in run.timeline.world_events if event.what in DAMAGE_LEGEND]
        for run in runs
    ]
    legend = _build_legend(runs, factory) | dict(
        DAMAGE_LEGEND[e.what] for events in damage_events for e in events
    )
    plot, panels = factory.create_figure(title, legend, titles, 12 + 3 / zone_count)
    # Indexed by run, hour and zone.
    moisture_pct = np.array([run.series.moisture_pct for run in runs]).swapaxes(1, 2)
    days = 1 + np.arange(moisture_pct.shape[1]) / 24
    for number, (axes, zone) in enumerate(zip(panels, scenario.zone_list, strict=True), 1):
        medium, curves = scenario.media[zone.medium], moisture_pct[:, :, number - 1]
        axes.axhspan(
            medium.stress_begins_pct, medium.capacity_pct, color=HEALTHY_COLOUR, lw=0, zorder=0
        )
        same_medium = [i for i, z in enumerate(scenario.zone_list) if z.medium == zone.medium]
        low = min(moisture_pct[:, :, same_medium].min(), medium.stress_begins_pct)
        high = max(moisture_pct[:, :, same_medium].max(), medium.capacity_pct)
        step = (high - low) * min(0.065, 0.45 / len(runs))
        for row, (run, curve) in enumerate(zip(runs, curves, strict=True)):
            style = factory.get_style(run.group.controller)
            axes.plot(days, curve, color=style.color, dashes=style.dashes, lw=1)
            ticks = _list_watering_days(run, number)
            level = [low - (row + 1.5) * step] * len(ticks)
            axes.plot(
                ticks,
                level,
                style.marker,
                color=style.color,
                ms=2.2 if factory.for_paper else 3.4,
                mew=0,
            )
            for event in (event for event in damage_events[row] if event.zone == number):
                day, (_, symbol) = _to_day(event.minute), DAMAGE_LEGEND[event.what]
                pct = np.interp(day, days, curve)
                axes.plot(
                    day,
                    pct,
                    symbol.marker,
                    color=style.color,
                    mec=TEXT_COLOUR,
                    mew=0.6,
                    ms=7,
                    zorder=3,
                )
            name = run.group.controller.title
            plot.record_data(controller=name, zone=number, day=days, moisture_pct=curve)
        axes.set(ylabel="moisture (%)", ylim=(low - (len(runs) + 1.5) * step, high + step))
        y_ticks = MaxNLocator(4, steps=[1, 2, 5, 10]).tick_values(low, high)
        axes.set_yticks([y for y in y_ticks if low - step <= y <= high + step])
        _draw_time_axis(axes, selection, number)
        if (zone_count - number) % 3:  # label the days on every third panel, counted from the last
            axes.xaxis.set_visible(False)
    return plot


def _draw_water(selection: RunSelection, factory: FigureFactory) -> Plot:
    title = f"Cumulative water: {selection.title}"
    plot, (axes,) = factory.create_figure(title, _build_legend(selection.runs, factory), [""], 20)
    for run in selection.runs:
        water_l = np.append(0, run.convert_to_litres(run.series.irrigation_mm).sum(axis=1).cumsum())
        days, controller = 1 + np.arange(len(water_l)), run.group.controller
        axes.plot(
            days, water_l, **factory.get_style(controller)._asdict(), markevery=1 + len(days) // 20
        )
        plot.record_data(controller=controller.title, day=days, water_l=water_l)
    axes.set(ylabel="water drawn (L)", ylim=(0, max(axes.get_ylim()[1], 1)))
    _draw_time_axis(axes, selection)
    return plot


def _draw_turns(selection: RunSelection, factory: FigureFactory) -> Plot:
    runs = [run for run in selection.runs if _has_turn_count(run)]
    runs = [run for run in runs if run.record.metrics["turns"]] or runs
    legend = _build_legend(runs, factory)
    if any(run.record.metrics["rounds_unfinished"] for run in runs):
        legend["unfinished round"] = UNFINISHED_STYLE
    plot, (axes,) = factory.create_figure(f"Turns per round: {selection.title}", legend, [""], 17)
    for run in runs:
        days = np.array([_to_day(start.minute) for start, _ in run.rounds])
        turns = np.array(
            [
                sum(
                    e.turns if isinstance(e, UsageReported) else isinstance(e, Turn) for e in events
                )
                for _, events in run.rounds
            ]
        )
        unfinished = [
            any(isinstance(e, RoundEnded) and e.ending != "answered" for e in events)
            for _, events in run.rounds
        ]
        controller = run.group.controller
        marker_step = 1 + len(days) // MAX_MARKERS
        axes.plot(
            days,
            turns,
            **factory.get_style(controller)._asdict(),
            markevery=marker_step,
            clip_on=False,
        )
        axes.plot(days[unfinished], turns[unfinished], "x", color=TEXT_COLOUR, ms=9, zorder=3)
        plot.record_data(controller=controller.title, day=days, turns=turns, unfinished=unfinished)
    budgets = {run.group.controller.settings.get("max_turns", 0) for run in runs}
    for budget in sorted(filter(None, budgets)):
        axes.axhline(budget, color=MUTED_COLOUR, lw=0.7, dashes=(4, 3), zorder=1)
        transform = axes.get_yaxis_transform()  # x > 1 is outside the data area
        axes.text(1.03, budget, f"budget: {budget}", transform=transform, va="center", size="small")
    axes.set(ylabel="turns", ylim=(0, max(axes.get_ylim()[1], 1) * 1.1))
    axes.yaxis.set_major_locator(MaxNLocator(4, integer=True))
    _draw_time_axis(axes, selection)
    return plot


def _build_legend(runs: list[TracedRun], factory: FigureFactory) -> dict[str, LineStyle]:
    return {run.group.controller.title: factory.get_style(run.group.controller) for run in runs}


def _has_turn_count(run: TracedRun) -> bool:
    return run.record.metrics["turns"] is not None


def _draw_time_axis(axes: Axes, selection: RunSelection, zone: int | None = None) -> None:
    """Label the days, and mark the incidents of `zone`, or of all zones if it is None."""
    scenario = selection.groups[0].scenario.scenario
    axes.set(xlim=(1, scenario.days + 1), xlabel=f"day (1 is {scenario.start})")
    axes.xaxis.set_major_locator(MaxNLocator(8, integer=True, steps=[1, 2, 5, 10]))
    names: dict[float, list[str]] = {}  # keyed by the axis fraction at which a cluster starts
    for incident in selection.incidents:
        if zone is None or incident.affects_zone(zone):
            axes.axvline(_to_day(incident.start_minute), color=MUTED_COLOUR, lw=0.7, dashes=(2, 2))
            if incident.note_minute is not None:
                notice = _to_day(incident.note_minute), _to_day(incident.start_minute)
                axes.axvspan(*notice, ymin=0.97, color=MUTED_COLOUR, lw=0)
            if incident.announced_incident and incident.incident_type.has_duration:
                span = (
                    _to_day(incident.start_minute),
                    _to_day(incident.announced_incident.end_minute),
                )
                axes.axvspan(*span, color=EVENT_COLOUR, lw=0, zorder=0.5)
            fraction = incident.start_minute / (scenario.days * DAY_MINUTES)
            fraction = next((start for start in names if fraction - start < 0.04), fraction)
            name = format_incident_name(incident.kind, None if zone else incident.zone)
            if (
                incident.announced_incident
                and (limit_pct := incident.announced_incident.get_moisture_limit_pct()) < inf
            ):
                name += f", limit {limit_pct:g} %"
            names.setdefault(fraction, []).append(truncate_line(name, 40))
    if not names or len(names) > MAX_LABELS:
        return
    low, high = axes.get_ylim()
    axes.set_ylim(low, high + 0.15 * min(len(names), 3) * (high - low))  # space for labels
    for index, (fraction, cluster) in enumerate(names.items()):
        axes.annotate(
            truncate_line(format_list(cluster, 2), 30),
            (fraction, 1),
            (0, -4 - 1.1 * axes.title.get_fontproperties().get_size() * (index % 3)),
            xycoords="axes fraction",
            textcoords="offset points",
            ha="left" if fraction < 0.5 else "right",
            va="top",
            size="small",
            in_layout=False,
            bbox={"facecolor": "white", "lw": 0, "pad": 0.5},
        )


def _list_watering_days(run: TracedRun, zone: int) -> list[float]:
    rounds = zip(run.timeline.start_minutes, run.timeline.watering_minutes, strict=True)
    return [_to_day(minute) for minute, minutes in rounds if minutes[zone]]


def _to_day(minute: float) -> float:
    return 1 + minute / DAY_MINUTES
