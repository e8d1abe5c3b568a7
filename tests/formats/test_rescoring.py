"""Runs of format 2, whose score was a share of the oracle's profit, are rescored on loading."""

import shutil
from pathlib import Path

import pytest

import ghnorth
from ghnorth.experiments.verification.verify import verify_directory
from ghnorth.results.results import Results
from ghnorth.results.storage.tables import write_tables
from ghnorth_sim import random_streams
from support.runs import read_csv_rows

FORMAT_2, FORMAT_3 = (Path(__file__).parent / name for name in "23")
# `FORMAT_2 / "results"` has an earlier `pipeline`, so it did not verify in that release either.
RELEASE_2 = FORMAT_2 / "release"
CRON_SHARE_PCT = 99.13562312141487  # the stored score of `cron`
SCORE_COLUMNS = ["score", "profit_bound", "full_value", "points_lost_water", "points_lost_crop"]


@pytest.fixture
def stored():
    return shutil.copytree(RELEASE_2, Path("stored"))


def test_load_format_2_scores_equal_those_of_new_run():
    rescored = ghnorth.load(RELEASE_2).metrics.iloc[0]
    new = ghnorth.compare(["cron"], FORMAT_2 / "scenario.toml", seeds=1).metrics.iloc[0]
    assert list(rescored[SCORE_COLUMNS]) == pytest.approx(list(new[SCORE_COLUMNS]), abs=1e-9)
    assert rescored.oracle_share_pct == CRON_SHARE_PCT != rescored.score
    assert "oracle_share_pct" not in new


def test_load_format_2_other_random_streams_has_no_score(monkeypatch):
    monkeypatch.setattr(random_streams, "compute_fingerprint", lambda: "other")
    metrics = ghnorth.load(RELEASE_2).metrics
    assert ("score" in metrics, metrics.oracle_share_pct[0]) == (False, CRON_SHARE_PCT)


@pytest.mark.parametrize("directory", [RELEASE_2, FORMAT_3 / "results"], ids=["2", "3"])
def test_verify_stored_format_returns_verified(directory):
    verification = verify_directory(directory)
    assert (verification.outcome, verification.error_messages) == ("verified", [])


@pytest.mark.parametrize(
    ("name", "old", "new", "outcome"),
    [
        ("journal.jsonl", '"score":99.1', '"score":99.9', "differs"),
        ("journal.jsonl", '"oracle_profit":60.0', '"oracle_profit":50.0', "differs"),
        ("journal.jsonl", '"crop_value":79.9', '"crop_value":89.9', "differs"),
        ("journal.jsonl", '"crop_value"', '"other"', "unreadable"),
        ("metrics.csv", "99.135", "99.935", "tables differ"),
        ("summary.csv", "cron,score,9", "cron,score,8", "tables differ"),
    ],
)
def test_verify_edited_format_2_is_detected(stored, name, old, new, outcome):
    (stored / name).write_bytes((stored / name).read_bytes().replace(old.encode(), new.encode()))
    assert verify_directory(stored).outcome == outcome


def test_write_tables_format_2_backs_up_old_tables_and_still_verifies(stored):
    for _ in range(2):
        write_tables(Results.from_directory(stored), stored)
    assert {path.name: path.read_bytes() for path in stored.glob("backups/*")} == {
        f"{name}-1.csv": (RELEASE_2 / f"{name}.csv").read_bytes()
        for name in ("metrics", "summary", "differences")
    }
    assert verify_directory(stored).error_messages == []


def test_compare_added_seed_in_format_2_directory_uses_one_scale(stored):
    journal = (stored / "journal.jsonl").read_bytes()
    new = ghnorth.compare(["cron"], FORMAT_2 / "scenario.toml", seeds=3).metrics
    ghnorth.compare(["cron"], FORMAT_2 / "scenario.toml", seeds=3, out=stored)
    rows = read_csv_rows(stored / "metrics.csv")[:3]
    assert [float(row["score"]) for row in rows] == pytest.approx(list(new.score))
    assert [row["oracle_share_pct"] for row in rows[::2]] == [str(CRON_SHARE_PCT), ""]
    assert (stored / "journal.jsonl").read_bytes().startswith(journal)
    assert verify_directory(stored).error_messages == []


def test_differences_score_row_has_seed_counts():
    ghnorth.compare(["cron", "cron:minutes=11", "none"], days=7, seeds=3, out="r")
    scores = {}
    for row in read_csv_rows("r/metrics.csv"):
        scores.setdefault(row["controller"], []).append(float(row["score"]))
    rows = [row for row in read_csv_rows("r/differences.csv") if row["metric"] == "score"]
    assert {"worse", "cannot tell"} <= {row["verdict"] for row in rows}
    for row in rows:
        pairs = list(zip(scores[row["controller"]], scores[row["against"]], strict=True))
        assert int(row["seeds_won"]) == sum(first > second for first, second in pairs)
        assert int(row["seeds_lost"]) == sum(first < second for first, second in pairs)
        assert bool(row["seeds_needed"]) == (row["verdict"] == "cannot tell")
