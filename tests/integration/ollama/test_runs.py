"""End-to-end runs against the small real model that `.ci/ollama` serves."""

import os

import pytest

import ghnorth
from support.runs import run_cli

HOST = os.environ.get("GHNORTH_TEST_OLLAMA")
pytestmark = pytest.mark.skipif(not HOST, reason="needs a real Ollama: source .ci/ollama")


@pytest.fixture(autouse=True)
def real_server(monkeypatch):
    monkeypatch.setenv("OLLAMA_HOST", HOST)
    monkeypatch.setenv("OPENAI_BASE_URL", f"{HOST}/v1")


@pytest.mark.parametrize("model", ["smol", "openai/smol"])
def test_compare_real_model_records_usage_and_verifies(model):
    results = ghnorth.compare(["cron", "agent:max_turns=2"], model=model, days=1, seeds=1, out="r")
    first_turn = next(e for e in results.trace("agent:max_turns=2") if e.event == "turn")
    assert first_turn.reply.tokens_in > 200
    assert first_turn.reply.latency_s > 0
    assert run_cli("verify", "r").code == 0


def test_run_prompt_exceeds_context_counts_context_full_round():
    metrics = ghnorth.run("agent:context_tokens=256", model="smol", days=1).metrics
    assert metrics.rounds_context_full[0] == 1
