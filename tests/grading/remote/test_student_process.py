"""Execution of a student's controller in a subprocess."""

import time
from dataclasses import replace
from textwrap import indent

import psutil
import pytest

from ghnorth.environment.run import Run
from ghnorth.environment.site import Site
from ghnorth.errors import ServerError
from ghnorth.experiments.execution.episode_runner import EpisodeRunner
from ghnorth.grading.remote.student_process import ResourceLimits, StudentCodeError, StudentProcess
from ghnorth.grading.starter import STARTER_DIRECTORY
from ghnorth.inputs.digests import copy_with
from ghnorth.inputs.scenario import Scenario
from ghnorth.models.metered import Model
from ghnorth.specs.experiment import RunSpec
from ghnorth.trace import to_json_lines
from ghnorth_sim.incidents.settings import Wording
from ghnorth_sim.world import World
from support.mock_servers import RawResponse, mock_ollama, skip_backoff
from support.runs import build_run_spec, find_events, write_file

DEFAULT_LIMITS = ResourceLimits(timeout_s=120, memory_mb=2000)
SEED = 7654321
CHECKED_CLASSES = (World, Run, RunSpec, Scenario, Wording, Model, Site)


def run_in_subprocess(spec, limits=DEFAULT_LIMITS):
    with StudentProcess(spec.controller, limits) as process:
        return EpisodeRunner(spec, create_controller=process.create_controller).run_to_end()


def build_student_spec(body, parameters="greenhouse", **options):
    write_file("mine.py", f"import gc, os, sys\ndef mine({parameters}):\n{indent(body, '    ')}\n")
    return build_run_spec("mine.py:mine", seed=SEED, days=1, **options)


CLASS_WITH_HELPER = """
from ghnorth import Refusal
from helper import minutes

class Mine:
    def __init__(self, zone=1):
        self.zone, self.rounds = zone, 0

    def __call__(self, greenhouse):
        print("noise", greenhouse.read_valves().zones[1].metered_l)
        self.rounds += 1
        greenhouse.irrigate(self.zone, minutes(self.rounds))
        greenhouse.irrigate(9, 1)
        greenhouse.declare_turns(1)
        try:
            greenhouse.read_moisture(9)
        except Refusal:
            forecast = greenhouse.functions[1]()
        return f"{greenhouse.time} {greenhouse.notes} {greenhouse.site} {forecast}"
"""


@pytest.mark.parametrize(
    "controller", [f"{STARTER_DIRECTORY}/controller.py:my_agent", "mine.py:Mine:zone=2"]
)
def test_student_process_repeated_runs_match_in_process_traces(controller):
    write_file("helper.py", "def minutes(n):\n    return 3 * n\n")
    write_file("mine.py", CLASS_WITH_HELPER)
    first_spec = build_run_spec(controller, "notice-board", days=3)
    with StudentProcess(first_spec.controller, DEFAULT_LIMITS) as process:
        for spec in (first_spec, replace(first_spec, seed=1)):
            remote_result = EpisodeRunner(
                spec, create_controller=process.create_controller
            ).run_to_end()
            assert to_json_lines(remote_result.trace) == to_json_lines(
                EpisodeRunner(spec).run_to_end().trace
            )


def test_student_process_memory_excludes_world_seed_wordings_and_key(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "made-up-key")
    body = (
        "greenhouse.read_moisture(), greenhouse.get_forecast(), greenhouse.read_valves()\n"
        "import random\n"
        "type_names = {type(item).__name__ for item in gc.get_objects()}\n"
        f"matches = type_names & { {cls.__name__ for cls in CHECKED_CLASSES} }\n"
        "return f'{matches} {random.random()} {sys.orig_argv} {os.environ} {os.listdir()}'"
    )
    [end] = find_events(run_in_subprocess(build_student_spec(body, scenario="notice-board")), "end")
    assert end.text.startswith("{'Site'} 0.8444218515250481")  # Python's first sample on seed 0
    assert str(SEED) not in end.text
    assert "made-up-key" not in end.text
    assert end.text.endswith("[]")


