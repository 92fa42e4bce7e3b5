"""The notebooks in docs/ run from top to bottom in a Jupyter kernel."""

from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_notebook

DOCS = Path(__file__).parents[1] / "docs"
BRIEF_TRAINING = "STEPS, MINUTES = 3, 0.01"


@pytest.fixture(autouse=True)
def _outputs_go_to(tmp_path, monkeypatch):
    for variable in ("TMPDIR", "IPYTHONDIR", "JUPYTER_RUNTIME_DIR"):
        monkeypatch.setenv(variable, str(tmp_path))
    monkeypatch.delenv("MPLBACKEND", raising=False)


def run(notebook):
    """Return the outputs of all cells."""
    NotebookClient(notebook, timeout=600, startup_timeout=300).execute(cwd=DOCS)
    return [output for cell in notebook.cells for output in cell.get("outputs", [])]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "pictures", "check"),
    [
        (
            "scene-to-map",
            4,
            "assert len(saved) >= 2 and 25 < largest.width_m.max() < 55\n"
            "assert 0.2 < water.area_m2.sum() / area.area.sum() < 0.8",
        ),
        (
            "datasets-to-model",
            5,
            "assert len(losses) == STEPS and run.model.stat().st_size > 1e6\n"
            "assert [round(each['area_km2'], 3) for each in scores.values()] == [0.067, 0.067]",
        ),
    ],
    ids=["scene-to-map", "datasets-to-model"],
)
def test_a_notebook_runs_and_draws(name, pictures, check):
    notebook = nbformat.read(DOCS / f"{name}.ipynb", 4)
    assert not [cell for cell in notebook.cells if cell.get("outputs")], "commit it without outputs"
    for cell in notebook.cells:
        if "parameters" in cell.metadata.get("tags", []):
            cell.source = BRIEF_TRAINING
    notebook.cells.append(new_code_cell(check))
    outputs = run(notebook)
    assert sum("image/png" in output.get("data", {}) for output in outputs) == pictures


def test_a_long_run_shows_a_bar_in_jupyter_and_clears_it(red, monkeypatch):
    shown, update = [], NotebookClient.process_message

    def watch(client, message, *more):
        shown.append(message["content"].get("data", {}).get("text/html"))
        return update(client, message, *more)

    monkeypatch.setattr(NotebookClient, "process_message", watch)
    source = (
        "import numpy, rsisod; rsisod.progress.DELAY = 0\n"
        f"found = rsisod.detect(numpy.ones((5000, 20), 'uint8'), model={str(red)!r})"
    )
    (output,) = run(new_notebook(cells=[new_code_cell(source)]))
    assert next(filter(None, shown)) == '<progress value="0" max="1"></progress> Detecting 0%'
    assert output.data["text/html"] == ""
