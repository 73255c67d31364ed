"""GLUE-style tables: a text or a pair of texts, with a class or a real number."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa

from workbench.corpus.examples import Examples
from workbench.corpus.labels import class_names
from workbench.errors import WorkbenchError
from workbench.readers.columns import to_records
from workbench.readers.datasets import locate
from workbench.readers.records import Column, Layout, Records, Row
from workbench.readers.sources import format_of, table_rows
from workbench.readers.tasks.tables import table_of

_PAIRS = [("sentence1", "sentence2"), ("#1 string", "#2 string"), ("question1", "question2"), ("question", "sentence")]
_PAIRS += [("premise", "hypothesis"), ("text_a", "text_b"), ("text1", "text2"), ("text", "pair")]
_LABELS = ["gold_label", "label", "quality", "is_duplicate", "score"]
_TITLE_ROWS = 20


def read_glue(
    path: str | Path, *, pair: Column | None = None, regression: bool | None = None, **layout: Any
) -> Examples:
    """A row per example: `text`, perhaps `pair`, and `label` if the file has one. GLUE's own layouts are recognised.

    For others, name the columns with `text`, `pair` and `label`. Unless `regression` says, labels are real numbers if
    they are all numbers and some have a fraction.
    """
    file, chosen = locate(path, Layout(**layout))
    rows, chosen = table_rows(file, format_of(file, chosen, needs_labels=True), chosen)
    if chosen.text is None and pair is None:
        chosen, pair = _recognised(rows, chosen)
    elif chosen.text is None:
        raise WorkbenchError("pair is the second text's column; name the first one's too, with text (--text)")
    records = to_records(str(file), rows, chosen, needs_labels=False)
    seconds = (
        None if pair is None else to_records(str(file), rows, replace(chosen, text=pair), needs_labels=False).texts
    )
    labels, classes = _labels(file, records, regression)

    blank = [None] * len(records.texts)
    columns = zip(records.texts, seconds or blank, labels or blank, strict=True)
    is_real = bool(labels) and classes is None
    types = {
        "text": pa.large_string(),
        "pair": pa.large_string(),
        "label": pa.float32() if is_real else pa.large_string(),
    }
    table = table_of(str(file), [dict(zip(types, values, strict=True)) for values in columns], types, "pair", "label")
    table = table.append_column("is_valid", pa.array(records.is_valid)) if records.is_valid else table
    return Examples(table=table, name=str(file), task="regression" if is_real else "classification", classes=classes)


def has_pairs(path: Path, encoding: str) -> bool:
    """Whether the file is a table in one of GLUE's layouts for pairs."""
    layout = Layout(encoding=encoding)
    if (kind := format_of(path, layout)) in ("lines", "trec"):
        return False
    rows, layout = table_rows(path, kind, layout)
    return _recognised(rows, layout)[1] is not None


def _recognised(rows: list[Row], layout: Layout) -> tuple[Layout, Column | None]:
    """The columns of a layout that GLUE has. Any other is left to the usual search for a text and a label."""
    rows = [row for row in rows if any(row.cells)]
    for row in rows[:_TITLE_ROWS] if layout.header is not False else []:
        names = {cell.strip().casefold(): cell.strip() for cell in row.cells}
        label = next((names[name] for name in _LABELS if name in names), None) if layout.label is None else layout.label
        for first, second in _PAIRS:
            if first in names and second in names:
                return replace(layout, text=names[first], label=label), names[second]
    cells = [row.cells for row in rows]
    if layout.header or not cells or len({*map(len, cells)}) > 1:
        return layout, None
    columns = list(zip(*cells, strict=True))
    if len(columns) == 4 and {*columns[1]} <= {"0", "1"} and all(len(mark) < 3 for mark in columns[2]):  # CoLA
        return replace(layout, header=False, text=3, label=1), None
    is_text = [2 * sum(" " in cell.strip() for cell in column) > len(column) for column in columns]
    if len(columns) == 3 and sum(is_text) == 2:
        left, right = (position for position in range(3) if is_text[position])
        return replace(layout, text=left, label=is_text.index(False)), right
    return layout, None


def _labels(file: Path, records: Records, regression: bool | None) -> tuple[list[Any], list[str] | None]:
    """The labels, and their classes unless they are real numbers."""
    if records.multi_label:
        raise WorkbenchError(f"{file} has several labels a text; read it with read_labelled")
    labels = records.labels if records.labels and any(records.labels) else []
    numbers = [_number(label) for label in labels]
    if regression is None:
        n_odd = sum(number is None for number in numbers)
        regression = 2 * n_odd < len(labels) and any(number and not number.is_integer() for number in numbers)
    for row, label, number in zip(records.rows, labels, numbers, strict=False):
        if not label or (regression and number is None):
            problem = f"the label {label!r:.30} is not a number" if label else "the label is missing"
            raise WorkbenchError(f"{file}, row {row}: {problem}; correct it, or delete the row")
    if regression or not labels:
        return numbers, None
    if None not in numbers and any("." in label for label in labels):  # a spreadsheet wrote 1 as 1.0
        labels = [f"{number:.15g}" for number in numbers]
    return labels, ["0", "1"] if {*labels} <= {"0", "1"} else class_names(labels)


def _number(label: str) -> float | None:
    try:
        number = float(label.replace(",", "."))
    except ValueError:
        return None
    return number if math.isfinite(number) else None
