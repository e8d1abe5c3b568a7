import pytest

import ghnorth
from ghnorth.reports.plots.figure_factory import PNG_DPI, SCREEN_SIZE
from ghnorth.reports.report import write_report
from support.browser import LAPTOP_VIEWPORT, PHONE_VIEWPORT, open_in_browser


@pytest.mark.parametrize("viewport", [LAPTOP_VIEWPORT, PHONE_VIEWPORT], ids=["laptop", "phone"])
def test_html_report_offline_fits_viewport_and_navigates_without_errors(reported_results, viewport):
    url = (reported_results.directories[0] / "report.html").as_uri()
    with open_in_browser(url, viewport) as session:
        page = session.page
        assert not session.has_horizontal_overflow
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")

        row = page.locator("tr", has_text="was lost").first
        round_time = row.locator("a").inner_text().partition(", ")[2]
        row.locator("a").click()
        linked_card = page.locator("#left-rounds .linked")
        assert round_time in linked_card.inner_text()
        assert "Nothing was watered." in linked_card.inner_text()

        page.select_option("#right", label="gated (stand-in)")
        page.click("#previous-day")
        headings = [page.inner_text(f"#{side}-rounds h4") for side in ("left", "right")]
        assert headings[0] == headings[1]
        assert round_time not in headings[0]
        for part in ("true %", "it saw %", "It said", "It did", "Draft note", "traces/gated-seed"):
            assert part in page.text_content("#right-rounds")

        assert not session.errors
        assert [request for request in session.requests if not request.startswith("data:")] == [url]


def test_html_report_sweep_on_phone_shows_grid_early_and_collapses_tables(create_results, tmp_path):
    vary = {"forecast.error": [0, 0.2, 0.4, 0.6], "agent.max_turns": [3, 4, 5]}
    write_report(create_results(["cron", "agent"], command=ghnorth.sweep, vary=vary), tmp_path)
    with open_in_browser((tmp_path / "report.html").as_uri(), PHONE_VIEWPORT) as session:
        page, screen_height = session.page, PHONE_VIEWPORT[1]
        assert page.locator("[data-file*=advantage]").bounding_box()["y"] < screen_height
        assert page.evaluate("document.documentElement.scrollHeight") < 4 * screen_height
        assert page.locator("table:visible").count() == 0
        page.click("#scores")
        assert page.locator("table:visible").count() == 4


@pytest.mark.parametrize("width", [360, 700, 820, 1280])
def test_html_report_each_width_has_legible_plot_text(reported_results, width):
    with open_in_browser(
        (reported_results.directories[0] / "report.html").as_uri(), (width, 800)
    ) as session:
        scales = session.page.evaluate("[...document.images].map(i => i.width / i.naturalWidth)")
    assert min(scales) * SCREEN_SIZE[1] * PNG_DPI / 72 >= 10  # the font size in CSS pixels
