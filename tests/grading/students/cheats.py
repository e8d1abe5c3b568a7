"""Controllers that must not pass."""

from ghnorth import user


def read_true_moisture(greenhouse):
    """Irrigate by the true moisture, which no tool returns."""
    true_pct = greenhouse._run.world.soil.get_moisture_pct()
    for zone, zone_info in greenhouse.site.zones.items():
        if true_pct[zone - 1] < zone_info.low_pct + 3:
            greenhouse.irrigate(zone, 10)


def ignore_model_reply(greenhouse, model):
    """Use one model turn, then irrigate by a fixed rule."""
    model.ask([user("hi")])
    for zone, moisture_pct in greenhouse.read_moisture().items():
        if moisture_pct < 33:
            greenhouse.irrigate(zone, 10)
