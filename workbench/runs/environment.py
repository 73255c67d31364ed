"""What a run was made with."""

import platform
import subprocess
import sys
from contextlib import suppress
from contextvars import ContextVar
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Any

command_line: ContextVar[list[str] | None] = ContextVar("command_line", default=None)  # set while a command runs

_LIBRARIES = ("lm-workbench", "torch", "fastai", "numpy", "sacremoses", "sentencepiece", "transformers")


def environment() -> dict[str, Any]:
    folder = Path.cwd()
    facts = {"command": command_line.get(), "working_folder": str(folder), "git_commit": _git_commit(folder)}
    facts["written"] = datetime.now(UTC).isoformat()
    return facts | {"versions": _versions(), "peak_memory_bytes": _peak_memory()}


@cache
def _versions() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for library in _LIBRARIES:
        with suppress(PackageNotFoundError):
            found[library] = version(library)
    return found


def _git_commit(folder: Path) -> str | None:
    """That of the user's working folder, with `-dirty` after it if tracked files have changed."""
    command = ["git", "describe", "--always", "--dirty", "--abbrev=40", "--exclude=*"]
    with suppress(OSError, subprocess.SubprocessError):
        return subprocess.run(
            command, cwd=folder, capture_output=True, text=True, check=True, timeout=10
        ).stdout.strip()
    return None


def _peak_memory() -> int | None:
    """Of the whole process so far."""
    if sys.platform == "win32":
        return None
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
