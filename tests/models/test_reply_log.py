"""Requests can be rebuilt from a trace, and a recorded reply matches only its original request."""

from copy import deepcopy
from dataclasses import replace

import pytest

from ghnorth.experiments.execution.episode_runner import EpisodeRunner
from ghnorth.messages import Completion, user
from ghnorth.models.backends.mock import MockBackend
from ghnorth.models.metered import Model
from ghnorth.models.reply_log import ReplyLog, iter_requests
from ghnorth.trace import from_json_lines, to_json_lines
from support.runs import build_run_spec


def build_tool(description="Water.", order=("zone", "minutes")):
    parameters = {"type": "object", "properties": {key: {} for key in order}, "required": []}
    return {"name": "irrigate", "description": description, "parameters": parameters}


def run_turn(reply_log, content, tools, native=True):
    turns = []
    model = Model(lambda _: Completion(content), native, 1, None, turns.append, reply_log)
    model.ask([user("Go.")], tools)
    return turns[0]


@pytest.mark.parametrize("pattern", ["agent:protocol=native", "agent:protocol=json", "team"])
def test_iter_requests_stored_trace_yields_sent_requests(pattern):
    sent = []

    def create_backend(run):
        def complete_request(request):
            sent.append(deepcopy(request))
            return MockBackend(run, 0)(request)

        return complete_request

    trace = (
        EpisodeRunner(build_run_spec(pattern, days=2), backend=create_backend).run_to_end().trace
    )
    stored = [
        request for _, request in iter_requests(from_json_lines(to_json_lines(trace).splitlines()))
    ]
    assert len(sent) > 2
    assert stored == [replace(request, tools=list(request.tools)) for request in sent]


def test_ask_unchanged_schemas_are_not_stored_again():
    turns, tool_schema = [], build_tool()
    model = Model(lambda _: Completion("Done."), True, 9, None, turns.append, ReplyLog())
    for description in ("Water.", "Water.", "Flood."):
        tool_schema["description"] = description
        model.ask([user("Go.")], [tool_schema])
    assert [turn.tools for turn in turns] == [[build_tool()], None, [build_tool("Flood.")]]


@pytest.mark.parametrize("native", [True, False])
@pytest.mark.parametrize(
    ("tools", "expected_content"),
    [
        ([build_tool()], "old"),
        ([build_tool("Flood.")], "new"),
        ([build_tool(order=("minutes", "zone"))], "new"),
        (
            [build_tool() | {"parameters": build_tool()["parameters"] | {"required": ["zone"]}}],
            "new",
        ),
        ([], "new"),
    ],
)
def test_reply_log_resumed_reuses_reply_only_for_same_request(
    tmp_path, tools, expected_content, native
):
    path = tmp_path / "replies.jsonl"
    run_turn(ReplyLog.resume(path), "old", [build_tool()], native)
    assert run_turn(ReplyLog.resume(path), "new", tools, native).reply.content == expected_content


def test_reply_log_turn_stored_without_schemas_is_not_reused(tmp_path):
    line = b'{"role":"","kept":0,"sent":[{"role":"user","content":"Go."}],'
    line += b'"reply":{"content":"old"},"event":"turn"}\n'
    path = tmp_path / "replies.jsonl"
    path.write_bytes(line)
    assert run_turn(ReplyLog.resume(path), "new", [build_tool()]).reply.content == "new"
