"""The extractor of `keywords`: clause rules and the vocabulary in keywords.toml."""

import re
import tomllib
from functools import lru_cache
from pathlib import Path
from typing import Literal

from ghnorth import Note, Reading, Site

TERM_WEIGHTS = {"weak": 1.0, "strong": 2.5, "keys": 3.0}
CUE_WEIGHTS = {"weak": 0.4, "strong": 1.0}
LOOKALIKE_WEIGHTS = {"weak": 0.4, "strong": 1.1}
LOOKALIKE_THRESHOLDS = {"new": 2.0, "moved": 2.8, "cancelled": 2.8}
VOCABULARY_WEIGHTS = (0.45, 0.15)  # For an unrelated partner and for a related partner.
BACKGROUND_WEIGHT = 0.1
NEGATED_WEIGHT = -0.5
DATED_WEIGHT = 1.3
SHORT_STEM = re.compile(r"[^aeiou]+[aeiou][^aeiouwxy]")  # Retains a final "e": cane, not can.
OPPOSED_NEEDS = ({"dry", "wet"}, {"no_water", "extra_water"})


@lru_cache(maxsize=8192)
def _stem_word(word: str) -> str:
    word = re.sub(r"(?<=..)ie[sd]$", "y", word)
    word = re.sub(r"(?<=..[^su])s$", "", word)
    stem = re.sub(r"(?<=...)(?:ing|(?<!e)ed)$|(?<=.....)ion$", "", word)
    if stem != word and re.search(r"[aeiouy]", stem):
        word = f"{stem}e" if SHORT_STEM.fullmatch(stem) else re.sub(r"([^eflsz])\1$", r"\1", stem)
    if word.endswith("e") and len(word) > 3 and not SHORT_STEM.fullmatch(word[:-1]):
        word = word[:-1]
    return re.sub(r"(?<=....)ll$", "l", word)


def _parse_terms(text: str) -> list[str]:
    return [t if t[0] == "=" else "_".join(map(_stem_word, t.split("_"))) for t in text.split()]


def _weigh_terms(groups: dict[str, str], weights: dict[str, float]) -> dict[str, float]:
    return {term: weight for key, weight in weights.items() for term in _parse_terms(groups[key])}


DATA = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
PATTERNS = {name: re.compile(str(text), re.VERBOSE) for name, text in DATA["patterns"].items()}
CONCEPTS = [_weigh_terms(groups, TERM_WEIGHTS) for groups in DATA["concepts"].values()]
LOOKALIKE_TERMS = _weigh_terms(DATA["lookalike_terms"], LOOKALIKE_WEIGHTS)
LOOKALIKE_CUES = [(re.compile(c["pattern"], re.VERBOSE), c["weight"]) for c in DATA["lookalikes"]]
AXES = [[_weigh_terms(p, CUE_WEIGHTS) for p in poles] for poles in DATA["axes"].values()]
STOP_WORDS = frozenset(_parse_terms(DATA["stop_words"]))
FILLER_WORDS = frozenset(DATA["filler_words"].split())


def read_note(note: Note, site: Site) -> Reading:
    """Return the job that `note` announces, moves or cancels, or an empty `Reading`."""
    text = _normalise_text(note.text)
    clauses = PATTERNS["clause_boundary"].split(text)
    change = _classify_change(text)
    evidence = _collect_evidence(clauses, is_cancelled=change == "cancelled")
    rules = site.work_rules
    vocabularies = {job: _build_vocabulary(r.name, r.description) for job, r in rules.items()}
    scores = {job: _score_terms(evidence, terms) for job, terms in vocabularies.items()}
    job = max(scores, key=scores.__getitem__, default=None)
    if job is None or not scores[job]:
        return Reading()
    texts = {j: f"{r.name.replace('_', ' ')}. {r.description}".lower() for j, r in rules.items()}
    need = rules[job].event.need
    # With 2 jobs per need, the signed overlap selects the assignment of maximum total overlap.
    signs = {texts[j]: 1 if j == job else -1 for j in rules if rules[j].event.need == need}
    overlaps = {
        j: sum(sign * _measure_overlap(rule_text, texts[j]) for rule_text, sign in signs.items())
        for j in rules
        if {rules[j].event.need, need} in OPPOSED_NEEDS
    }
    partner = max(overlaps, key=overlaps.__getitem__, default=job)
    if change == "new":
        negated = _extract_terms(" . ".join(PATTERNS["negated_action"].findall(text)))
        evidence |= {term: NEGATED_WEIGHT for term in negated if evidence.get(term, 0.0) < 0.5}
    margin = _score_terms(evidence, _build_contrast(texts[job], texts[partner]))
    vocabulary = vocabularies[partner] | vocabularies[job]
    weight = VOCABULARY_WEIGHTS[_measure_overlap(texts[job], texts[partner]) > 0.1]
    job = job if margin + weight * (scores[job] - scores[partner]) >= 0 else partner
    lookalike_score = _score_lookalike(text, clauses, vocabulary)
    return Reading(job, change) if lookalike_score < LOOKALIKE_THRESHOLDS[change] else Reading()


def _score_terms(evidence: dict[str, float], weights: dict[str, float]) -> float:
    return sum(weight * weights.get(term, 0.0) for term, weight in evidence.items())


def _normalise_text(text: str) -> str:
    text = PATTERNS["sender"].sub("", text.lower().replace("\u2019", "'").strip())
    text = text.replace("won't", "will not").replace("cannot", "can not").replace("n't", " not")
    return PATTERNS["date"].sub("DATE", PATTERNS["zone"].sub("ZONE", text)).replace("'", " ")


