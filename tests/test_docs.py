import re
import shutil
from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

import workbench as wb

ROOT = Path(__file__).parents[1]
EXAMPLE = re.compile(r"```python\n(.*?)```", re.DOTALL)
PAGES = [
    page for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))] if EXAMPLE.search(page.read_text("utf-8"))
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_run(page, tmp_path, monkeypatch):
    shutil.copytree(ROOT / "data/sample", tmp_path / "data/sample")
    monkeypatch.chdir(tmp_path)
    names = {}
    exec("\n".join(EXAMPLE.findall(page.read_text("utf-8"))), names)
    assert names["wb"] is wb


def test_the_notebook_trains_a_classifier():
    notebook = nbformat.read(ROOT / "notebooks/01_ulmfit.ipynb", as_version=4)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": ROOT / "notebooks"}}).execute()
    accuracy = re.search(r"accuracy=([\d.]+)", notebook.cells[-2].outputs[0].data["text/plain"])
    assert float(accuracy[1]) > 0.9


def test_every_public_name_loads_and_is_documented():
    values = [getattr(wb, name) for name in wb.__all__]
    assert all(value.__doc__ for value in values)
