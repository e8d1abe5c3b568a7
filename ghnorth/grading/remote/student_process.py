"""The parent side of the subprocess that runs a student's controller.

The world, the seed and the metered model stay in the parent. The subprocess receives pickles of the
data that any controller can read. It sends only JSON, because unpickling can execute code.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from tempfile import TemporaryDirectory
from time import monotonic
from typing import Any, NoReturn, Self

import psutil
from pydantic_core import from_json, to_json

from ghnorth.controllers.selector import SELECTOR_PATTERN
from ghnorth.controllers.settings import ControllerContext
from ghnorth.controllers.spec import ControllerSpec
from ghnorth.environment.greenhouse import Controller, Greenhouse
from ghnorth.environment.run import ToolCallLimitError
from ghnorth.errors import InputError, ServerError
from ghnorth.grading.remote.student_runtime import MODEL_METHODS, MODEL_PROPERTIES, RunStartMessage
from ghnorth.models.metered import RoundInterrupt
from ghnorth.trace import CustomCall, Ending, NoteRead, Proposal, UsageReported, from_json_lines

POLL_INTERVAL_S = 0.05
MAX_SENT_BYTES = 100_000_000  # per run, because most of the data is stored in the trace
# This allowlist excludes API keys and server URLs.
INHERITED_ENV_VARS = (
    *("PATH", "PYTHONPATH", "LD_LIBRARY_PATH", "LANG", "HOME", "TMPDIR"),
    *("SYSTEMROOT", "USERPROFILE", "APPDATA", "LOCALAPPDATA", "TEMP"),
)


class StudentCodeError(Exception):
    """The student's code raised an error, exceeded a limit, or terminated its process."""


@dataclass(frozen=True, slots=True)
class ResourceLimits:
    timeout_s: float  # per run, excluding the time spent in model requests
    memory_mb: float  # for the process and its descendants


