"""Duplicate detection: fingerprints that independent submissions are unlikely to share."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping

from ghnorth.grading.starter import STARTER_DIRECTORY
from ghnorth.inputs.digests import compute_digest
from ghnorth.reports.formatting import format_list
from ghnorth.results.results import Results

MAX_LISTED_NAMES = 5
# Matches docstrings, comments and whitespace.
IGNORED_SOURCE_PATTERN = re.compile(r'"""(?s:.*?)"""|#.*|\s+')
Fingerprints = dict[str, str]  # digest -> description of the hashed content


def compute_fingerprints(results: Results) -> Fingerprints:
    """Return digests of a submission's code, results and model latencies.

    Replies are not compared, because they are identical for all students at temperature 0.
    Latencies differ between independent runs.
    """
    starter_code = _normalize_source(
        [(STARTER_DIRECTORY / "controller.py").read_text(encoding="utf-8")]
    )
    runs = [(record.key, record.metrics) for _, record in sorted(results.records.items())]
    digests = {}
    # Results from a bundled recording are identical for all students.
    if runs and not any(group.controller.model_source == "recording" for group in results.groups):
        digests[compute_digest(runs)] = "all results"
    for group in results.groups:
        if (code := _normalize_source(group.controller.files.values())) not in ("", starter_code):
            digests[compute_digest(code)] = "code"
        for record in group.records if group.controller.model_source == "server" else []:
            if seconds := record.metrics["model_seconds"]:
                digests[compute_digest([record.key.seed, record.metrics["turns"], seconds])] = (
                    "model runs"
                )
    return digests


def _normalize_source(sources: Iterable[str]) -> str:
    return "".join(IGNORED_SOURCE_PATTERN.sub("", source) for source in sources)


def find_duplicates(fingerprints_by_name: Mapping[str, Fingerprints]) -> dict[str, str]:
    """Map each submission to the others that share a fingerprint, formatted as `ann (code)`."""
    names_by_digest = defaultdict(list)
    for name, fingerprints in fingerprints_by_name.items():
        for digest in fingerprints:
            names_by_digest[digest].append(name)
    duplicates = {}
    for name, fingerprints in fingerprints_by_name.items():
        matches = defaultdict(list)
        for digest, description in fingerprints.items():
            for other_name in names_by_digest[digest]:
                matches[other_name].append(description)
        labels = (
            f"{other_name} ({format_list(matches[other_name])})"
            for other_name in sorted(matches.keys() - {name})
        )
        duplicates[name] = format_list(labels, MAX_LISTED_NAMES)
    return duplicates
