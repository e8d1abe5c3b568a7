"""The bridge's loopback endpoint and tool functions, tested with only the OpenAI client."""

import inspect
import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import get_type_hints

import httpx
import openai
import pytest

import ghnorth
from ghnorth.environment.tools.actions import TOOL_NAMES
from ghnorth.errors import ServerError
from ghnorth.experiments.execution.episode_runner import EpisodeRunner
from ghnorth.trace import to_json_lines
from support.mock_servers import (
    MockReply,
    RawResponse,
    mock_ollama,
    mock_openai,
    mock_unreachable_servers,
    skip_backoff,
)
from support.runs import build_run_spec, find_events, run_controller

HELLO_MESSAGES = [{"role": "user", "content": "Hello"}]
IRRIGATE_CALL = ("irrigate", {"zone": 3, "minutes": 10})


def request_completion(bridge, messages=HELLO_MESSAGES, **fields):
    with openai.OpenAI(base_url=bridge.base_url, api_key=bridge.api_key) as client:
        reply = client.chat.completions.create(model="any", messages=messages, **fields)
        return list(reply) if fields.get("stream") else reply


def build_openai_tools(greenhouse):
    return [{"type": "function", "function": tool} for tool in greenhouse.tools]


def run_one_round(action, model="mock", **settings):
    """Call `action(greenhouse, bridge)` in one round. Return its value and the `RunResult`."""
    values = []
    spec = build_run_spec(lambda greenhouse, bridge: None, model=model, days=1)
    spec.controller.settings.update(settings)
    vars(spec.controller).pop("options")

    class StubCode:
        secrets = private_arguments = ()

        def load_callable(self):
            return lambda greenhouse, bridge: values.append(action(greenhouse, bridge))

    spec.controller.code["controller"] = StubCode()  # a pickled copy could not append to `values`
    result = EpisodeRunner(spec).run_to_end()
    return values[0] if values else None, result


def test_functions_all_tools_have_type_hints_and_docstrings():
    def get_functions(greenhouse, bridge):
        return {function.__name__: function for function in greenhouse.functions}

    functions, _ = run_one_round(get_functions, model=None, tools=list(TOOL_NAMES))
    assert list(functions) == list(TOOL_NAMES)
    hints = get_type_hints(functions["send_message"])
    assert hints == {"text": str, "zone": int | None, "return": str}
    for function in functions.values():
        assert all(
            f"{name}: " in function.__doc__ for name in inspect.signature(function).parameters
        )


def test_functions_invalid_zone_is_refused_and_counted():
    def irrigate_zones(greenhouse):
        irrigate = next(f for f in greenhouse.functions if f.__name__ == "irrigate")
        irrigate(3, minutes=10)
        return irrigate(9, 10)

    metrics, result = run_controller(irrigate_zones, days=1)
    assert (metrics["tool_calls"], metrics["rejected_calls"]) == (2, 1)
    assert find_events(result, "end")[0].text.startswith("refused: There is no zone 9")


@pytest.mark.parametrize(
    ("settings", "expected_prefix"), [({}, '{"1":'), ({"interface": "plain"}, "Zone 1: ")]
)
def test_functions_interface_setting_selects_result_format(settings, expected_prefix):
    def read_moisture(greenhouse):
        return next(f for f in greenhouse.functions if f.__name__ == "read_moisture")()

    _, result = run_controller(ghnorth.controller(read_moisture, **settings), days=1)
    assert find_events(result, "end")[0].text.startswith(expected_prefix)


@pytest.mark.parametrize(
    ("controller", "turns", "source"),
    [
        (lambda greenhouse: None, None, "unknown"),
        (lambda greenhouse, bridge: None, None, "unknown"),
        (lambda greenhouse: greenhouse.declare_turns(0, 0, 0), 0, "self-declared"),
        ("cron", 0, "script"),
    ],
)
def test_turns_unmetered_controller_reports_source(controller, turns, source):
    metrics, _ = run_controller(controller, days=1)
    assert (metrics["turns"], metrics["tokens_in"]) == (turns, turns)
    assert metrics["turns_source"] == source


def test_bridge_text_request_applies_stop_and_ignores_temperature():
    with mock_ollama(["FINAL: <code>x</code> more"]) as server:
        reply, result = run_one_round(
            lambda _, bridge: request_completion(bridge, stop="</code>", temperature=2)
        )
    assert (reply.choices[0].message.content, reply.usage.total_tokens) == ("FINAL: <code>x", 110)
    assert server.requests[0]["options"]["temperature"] == 0
    assert len(find_events(result, "turn")) == 1


def test_bridge_response_format_is_forwarded():
    schema = {"type": "object", "properties": {"zone": {"type": "integer"}}}
    response_format = {"type": "json_schema", "json_schema": {"name": "plan", "schema": schema}}
    with mock_ollama(['{"zone":1}']) as server:
        run_one_round(lambda _, bridge: request_completion(bridge, response_format=response_format))
    assert server.requests[0]["format"] == schema


