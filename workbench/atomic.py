"""Writes that either happen whole or leave the old contents in place."""

import json
import math
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from uuid import uuid4

_DRAFT_SUFFIX = ".workbench-draft"


@contextmanager
def replacing(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yield a free path beside `path`. The file or folder made there takes its place when the block succeeds.

    `durable` waits for the disk first, so that a power cut cannot leave a half-written result.
    """
    path = path.resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{uuid4().hex}{_DRAFT_SUFFIX}")
    try:
        yield draft
        if durable:
            _flush(draft)
        draft.replace(path)
    finally:
        _remove(draft)


def write_json(path: Path, value: Any) -> None:
    with replacing(path) as draft:
        draft.write_text(json.dumps(finite(value), indent=2) + "\n", encoding="utf-8")


def finite(value: Any) -> Any:
    """JSON has no infinity or NaN, and none of numpy's numbers."""
    value = value.item() if hasattr(value, "item") else value
    if isinstance(value, dict):
        return {name: finite(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def remove_drafts(folder: Path) -> None:
    """Delete what killed writers left behind. Only the holder of the folder's lock may call this."""
    for draft in folder.glob(f".*{_DRAFT_SUFFIX}"):
        _remove(draft)


def _flush(draft: Path) -> None:
    for file in [draft, *draft.rglob("*")]:
        if file.is_file():
            with file.open("rb+") as stream:
                os.fsync(stream.fileno())


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)