@pytest.mark.parametrize(
    ("body", "limits", "expected_message"),
    [
        ("greenhouse._run.world", DEFAULT_LIMITS, r"(?s)mine.py, line 3.*no attribute 'world'"),
        ("while True: pass", ResourceLimits(3, 2000), "--time-limit of 3 s"),
        (
            "buffer = b'x' * 500_000_000\nwhile True: pass",
            ResourceLimits(120, 400),
            "--memory-limit",
        ),
        ("while True: greenhouse.read_moisture()", DEFAULT_LIMITS, "2,000 calls"),
        ("os._exit(0)", DEFAULT_LIMITS, "exited unexpectedly"),
        ("input()", DEFAULT_LIMITS, "EOFError"),
        (
            "from ghnorth.trace import Turn, Completion\n"
            "greenhouse.record_annotation(Turn('', 0, [], Completion('irrigate(3, 10)')))",
            DEFAULT_LIMITS,
            "not allowed from a controller",
        ),
    ],
)
def test_student_process_faulty_code_raises_error_with_cause(body, limits, expected_message):
    with pytest.raises(StudentCodeError, match=expected_message):
        run_in_subprocess(build_student_spec(body), limits)


def test_student_process_exit_kills_child_processes():
    body = (
        "import subprocess\n"
        "return str(subprocess.Popen([sys.executable, '-c', 'import time; time.sleep(60)']).pid)"
    )
    [end] = find_events(run_in_subprocess(build_student_spec(body)), "end")
    if psutil.pid_exists(pid := int(end.text)):
        alive = psutil.wait_procs([psutil.Process(pid)], timeout=3)[1]
        assert [process.status() for process in alive] in ([], [psutil.STATUS_ZOMBIE])


MODEL_CALL = "model.ask([{'role': 'user', 'content': 'hi'}])"


def test_student_process_endless_model_calls_end_out_of_turns():
    spec = build_student_spec(f"while True: {MODEL_CALL}", "greenhouse, model")
    result = run_in_subprocess(spec)
    assert (len(find_events(result, "turn")), find_events(result, "end")[0].ending) == (
        12,
        "out_of_turns",
    )


def test_student_process_slow_model_does_not_count_toward_timeout():
    with mock_ollama(lambda body: time.sleep(delays_s.pop()) or "Hello."):
        spec, delays_s = build_student_spec(MODEL_CALL, "greenhouse, model", model="mock"), [1.5, 0]
        with StudentProcess(spec.controller, DEFAULT_LIMITS) as process:
            EpisodeRunner(
                spec, create_controller=process.create_controller
            ).run_to_end()  # waits for startup
            process._limits = ResourceLimits(1, 2000)
            assert find_events(
                EpisodeRunner(spec, create_controller=process.create_controller).run_to_end(),
                "turn",
            )


def test_student_process_server_error_propagates_past_student_handler():
    body = f"try: {MODEL_CALL}\nexcept BaseException: pass"
    with mock_ollama([RawResponse(500, "down")]), skip_backoff(), pytest.raises(ServerError):
        run_in_subprocess(build_student_spec(body, "greenhouse, model", model="mock"))


def test_student_process_bridge_request_reaches_model():
    body = (
        "import httpx\n"
        "reply = httpx.post(\n"
        "    f'{bridge.base_url}/chat/completions',\n"
        "    headers={'Authorization': f'Bearer {bridge.api_key}'},\n"
        "    json={'messages': [{'role': 'user', 'content': bridge.instructions}]},\n"
        "    timeout=60,\n"
        ").json()['choices'][0]['message']['content']\n"
        "{tool.__name__: tool for tool in bridge.tools}['irrigate'](zone=3, minutes=int(reply))"
    )
    with mock_ollama(["7"]):
        result = run_in_subprocess(build_student_spec(body, "greenhouse, bridge", model="mock"))
    assert len(find_events(result, "turn")) == 1
    assert find_events(result, "call")[0].arguments == {"zone": 3, "minutes": 7}


def test_student_process_modified_file_runs_stored_source():
    spec = build_student_spec("return 'submitted'")
    write_file("mine.py", "raise SystemExit")
    stored_spec = replace(spec, controller=copy_with(spec.controller, code={}))
    assert find_events(run_in_subprocess(stored_spec), "end")[0].text == "submitted"