class StudentProcess:
    """The subprocess for all runs of a controller. Pass `create_controller` to `EpisodeRunner`."""

    def __init__(self, controller: ControllerSpec, limits: ResourceLimits) -> None:
        self._controller, self._limits = controller, limits
        self._remaining_s, self._remaining_bytes = limits.timeout_s, MAX_SENT_BYTES
        self._is_timer_running = False
        self._limit_error = ""
        self._closing = threading.Event()

    def __enter__(self) -> Self:
        self._working_directory = TemporaryDirectory(ignore_cleanup_errors=True)
        environment = {name: os.environ[name] for name in INHERITED_ENV_VARS if name in os.environ}
        environment["PYTHONUTF8"] = "1"  # on Windows, `print` and `open` default to a code page
        self._process = subprocess.Popen(
            [
                sys.executable,
                "-c",
                "from ghnorth.grading.remote.student_runtime import main; main()",
            ],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            cwd=self._working_directory.name,
            env=environment | {"OPENBLAS_NUM_THREADS": "1", "PYTHONHASHSEED": "0"},
        )
        assert self._process.stdin and self._process.stdout
        self._stdin, self._stdout = self._process.stdin, self._process.stdout
        self._watchdog = threading.Thread(target=self._enforce_limits, daemon=True)
        self._watchdog.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing.set()
        self._watchdog.join()
        with suppress(OSError):
            self._process.__exit__(None, None, None)  # closes the pipes, and waits for the exit
        self._working_directory.cleanup()

    def create_controller(self, context: ControllerContext) -> Controller:
        self._remaining_s, self._remaining_bytes = self._limits.timeout_s, MAX_SENT_BYTES
        controller, run = self._controller, context.run
        # `ControllerSelector.parse` would open the files that the selector refers to.
        selector_match = SELECTOR_PATTERN.fullmatch(controller.typed)
        name = selector_match[1].rpartition(":")[2] if selector_match else ""
        site_data = run.site, run.tool_schemas, run.formatter.format_site_sheet()
        with self._set_timer(running=True):
            self._send_message(
                RunStartMessage(name, controller.files, controller.options, *site_data)
            )
        return partial(self._run_round, context)

    def _run_round(self, context: ControllerContext, _: Greenhouse) -> Ending:
        with self._set_timer(running=True):
            self._send_message(context.run.round)
            return self._serve_requests(context)

    def _serve_requests(self, context: ControllerContext) -> Ending:
        while True:
            try:
                match self._receive_message():
                    case ["end", name, text]:
                        return Ending(name, text)
                    case ["fail", str(error)]:
                        self._raise_code_error(error[:1000])
                    case request:
                        self._send_message(self._handle_request(request, context))
            except ToolCallLimitError as error:
                self._raise_code_error(str(error))
            except (ServerError, InputError):
                raise
            except (ValueError, TypeError, LookupError, AttributeError) as error:
                self._send_message(ValueError(str(error)))  # re-raised in the student's code

    def _handle_request(self, request: Any, context: ControllerContext) -> Any:
        match request:
            case ["call", str(name), arguments, bool(ask_review)]:
                return context.run.call_tool(name, arguments, "controller", ask_review)
            case ["record", payload]:
                [event] = from_json_lines([to_json(payload)])
                if isinstance(event, UsageReported):
                    return context.greenhouse.declare_turns(
                        event.turns, event.tokens_in, event.tokens_out
                    )
                # A Turn is excluded, because it could forge a model reply.
                if isinstance(event, CustomCall | Proposal | NoteRead):
                    return context.run.record_event(event)
            case ["mark", str(problem), bool(repaired)] if context.model:
                return context.model.mark_last_turn(problem, repaired)
            case ["model", name] if name in MODEL_PROPERTIES:
                return getattr(context.model, name)
            case ["model", name, list(args), dict(kwargs)] if name in MODEL_METHODS:
                try:
                    with self._set_timer(running=False):
                        return getattr(context.model, name)(*args, **kwargs)
                except RoundInterrupt as interrupt:
                    return interrupt
        raise ValueError("This request is not allowed from a controller.")

    @contextmanager
    def _set_timer(self, running: bool) -> Iterator[None]:
        """Run or pause the timer inside the block. Only running time counts toward the timeout."""
        was_running, self._is_timer_running = self._is_timer_running, running
        try:
            yield
        finally:
            self._is_timer_running = was_running

    def _send_message(self, message: Any) -> None:
        with suppress(OSError):  # the process has exited, and `_receive_message` reports the cause
            self._stdin.write(pickle.dumps(message))
            self._stdin.flush()

    def _receive_message(self) -> Any:
        line = self._stdout.readline(self._remaining_bytes)
        self._remaining_bytes -= len(line)
        if not self._remaining_bytes:
            self._raise_code_error(
                f"The process sent over {MAX_SENT_BYTES // 10**6} MB in one run."
            )
        if not line.endswith(b"\n"):
            self._raise_code_error(self._limit_error or "The process exited unexpectedly.")
        return from_json(line)

    def _raise_code_error(self, cause: str) -> NoReturn:
        raise StudentCodeError(f"{self._controller.label}: {cause}")

    def _enforce_limits(self) -> None:
        """Monitor the process tree, and kill it when it exceeds a limit or the context exits."""
        root_process, limits = psutil.Process(self._process.pid), self._limits
        processes, poll_time = {root_process}, monotonic()
        while not self._limit_error:
            is_closing = self._closing.wait(POLL_INTERVAL_S)
            memory_mb = 0.0
            with suppress(psutil.Error):
                processes.update(root_process.children(recursive=True))
            for process in processes:
                with suppress(psutil.Error):
                    memory_mb += process.memory_info().rss / 1e6
            previous_poll_time, poll_time = poll_time, monotonic()
            if self._is_timer_running:
                self._remaining_s -= poll_time - previous_poll_time
            if is_closing:
                break
            if memory_mb > limits.memory_mb:
                self._limit_error = (
                    f"The process exceeded the --memory-limit of {limits.memory_mb:g} MB."
                )
            elif self._remaining_s < 0:
                self._limit_error = f"A run exceeded the --time-limit of {limits.timeout_s:g} s."
        for process in processes:
            with suppress(psutil.Error):
                process.kill()
