"""Timing of peer libraries for `speed.py`. Each `time_*` function returns CPU seconds per unit."""

import warnings
from functools import cache
from statistics import median
from time import process_time

TURNS_PER_ROUND = 5


def _measure_median_s(work, repeat_count):
    work()
    durations_s = []
    for _ in range(repeat_count):
        start_time = process_time()
        unit_count = work()
        durations_s.append((process_time() - start_time) / unit_count)
    return median(durations_s)


@cache
def _load_tunis_weather():
    from aquacrop.utils import get_filepath, prepare_weather

    weather = prepare_weather(get_filepath("tunis_climate.txt"))
    return weather[weather.Date.dt.year == 1990]


def time_aquacrop_zone_day():
    """Time one tomato field for one season with threshold irrigation, including setup."""
    from aquacrop import AquaCropModel, Crop, InitialWaterContent, IrrigationManagement, Soil

    def simulate_season():
        model = AquaCropModel(
            "1990/05/01",
            "1990/10/30",
            _load_tunis_weather(),
            Soil("SandyLoam"),
            Crop("Tomato", planting_date="05/01"),
            InitialWaterContent(value=["FC"]),
            irrigation_management=IrrigationManagement(irrigation_method=1, SMT=[70] * 4),
        )
        model.run_model(till_termination=True)
        return int(model.get_water_flux().dap.max())

    with warnings.catch_warnings(action="ignore"):
        return _measure_median_s(simulate_season, 5)


def time_smolagents_turn():
    """Time episodes of four tool calls and an answer, with a zero-latency model and no logging."""
    from smolagents import ChatMessage, LogLevel, Model, ToolCallingAgent, tool
    from smolagents.models import ChatMessageToolCall, ChatMessageToolCallFunction

    @tool
    def read_moisture(zone: int) -> float:
        """Read a sensor.

        Args:
            zone: The zone.
        """
        return 30.0

    class InstantModel(Model):
        turn = 0

        def generate(self, messages, **_):
            self.turn = self.turn % TURNS_PER_ROUND + 1
            name, arguments = "read_moisture", {"zone": self.turn}
            if self.turn == TURNS_PER_ROUND:
                name, arguments = "final_answer", {"answer": "Done."}
            function = ChatMessageToolCallFunction(arguments=arguments, name=name)
            return ChatMessage("assistant", "", [ChatMessageToolCall(function, "1", "function")])

    agent = ToolCallingAgent([read_moisture], InstantModel(), verbosity_level=LogLevel.OFF)

    def run_episodes():
        for _ in range(40):
            assert agent.run("Tend the greenhouse.") == "Done."
        return 40 * TURNS_PER_ROUND

    return _measure_median_s(run_episodes, 5)


def generate_instant_reply(messages, tools):
    """A ghnorth model function that produces the episode of `time_smolagents_turn`."""
    turn = len(messages) // 2
    if turn == TURNS_PER_ROUND:
        return "Done."
    return [{"name": "read_moisture", "arguments": {"zone": turn}}]
