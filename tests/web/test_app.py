import threading
from pathlib import Path

import pytest

from support.live_page import PageClient, get_line_leads, get_line_texts
from support.mock_servers import HANG, MockReply, RawResponse, mock_ollama
from support.runs import write_melon_scenario

pytestmark = pytest.mark.usefixtures("no_reports")
READ_MOISTURE_REPLY = '{"read_moisture":{}}'


@pytest.mark.smoke
def test_step_turn_makes_one_model_request_and_its_calls():
    client = PageClient()
    state = client.post_and_wait("/step", pace="turn")
    assert (state["turns"], get_line_leads(state, "call")) == (
        1,
        ["read_moisture()", "get_forecast()"],
    )
    assert [message["role"] for message in state["lines"][1]["sent"]] == ["system", "user"]
    state = client.post_and_wait("/step", pace="round")
    assert (get_line_leads(state, "round"), get_line_leads(state, "end")) == (
        ["Round 1"],
        ["answered"],
    )
    assert "open" in [zone["valve"] for zone in state["zones"]]


@pytest.mark.parametrize("controller", ["agent", "team", "cron", "agent:backend=mcp"])
def test_live_run_without_intervention_matches_batch_metrics(
    controller, reference_metrics, verified_metrics
):
    client = PageClient(controller=controller, seed=5)
    client.post_and_wait("/step", pace="turn")
    state = client.post_and_wait("/step", pace="end")
    assert state["status"] == "finished"
    client.post_and_wait("/save")
    for name, scores, row in zip(
        (controller, "cron"), state["scores"], verified_metrics("out").values(), strict=True
    ):
        expected = reference_metrics(name, days=4, seed=5)
        assert scores == pytest.approx({score: expected[score] for score in scores})
        assert (float(row["water_l"]), int(row["turns"])) == (
            expected["water_l"],
            expected["turns"],
        )


@pytest.mark.parametrize(
    ("request_text", "tools"),
    [
        ("How wet is zone 3?", ["read_moisture"]),
        ("Find the driest zone, water it", ["read_moisture", "irrigate", "send_message"]),
        ("What can you do?", []),
    ],
)
def test_ask_request_calls_required_tools(request_text, tools, verified_metrics):
    client = PageClient()
    state = client.post_and_wait("/ask", text=request_text)
    assert [lead.partition("(")[0] for lead in get_line_leads(state, "call")] == tools
    assert state["lines"][-1]["lead"] == "answered"
    assert len(client.get("/outbox").json()) == tools.count("send_message")
    client.post_and_wait("/step", pace="end")
    client.post_and_wait("/save")
    verified_metrics("out")


def test_save_midway_and_at_end_writes_two_directories(verified_metrics):
    client = PageClient()
    assert "nothing to save" in client.post_expecting_error("/save")
    client.post_and_wait("/step", pace="turn")
    client.post_and_wait("/save")
    client.post_and_wait("/step", pace="end")
    client.post_and_wait("/save")
    assert verified_metrics("out")["agent (left on day 1 of 4)"]["rounds_unfinished"] == "1"
    assert verified_metrics("out-2")["agent"]["rounds"] == "4"


def test_routes_pending_model_request_still_respond():
    reply_allowed = threading.Event()
    with mock_ollama(lambda _: reply_allowed.wait(60) and "Done."):
        client = PageClient(model="mock")
        client.post("/step", json={"pace": "round"})
        client.wait_until(lambda state: state["status"] == "asking the model")
        assert client.post("/break", json={"kind": "clog", "zone": 1, "size": 1}).status_code == 200
        assert "Finish the round" in client.post_expecting_error("/ask", text="Hello?")
        assert client.post_and_wait("/start", controller="cron")["titles"][0] == "cron (by hand)"
        reply_allowed.set()


def test_step_server_error_pauses_and_next_step_retries():
    with mock_ollama(
        [RawResponse(404, {"error": "model 'mock' not found"}), READ_MOISTURE_REPLY, "Done."]
    ):
        client = PageClient(model="mock")
        state = client.post_and_wait("/step", pace="end")
        assert "Step again" in state["problem"] and state["turns"] == 0
        assert client.get("/health").json()["status"] == "error"
        state = client.post_and_wait("/step", pace="round")
    assert (state["problem"], state["turns"], get_line_leads(state, "end")) == ("", 2, ["answered"])


def test_start_unreachable_model_keeps_current_run():
    client = PageClient()
    before = client.post_and_wait("/step", pace="round")
    assert "Ollama" in client.post_expecting_error("/start", model="absent")
    assert client.get("/state").json() == before


