"""`Model.ask_structured`, in this process and in a student's process."""

import pytest

from ghnorth.experiments.execution.episode_runner import EpisodeRunner
from ghnorth.grading.remote.student_process import ResourceLimits, StudentProcess
from ghnorth.messages import Completion
from support.runs import build_run_spec, find_events, write_file

CONTROLLER = """
import ghnorth, pydantic

class Dose(pydantic.BaseModel):
    minutes: int

    @pydantic.field_validator("minutes")
    @classmethod
    def check_even(cls, minutes):
        assert minutes % 2 == 0
        return minutes

def mine(greenhouse, model):
    doses = [model.ask_structured([ghnorth.user(str(n))], Dose) for n in range(5)]
    return str([dose and dose.minutes for dose in doses])
"""
REPLIES = [
    Completion('{"minutes": 4}'),
    Completion('```json\n{"minutes": 6}\n```'),
    Completion('{"minutes": 3}'),
    Completion("Four minutes."),
    Completion(finish="context_full"),
]


@pytest.mark.parametrize("is_remote", [False, True])
def test_ask_structured_returns_instance_or_none_and_counts_unusable_replies(is_remote):
    write_file("mine.py", CONTROLLER)
    spec = build_run_spec("mine.py:mine", days=1)

    def reply(request):
        assert request.json_schema["required"] == ["minutes"]
        return REPLIES[int(request.messages[0]["content"])]

    with StudentProcess(spec.controller, ResourceLimits(120, 2000)) as process:
        factory = process.create_controller if is_remote else None
        runner = EpisodeRunner(spec, backend=lambda _: reply, create_controller=factory)
        result = runner.run_to_end()
    turns = find_events(result, "turn")
    assert [bool(turn.problem) for turn in turns] == [False, False, True, True, True]
    assert [turn.repaired for turn in turns] == [False, True, False, False, False]
    assert "context_tokens" in turns[-1].problem
    assert any(getattr(e, "text", "") == "[4, 6, None, None, None]" for e in result.trace)
