"""Executing code in a real Jupyter kernel."""

import nbformat
from nbclient import NotebookClient


def execute_cells(*sources):
    """Execute `sources` as notebook cells, and return the text that the last one printed."""
    cells = [nbformat.v4.new_code_cell(source) for source in sources]
    notebook = NotebookClient(nbformat.v4.new_notebook(cells=cells)).execute()
    return "".join(output.get("text", "") for output in notebook.cells[-1].outputs)
