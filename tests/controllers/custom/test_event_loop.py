"""Async controller code, with and without a running event loop in the caller's thread."""

import asyncio
import signal

import pytest

import ghnorth
from ghnorth.experiments.execution.episode_runner import EpisodeRunner
from ghnorth.grading.remote.student_process import ResourceLimits, StudentProcess
from support.mock_servers import mock_ollama
from support.notebooks import execute_cells
from support.runs import build_run_spec, find_events, write_file

SOURCE = """
import asyncio, signal

MINUTES = asyncio.run(asyncio.sleep(0, 10))

async def coroutine(greenhouse):
    await asyncio.sleep(0)
    greenhouse.irrigate(1, 10)
    return "done"

def calls_asyncio_run(greenhouse):
    return asyncio.run(coroutine(greenhouse))

def returns_awaitable(greenhouse):
    return coroutine(greenhouse)

class Stateful:
    def __init__(self):
        self.minutes, self.task = MINUTES, None

    async def __call__(self, greenhouse):
        self.task = self.task or asyncio.create_task(asyncio.Event().wait())
        await asyncio.sleep(0)
        assert not self.task.done() and self.task.get_loop() is asyncio.get_running_loop()
        greenhouse.irrigate(1, self.minutes)

def synchronous(greenhouse):
    greenhouse.irrigate(1, 10)

async def raises(greenhouse):
    raise KeyError("zone")

async def cancelled(greenhouse):
    asyncio.current_task().cancel()
    await asyncio.sleep(0)

async def interrupted(greenhouse):
    signal.raise_signal(signal.SIGINT)

async def exceeds_budget(greenhouse, model):
    async def ask_forever():
        while True:
            model.complete([{"role": "user", "content": "hi"}])

    async with asyncio.TaskGroup() as group:
        group.create_task(ask_forever())
"""


@pytest.fixture(autouse=True)
def controller_file(in_tmp_directory):
    write_file("mine.py", SOURCE)


@pytest.fixture(params=["no_loop", "running_loop"])
def run_controller(request):
    def run_directly(name, **options):
        return ghnorth.run(f"mine.py:{name}", days=2, **options).metrics.iloc[0]

    async def run_in_task(name, **options):
        loop, task = asyncio.get_running_loop(), asyncio.current_task()
        try:
            return run_directly(name, **options)
        finally:
            assert (asyncio.get_running_loop(), asyncio.current_task()) == (loop, task)
            await asyncio.sleep(0)

    def run_in_loop(name, **options):
        with asyncio.Runner() as runner:  # as in Jupyter, SIGINT keeps its default handler
            return runner.get_loop().run_until_complete(run_in_task(name, **options))

    return run_directly if request.param == "no_loop" else run_in_loop


@pytest.mark.parametrize(
    "name", ["coroutine", "calls_asyncio_run", "returns_awaitable", "Stateful"]
)
def test_run_async_controller_matches_synchronous_controller(run_controller, name):
    assert run_controller(name).water_l == run_controller("synchronous").water_l > 0


@pytest.mark.parametrize(
    ("name", "message"), [("raises", r"mine.py, line \d+: raise"), ("cancelled", "was cancelled")]
)
def test_run_async_controller_error_fails_run(run_controller, name, message):
    with pytest.raises(ghnorth.RunFailed, match=message):
        run_controller(name)


def test_run_async_controller_sigint_raises_keyboard_interrupt(run_controller, request):
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's `&` ignores it
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous))
    with pytest.raises(KeyboardInterrupt):
        run_controller("interrupted")


def test_run_task_group_over_budget_ends_only_the_round(run_controller):
    with mock_ollama():
        metrics = run_controller("exceeds_budget:max_turns=3", model="mock")
    assert (metrics.turns, metrics.rounds_out_of_turns) == (6, 2)


def test_student_process_async_controller_matches_local_trace():
    spec = build_run_spec("mine.py:coroutine", days=2)
    with StudentProcess(spec.controller, ResourceLimits(timeout_s=120, memory_mb=2000)) as process:
        result = EpisodeRunner(spec, create_controller=process.create_controller).run_to_end()
    assert len(find_events(result, "call")) == 2
    assert result.trace == EpisodeRunner(spec).run_to_end().trace


def test_compare_in_jupyter_kernel_runs_async_controllers():
    output = execute_cells(
        SOURCE.replace("asyncio.run(asyncio.sleep(0, 10))", "10"),
        "import ghnorth\n"
        "controllers = [synchronous, coroutine, calls_asyncio_run, Stateful]\n"
        "water_l = ghnorth.compare(controllers, days=2, seeds=1).metrics.water_l",
        "await asyncio.sleep(0)\nprint((water_l > 0).sum(), water_l.nunique())",
    )
    assert output == "4 1\n"