def _extract_terms(text: str) -> list[str]:
    """Return the exact words, stems and phrases of up to 3 stems in `text`, without duplicates."""
    words = re.findall(r"[^\W_]+", text)
    terms = [f"={word}" for word in words]
    for sequence in (words, [word for word in words if word not in FILLER_WORDS]):
        stems = [_stem_word(word) for word in sequence]
        terms += ["_".join(stems[i : i + n]) for n in (1, 2, 3) for i in range(len(stems) - n + 1)]
    terms += [f"={name}" for name in ("verb_in", "verb_out") if PATTERNS[name].search(text)]
    return list(dict.fromkeys(terms))


@lru_cache(maxsize=256)
def _measure_overlap(first: str, second: str) -> float:
    """Return the Jaccard index of the stems of `first` and `second`; stop words weigh 0.2."""
    a, b = ({*_parse_terms(re.sub(r"\W", " ", text))} for text in (first, second))
    return (len(a & b) - 0.8 * len(a & b & STOP_WORDS)) / max(len(a | b), 1)


@lru_cache(maxsize=256)
def _build_contrast(first: str, second: str) -> dict[str, float]:
    """Return term weights: positive for rule text `first`, negative for rule text `second`."""
    a, b = (set(_extract_terms(PATTERNS["rule_background"].sub("", t))) for t in (first, second))
    contrast = {t: 0.6 * ((t in a) - (t in b)) for t in a ^ b if t not in STOP_WORDS}
    contrast = {t: w * (0.3 if "_" in t else 1.0) for t, w in contrast.items() if t[0] != "="}
    for poles in AXES:
        links = [_score_pole(pole, a, b) - _score_pole(pole, b, a) for pole in poles]
        for pole, link in zip(poles, links, strict=True):
            # A pole also inherits the negated links of the other poles on its axis.
            strength = link - 0.6 * (sum(links) - link) / (len(poles) - 1)
            for term, weight in pole.items():
                contrast[term] = contrast.get(term, 0.0) + strength * weight
    return contrast


def _score_pole(pole: dict[str, float], terms: set[str], other: set[str]) -> float:
    """Return the link from `terms - other` to `pole`, halved if they share a strong cue."""
    link = min(1.3, sum(pole[term] ** 2 for term in sorted((terms - other) & pole.keys())))
    return link / 2 if any(pole.get(term) == 1.0 for term in terms & other) else link


@lru_cache(maxsize=256)
def _build_vocabulary(name: str, description: str) -> dict[str, float]:
    """Return term weights from `name`, `description` and the concepts that they match."""
    rule_terms = dict.fromkeys(_extract_terms(description.lower()), 1.0)
    rule_terms |= dict.fromkeys(_extract_terms(name.lower()), 2.0)
    # Cubing the term weight makes a key dominate any number of weak terms.
    links = [sum(w * (c.get(t, 0.0) / 3) ** 3 for t, w in rule_terms.items()) for c in CONCEPTS]
    best_link = max(*links, 1.5)
    content_terms = (t for t in rule_terms if t[0] != "=" and STOP_WORDS.isdisjoint(t.split("_")))
    vocabulary = {term: 1.6 * rule_terms[term] for term in content_terms}
    for concept, link in zip(CONCEPTS, links, strict=True):
        if link >= 0.5:
            for term, weight in concept.items():
                vocabulary[term] = max(vocabulary.get(term, 0), weight * (link / best_link) ** 1.3)
    return vocabulary


def _classify_change(text: str) -> Literal["new", "moved", "cancelled"]:
    if "DATE" not in text:  # Only a cancellation may omit the date.
        return "cancelled"
    if PATTERNS["moved"].search(text):
        return "moved"
    is_cancelled = PATTERNS["cancelled"].search(text) or PATTERNS["negated_event"].search(text)
    return "cancelled" if is_cancelled else "new"


def _collect_evidence(clauses: list[str], *, is_cancelled: bool) -> dict[str, float]:
    """Return term weights; past spans are discounted, and negated spans unless `is_cancelled`."""
    evidence: dict[str, float] = {}
    for clause in clauses:
        foreground = PATTERNS["source"].sub("", PATTERNS["past"].sub(" ", clause))
        if not is_cancelled:
            foreground = PATTERNS["background"].sub("", foreground)
        foreground_weight = DATED_WEIGHT if "DATE" in clause or "ZONE" in clause else 0.9
        for span, weight in ((clause, BACKGROUND_WEIGHT), (foreground, foreground_weight)):
            for term in _extract_terms(span):
                evidence[term] = max(evidence.get(term, 0.0), weight * 1.3 ** ("_" in term))
    return evidence


def _score_lookalike(text: str, clauses: list[str], vocabulary: dict[str, float]) -> float:
    """Return the summed weight of look-alike cues, ignoring terms in the job's `vocabulary`."""
    terms = _extract_terms(" ".join(clause for clause in clauses if "DATE" in clause))
    score = sum(LOOKALIKE_TERMS.get(t, 0.0) for t in terms if vocabulary.get(t, 0.0) < 0.9)
    score += sum(weight for pattern, weight in LOOKALIKE_CUES if pattern.search(text))
    has_job_term = any(vocabulary.get(term, 0.0) >= 2.0 for term in terms)
    return float(score) + (0.3, 0.0, -0.2)[has_job_term + ("=ZONE" in terms)]
