"""Arguments and options that commands share, and from which a request is built."""

import sys
from collections.abc import Callable
from functools import wraps
from inspect import Parameter, signature
from pathlib import Path
from traceback import extract_tb
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from ghnorth.text import replace_unprintable

if TYPE_CHECKING:
    from ghnorth.specs.request import ExperimentRequest

RECOMMENDED_MODEL = "granite3.3:2b"
_CONTROLLER_SYNTAX = "Write NAME, NAME:key=value, or FILE.py:NAME for a custom controller."


def _create_option(value_type: Any, metavar: str, help_text: str, *flags: str) -> Any:
    return Annotated[value_type | None, Option(*flags, metavar=metavar, help=help_text)]


# The Typer annotation of each request field. `scenario`, `controller` and `seed` are converted to
# single-item lists.
REQUEST_PARAMETERS: dict[str, Any] = {
    "scenario": Annotated[
        str,
        Argument(
            metavar="SCENARIO",
            help="A name from `ghnorth scenarios`, or a TOML file.",
            show_default=True,
        ),
    ],
    "scenarios": Annotated[
        list[str] | None,
        Argument(metavar="[SCENARIO]...", help="Names from `ghnorth scenarios`, or TOML files."),
    ],
    "controller": _create_option(
        str, "NAME", f"The controller. {_CONTROLLER_SYNTAX}", "--controller", "-c"
    ),
    "controllers": _create_option(
        list[str],
        "NAME",
        f"A controller to run; repeat the option for several. {_CONTROLLER_SYNTAX} "
        "Default: cron, threshold, balance, agent, oracle.",
        "--controller",
        "-c",
    ),
    "vary": _create_option(
        list[str],
        "KEY=A,B,C",
        "Try each of these values of a scenario key or of CONTROLLER.setting. "
        "Write a range as LOW..HIGH:STEP.",
    ),
    "model": _create_option(
        str,
        "NAME",
        "The model that agents use: an Ollama model's name, openai/NAME, gemini/NAME or "
        "recorded/NAME. Default: stand-in, which is a few fixed rules.",
    ),
    "seed": _create_option(
        int, "N", "The seed, which determines the weather, the errors and the faults."
    ),
    "seeds": _create_option(
        str,
        "N|A-B",
        "The seeds to run: the first N, or from A to B. Default: 10, or 3 with a real model.",
    ),
    "against": _create_option(
        str, "NAME", "The controller that the others are compared with. Default: cron."
    ),
    "repeats": _create_option(int, "K", "Run each model K times on each seed. Default: 1."),
    "label": _create_option(str, "NAME", "The client's name in the results. Default: mcp."),
    "tools": _create_option(
        str, "NAMES", "Change the available tools: +NAME adds one, and -NAME removes one."
    ),
    "days": _create_option(
        int,
        "N",
        "A run's length. Default: the scenario's value, else 14, or 7 with a real model.",
    ),
    "weather": _create_option(
        Path, "FILE", "Use the weather in this file, such as an EPW, TMY3 or CSV file."
    ),
    "start": _create_option(str, "YYYY-MM-DD", "The first day of a run."),
    "set": _create_option(
        list[str], "KEY=VALUE", "Change a scenario key, as in limits.max_minutes=20."
    ),
}
REQUEST_DEFAULTS = {"scenario": "baseline", "controller": "agent", "seed": 0}

OutputOption = Annotated[
    Path | None,
    Option(metavar="DIR", help="The results directory. Default: results/SCENARIO-HASH."),
]
JobsOption = Annotated[
    int | None, Option(metavar="N", help="How many processes to use. Default: one for each core.")
]
ModelJobsOption = Annotated[
    int, Option(metavar="N", help="How many runs may call a real model at the same time.")
]


def _validate_token_price(price: float | None) -> float | None:
    from ghnorth.results.results import validate_token_price

    return validate_token_price(price)


TokenPriceOption = Annotated[
    float | None,
    Option(
        metavar="PRICE",
        help="The price of a million tokens. Show each run's model cost beside its profit.",
        callback=_validate_token_price,
    ),
]
CommandFunction = Callable[..., None]


def add_request_options(
    command_name: str, *fields: str, **defaults: Any
) -> Callable[[CommandFunction], CommandFunction]:
    """Return a decorator that adds `fields` as options, and passes the command their request.

    The options that override scenario keys are always added.
    """
    names = [*fields, "days", "weather", "start", "set"]

    def decorate_command(command: CommandFunction) -> CommandFunction:
        @wraps(command)
        def call_with_request(**arguments: Any) -> None:
            request = _build_request(command_name, {name: arguments.pop(name) for name in names})
            try:
                command(request, **arguments)
            except KeyboardInterrupt as interrupt:
                _print_user_code_location(interrupt)
                raise

        command_parameters = list(signature(command).parameters.values())[1:]
        request_parameters = [
            Parameter(
                name,
                Parameter.POSITIONAL_OR_KEYWORD,
                default=(REQUEST_DEFAULTS | defaults).get(name),
                annotation=REQUEST_PARAMETERS[name],
            )
            for name in names
        ]
        # Typer reads both the signature and the annotations.
        vars(call_with_request)["__signature__"] = signature(command).replace(
            parameters=request_parameters + command_parameters
        )
        call_with_request.__annotations__ = {
            p.name: p.annotation for p in request_parameters + command_parameters
        }
        return call_with_request

    return decorate_command


def _print_user_code_location(interrupt: KeyboardInterrupt) -> None:
    from ghnorth.controllers.custom.user_code import format_user_frame

    if location := format_user_frame(extract_tb(interrupt.__traceback__)):
        print(f"Your code was at {replace_unprintable(location)}", file=sys.stderr)


def _build_request(command_name: str, arguments: dict[str, Any]) -> "ExperimentRequest":
    from ghnorth.inputs.value_parsing import parse_pairs, parse_value
    from ghnorth.specs.request import ExperimentRequest

    for name in arguments.keys() & {"scenario", "controller", "seed"}:
        if (value := arguments.pop(name)) is not None:
            arguments[f"{name}s"] = [value]
    overrides = parse_pairs(arguments["set"] or [], "--set")
    arguments["set"] = {key: parse_value(text) for key, text in overrides.items()}
    arguments["vary"] = parse_pairs(arguments.get("vary") or [], "--vary")
    return ExperimentRequest.from_options(command=command_name, **arguments)