def test_bridge_stream_after_parse_error_returns_one_chunk_and_counts_both_turns():
    with mock_ollama(['{"irrigate": {', MockReply(calls=[IRRIGATE_CALL])]):
        [chunk], result = run_one_round(
            lambda greenhouse, bridge: request_completion(
                bridge, tools=build_openai_tools(greenhouse), stream=True
            )
        )
    [call] = chunk.choices[0].delta.tool_calls
    assert (call.function.name, call.index, chunk.usage.prompt_tokens) == ("irrigate", 0, 200)
    assert [bool(turn.problem) for turn in find_events(result, "turn")] == [True, False]


def test_bridge_native_protocol_restores_call_ids_and_thinking():
    def request_twice(greenhouse, bridge):
        assistant_message = (
            request_completion(bridge, tools=build_openai_tools(greenhouse)).choices[0].message
        )
        result = {
            "role": "tool",
            "tool_call_id": assistant_message.tool_calls[0].id,
            "content": "ok",
        }
        request_completion(
            bridge,
            [*HELLO_MESSAGES, assistant_message, result],
            tools=build_openai_tools(greenhouse),
        )

    with mock_openai([MockReply(calls=[IRRIGATE_CALL], thinking="Hm."), "Done."]) as server:
        run_one_round(request_twice, "openai/mock", protocol="native")
    _, assistant_message, result = server.requests[1]["messages"]
    assert assistant_message["tool_calls"][0]["id"] == result["tool_call_id"] == "id-0-0"
    assert assistant_message["reasoning_content"] == "Hm."


def test_call_order_concurrent_calls_with_one_missing_keep_reply_order(monkeypatch):
    monkeypatch.setattr("ghnorth.controllers.custom.call_order.CALL_ORDER_TIMEOUT_S", 0.3)

    def irrigate_concurrently(greenhouse, bridge):
        request_completion(bridge, tools=build_openai_tools(greenhouse))
        irrigate = next(f for f in bridge.tools if f.__name__ == "irrigate")
        with ThreadPoolExecutor(4) as threads:
            for zone in (5, 4, 3, 1):
                threads.submit(irrigate, zone, 5.0)
                time.sleep(0.005)

    with mock_ollama(['{"irrigate":{"1":5,"2":5,"3":5,"4":5,"5":5}}']):
        _, result = run_one_round(irrigate_concurrently)
    assert [call.arguments["zone"] for call in find_events(result, "call")] == [1, 3, 4, 5]


def request_suppressing_errors(greenhouse, bridge):
    for _ in range(3):
        with suppress(openai.APIError):
            request_completion(bridge)


def test_bridge_suppressed_errors_still_report_budget_and_server_failure():
    with mock_ollama() as server:
        _, result = run_one_round(request_suppressing_errors, max_turns=2)
    assert (len(server.requests), find_events(result, "end")[0].ending) == (2, "out_of_turns")
    with mock_ollama([RawResponse(500, "down")]), skip_backoff(), pytest.raises(ServerError):
        run_one_round(request_suppressing_errors)


IMAGE_MESSAGES = [
    {"role": "user", "content": [{"type": "image_url", "image_url": {"url": "data:,"}}]}
]


@pytest.mark.parametrize(
    ("path", "key", "body", "status", "error_message"),
    [
        ("chat/completions", "wrong", {"messages": HELLO_MESSAGES}, 401, "bridge.api_key"),
        ("responses", None, {"input": "Hello"}, 404, "Chat Completions"),
        ("chat/completions", None, {"messages": []}, 400, "messages"),
        ("chat/completions", None, {"messages": IMAGE_MESSAGES}, 400, "only text"),
        ("chat/completions", None, {"messages": HELLO_MESSAGES, "n": 2}, 400, "n: "),
        ("chat/completions", None, [], 400, "the request"),
    ],
)
def test_bridge_invalid_request_returns_error_without_model_call(
    path, key, body, status, error_message
):
    def post_request(_, bridge):
        headers = {"Authorization": f"Bearer {key or bridge.api_key}"}
        return httpx.post(f"{bridge.base_url}/{path}", json=body, headers=headers)

    with mock_ollama() as server:
        response, _ = run_one_round(post_request)
    assert (response.status_code, server.requests) == (status, [])
    assert error_message in response.json()["error"]["message"]


def test_bridge_api_key_is_unique_per_run_and_not_recorded():
    def request_and_return_bridge(_, bridge):
        request_completion(bridge)
        return bridge

    with mock_ollama():
        (first, result), (second, _) = (
            run_one_round(request_and_return_bridge),
            run_one_round(request_and_return_bridge),
        )
    assert first.api_key != second.api_key
    assert first.api_key.encode() not in to_json_lines(result.trace)
    with pytest.raises(Exception, match="only during a round"):
        first._handle_request(b'{"messages":[{"role":"user"}]}')


def test_bridge_http_proxy_set_is_bypassed():
    with (
        mock_unreachable_servers() as proxy,
        mock_ollama(["Hi."]),
    ):
        # The mock restores the environment on exit.
        os.environ.update(http_proxy=proxy, no_proxy="", NO_PROXY="")
        reply, _ = run_one_round(lambda _, bridge: request_completion(bridge))
    assert reply.choices[0].message.content == "Hi."
