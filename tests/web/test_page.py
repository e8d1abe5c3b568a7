import re

import httpx
from playwright.sync_api import expect

from support.browser import PHONE_VIEWPORT, open_in_browser
from support.live_page import click_button, find_button, serve_page
from support.mock_servers import HANG, MockReply, mock_ollama

MARKUP = "<img src=x onerror=alert(1)><b id=bold>"
expect.set_options(timeout=60_000)


def test_page_approved_call_appears_in_trace_and_survives_reload(verified_metrics):
    with serve_page("--days", "3", "--out", "out") as url, open_in_browser(url) as browser:
        page, trace = browser.page, browser.page.locator("#trace")
        expect(page.locator("#note")).to_contain_text("not a language model")
        page.get_by_label("Hold over").fill("0")
        click_button(page, "New run")
        expect(page.locator("#run-form .primary")).to_have_count(0)  # the new run is rendered
        click_button(page, "Step round")
        expect(trace).to_contain_text("waits for review")
        click_button(page, "Approve")
        expect(trace).to_contain_text("approve held call 1")
        click_button(page, "Stick sensor")
        expect(page.locator("#zones")).to_contain_text("stuck sensor")
        click_button(page, "To the end")
        expect(page.locator("#status")).to_have_text("finished")
        expect(trace.locator(".line", has_text="person's review")).to_contain_text("was approved")

        before = trace.text_content()
        page.reload()
        expect(trace).to_have_text(before)
        click_button(page, "Save")
        expect(page.locator("#notice")).to_contain_text("Saved in out")
        assert not browser.errors
        assert all(request.startswith(url) for request in browser.requests)
    assert verified_metrics("out")["agent"]["held_calls"] != "0"


def test_page_model_markup_is_escaped_and_hanging_request_does_not_block():
    replies = [MockReply(calls=[("send_message", {"text": MARKUP}), (MARKUP, {})]), MARKUP, HANG]
    with (
        mock_ollama(replies),
        serve_page("--model", "mock") as url,
        open_in_browser(url, PHONE_VIEWPORT) as browser,
    ):
        page = browser.page
        expect(page.locator("#status")).to_have_text("ready")
        page.get_by_label("A request for the agent").fill(MARKUP)
        click_button(page, "Ask")
        expect(page.locator(".is-answered")).to_contain_text(MARKUP)
        expect(page.locator("#outbox")).to_contain_text(MARKUP)
        page.get_by_label("A note from the grower").fill(MARKUP)
        click_button(page, "Post")
        expect(page.locator("#notes")).to_contain_text(MARKUP)
        expect(page.locator("#bold, img")).to_have_count(0)

        click_button(page, "Step turn")
        expect(page.locator("#status")).to_have_text("asking the model")
        click_button(page, "Leak valve")
        expect(page.locator("#trace")).to_contain_text("leak in zone 1")
        assert httpx.get(f"{url}health", trust_env=False).json()["model"] == "mock"
        expect(page.locator("#elapsed")).to_have_text(re.compile(r"\d+ s"))
        click_button(page, "Cancel")
        expect(page.locator("#error-message")).to_contain_text("cancelled")
        assert not browser.errors and not browser.has_horizontal_overflow


def test_page_double_clicks_and_enter_key_trigger_only_intended_action():
    arguments = ["-c", "cron", "--set", "review.hold_over_minutes=5"]
    with serve_page(*arguments) as url, open_in_browser(url) as browser:
        page = browser.page
        expect(page.locator("#status")).to_have_text("ready")
        find_button(page, "Step round").dblclick()
        expect(page.locator("#status")).to_have_text("your review")

        approve = find_button(page.locator("#held-6"), "Approve")
        bounding_box = approve.bounding_box()
        approve.click()
        expect(approve).to_be_disabled()
        assert approve.bounding_box() == bounding_box
        page.mouse.click(bounding_box["x"] + 5, bounding_box["y"] + 5)

        minutes = page.locator("#held-5 input")
        minutes.fill("500")
        minutes.press("Enter")
        expect(page.locator("#notice")).to_contain_text("At most 30")
        minutes.fill("2")
        click_button(page.locator("#held-5"), "Approve")
        expect(page.locator(".is-review .text")).to_have_text(
            ["approve held call 6", "edit held call 5 to 2 min"]
        )

        find_button(page, "Leak valve").dblclick()
        expect(page.locator("#zones")).to_contain_text("leak")
        page.get_by_label("Seed").press("Enter")
        expect(page.locator("#discard")).to_be_visible()
        page.keyboard.press("Enter")
        expect(page.locator("#discard")).to_be_hidden()
        page.reload()
        expect(page.locator(".is-injected, .is-round")).to_have_count(2)
        expect(page.locator("#held-5 input")).to_have_value("2")


def test_page_double_click_before_poll_does_not_skip_review():
    def report_busy_state(route):
        state = route.fetch().json()
        route.fulfill(json=state | {"busy": True, "held": []} if state["held"] else state)

    with (
        serve_page("-c", "cron", "--set", "review.hold_over_minutes=5") as url,
        open_in_browser(url) as browser,
    ):
        page = browser.page
        expect(page.locator("#status")).to_have_text("ready")
        page.route("**/state?*", report_busy_state)
        find_button(page, "Step round").dblclick()
        expect(page.locator("#status")).to_have_text("playing")
        page.unroute_all(behavior="wait")
        expect(page.locator("#status")).to_have_text("your review")
        assert sum("/step" in request for request in browser.requests) == 1


def test_page_edited_prompt_run_is_saved_and_replayed():
    with serve_page("--days", "2", "--out", "out") as url, open_in_browser(url) as browser:
        page, main_title = browser.page, browser.page.locator("th.main-run")
        expect(main_title).to_have_text("agent (stand-in)")
        click_button(page, "Edit prompt")
        expect(page.get_by_label("Instructions", exact=True)).to_have_value(re.compile("You water"))
        page.get_by_label("Instructions", exact=True).fill("Water on Sundays.")
        click_button(page, "New run with this prompt")
        expect(main_title).to_contain_text("edited prompt")
        click_button(page, "To the end")
        expect(page.locator("#status")).to_have_text("finished")
        click_button(page, "Save")
        expect(page.locator("#notice")).to_contain_text("Saved in out")

        click_button(page, "Stored runs")
        page.get_by_label("Stored run", exact=True).select_option(
            "out: baseline, agent, edited prompt (stand-in), seed 0"
        )
        click_button(page, "Open")
        expect(page.locator("#is-stored")).to_contain_text("edited prompt")
        expect(page.locator("#chat")).to_be_hidden()
        click_button(page, "Step turn")
        expect(page.locator(".is-turn")).to_have_count(1)
        expect(page.locator(".is-turn")).to_contain_text("Water on Sundays.")
        assert not browser.errors
