"""The texts that the `lookup_guidance` tool returns."""

from ghnorth.inputs.scenario import Scenario

GENERAL_GUIDANCE = {
    "heat": "Before hot, bright days, fill towards the top of the band, and never past it.",
    "rain": "No rain falls under glass. Go by the forecast's demand, not by its rain chance.",
    "sensors": (
        "A sensor can be off by a point or two. Report one that repeats a value exactly or "
        "disagrees with the water given, and water that zone by demand until it is repaired."
    ),
    "valves": (
        "Flow through a closed valve is a leak. Fewer litres than the minutes should give is a "
        "clog. Report either with its zone, and report a pump without pressure at once."
    ),
}


def build_guidance(scenario: Scenario) -> dict[str, str]:
    """Return the guidance by topic: the scenario's crops first, then the general topics."""
    by_crop = {zone.crop: scenario.crops[zone.crop].guidance for zone in scenario.zone_list}
    return {crop: text for crop, text in by_crop.items() if text} | GENERAL_GUIDANCE
