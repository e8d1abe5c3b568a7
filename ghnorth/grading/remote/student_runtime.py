"""The subprocess that runs a student's controller. It has tool proxies, but no world or seed."""

import os
import pickle
import random
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import IO, Any, cast

import numpy as np
import psutil
from pydantic_core import to_json

from ghnorth.controllers.custom.user_code import UserCode, format_user_error
from ghnorth.controllers.settings import ControllerContext, ControllerSettings, ModelSettings
from ghnorth.environment.greenhouse import Greenhouse
from ghnorth.environment.round import Round
from ghnorth.environment.run import Run
from ghnorth.environment.site import Site
from ghnorth.messages import Message, ToolSchema
from ghnorth.models.metered import Model, RoundInterrupt, build_reply_schema, validate_completion
from ghnorth.models.reply_parser import ReplyT
from ghnorth.trace import Actor, Event, to_ending, to_json_value

MODEL_METHODS = ("ask", "complete", "require_call")
MODEL_PROPERTIES = ("has_budget", "out_of_budget", "native")


@dataclass(frozen=True, slots=True)
class RunStartMessage:
    """The data that the subprocess receives when a run starts. It excludes the seed."""

    name: str  # of the student's function or class
    sources: dict[str, str]
    options: ControllerSettings
    site: Site
    tool_schemas: list[ToolSchema]
    site_sheet: str


class GraderConnection:
    """The pipes to the grader's process."""

    def __init__(self, reader: IO[bytes], writer: IO[bytes]) -> None:
        self._reader, self._writer = reader, writer
        self._request_lock = threading.Lock()

    def send_message(self, *message: Any) -> None:
        self._writer.write(to_json([to_json_value(part) for part in message]) + b"\n")
        self._writer.flush()

    def receive_message(self) -> Any:
        return pickle.load(self._reader)

    def send_request(self, *request: Any) -> Any:
        with self._request_lock:
            self.send_message(*request)
            response = self.receive_message()
        if isinstance(response, BaseException):
            raise response
        return response


class RemoteRun:
    """A proxy for the `Run` behind a `Greenhouse`. It forwards each call to the grader."""

    def __init__(self, connection: GraderConnection, start_message: RunStartMessage) -> None:
        self._connection, self._start_message = connection, start_message
        self.site = start_message.site
        self.formatter = SimpleNamespace(format_site_sheet=lambda: start_message.site_sheet)
        self.active_round: Round | None = None

    @property
    def tool_schemas(self) -> Any:
        return to_json_value(self._start_message.tool_schemas)  # a copy, safe to mutate

    def call_tool(self, name: str, arguments: Any, by: Actor, ask_review: bool = False) -> Any:
        return self._connection.send_request("call", str(name), arguments, bool(ask_review))

    def record_event(self, event: Event) -> None:
        self._connection.send_request("record", event)


class RemoteModel:
    """A proxy for the `Model` of a custom loop. It forwards each request to the grader."""

    def __init__(self, connection: GraderConnection) -> None:
        self._connection = connection
        self._turn_lock = threading.Lock()

    def ask_structured(
        self, messages: Sequence[Message], reply_type: type[ReplyT]
    ) -> ReplyT | None:
        """Validate in this process, because `reply_type` is the student's code."""
        with self._turn_lock:
            completion = self.complete(messages, build_reply_schema(reply_type))
            reply, problem, repaired = validate_completion(completion, reply_type)
            self._connection.send_request("mark", problem, repaired)
        return reply

    def __getattr__(self, name: str) -> Any:
        if name in MODEL_PROPERTIES:
            return self._connection.send_request("model", name)
        if name in MODEL_METHODS:
            return lambda *args, **kwargs: self._connection.send_request(
                "model", name, args, kwargs
            )
        raise AttributeError(f"Model attribute '{name}' is not available during grading.")


def execute_run(connection: GraderConnection, start_message: RunStartMessage) -> RunStartMessage:
    """Execute rounds until the next `RunStartMessage` arrives, and return that message."""
    random.seed(0)
    np.random.seed(0)
    remote_run = RemoteRun(connection, start_message)
    run = cast(Run, remote_run)
    model = (
        cast(Model, RemoteModel(connection))
        if isinstance(start_message.options, ModelSettings)
        else None
    )
    code = UserCode(start_message.name, start_message.sources, Path.cwd())
    context = ControllerContext(
        run, Greenhouse(run), model, code_loaders={"controller": code.load_callable}
    )
    with context.resources:
        controller = start_message.options.create_controller(context)
        while isinstance(message := connection.receive_message(), Round):
            remote_run.active_round = message
            try:
                ending = to_ending(controller(context.greenhouse))
            except RoundInterrupt as interrupt:
                ending = interrupt.ending
            connection.send_message("end", ending.name, ending.text)
    return cast(RunStartMessage, message)


def main() -> None:
    connection = GraderConnection(os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb"))
    devnull_fd = os.open(os.devnull, os.O_RDWR)
    for fd in (0, 1):  # so that `input` and `print` cannot corrupt the message stream
        os.dup2(devnull_fd, fd)
    threading.Thread(
        target=_exit_with_parent, args=[psutil.Process(os.getppid())], daemon=True
    ).start()
    try:
        start_message = connection.receive_message()
        while True:
            start_message = execute_run(connection, start_message)
    except (Exception, SystemExit) as error:
        connection.send_message("fail", format_user_error(error))


def _exit_with_parent(parent: psutil.Process) -> None:
    """Exit when `parent` exits. Otherwise an infinite loop would outlive the watchdog."""
    parent.wait()
    os._exit(1)
