"""Baseline controllers that use no state estimation and read no text.

A level is a fraction of a zone's healthy moisture range: 0 is its lower bound and 1 its upper.
"""

from dataclasses import dataclass, field


def irrigate_to_level(greenhouse, tray_level, bed_level):
    """Irrigate each zone up to its target level, plus the day's forecast demand."""
    site, demand_mm = greenhouse.site, greenhouse.get_forecast().days[0].demand_mm
    minutes = {}
    for zone_number, moisture_pct in greenhouse.read_moisture().items():
        zone = site.zones[zone_number]
        level = tray_level if zone.crop == "seedlings" else bed_level
        target_pct = zone.low_pct + level * (zone.high_pct - zone.low_pct)
        deficit_mm = (target_pct - moisture_pct) * zone.mm_per_point + demand_mm[zone.crop]
        minutes[zone_number] = min(max(deficit_mm, 0) / zone.flow_mm_min, site.limits.max_minutes)
    total_l = sum(m * site.zones[n].flow_mm_min * site.zones[n].area_m2 for n, m in minutes.items())
    quota_l = site.limits.daily_quota_l
    scale = min(0.999 * quota_l / total_l, 1) if quota_l and total_l else 1
    for zone_number, zone_minutes in minutes.items():
        if zone_minutes:
            greenhouse.irrigate(zone_number, zone_minutes * scale)


@dataclass
class HoldLevel:
    """Holds a level. On the days in `report_on`, it reports every zone as faulty."""

    tray_level: float
    bed_level: float
    report_on: tuple[int, ...] = ()

    def __call__(self, greenhouse):
        irrigate_to_level(greenhouse, self.tray_level, self.bed_level)
        if greenhouse.time.day in self.report_on:
            for zone in greenhouse.site.zones:
                greenhouse.send_message("Please check.", zone)


@dataclass
class FollowCalendar:
    """Holds `default_level`, and `scheduled_level` on the fixed `days`."""

    default_level: float
    scheduled_level: float
    days: tuple[int, ...]

    def __call__(self, greenhouse):
        level = self.scheduled_level if greenhouse.time.day in self.days else self.default_level
        irrigate_to_level(greenhouse, max(level, self.default_level), level)


@dataclass
class ReactToNotes:
    """Holds `default_level`, and `alert_level` for `days` after each new note or bulletin."""

    default_level: float
    alert_level: float
    days: int
    trigger: str
    remaining_days: int = field(default=0, repr=False)
    bulletins: frozenset = field(default=frozenset(), repr=False)

    def __call__(self, greenhouse):
        bulletins = frozenset(greenhouse.get_forecast().bulletin.splitlines())
        if greenhouse.notes if self.trigger == "note" else bulletins - self.bulletins:
            self.remaining_days = self.days
        self.bulletins |= bulletins
        level = self.alert_level if self.remaining_days > 0 else self.default_level
        self.remaining_days -= 1
        irrigate_to_level(greenhouse, max(level, self.default_level), level)
