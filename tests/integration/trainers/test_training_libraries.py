"""An export is read by the real `datasets` and `transformers`. The tokenizers are downloaded."""

import json
import re
from pathlib import Path

import datasets
import pytest
import transformers

from support.runs import ROOT, run_cli


@pytest.fixture(autouse=True)
def stored_runs(in_tmp_directory, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    controllers = ["informed", "agent", "team", "agent:protocol=native,label=native"]
    options = [argument for name in controllers for argument in ("-c", name)]
    result = run_cli("compare", "picking", *options, "--seeds", 1, "--days", 4, "--out", "runs")
    assert result.code == 0


def export_and_load(*options, **load_options):
    assert run_cli("export", "runs", "--out", "all.jsonl", *options).code == 0
    lines = Path("all.jsonl").read_text(encoding="utf-8").splitlines()
    rows = datasets.load_dataset(
        "json", data_files="all.jsonl", split="train", cache_dir="cache", **load_options
    )
    return rows, list(map(json.loads, lines))


def test_load_dataset_both_protocols_in_many_chunks_matches_export():
    rows, lines = export_and_load("-c", "informed", "-c", "team", "-c", "agent", chunksize=20_000)
    assert Path("all.jsonl").stat().st_size > 100_000
    assert {bool(line["tools"]) for line in lines} == {True, False}
    for row, line in zip(rows, lines, strict=True):
        assert (row["messages"], row["tools"]) == (line["messages"], line["tools"])
        assert row["profit"] == pytest.approx(line["profit"])


def test_chat_template_demonstration_renders_all_messages_in_order():
    tokenizer = transformers.AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct")
    rows, lines = export_and_load("-c", "informed")
    assert len(rows) == 4
    for row, line in zip(rows, lines, strict=True):
        assert tokenizer.apply_chat_template(row["messages"], tokenize=False) == "".join(
            f"<|im_start|>{m['role']}\n{m['content']}<|im_end|>\n" for m in line["messages"]
        )


def test_chat_template_native_demonstration_renders_tools_and_results():
    tokenizer = transformers.AutoTokenizer.from_pretrained("HuggingFaceTB/SmolLM3-3B")
    row = export_and_load("-c", "informed", "--native")[0][0]
    text = tokenizer.apply_chat_template(row["messages"], tools=row["tools"], tokenize=False)
    assert "Waters a zone for so many minutes." in text.partition("</tools>\n")[0]
    results = [message["content"] for message in row["messages"] if message["role"] == "tool"]
    assert len(results) > 3
    assert all(result in text for result in results)


def test_docs_export_example_prints_rendered_conversation(capsys, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", "cache")
    run_cli("export", "runs", "--out", "teacher.jsonl", "-c", "informed")
    page = (ROOT / "docs/export.md").read_text(encoding="utf-8")
    exec(re.search(r"^```py\n(.*?)^```", page, re.DOTALL | re.MULTILINE)[1], {})
    assert '<|im_start|>assistant\n{"read_moisture":{}' in capsys.readouterr().out
