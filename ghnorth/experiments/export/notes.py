"""Converts a seed's notes to conversations of `hybrid` whose replies are the true readings."""

import re
from collections.abc import Iterator
from datetime import timedelta
from typing import Any

from ghnorth.controllers.agents.note_reader import INSTRUCTIONS, NoteReply, read_note
from ghnorth.environment.notes import Note
from ghnorth.environment.site import Site
from ghnorth.inputs.scenario import Scenario
from ghnorth.messages import Completion
from ghnorth.models.backends.openai_format import serialize_messages
from ghnorth.models.interface import Request
from ghnorth.models.metered import Model
from ghnorth.models.reply_log import ReplyLog
from ghnorth_sim.clock import DAY_MINUTES
from ghnorth_sim.incidents.sampling import sample_notes
from ghnorth_sim.incidents.work_rules import sample_work_rules


def iter_note_examples(scenario: Scenario, seed: int) -> Iterator[dict[str, Any]]:
    """Yield each note about a work rule, with its true reading and its conversation."""
    site = Site.from_scenario(scenario, sample_work_rules(scenario, seed))
    for number, truth in enumerate(sample_notes(scenario, seed), 1):
        if not truth.sender:
            continue
        written_on = scenario.start + timedelta(truth.posted_minute // DAY_MINUTES)
        note, job = Note(number, written_on, truth.sender, truth.text), truth.reading.job
        reply = NoteReply(
            job=job or _find_lookalike_job(note.text, scenario, site),
            status=truth.reading.change if job else "unrelated",
        )
        yield {
            "note": note.text,
            "job": job or "",
            "change": truth.reading.change if job else "",
            "messages": _build_messages(note, site, reply.model_dump_json()),
        }


def _build_messages(note: Note, site: Site, reply_text: str) -> list[dict[str, Any]]:
    """Return the request that `hybrid` sends for `note`, followed by `reply_text`."""
    messages: list[dict[str, Any]] = []

    def capture_request(request: Request) -> Completion:
        messages.extend(serialize_messages(request.messages))
        return Completion(reply_text)

    model = Model(capture_request, False, 1, None, lambda _: None, ReplyLog())
    model.start_round()
    read_note(model, INSTRUCTIONS, note, site)
    return [*messages, {"role": "assistant", "content": reply_text}]


def _find_lookalike_job(text: str, scenario: Scenario, site: Site) -> str:
    """Return the job with the look-alike wording that matches the most characters of `text`."""

    def count_matched_characters(wording: str) -> int:
        parts = re.split(r"\{.*?\}", wording.casefold())
        return sum(len(part) for part in parts if part in text.casefold())

    return max(
        (count_matched_characters(wording), name)
        for name in site.work_rules
        for wording in scenario.event_types[name].lookalikes
    )[1]
