"""Escaping of untrusted names, notes and replies in every output format."""

import csv

import pytest
from markdown_it import MarkdownIt

import ghnorth
from ghnorth.reports.document import escape_markdown
from ghnorth.reports.report import (
    build_figure_functions,
    render_summary_html,
    write_paper_figures,
    write_report,
)
from support.browser import PHONE_VIEWPORT, open_in_browser

LABEL = r"=$\oops{$<img src=x onerror=alert(1)>|`*a*`"
TEXT = (
    "</script><script>alert(1)</script><!-- ![x](http://127.0.0.1/x) {{ 7 * 7 }} ``` 温室"
    "\n\n# heading \x1b[31m\u202e" + "W" * 200
)


@pytest.fixture(scope="module")
def hostile_results(create_results):
    def send_hostile_text(greenhouse):
        greenhouse.call(TEXT, {TEXT: TEXT})
        greenhouse.send_message(TEXT)

    wording = TEXT.replace("{{ 7 * 7 }}", "")  # braces in a wording must enclose a valid blank
    note = {"kind": "remark", "day": 1, "wording": [wording]}
    results = create_results(
        [ghnorth.controller(send_hostile_text, label=LABEL), "cron"],
        set={"question": TEXT, "notes.odd": note},
    )
    write_report(results, results.directories[0])
    return results


def test_html_report_hostile_text_is_escaped(hostile_results):
    url = (hostile_results.directories[0] / "report.html").as_uri()
    with open_in_browser(url, PHONE_VIEWPORT) as session:
        assert LABEL in session.page.inner_text(".verdicts")
        assert "<script>alert(1)</script>" in session.page.text_content("#left-rounds")
        assert "\u202e" not in session.page.text_content("main")
        assert session.page.locator("img").count() == 3
        assert session.page.locator("script").count() == 2
        assert not session.has_horizontal_overflow
        assert not session.errors


def test_summary_html_hostile_text_is_escaped(hostile_results):
    assert "<img" not in render_summary_html(hostile_results)


def test_markdown_report_hostile_text_is_escaped(hostile_results):
    markdown = (hostile_results.directories[0] / "report.md").read_text(encoding="utf-8")
    html = MarkdownIt().enable("table").render(markdown)
    assert (html.count("<img"), html.count("<h1"), html.count("<pre")) == (3, 1, 1)
    assert not any(tag in html for tag in ("<script", "<a ", "<em", "<!--", "\x1b"))


@pytest.mark.parametrize("text", [LABEL, "1. a", "- a", "> a", "_a_ b_c", "[a](b)", "&amp; ~~a~~"])
def test_escape_markdown_markup_parses_as_original_text(text):
    tokens = MarkdownIt().enable("strikethrough").parse(escape_markdown(text))
    assert [(token.type, token.content) for token in tokens[1].children] == [("text", text)]


@pytest.mark.filterwarnings("error")
def test_plot_hostile_label_is_not_parsed_as_math_or_csv_formula(hostile_results, tmp_path):
    figure = build_figure_functions(hostile_results)["water"]()
    figure.savefig(tmp_path / "by-the-user.png")
    assert figure.legends[0].get_texts()[0].get_text() == LABEL
    data = (write_paper_figures(hostile_results, tmp_path) / "water.csv").read_text(
        encoding="utf-8"
    )
    assert next(csv.DictReader(data.splitlines()))["controller"] == f"'{LABEL}"
