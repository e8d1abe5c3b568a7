"""Custom controllers (a user's function or class) and external ones (MCP or Gymnasium)."""

import asyncio
import inspect
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from functools import partial
from typing import Any, ClassVar

from ghnorth.controllers.custom.event_loop import run_awaitable
from ghnorth.controllers.settings import (
    Capabilities,
    ControllerContext,
    ModelSettings,
    ToolSettings,
)
from ghnorth.environment.greenhouse import Controller, Greenhouse
from ghnorth.environment.run import Interface
from ghnorth.errors import InputError
from ghnorth.inputs.value_parsing import to_stored_value

_MODEL_PARAMETERS = ("model", "bridge")
_GENERATOR_ERROR = "is a generator, so its code would never run. Remove `yield` from it."


class CustomController(ToolSettings):
    """Calls your own function or class once per round, with the greenhouse."""

    capabilities: ClassVar = Capabilities(runs_user_code=True)

    arguments: dict[str, Any] = {}
    interface: Interface = "raw"  # most code reads the typed results, and formatting is slow

    def create_controller(self, context: ControllerContext) -> Controller:
        target = context.code_loaders["controller"]()
        bind = target if isinstance(target, type) else partial(partial, target)
        controller = bind(**self.arguments)
        parameter_names = _get_round_parameters(target)
        injected: dict[str, Any] = {"model": context.model} if "model" in parameter_names else {}
        # One loop per run, created on first use, so that async clients stay valid between rounds.
        runner = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        context.resources.callback(runner.close)

        def run_round(greenhouse: Greenhouse) -> Any:
            result = controller(greenhouse, **injected)
            if isinstance(result, Awaitable):
                result = run_awaitable(runner, result)
            if isinstance(result, Generator | AsyncGenerator):  # wrapped by a decorator
                raise TypeError(f"The return value of {to_stored_value(target)} {_GENERATOR_ERROR}")
            return result

        if "bridge" not in parameter_names:
            return run_round
        from ghnorth.controllers.custom.bridge import Bridge  # slow to import, and seldom needed

        bridge = injected["bridge"] = Bridge(context)
        return partial(bridge.run_round, run_round)


class CustomModelController(CustomController, ModelSettings):
    """Calls your own code once per round, with the greenhouse and a `model` or a `bridge`."""

    interface: Interface = "plain"


class ExternalController(ToolSettings):
    """Lets an MCP client or a Gymnasium policy make the calls. Its turns are not metered."""

    capabilities: ClassVar = Capabilities(is_external=True)
    interface: ClassVar = "plain"


def check_not_generator(target: Callable[..., Any]) -> None:
    method = (target if isinstance(target, type) else type(target)).__call__
    predicates = (inspect.isgeneratorfunction, inspect.isasyncgenfunction)
    if any(predicate(function) for predicate in predicates for function in (target, method)):
        raise InputError(f"{to_stored_value(target)} {_GENERATOR_ERROR}")


def has_model_parameter(target: Callable[..., Any]) -> bool:
    return any(name in _MODEL_PARAMETERS for name in _get_round_parameters(target))


def _get_round_parameters(target: Callable[..., Any]) -> list[str]:
    names = list(inspect.signature(target).parameters)
    if isinstance(target, type):  # the instance is called, not the class
        method = next((vars(c)["__call__"] for c in target.__mro__ if "__call__" in vars(c)), None)
        names = list(inspect.signature(method).parameters)[1:] if method else []
    if not names:
        raise InputError(
            f"{to_stored_value(target)} is called once a round with the greenhouse. Write it as "
            "`def NAME(greenhouse)`, or give a class `def __call__(self, greenhouse)`."
        )
    return names


def get_setting_parameters(target: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """Return the parameters of `target` that become settings.

    These are a class's constructor parameters, or a function's parameters after the greenhouse.
    """
    parameters = list(inspect.signature(target).parameters.values())
    return {
        p.name: p
        for p in (parameters if isinstance(target, type) else parameters[1:])
        if p.name not in _MODEL_PARAMETERS and p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    }
