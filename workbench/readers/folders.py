"""A folder per class and a file per document, as in aclImdb."""

from pathlib import Path

from workbench.errors import WorkbenchError
from workbench.readers.files import is_note, lines_of
from workbench.readers.records import Records

_SYSTEM_FILES = {"Thumbs.db", "desktop.ini", "__MACOSX"}


def read_folder(folder: Path, encoding: str, needs_labels: bool) -> Records:
    """aclImdb's `unsup` folder is not a class."""
    classes = [path for path in _contents(folder) if path.is_dir()]
    if not classes and needs_labels:
        raise WorkbenchError(f"{folder} has no class folders; put each class's files in a folder named after it")
    loose = [path for path in _contents(folder) if path.is_file() and not is_note(path)]
    if classes and loose and not any(path.is_dir() for parent in classes for path in _contents(parent)):
        raise WorkbenchError(f"{loose[0]} is beside the class folders and not in one; move it, or move the folders")
    files = [file for parent in classes or [folder] for file in _contents(parent)]
    if nested := next((file for file in files if file.is_dir()), None):
        raise WorkbenchError(f"{nested} is a folder inside a class folder; did you mean to read {nested.parent}?")
    if not files:
        raise WorkbenchError(f"{folder} holds no documents")
    is_imdb = {path.name for path in classes} == {"neg", "pos", "unsup"}
    labels = ["" if is_imdb and file.parent.name == "unsup" else file.parent.name for file in files]
    return Records(
        texts=["\n".join(lines_of(file, encoding)) for file in files],
        rows=range(1, len(files) + 1),
        labels=labels if classes else None,
    )


def _contents(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith(".") and path.name not in _SYSTEM_FILES)
