"""Several labels a text: in one cell, as a list, or as a column of ticks per class."""

import ast
from collections.abc import Mapping

from workbench.corpus.labels import SEPARATOR
from workbench.errors import WorkbenchError
from workbench.readers.records import Row

_TICKS = dict.fromkeys(["1", "1.0", "true", "yes", "y", "x"], True)
_TICKS |= dict.fromkeys(["0", "0.0", "false", "no", "n", ""], False)


def several_labels(
    source: str, rows: list[Row], columns: Mapping[str, list[str]], delimiter: str | None
) -> list[str] | None:
    """Each row's class names, sorted and joined by `;`. None if the column holds one label a row."""
    cells, *others = columns.values()
    if others:
        lists = [
            [name for name, column in columns.items() if _is_ticked(source, row, name, column[index])]
            for index, row in enumerate(rows)
        ]
    elif any(cells) and all(_as_list(cell) is not None for cell in set(cells)):
        lists = [_as_list(cell) or [] for cell in cells]
    elif delimiter:
        lists = [cell.split(delimiter) for cell in cells]
    else:
        return None
    for row, names in zip(rows, lists, strict=True):
        if bad := next((name for name in names if SEPARATOR in name), None):
            raise WorkbenchError(f"{source}, row {row.number}: the class {bad!r} has a {SEPARATOR} in it; rename it")
    return [SEPARATOR.join(sorted({name.strip() for name in names} - {""})) for names in lists]


def _is_ticked(source: str, row: Row, name: str, cell: str) -> bool:
    if cell.casefold() not in _TICKS:
        raise WorkbenchError(
            f"{source}, row {row.number}: {name} is {cell!r:.30}; in several label columns, use 1 or 0"
        )
    return _TICKS[cell.casefold()]


def _as_list(cell: str) -> list[str] | None:
    """A list as JSON or pandas writes it. An empty cell is an empty list."""
    if not (cell.startswith("[") and cell.endswith("]")):
        return None if cell else []
    try:
        return [str(item) for item in ast.literal_eval(cell)]
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return None
