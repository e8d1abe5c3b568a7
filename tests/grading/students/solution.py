"""A reference solution for the `script` slot of examples/assignment.toml."""


def irrigate_by_demand(greenhouse):
    """Irrigate each zone by today's demand plus its deficit below a reserve."""
    demand_mm = greenhouse.get_forecast().days[0].demand_mm
    for zone, moisture_pct in greenhouse.read_moisture().items():
        zone_info = greenhouse.site.zones[zone]
        deficit_mm = (zone_info.low_pct + 1 - moisture_pct) * zone_info.mm_per_point
        minutes = (deficit_mm + demand_mm[zone_info.crop]) / zone_info.flow_mm_min
        if minutes > 0.5:
            greenhouse.irrigate(zone, min(minutes, greenhouse.site.limits.max_minutes))
