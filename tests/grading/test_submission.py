import zipfile

import pytest

from ghnorth.errors import InputError
from ghnorth.grading import submission
from ghnorth.grading.submission import find_results_directory


def create_zip(directory, prefix="", extra=(), separator="/", method=zipfile.ZIP_DEFLATED):
    zip_path = directory.with_suffix(".zip")
    with zipfile.ZipFile(zip_path, "w", method) as archive:
        for path in filter(lambda path: path.is_file(), directory.rglob("*")):
            archive.writestr(
                prefix + separator.join(path.relative_to(directory).parts), path.read_bytes()
            )
        for name, content in extra:
            archive.writestr(name, content)
    return zip_path


@pytest.mark.parametrize(
    "layout",
    [
        {},
        {"prefix": "lab/results/final/", "extra": [("lab/write-up.md", "")]},
        {"prefix": "lab\\", "separator": "\\"},
        {"prefix": "a/", "extra": [("__MACOSX/a/experiment.json", ""), ("a/traces/._x.jsonl", "")]},
    ],
)
def test_verify_any_zip_layout_passes(submission_copy, run_cli, layout):
    assert run_cli("verify", create_zip(submission_copy, **layout))[0] == 0


@pytest.mark.parametrize("name", ["../out.txt", "traces/../../out.txt", "..\\out.txt"])
def test_find_results_directory_path_traversal_is_rejected(submission_copy, tmp_path, name):
    with pytest.raises(InputError, match="points outside"):
        find_results_directory(
            create_zip(submission_copy, extra=[(name, "x")]), tmp_path / "extracted"
        )
    assert not list(tmp_path.rglob("out.txt"))


def test_find_results_directory_oversized_zip_is_not_extracted(
    submission_copy, tmp_path, monkeypatch
):
    monkeypatch.setattr(submission, "MAX_ZIP_BYTES", 2_000_000)
    with pytest.raises(InputError, match="over 2 MB"):
        find_results_directory(
            create_zip(submission_copy, extra=[("zeros", bytes(2_000_000))]), tmp_path / "extracted"
        )
    assert not (tmp_path / "extracted").exists()


def test_find_results_directory_understated_size_limits_extraction(submission_copy, tmp_path):
    with zipfile.ZipFile(
        zip_path := create_zip(submission_copy), "a", zipfile.ZIP_DEFLATED
    ) as archive:
        archive.writestr("zeros", bytes(2_000_000))
        archive.getinfo("zeros").file_size = 10
    with pytest.raises(InputError, match="CRC"):
        find_results_directory(zip_path, tmp_path / "extracted")
    assert (tmp_path / "extracted/zeros").stat().st_size <= 10


def test_find_results_directory_unsupported_compression_is_rejected(submission_copy, tmp_path):
    with pytest.raises(InputError, match="deflate"):
        find_results_directory(
            create_zip(submission_copy, method=zipfile.ZIP_BZIP2), tmp_path / "extracted"
        )


def test_find_results_directory_symlink_is_rejected(submission_copy, tmp_path):
    (submission_copy / "metrics.csv").rename(tmp_path / "elsewhere.csv")
    try:
        (submission_copy / "metrics.csv").symlink_to(tmp_path / "elsewhere.csv")
    except OSError:
        pytest.skip("this account cannot make links")
    with pytest.raises(InputError, match="is a link"):
        find_results_directory(submission_copy, tmp_path / "extracted")
