"""JSON Lines, Parquet, Excel and data frames to rows of cells. The first row names the columns, except in Excel."""

import io
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from workbench.errors import WorkbenchError, import_extra
from workbench.readers.files import lines_of, open_bytes
from workbench.readers.records import Layout, Row


def json_objects(path: Path, encoding: str) -> Iterable[tuple[int, dict[str, Any]]]:
    """Each line's number and object. Numbers stay as typed."""
    for number, line in enumerate(lines_of(path, encoding), 1):
        if not line.strip():
            continue
        try:
            item = json.loads(line, parse_int=str, parse_float=str, parse_constant=lambda _: None)
        except (ValueError, RecursionError) as error:
            raise WorkbenchError(f"{path}, row {number}: not valid JSON ({error}); write one object a line") from error
        if not isinstance(item, dict):
            raise WorkbenchError(f"{path}, row {number}: not a JSON object; write one object a line")
        yield number, item


def read_jsonl(path: Path, layout: Layout) -> list[Row]:
    objects = dict(json_objects(path, layout.encoding))
    names = list(dict.fromkeys(name for item in objects.values() for name in item))
    return [
        Row(0, names),
        *(Row(number, [_cell(item.get(name)) for name in names]) for number, item in objects.items()),
    ]


def read_parquet(path: Path, layout: Layout) -> list[Row]:
    from pyarrow import parquet

    with open_bytes(path) as stream:
        try:
            return rows_of_frame(parquet.read_table(pa.BufferReader(stream.read())))
        except pa.ArrowInvalid as error:
            raise WorkbenchError(f"{path} is damaged, or is not a Parquet file; get it again") from error


def read_xlsx(path: Path, layout: Layout) -> list[Row]:
    openpyxl = import_extra("openpyxl", "excel")
    with open_bytes(path) as stream:
        contents = io.BytesIO(stream.read())
        workbook = openpyxl.load_workbook(contents)
    sheets = {sheet.title: sheet for sheet in workbook.worksheets if any(any(row) for row in sheet.values)}
    name = layout.sheet or (next(iter(sheets)) if len(sheets) == 1 else None)
    if name not in sheets:
        raise WorkbenchError(f"{path} has data in the sheets {list(sheets)}; choose one with sheet (--sheet)")
    if formulas := [cell for row in sheets[name].rows for cell in row if cell.data_type == "f"]:
        # pandas stores a text such as "=) lovely" as a formula with no result. That stays text.
        results = openpyxl.load_workbook(contents, data_only=True)[name]
        for cell in formulas:
            result = results[cell.coordinate]
            if result.value is not None or result.data_type != "n":
                cell.value = result.value
    unescape = openpyxl.utils.escape.unescape  # Excel writes a carriage return as _x000D_
    return [Row(number, [unescape(_cell(value)) for value in row]) for number, row in enumerate(sheets[name].values, 1)]


def rows_of_frame(frame: Any) -> list[Row]:
    """A pandas `DataFrame`, or anything with `to_pandas`, such as a Hugging Face `Dataset`."""
    if hasattr(frame, "to_pandas"):
        frame = frame.to_pandas()
    values = frame.astype(object).where(frame.notna(), None)
    body = (Row(number, [*map(_cell, row)]) for number, row in enumerate(values.itertuples(index=False), 1))
    return [Row(0, [str(name) for name in frame.columns]), *body]


def _cell(value: Any) -> str:
    if isinstance(value, list | tuple | np.ndarray):
        return str([_cell(item) for item in value])
    if isinstance(value, float) and value.is_integer():  # integers turn into floats when one of them is missing
        return str(int(value))
    return "" if value is None else str(value)
