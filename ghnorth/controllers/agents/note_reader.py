"""The extractor of `hybrid`: its prompt, its reply schema, and the model call for one note."""

from functools import lru_cache
from typing import Any, Literal

from pydantic import create_model

from ghnorth.controllers.agents.plan_schema import StructuredReply
from ghnorth.environment.notes import Note, Reading
from ghnorth.environment.site import Site
from ghnorth.messages import system, user
from ghnorth.models.metered import Model

# The examples are from another trade, so that they cannot overlap with any set of jobs.
INSTRUCTIONS = """\
You are an expert grower. Match a note to the job whose description fits what will be done. \
Some jobs are alike, so ignore past work and what will not be done.
Reply with JSON on one line. "status" is new, moved, cancelled, or unrelated if it is no such job.

Examples from a boatyard:
We launched her in May, and on Friday she comes ashore. {"job":"hauling_out","status":"new"}
She won't stay on land: she goes down the slip tomorrow. {"job":"launching","status":"new"}
The mast is late, so it goes up on Monday instead. {"job":"rigging","status":"moved"}
No varnish after all. {"job":"varnishing","status":"cancelled"}
The rope bill is due. {"job":"rigging","status":"unrelated"}"""


class NoteReply(StructuredReply):
    job: str
    status: Literal["new", "moved", "cancelled", "unrelated"]


def read_note(model: Model, instructions: str, note: Note, site: Site) -> Reading:
    """Return the reading of `note`, in one turn. An unusable reply names no job."""
    # Constant text comes first and the note last, so that a server can cache the prefix.
    jobs = "\n".join(f"{rule.name}: {rule.description}" for rule in site.work_rules.values())
    messages = [system(f"{instructions.strip()}\n\nThe jobs in this greenhouse:\n{jobs}")]
    reply = model.ask_structured([*messages, user(note.text)], _build_schema(*site.work_rules))
    return Reading(reply.job, reply.status) if reply and reply.status != "unrelated" else Reading()


@lru_cache
def _build_schema(*job_names: str) -> type[NoteReply]:
    job_type: Any = Literal[job_names]
    return create_model("NoteReply", __base__=NoteReply, job=(job_type, ...))
