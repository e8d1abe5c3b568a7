"""The Inspect task on providers that filter, think or rewrite the reply schema."""

import inspect_ai
import pytest
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from jsonschema import Draft202012Validator

from ghnorth.inspect_task import bench
from support.mock_servers import RawResponse, mock_openai

ANSWER = '{"answer":"Done."}'
PLAN = {
    "reason": "Dry.",
    "waterings": [{"zone": 3, "minutes": 10}],
    "faulty_zones": [],
    "confidence": 0.9,
}


@pytest.fixture(autouse=True)
def isolated_directories(monkeypatch, tmp_path):
    for name in ("XDG_DATA_HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path / name))


def run_sample(model, agent="agent", **options):
    [log] = inspect_ai.eval(bench(agent=agent), model=model, display="none", limit=1, **options)
    return log


def create_model(respond):
    def generate(messages, tools, tool_choice, config):
        output = ModelOutput.from_content("mockllm", *respond(config))
        output.usage = ModelUsage(input_tokens=9, output_tokens=9, total_tokens=18)
        return output

    return get_model("mockllm/model", custom_outputs=generate, memoize=False)


@pytest.mark.parametrize(("text", "stop_reason"), [("I cannot", "content_filter"), ("", "unknown")])
def test_bench_filtered_or_aborted_reply_is_not_scored(text, stop_reason):
    log = run_sample(create_model(lambda _: (text, stop_reason)))
    assert log.status == "error" and stop_reason in log.error.message
    assert not log.samples[0].scores


def test_bench_thinking_exceeds_default_limit_has_no_unreadable_replies():
    model = create_model(lambda c: (ANSWER, "stop") if c.max_tokens > 3000 else ("", "max_tokens"))
    metrics = run_sample(model).samples[0].scores["greenhouse_score"].metadata
    assert metrics["unreadable_replies"] == 0 < metrics["turns"]


@pytest.mark.parametrize(
    ("agent", "valid_replies", "invalid_reply"),
    [
        (
            "agent",
            [{"read_moisture": {}}, {"irrigate": dict.fromkeys("123456", 5)}],
            {"flood": {}},
        ),
        ("pipeline", [PLAN], PLAN | {"waterings": [{}]}),
    ],
)
def test_bench_anthropic_schema_admits_valid_replies(agent, valid_replies, invalid_reply):
    bodies = []

    def record_request(path, body, headers):
        bodies.append(body)
        return RawResponse(400, {"type": "error", "error": {"type": "invalid_request_error"}})

    with mock_openai() as server:
        server.route_request = record_request
        model = get_model(
            "anthropic/claude-sonnet-4-5", base_url=server.url, api_key="x", memoize=False
        )
        run_sample(model, agent, max_tokens=777)
    validator = Draft202012Validator(bodies[0]["output_format"]["schema"])
    assert all(map(validator.is_valid, valid_replies))
    assert not validator.is_valid(invalid_reply)
    assert bodies[0]["max_tokens"] == 777