def test_step_custom_controller_error_reports_source_line():
    Path("mine.py").write_text("def water(greenhouse):\n    1 / 0\n", "utf-8")
    state = PageClient(controller="mine.py:water").post_and_wait("/step", pace="round")
    assert state["status"] == "failed" and "mine.py, line 2" in state["problem"]


@pytest.mark.parametrize(
    "form",
    [
        {"controller": "mine.py:water"},
        {"controller": "agent:prompt=mine.py"},
        {"model": "mine.PY:water"},
        {"beside": "mine.py:water"},
        {"scenario": "mine.toml"},
        {"weather": "mine.csv"},
    ],
)
def test_start_file_path_in_form_is_rejected(form):
    Path("mine.py").write_text("open('loaded', 'w').close()\ndef water(greenhouse): ...", "utf-8")
    Path("mine.toml").write_text("days = 3", "utf-8")
    PageClient().post_expecting_error("/start", **form)
    assert not Path("loaded").exists()


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "greenhouse.example"},
        {"Host": "127.0.0.1.example"},
        {"Origin": "http://greenhouse.example"},
        {"Origin": "http://127.0.0.1:9"},
        {"Origin": "null"},
    ],
)
def test_routes_foreign_host_or_origin_return_403(headers):
    client = PageClient()
    assert client.get("/outbox", headers=headers).status_code == 403
    assert client.post("/step", json={"pace": "end"}, headers=headers).status_code == 403
    assert client.get("/state").json()["turns"] == 0


def test_health_and_tools_mcp_backend_return_json():
    client = PageClient(controller="agent:backend=mcp,tools=irrigate")
    health = client.get("/health").json()
    assert (health["status"], health["model"], health["tool_backend"]) == ("ok", "stand-in", "mcp")
    assert [tool["name"] for tool in client.get("/tools").json()] == ["irrigate"]


def test_state_with_since_returns_only_new_lines():
    client = PageClient()
    state = client.post_and_wait("/step", pace="round")
    params = {"run": state["run"], "since": len(state["lines"])}
    client.post_and_wait("/step", pace="turn")
    assert client.get("/state", params=params).json()["lines"][1]["lead"] == "Round 2"
    client.post_and_wait("/start")
    client.post_and_wait("/step", pace="turn")
    assert get_line_leads(client.get("/state", params=params).json(), "round") == ["Round 1"]


@pytest.mark.parametrize("zones", [1, 4, 64])
def test_break_any_zone_count_accepts_only_existing_zones(zones):
    client = PageClient(write_melon_scenario(zones))
    state = client.post_and_wait("/break", kind="leak", zone=zones, size=1)
    assert [zone["faults"] for zone in state["zones"]] == [[]] * (zones - 1) + [["leak"]]
    assert "zone" in client.post_expecting_error("/break", kind="leak", zone=zones + 1, size=1)
    assert client.post_and_wait("/step", pace="end")["status"] == "finished"


def test_post_replaced_run_id_is_rejected():
    client = PageClient()
    old_run_id = client.get("/state").json()["run"]
    before = client.post_and_wait("/start", seed=1)
    for path, body in {"step": {"pace": "end"}, "note": {"text": "Hi"}, "start": {}}.items():
        assert "replaced" in client.post_expecting_error(f"/{path}?run={old_run_id}", **body)
    assert client.get("/state").json() == before


def test_cancel_hanging_request_pauses_and_next_step_retries(verified_metrics):
    with mock_ollama([HANG, READ_MOISTURE_REPLY, "Done."]):
        client = PageClient(model="mock")
        client.post("/step", json={"pace": "end"})
        client.wait_until(lambda state: state["waited_s"])
        state = client.post_and_wait("/cancel")
        assert "cancelled" in state["problem"] and (state["turns"], state["waited_s"]) == (0, None)
        state = client.post_and_wait("/step", pace="round")
    assert (state["problem"], state["turns"], get_line_leads(state, "end")) == ("", 2, ["answered"])
    client.post_and_wait("/save")
    verified_metrics("out")


def test_cancel_during_retries_sends_no_further_request(monkeypatch):
    retry_allowed = threading.Event()
    monkeypatch.setattr("ghnorth.models.backends.retries.sleep", lambda _: retry_allowed.wait(60))
    with mock_ollama([RawResponse(503, {"error": "overloaded"})]) as server:
        client = PageClient(model="mock")
        client.post("/step", json={"pace": "turn"})
        assert "503" in client.wait_until(lambda state: state["retrying"])["retrying"]
        request_thread = [
            thread for thread in threading.enumerate() if thread.name == "model-request"
        ][-1]
        client.post_and_wait("/cancel")
        retry_allowed.set()
        request_thread.join(60)
    assert len(server.requests) == 1


