"""Any source to raw records: picks the format, and hands over to its reader."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from workbench.errors import WorkbenchError
from workbench.readers import trec
from workbench.readers.columns import count_known_names, to_records
from workbench.readers.delimited import find_delimiter, read_delimited, sample_rows
from workbench.readers.files import line_pieces, open_text, suffix_of
from workbench.readers.folders import read_folder
from workbench.readers.records import FORMATS, Layout, Records, Row
from workbench.readers.structured import read_jsonl, read_parquet, read_xlsx, rows_of_frame

Source = str | Path | Iterable[str] | Any  # Any: a DataFrame or a Hugging Face Dataset

_FORMAT_BY_SUFFIX = {".csv": "csv", ".tsv": "csv", ".tab": "csv", ".parquet": "parquet", ".xlsx": "xlsx"}
_FORMAT_BY_SUFFIX |= {".jsonl": "jsonl", ".ndjson": "jsonl", ".json": "jsonl", ".label": "trec"}
_ROW_READERS = {"csv": read_delimited, "tsv": read_delimited, "xlsx": read_xlsx}
_NAMED_ROW_READERS = {"jsonl": read_jsonl, "parquet": read_parquet}
_HEAD_CHARACTERS = 2**16
_LABEL = re.compile(r"[\w+/-]{1,40}")


def format_of(path: Path, layout: Layout, needs_labels: bool = False) -> str:
    return layout.format or _FORMAT_BY_SUFFIX.get(suffix_of(path)) or _format_by_content(path, layout, needs_labels)


def has_table_suffix(path: Path) -> bool:
    return suffix_of(path) in _FORMAT_BY_SUFFIX


def whole_text(path: Path, layout: Layout) -> str:
    """A text file as it is, or a table's texts with a line end after each."""
    if format_of(path, layout) != "lines":
        return "".join(f"{text}\n" for part in file_records(path, layout, needs_labels=False) for text in part.texts)
    with open_text(path, layout.encoding) as stream:
        return stream.read().removeprefix("\ufeff")


def file_records(path: Path, layout: Layout, needs_labels: bool) -> Iterator[Records]:
    """The file's documents. Plain text comes in pieces, and a table in one."""
    kind = format_of(path, layout, needs_labels)
    if kind == "lines" and not needs_labels:
        start = 1
        for lines in line_pieces(path, layout.encoding):
            yield Records(texts=lines, rows=range(start, start + len(lines)))
            start += len(lines)
    elif kind == "trec":
        yield trec.read_trec(path, layout)
    else:
        yield to_records(str(path), *table_rows(path, kind, layout), needs_labels)


def table_rows(path: Path, kind: str, layout: Layout) -> tuple[list[Row], Layout]:
    """A table's cells, and its layout with whatever the format settles."""
    if kind in _ROW_READERS:
        return _ROW_READERS[kind](path, layout), layout
    if kind in _NAMED_ROW_READERS:
        return _NAMED_ROW_READERS[kind](path, layout), replace(layout, header=True)
    choices = ", ".join(choice for choice in FORMATS if choice != kind)
    raise WorkbenchError(f"{path} cannot be read here as {kind!r}; set format to one of {choices}")


def other_records(source: Source, name: str, layout: Layout, needs_labels: bool) -> Records:
    """The documents of a folder, a data frame or an iterable of strings."""
    if isinstance(source, Path):
        return read_folder(source, layout.encoding, needs_labels)
    if hasattr(source, "columns") or hasattr(source, "column_names"):
        return to_records(name, rows_of_frame(source), replace(layout, header=True), needs_labels)
    if needs_labels:
        raise WorkbenchError("a list of texts has no labels; use read_texts, or a DataFrame with a label column")
    texts = list(source)
    for number, text in enumerate(texts, 1):
        if not isinstance(text, str):
            raise WorkbenchError(f"{name}, row {number}: expected a string, got {text!r:.40}")
    return Records(texts=texts, rows=range(1, len(texts) + 1))


def _format_by_content(path: Path, layout: Layout, needs_labels: bool) -> str:
    """For names such as `.txt`: plain lines, unless labels are wanted or the start is plainly a table."""
    if suffix_of(path) in (".xls", ".ods"):
        raise WorkbenchError(f"{path} is in a format that cannot be read; save it as .xlsx or .csv")
    with open_text(path, layout.encoding) as stream:
        head = stream.read(_HEAD_CHARACTERS).removeprefix("\ufeff")
    lines = [line for line in head.split("\n")[: -1 if len(head) >= _HEAD_CHARACTERS - 1 else None] if line.strip()]
    if lines and all(map(trec.LINE.fullmatch, lines)):
        return "trec"
    if needs_labels or replace(layout, encoding=Layout.encoding) != Layout():
        return "csv"
    if len(lines) < 2:
        return "lines"
    if len({line.strip().count("\t") for line in lines}) == 1 and "\t" in lines[0].strip():
        return "csv"
    rows = sample_rows(lines, find_delimiter(lines, layout))
    labels = [cells[0] for cells in rows if len(cells) == 2 and _LABEL.fullmatch(cells[0])]
    is_prose = re.match(r"\w+[,;] ", lines[0])  # a table has no space after its delimiter
    is_numbered = all(label.lstrip("+-").isdecimal() for label in labels)
    is_labelled = len(labels) == len(rows) and (is_numbered or (labels[0] in labels[1:] and not is_prose))
    return "csv" if rows and (count_known_names(rows[0], layout) >= 2 or is_labelled) else "lines"
