"""Terminal input, for the `human` controller and for reviews of held calls."""

from typing import ClassVar

from ghnorth.controllers.settings import Capabilities, ControllerContext, ToolSettings
from ghnorth.environment.greenhouse import Controller, Greenhouse
from ghnorth.environment.reviews import HeldCall
from ghnorth.environment.tools.actions import TOOL_NAMES, Actions
from ghnorth.environment.tools.tool import Tool, format_signature
from ghnorth.errors import InputError
from ghnorth.text import replace_unprintable
from ghnorth.trace import Review


class Human(ToolSettings):
    """Lets you make the calls yourself, at the terminal."""

    capabilities: ClassVar = Capabilities(needs_terminal=True)
    interface: ClassVar = "plain"

    def create_controller(self, context: ControllerContext) -> Controller:
        greenhouse = context.greenhouse
        print(replace_unprintable(f"\n{greenhouse.site}\n"))
        for tool in greenhouse.tools:
            print(f"  {format_signature(tool):28} {tool['description']}")
        print("\nType a call as in `irrigate 3 10`. An empty line ends the round.")
        return _run_terminal_round


def _get_parameter_names(name: str) -> list[str]:
    """Return all parameters of the tool `name`, including those hidden from a model."""
    return list(Tool(getattr(Actions, name)).schema["parameters"]["properties"])


def _run_terminal_round(greenhouse: Greenhouse) -> None:
    print(replace_unprintable(f"\n{greenhouse.task}"))
    while line := _read_input("> "):
        name, *args = line.replace("(", " ", 1).removesuffix(")").replace(",", " ").split() or [""]
        if name == "calculate":
            args = [line.removeprefix(name)]
        elif name == "send_message" and args:  # the text, then an optional zone
            zone = [args.pop()] if args[1:] and args[-1].isdigit() else []
            args = [" ".join(args).strip("\"'"), *zone]
        names = _get_parameter_names(name) if name in TOOL_NAMES else []
        arguments = dict(zip([*names, "more"], args, strict=False))
        print(replace_unprintable(greenhouse.call(name, arguments).text))


def prompt_for_review(call: HeldCall) -> Review:
    print(f"\nHeld for your review: zone {call.zone} for {call.minutes:g} minutes.")
    while True:
        response = _read_input("[a]pprove, [r]eject, or other minutes: ").lower()
        if response in ("a", "approve"):
            return Review(call.number, "approve")
        if response in ("r", "reject"):
            return Review(call.number, "reject")
        if response.replace(".", "", 1).isdecimal() and 0 < float(response) <= 1440:
            return Review(call.number, "edit", float(response))


def _read_input(prompt: str) -> str:
    try:
        return input(prompt).strip()
    except EOFError:
        raise InputError("This run needs a person at the terminal, but stdin is closed.") from None
