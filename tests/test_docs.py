import re
import runpy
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


@pytest.mark.notebook
@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda path: path.stem)
def test_the_notebooks_run(path):
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": path.parent}}).execute()
    assert notebook.cells[-1].outputs


@pytest.mark.parametrize("script", sorted(ROOT.glob("examples/*.py")), ids=lambda path: path.stem)
def test_the_example_scripts_end_with_a_report(script, sample, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", [script.name, str(sample / "wiki"), str(tmp_path), "tiny"])
    runpy.run_path(str(script), run_name="__main__")
    assert "test_perplexity" in capsys.readouterr().out and len(wb.report(tmp_path)) > 1


def test_every_public_name_loads_and_is_documented():
    values = [getattr(wb, name) for name in wb.__all__]
    assert all(value.__doc__ for value in values)
