"""Telling which task a file is for, so that one command can describe any of them."""

import gzip
import re
import zlib
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from workbench.corpus.examples import Examples
from workbench.readers.files import is_note, lines_of, suffix_of
from workbench.readers.tasks.conll import read_conll
from workbench.readers.tasks.glue import has_pairs, read_glue
from workbench.readers.tasks.race import read_race
from workbench.readers.tasks.squad import read_squad
from workbench.settings import check_choice

KINDS = ("texts", "glue", "race", "squad", "conll", "records")

_RECORD_NAME = re.compile(r"\.(tf_?records?|mindrecord)", re.IGNORECASE)
_TAGGED_LINE = re.compile(r"\S+([ \t]+\S+)*[ \t]+(O|[BI]-\S+)\s*")
_HEAD_LINES, _FIRST_FILES = 60, 20


def kind_of(path: Path, encoding: str) -> str:
    """One of `KINDS`. A folder is of the kind of its first file."""
    is_folder = path.is_dir()
    files = _first_files(path)
    if not files:
        return "texts"
    if suffix_of(first := files[0]) in (".parquet", ".xlsx"):
        return "glue" if not is_folder and has_pairs(path, encoding) else "texts"
    if holds_records(path):
        return "records"
    head = [line[:100_000] for line in islice(lines_of(first, encoding), _HEAD_LINES)]
    start = "".join(head).lstrip()
    if start.startswith("{") and '"paragraphs"' in start:
        return "squad"
    if start.startswith("{") and re.search(r'"options":\s*\[\s*\[|"questions":\s*\[', start):
        return "race"
    if is_folder:
        return "texts"
    filled = [line for line in head if line.strip() and not line.startswith("#")]
    if suffix_of(path).startswith(".conll") or (len(filled) > 1 and all(map(_TAGGED_LINE.fullmatch, filled))):
        return "conll"
    return "glue" if has_pairs(path, encoding) else "texts"


def holds_records(path: Path) -> bool:
    return any(map(_is_record_file, _first_files(path)))  # their schemas may come first


def _first_files(path: Path) -> list[Path]:
    files = [file for file in sorted(path.rglob("[!.]*")) if not is_note(file)] if path.is_dir() else [path]
    return list(islice(filter(Path.is_file, files), _FIRST_FILES))


def _is_record_file(path: Path) -> bool:
    """By its name, or because it starts with a 64-bit length, whose upper bytes no text has."""
    with path.open("rb") as stream:
        start = stream.read(8)
    if start.startswith(b"\x1f\x8b\x08"):
        with suppress(OSError, EOFError, zlib.error), gzip.open(path) as stream:
            start = stream.read(8)
    return start[4:] == bytes(4) or bool(_RECORD_NAME.search(path.name))


def read_task(source: str | Path, kind: str, schema: str | None = None, **layout: Any) -> Examples:
    """`layout` is that of `read_glue`. The other kinds take only its `encoding`."""
    check_choice("kind", kind, KINDS[1:])
    if kind == "records":
        from workbench.readers.tasks.record_files import read_records

        return read_records(source, schema)
    if kind == "glue":
        return read_glue(source, **layout)
    readers: dict[str, Any] = {"race": read_race, "squad": read_squad, "conll": read_conll}
    return readers[kind](source, encoding=layout.get("encoding", "utf-8"))
