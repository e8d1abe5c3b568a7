"""The live page, in a browser, against the small real model that `.ci/ollama` serves."""

import os
import re

import pytest
from playwright.sync_api import expect

from support.browser import open_in_browser
from support.live_page import click_button, serve_page
from support.runs import read_csv_rows, run_cli

HOST = os.environ.get("GHNORTH_TEST_OLLAMA")
pytestmark = pytest.mark.skipif(not HOST, reason="needs a real Ollama: source .ci/ollama")
AGENT = "agent:max_turns=2,reply_tokens=64"
NOTE = "Keep zone 3 dry today."


def test_live_page_real_model_steps_chats_and_saves(monkeypatch):
    """The small model's output is unpredictable, so no assertion depends on its content."""
    monkeypatch.setenv("OLLAMA_HOST", HOST)
    expect.set_options(timeout=300_000)
    arguments = ["-c", AGENT, "--model", "smol", "--days", "1", "--out", "out"]
    with serve_page(*arguments) as url, open_in_browser(url) as session:
        page, turns = session.page, session.page.locator(".is-turn")
        expect(page.locator("th.main-run")).to_contain_text("smol")
        page.get_by_label("Model").focus()
        expect(page.locator("#models option", has_text="smol")).to_have_count(1)
        page.get_by_label("A note from the grower").fill(NOTE)
        click_button(page, "Post")
        expect(page.locator("#notes")).to_contain_text(NOTE)

        click_button(page, "Step turn")
        expect(turns).to_have_count(1)
        expect(turns).to_contain_text(NOTE)
        assert int(re.search(r"\((\d+) in", turns.text_content())[1]) > 200
        click_button(page, "Step round")
        expect(page.locator(".is-end")).to_have_count(1)
        expect(page.locator("#status")).to_have_text("ready")

        click_button(page, "How wet is zone 1?")
        expect(page.locator(".is-answered")).to_have_count(1)
        click_button(page, "To the end")
        expect(page.locator("#status")).to_have_text("finished")
        click_button(page, "Save")
        expect(page.locator("#notice")).to_contain_text("Saved in out")
        turn_count = turns.count()
        assert not session.errors
    assert read_csv_rows("out/metrics.csv")[0]["turns"] == str(turn_count)
    assert run_cli("verify", "out").code == 0