def test_state_clog_and_cancellation_report_metered_flow():
    calls = [("irrigate", {"zone": zone, "minutes": 20}) for zone in (3, 4, 5)]
    with mock_ollama([MockReply(calls=[*calls, ("close_valve", {"zone": 3})]), "Done."]):
        client = PageClient(write_melon_scenario(5), model="mock", set={"house.flow_spread": 0})
        client.post_and_wait("/break", kind="clog", zone=5, size=0.9)
        assert (
            "ancelled: zone 3"
            in client.post_and_wait("/step", pace="round")["lines"][-1]["actions"]
        )
        state = client.post_and_wait("/step", pace="round")
    # 20 min, 0.45 mm/min, 20 m2
    assert get_line_texts(state, "flowed") == ["zone 4 180 L, zone 5 18 L."]


@pytest.mark.parametrize(
    ("protocol", "name"), [("native", "tool schemas"), ("json", "schema of the reply")]
)
def test_state_turn_line_includes_sent_schemas(protocol, name):
    state = PageClient(controller=f"agent:protocol={protocol}").post_and_wait("/step", pace="turn")
    [schema] = state["lines"][1]["schemas"]
    assert schema["name"] == name and '"irrigate"' in schema["text"]


def test_state_lost_zones_appear_in_zones_and_scores(reference_metrics):
    state = PageClient("heatwave", "none", days=14).post_and_wait("/step", pace="end")
    lost_count = reference_metrics("none", "heatwave", days=14, seed=0)["zones_lost"]
    assert (
        sum(zone["lost"] for zone in state["zones"])
        == state["scores"][0]["zones_lost"]
        == lost_count
    )
    assert lost_count > 0 == state["scores"][1]["zones_lost"]


def test_state_partial_profit_matches_shorter_run(reference_metrics):
    client = PageClient(controller="cron", beside="threshold", set={"rounds.at": "00:00"})
    client.post_and_wait("/step", pace="round")
    client.post_and_wait("/step", pace="round")
    client.post_and_wait("/step", pace="round")  # the third round is at the end of the second day
    for name, scores in zip(
        ("cron", "threshold"), client.get("/state").json()["scores"], strict=True
    ):
        expected = reference_metrics(name, days=2, seed=0, set={"rounds.at": "00:00"})
        assert (scores["profit"], scores["score"]) == (pytest.approx(expected["profit"]), None)


def test_state_message_and_visit_appear_in_grower_lines():
    report = MockReply(calls=[("send_message", {"text": "It drips.", "zone": 2})])
    with mock_ollama([report, "Done."]):
        client = PageClient(model="mock")
        client.post_and_wait("/break", kind="leak", zone=2, size=2)
        state = client.post_and_wait("/step", pace="end")
    assert [entry["text"] for entry in state["grower"]] == [
        "Called out to zone 2: It drips.",
        "Has been to zone 2, and repaired the leak.",
    ]
    assert [scores["call_outs"] for scores in state["scores"]] == [1, 0]


def test_start_edited_prompt_is_sent_labelled_and_saved(verified_metrics):
    with mock_ollama([READ_MOISTURE_REPLY, "Done."]) as server:
        client = PageClient(model="mock", prompt="Water only on Sundays.")
        state = client.post_and_wait("/step", pace="round")
    assert server.requests[0]["messages"][0]["content"].startswith("Water only on Sundays.\n")
    assert state["titles"][0] == "agent, edited prompt (mock)"
    client.post_and_wait("/save")
    verified_metrics("out")
    assert "Sundays" in next(Path("out/inputs").glob("*/prompt.txt")).read_text("utf-8")
    assert "no prompt" in client.post_expecting_error("/start", controller="cron", prompt="Water.")


def test_step_turn_bridge_controller_advances_one_request():
    source = """
import httpx

def water(greenhouse, bridge):
    body = {"model": "any", "messages": [{"role": "user", "content": greenhouse.task}]}
    key = {"Authorization": f"Bearer {bridge.api_key}"}
    for _ in range(2):
        httpx.post(f"{bridge.base_url}/chat/completions", json=body, headers=key, timeout=60)
"""
    Path("mine.py").write_text(source, "utf-8")
    with mock_ollama():
        client = PageClient(controller="mine.py:water", model="mock", days=2)
        assert client.post_and_wait("/step", pace="turn")["turns"] == 1
        state = client.post_and_wait("/step", pace="end")
    assert (state["status"], state["turns"]) == ("finished", 4)
