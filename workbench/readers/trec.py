"""TREC's question files: `COARSE:fine question`."""

import re
from pathlib import Path

from workbench.errors import WorkbenchError
from workbench.readers.files import lines_of
from workbench.readers.records import Layout, Records

LINE = re.compile(r"\s*(?P<fine>(?P<coarse>[A-Z]+):[a-z]+)(?:\s+|$)(?P<text>.*)")


def read_trec(path: Path, layout: Layout) -> Records:
    """The labels are the six coarse classes, or the fifty fine ones with `label="fine"`."""
    level = layout.label or "coarse"
    if level not in ("coarse", "fine"):
        raise WorkbenchError(f"{path} is in TREC's format, so label must be coarse or fine, not {level!r}")
    questions = {}
    for number, line in enumerate(lines_of(path, layout.encoding), 1):
        if match := LINE.fullmatch(line):
            questions[number] = match
        elif line.strip():
            raise WorkbenchError(f"{path}, row {number}: the label is missing; write the line as COARSE:fine question")
    return Records(
        texts=[match["text"] for match in questions.values()],
        rows=list(questions),
        labels=[match[level] for match in questions.values()],
    )
