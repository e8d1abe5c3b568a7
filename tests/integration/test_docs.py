"""The examples in the docs run, and the generated blocks match the code."""

import re
import shlex
import shutil
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import generate
from support.runs import ROOT, run_cli, write_file

PAGES = pytest.mark.parametrize("page", generate.list_pages(), ids=lambda page: page.name)
CODE_BLOCK = re.compile(r"^```(sh|python|toml)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def run_command(line):
    command, _, redirect_target = line.partition(" > ")
    result = run_cli(*shlex.split(command, comments=True)[1:])
    assert result.code == 0, f"{line}\n{result.out}{result.err}"
    if redirect_target:
        write_file(redirect_target.split()[0], result.out)


def iter_examples(page):
    """Yield (kind, text). A first line of `# NAME.py` or `# NAME.toml` makes kind that name."""
    for language, text in CODE_BLOCK.findall(page.read_text(encoding="utf-8")):
        if file_header := re.match(r"# (\S+\.(?:py|toml))\n", text):
            yield file_header[1], text
        elif language == "python":
            yield language, text
        elif language == "sh":
            lines = text.replace("\\\n", " ").splitlines()
            yield from ((language, line) for line in lines if line.startswith("ghnorth "))


@pytest.mark.parametrize(
    "page",
    [page for page in generate.list_pages() if any(iter_examples(page))],
    ids=lambda page: page.name,
)
def test_docs_examples_every_page_runs_without_error(page):
    shutil.copytree(ROOT / "examples", "examples")
    namespace = {"__name__": "__main__"}
    for kind, text in iter_examples(page):
        if kind == "sh":
            run_command(text)
        elif kind == "python":
            exec(text, namespace)
        else:
            write_file(kind, text)


@PAGES
def test_docs_every_page_has_current_blocks_and_valid_links(page):
    text = page.read_text(encoding="utf-8")
    assert generate.regenerate_blocks(text) == text, "Run: python docs/generate.py"
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", text)
    assert [link for link in links if not (page.parent / link).exists()] == []


def test_ci_script_install_commands_match_readme():
    readme, script = (
        re.findall(r"^(python3 -m venv .*?)(?: \|\| exit)?$", text, re.MULTILINE)
        for text in ((ROOT / name).read_text(encoding="utf-8") for name in ("README.md", ".ci/run"))
    )
    assert (len(readme), script) == (2, readme)


def test_notebook_executed_displays_table_and_plot():
    notebook = nbformat.read(ROOT / "ghnorth/starter/agent_lab.ipynb", 4)
    NotebookClient(notebook, resources={"metadata": {"path": str(Path.cwd())}}).execute()
    outputs = [
        output["data"]
        for cell in notebook.cells
        for output in cell.get("outputs", [])
        if "data" in output
    ]
    assert any("controlled (stand-in)" in data.get("text/html", "") for data in outputs)
    assert any("image/png" in data for data in outputs)
    assert "stuck" in outputs[-1]["text/plain"]
