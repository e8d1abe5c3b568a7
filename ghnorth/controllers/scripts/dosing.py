"""Conversion of doses in mm to watering minutes within the site's limits."""

from math import floor

from ghnorth.environment.site import Site


def compute_watering_minutes(
    doses_mm: dict[int, float], site: Site, quota_left_l: float | None
) -> dict[int, float]:
    """Return each zone's watering minutes for `doses_mm`.

    An insufficient `quota_left_l` is allocated max-min fairly, so small requests are met in full.
    """
    max_minutes = min(site.limits.max_minutes, site.limits.daily_minutes)
    requests = []  # (litres, zone)
    for zone, dose_mm in doses_mm.items():
        if dose_mm > 0:
            properties = site.zones[zone]
            requests.append(
                (min(dose_mm, max_minutes * properties.flow_mm_min) * properties.area_m2, zone)
            )
    if quota_left_l is not None:
        requests = _allocate_quota(requests, quota_left_l)
    minutes = {}
    for litres, zone in requests:
        properties = site.zones[zone]
        if hundredths := floor(100 * litres / properties.area_m2 / properties.flow_mm_min + 1e-9):
            minutes[zone] = hundredths / 100
    return minutes


def _allocate_quota(
    requests: list[tuple[float, int]], remaining_l: float
) -> list[tuple[float, int]]:
    allocated_l = {}
    for index, (litres, zone) in enumerate(sorted(requests)):
        allocated_l[zone] = min(litres, remaining_l / (len(requests) - index))
        remaining_l -= allocated_l[zone]
    return [(allocated_l[zone], zone) for _, zone in requests]
