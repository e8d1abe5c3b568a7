"""The examples, against the real libraries. They need the `test-frameworks` extra."""

import json

import pytest

import ghnorth
from support.mock_servers import MockReply, RawResponse, mock_ollama, mock_openai, skip_backoff
from support.runs import ROOT, read_csv_rows, run_cli, run_controller

EXAMPLES = ["smolagents.py:smolagents_agent", "langgraph.py:langgraph_agent"]
EXAMPLES += ["openai_agents.py:openai_agent"]
ZONES = dict.fromkeys("123456", 10)
STEPS = [{"read_moisture": {}, "get_forecast": {}}, {"irrigate": ZONES}, {"answer": "Done."}]


@pytest.fixture(params=EXAMPLES)
def example(request):
    return f"{ROOT}/examples/with_{request.param}"


def get_step_index(body):
    return sum(message["role"] == "assistant" for message in body["messages"])


def get_scripted_reply(body):
    return json.dumps(STEPS[get_step_index(body)])


def test_example_rerun_is_metered_matches_script_and_sends_no_new_requests(example):
    argv = ["run", "-c", example, "--model", "granite3.3:2b", "--days", 2, "--out", "out"]
    with mock_ollama(get_scripted_reply, models=["granite3.3:2b"]) as server:
        assert run_cli(*argv).code == 0
        rerun = run_cli(*argv)
    assert (rerun.code, len(server.requests)) == (0, 6)
    assert "have changed" not in rerun.out + rerun.err
    [row] = read_csv_rows("out/metrics.csv")
    usage = [row[name] for name in ("turns", "tokens_in", "tokens_out", "turns_source")]
    assert usage == ["6", "600", "60", "metered"]
    assert float(row["profit"]) == pytest.approx(
        run_controller("cron:minutes=10", days=2)[0]["profit"]
    )
    assert row["rounds_unfinished"] == "0"
    first, second = server.requests[:2]
    call_schemas = {
        key: f["properties"][key] for f in first["format"]["anyOf"] for key in f["required"]
    }
    assert call_schemas["irrigate"]["required"] == list(ZONES)
    assert "Zone 6: " in second["messages"][-1]["content"]
    assert run_cli("verify", "out").code == 0


def test_example_on_mock_backend_matches_built_in_agent(example):
    expected, actual = (run_controller(controller, days=2)[0] for controller in ("agent", example))
    assert (actual["profit"], actual["turns"]) == (expected["profit"], expected["turns"])


def test_example_invalid_native_calls_do_not_fail_run(example):
    invalid_calls = [
        ("flood", {}),
        ("irrigate", {"zone": 9, "minutes": 5}),
        ("irrigate", "{broken"),
    ]
    replies = [*(MockReply(calls=[call]) for call in invalid_calls), "Done."]
    with mock_openai(replies):
        metrics, _ = run_controller(f"{example}:protocol=native", model="openai/mock", days=1)
    assert (metrics["turns"], metrics["water_l"], metrics["rounds_unfinished"]) == (4, 0, 0)
    assert metrics["rejected_calls"] >= 1


def test_example_exceeding_max_turns_ends_each_round(example):
    with mock_ollama(['{"read_moisture":{}}']) as server:
        metrics, _ = run_controller(f"{example}:max_turns=26", model="mock", days=2)
    assert (metrics["rounds_out_of_turns"], metrics["turns"], len(server.requests)) == (2, 52, 52)


def test_example_server_error_fails_run_and_rerun_resumes(example):
    is_server_down = True

    def generate_reply(body):
        return (
            RawResponse(500, "down")
            if is_server_down and get_step_index(body) == 2
            else get_scripted_reply(body)
        )

    with mock_ollama(generate_reply) as server, skip_backoff():
        with pytest.raises(ghnorth.RunFailed, match="ServerError"):
            ghnorth.run(example, model="mock", days=1)
        is_server_down = False
        server.requests.clear()
        assert ghnorth.run(example, model="mock", days=1).metrics.turns.tolist() == [3]
    assert list(map(get_step_index, server.requests)) == [2]
