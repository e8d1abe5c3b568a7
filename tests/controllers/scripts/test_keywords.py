"""Tests of the `keywords` extractor."""

from types import SimpleNamespace
from typing import cast

import pytest

from ghnorth import Note, Reading, Site
from ghnorth.controllers.scripts.keywords import read_note

RULES = {
    "staking": ("Tall plants are tied to canes.", "dry"),
    "repotting": ("Plants are moved into larger containers.", "wet"),
    "fungicide": ("The plants are sprayed against fungal disease.", "no_water"),
    "liming": ("Lime is added to make the medium less acid.", "extra_water"),
    "stocktake": ("Every plant is counted.", "dry"),
    "dowsing": ("A diviner locates a spring.", "wet"),
}


def read_text(text: str) -> Reading:
    work_rules = {
        name: SimpleNamespace(name=name, description=description, event=SimpleNamespace(need=need))
        for name, (description, need) in RULES.items()
    }
    note = cast(Note, SimpleNamespace(text=text))
    return read_note(note, cast(Site, SimpleNamespace(work_rules=work_rules)))


def test_read_note_concept_synonym_returns_job() -> None:
    assert read_text("Bamboo and twine for zone 3 tomorrow.") == Reading("staking")


def test_read_note_job_without_concept_matches_description() -> None:
    assert read_text("The diviner is in zone 3 tomorrow.") == Reading("dowsing")


def test_read_note_negated_job_returns_other_job() -> None:
    text = "We're not repotting zone 3 tomorrow, it gets chalk."
    assert read_text(text) == Reading("liming")


def test_read_note_lookalike_term_in_job_vocabulary_returns_job() -> None:
    assert read_text("I'll count zone 3 and list the figures tomorrow.") == Reading("stocktake")


def test_read_note_postponement_returns_moved() -> None:
    text = "The mildew spray in zone 3 is postponed. Do it on Friday."
    assert read_text(text) == Reading("fungicide", "moved")


@pytest.mark.parametrize(
    "text", ["Liming zone 3 tomorrow is cancelled.", "Zone 3 does without its chalk."]
)
def test_read_note_cancellation_returns_cancelled(text: str) -> None:
    assert read_text(text) == Reading("liming", "cancelled")


@pytest.mark.parametrize(
    "text",
    [
        "",
        "Good morning.",
        "Tomorrow I pay the invoice for liming zone 3 last year.",
        "The canes stored at zone 3 go back to the supplier tomorrow.",
    ],
)
def test_read_note_no_announcement_returns_no_job(text: str) -> None:
    assert read_text(text) == Reading()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("The canes go into zone 3 tomorrow.", "staking"),
        ("The canes we put in last spring come out of zone 3 tomorrow.", "cane_removal"),
    ],
)
def test_read_note_pair_returns_job_by_direction(
    monkeypatch: pytest.MonkeyPatch, text: str, expected: str
) -> None:
    monkeypatch.setitem(RULES, "staking", ("Canes are put in beside the plants.", "dry"))
    monkeypatch.setitem(RULES, "cane_removal", ("Canes are pulled out beside the plants.", "wet"))
    assert read_text(text) == Reading(expected)
