"""Results on standard output."""

import csv
import json
import math
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from workbench.corpus.summary import Summary, as_table
from workbench.launch import is_first_process


def print_result(result: dict[str, Any], as_json: bool) -> None:
    if not is_first_process():
        return
    if as_json:
        print(json.dumps(_finite(result), ensure_ascii=False))
        return
    sections = {name: value for name, value in result.items() if isinstance(value, Summary)}
    for name, section in sections.items():
        print(f"[{name}]\n{section!r}\n")
    kind = type(result) if isinstance(result, Summary) else Summary
    print(repr(kind({name: value for name, value in result.items() if name not in sections})))


def print_table(rows: Sequence[dict[str, Any]], header: bool = True) -> None:
    print(as_table(rows) if header else as_table(rows).partition("\n")[2])


def print_spreadsheet(rows: Iterable[Iterable[Any]]) -> None:
    """CSV in which no text can be taken for a formula."""
    csv.writer(sys.stdout, lineterminator="\n").writerows(map(_as_text, row) for row in rows)


def _as_text(cell: Any) -> Any:
    if not isinstance(cell, str) or re.fullmatch(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?", cell):
        return cell
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@")) else cell


def _finite(value: Any) -> Any:
    """JSON has no infinity or NaN."""
    if isinstance(value, dict):
        return {name: _finite(item) for name, item in value.items()}
    if isinstance(value, list):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
