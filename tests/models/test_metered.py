"""The two halves of a turn: `build_request` and `apply_completion`."""

from unittest.mock import Mock

import pytest

from ghnorth.controllers.agents.loop import apply_reply
from ghnorth.controllers.agents.repeat_detector import RepeatDetector
from ghnorth.experiments.execution.episode_runner import EpisodeRunner
from ghnorth.messages import Completion, user
from ghnorth.models.metered import Model
from ghnorth.models.reply_log import ReplyLog, iter_requests
from ghnorth.trace import to_json_lines
from support.runs import build_run_spec


@pytest.mark.parametrize("protocol", ["json", "native"])
@pytest.mark.parametrize("settings", ["", ",mistake_rate=0.6,max_turns=4,fallback=cron"])
def test_apply_completion_caller_supplies_replies_reproduces_agent_trace(protocol, settings):
    spec = build_run_spec(f"agent:protocol={protocol}{settings}", days=4)
    expected = EpisodeRunner(spec).run_to_end().trace
    completions = (event.reply for event in expected if event.event == "turn")

    backend = Mock()
    runner, agent = EpisodeRunner(spec, backend=lambda _: backend), spec.controller.options
    model, tools = runner.model, agent.build_toolbox(runner.context)
    current_round = runner.reset()
    while current_round:
        model.start_round()
        messages = [
            agent.build_runtime(runner.context).build_system_prompt(),
            user(current_round.task),
        ]
        repeat_detector, ending = RepeatDetector(), None
        while model.has_budget and not ending:
            pending = model.build_request(messages, tools.schemas)
            reply = model.apply_completion(pending, next(completions))
            ending = apply_reply(reply, tools, messages, repeat_detector)
        current_round = runner.step(ending or model.out_of_budget)

    backend.assert_not_called()
    assert to_json_lines(runner.run.trace) == to_json_lines(expected)


def test_build_request_without_completion_changes_no_state():
    turns = []
    model = Model(lambda _: Completion("FINAL: done"), True, 1, None, turns.append, ReplyLog())
    model.build_request([user("Go.")])
    model.ask([user("Go.")])
    assert [request.messages for _, request in iter_requests(turns)] == [[user("Go.")]]


def test_ask_request_logged_redacted_reuses_reply(tmp_path):
    key, path = "sk-ant-api03-" + "aB3" * 30, tmp_path / "replies.jsonl"
    backend = Mock(return_value=Completion("FINAL: done"))
    for _ in range(2):
        model = Model(backend, True, 1, None, Mock(), ReplyLog.resume(path))
        assert model.ask([user(f"The key is {key}.")]).completion.content == "FINAL: done"
    assert backend.call_count == 1
    assert key not in path.read_text(encoding="utf-8")
