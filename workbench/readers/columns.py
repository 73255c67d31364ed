"""Finding the header, the text and the label in rows of cells, whichever format they came from."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from workbench.errors import WorkbenchError
from workbench.readers.multi_label import several_labels
from workbench.readers.records import Column, Layout, Records, Row

# The first name in each list wins over the others.
_TEXT_NAMES = ["text", "texts", "review", "reviews", "reviewtext", "sentence", "content", "body", "document", "tweet"]
_TEXT_NAMES += ["comment", "commenttext", "message", "question", "feedback"]
_LABEL_NAMES = ["label", "labels", "sentiment", "class", "category", "target", "polarity", "topic", "rating", "stars"]
_VALID_NAMES = ["isvalid", "isval", "isvalidation", "validation", "split"]
_MARKS = dict.fromkeys(["true", "1", "1.0", "yes", "y", "valid", "val", "validation", "dev"], True)
_MARKS |= dict.fromkeys(["false", "0", "0.0", "no", "n", "train", "training", ""], False)
_MAX_TITLE_ROWS = 20


@dataclass(frozen=True)
class _Table:
    source: str
    names: list[str] | None
    rows: list[Row]  # all of one width

    def column(self, position: int) -> list[str]:
        return [row.cells[position] for row in self.rows]

    def error(self, problem: str, row: Row | None = None) -> WorkbenchError:
        return WorkbenchError(f"{self.source}, row {row.number}: {problem}" if row else f"{self.source}: {problem}")


def to_records(source: str, rows: list[Row], layout: Layout, needs_labels: bool) -> Records:
    table = _regular_table(source, rows, layout)
    text_columns, label_columns, valid_column = _choose_columns(table, layout, needs_labels)
    cells = {table.names[i] if table.names else str(i): [*map(str.strip, table.column(i))] for i in label_columns}
    several = several_labels(source, table.rows, cells, layout.label_delim) if cells else None
    labels = several or next(iter(cells.values()), None)
    if labels is not None and needs_labels and not several and "" in labels:
        raise table.error("the label is missing; add it, or delete the row", table.rows[labels.index("")])
    return Records(
        texts=list(map(" ".join, zip(*map(table.column, text_columns), strict=True))),
        rows=[row.number for row in table.rows],
        labels=labels,
        multi_label=bool(several),
        is_valid=None if valid_column is None else _validation_marks(table, valid_column, needs_labels),
    )


def count_known_names(cells: Sequence[str], layout: Layout) -> int:
    requested = [column for column in (*_listed(layout.text), *_listed(layout.label)) if isinstance(column, str)]
    known = {*_TEXT_NAMES, *_LABEL_NAMES, *_VALID_NAMES[:3], *map(_plain, requested)}
    return len(known.intersection(_plain(cell) for cell in cells if len(cell) < 200))


def _plain(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()


def _listed(columns: Column | Sequence[Column] | None) -> list[Column]:
    return [] if columns is None else [columns] if isinstance(columns, str | int) else list(columns)


def _n_filled(row: Row) -> int:
    return sum(bool(cell.strip()) for cell in row.cells)


def _is_number(cell: str) -> bool:
    return re.fullmatch(r"\s*[-+]?[0-9]+([.,][0-9]+)?\s*", cell) is not None


def _regular_table(source: str, all_rows: list[Row], layout: Layout) -> _Table:
    """Set the title and the header aside, drop empty rows, and check that the rest have one width."""
    has_one_column = all(len(row.cells) <= 1 for row in all_rows)  # there, `""` is an empty text and not an empty row
    rows = [row for row in all_rows if any(map(str.strip, row.cells)) or (has_one_column and row.cells == [""])]
    header_at = _find_header(source, rows, layout)
    header, body = (None, _without_title(rows)) if header_at is None else (rows[header_at], rows[header_at + 1 :])
    if not body:
        raise WorkbenchError(f"{source} has no rows of data")
    width = len(header.cells) if header else Counter(len(row.cells) for row in body).most_common(1)[0][0]
    table = _Table(source, [name.strip() for name in header.cells] if header else None, body)
    needed = width if header is None else max(1, *(i + 1 for i, name in enumerate(header.cells) if name.strip()), 0)
    for row in body:
        if len(row.cells) != width:
            if len(row.cells) < needed or any(map(str.strip, row.cells[width:])):
                problem = f"has {len(row.cells)} fields where {width} are expected"
                raise table.error(f"{problem}; quote any text that holds the delimiter, or set delimiter", row)
            row.cells[:] = [*row.cells, *[""] * width][:width]
        if header and width > 1 and row.cells == header.cells and not _is_number(row.cells[-1]):
            raise table.error("repeats the header; delete it", row)
    return table


def _find_header(source: str, rows: list[Row], layout: Layout) -> int | None:
    """The position of the row that names the columns. Only titles may be above it."""
    if layout.header is False or not rows:
        return None
    top = rows[:_MAX_TITLE_ROWS]
    widest = max(map(_n_filled, top))
    is_title = [widest > 1 and _n_filled(row) == 1 and bool(row.cells[0]) for row in top]  # even if it is "Reviews"
    n_names = [0 if skip else count_known_names(row.cells, layout) for row, skip in zip(top, is_title, strict=True)]
    position = n_names.index(max(n_names))
    if n_names[position] >= 2:
        if data := next((row for i, row in enumerate(top[:position]) if _n_filled(row) > 1 and _recurs(rows, i)), None):
            problem = f"looks like data, but the header is in row {top[position].number}; move the header to the top"
            raise WorkbenchError(f"{source}, row {data.number}: {problem}")
        return position
    # With one known name or none, the first full row is a header only if it is unlike those below it.
    first_full = next(i for i, row in enumerate(top) if _n_filled(row) >= min(2, widest))
    if _heads_an_index(rows):
        return 0
    if layout.header:
        return first_full
    if n_names[position] and position <= first_full and not _recurs(rows, position):
        return position
    return 0 if _is_pandas_numbering(source, rows) else None


def _heads_an_index(rows: list[Row]) -> bool:
    """Whether the first row is pandas' header, whose cell above the index is empty."""
    first, *others = rows[0].cells
    return not first and all(others) and len(rows) > 1 and _counts_rows([row.cells[0] for row in rows[1:]])


def _without_title(rows: list[Row]) -> list[Row]:
    """Above a table that has no header, a title is lone cells that are no labels, with an empty row below them."""
    start = next((i for i, row in enumerate(rows[:_MAX_TITLE_ROWS]) if _n_filled(row) > 1), 0)
    is_set_apart = start > 0 and rows[start].number > rows[start - 1].number + 1 + rows[start - 1].has_quotes
    is_regular = all(len(row.cells) == len(rows[start].cells) for row in rows[start:])
    is_data = any(_recurs(rows, i) or _is_number(rows[i].cells[0]) or not rows[i].cells[0] for i in range(start))
    return rows[start:] if is_set_apart and is_regular and len(rows) > 2 * start and not is_data else rows


def _is_pandas_numbering(source: str, rows: list[Row]) -> bool:
    """Whether the first row is `0,1`: what pandas calls columns that have no names."""
    first = rows[0]
    if first.cells not in (["0", "1"], ["0", "1", "2"]) or first.has_quotes:
        return False
    if len(rows) == 1 or all(map(_is_number, rows[1].cells)):
        return False
    if _recurs(rows, 0):
        problem = "this may be data, or pandas' names for the columns; set header (--header or --no-header)"
        raise WorkbenchError(f"{source}, row {first.number}: {problem}")
    return True


def _recurs(rows: list[Row], position: int) -> bool:
    """Whether any cell of a row comes up again in its column."""
    cells = [cell.strip() for cell in rows[position].cells]
    later = (row for row in rows[position + 1 :] if row.cells != rows[position].cells or len(cells) == 1)
    return any(cell and cell == other.strip() for row in later for cell, other in zip(cells, row.cells, strict=False))


def _choose_columns(table: _Table, layout: Layout, needs_labels: bool) -> tuple[list[int], list[int], int | None]:
    """The positions of the text columns, the label columns and the validation column."""
    texts = [_position(table, column) for column in _listed(layout.text)]
    labels_asked = [_position(table, column) for column in _listed(layout.label)]
    label, more_labels = next(iter(labels_asked), None), labels_asked[1:]
    valid = _named(table, _VALID_NAMES, "validation", {*texts, label})
    if not texts and (named := _named(table, _TEXT_NAMES, "text", {label})) is not None:
        texts = [named]
    if label is None:
        label = _named(table, _LABEL_NAMES, "label", {*texts}, must_decide=needs_labels)

    width = len(table.rows[0].cells)
    free = [
        i
        for i in range(width)
        if i not in {*texts, label, *more_labels, valid} and any(map(str.strip, table.column(i)))
    ]
    if len(free) > (not texts) + (label is None) and _counts_rows(table.column(free[0])):
        free.pop(0)
    elif table.names and not table.names[0] and len(free) > 1 and free[0] == 0:
        free.pop(0)  # pandas' index
    if not texts and label is None and len(free) == 1 and width > 1 and _is_label_only(table, free[0]):
        label, free = free[0], [free[0] + 1]  # every text is empty
    if not texts and label is None and len(free) == 2:
        label = _likelier_label(table, *free)
        free.remove(label)
        labels, others = table.column(label), table.column(free[0])
        if table.names and len(set(labels)) == len(labels) and sum(map(len, labels)) > sum(map(len, others)):
            free = []  # a "label" that never repeats and is longer than its text is no safe guess
    if not texts and (len(free) == 1 or (width == 1 and label is None)):
        texts = [free.pop() if free else 0]
    if texts and label is None and needs_labels and len(free) == 1 and not _counts_rows(table.column(free[0])):
        label = free[0]

    if not texts or (label is None and needs_labels):
        missing = "label" if texts else "text"
        choices = (
            f"its name ({', '.join(filter(None, table.names))})" if table.names else f"position (0 to {width - 1})"
        )
        raise table.error(f"cannot tell which column is the {missing}; set {missing} (--{missing}) to {choices}")
    if table.names is None and layout.header is None:
        _check_first_row_is_data(table, texts[0], label)
    return texts, [column for column in (label, *more_labels) if column is not None], valid


def _position(table: _Table, column: Column) -> int:
    width = len(table.rows[0].cells)
    if isinstance(column, int):
        if not 0 <= column < width:
            raise table.error(f"there is no column {column}; positions run from 0 to {width - 1}")
        return column
    names = table.names or []
    found = [i for i, name in enumerate(names) if name == column]
    found = found or [i for i, name in enumerate(names) if _plain(name) == _plain(column)]
    if len(found) != 1:
        present = ", ".join(f"{cell:.30}" for cell in names or table.rows[0].cells)
        raise table.error(f"{len(found) or 'no'} columns are named {column!r}; give a position, or one of: {present}")
    return found[0]


def _named(table: _Table, usual: list[str], role: str, taken: set[int | None], must_decide: bool = True) -> int | None:
    names = {i: _plain(name) for i, name in enumerate(table.names or []) if i not in taken}
    found = [i for i, name in names.items() if name == usual[0]] or [i for i, name in names.items() if name in usual]
    if len(found) > 1 and must_decide and table.names:
        candidates = " and ".join(repr(table.names[i]) for i in found)
        remedy = "rename one" if role == "validation" else f"choose one with {role} (--{role})"
        raise table.error(f"the columns {candidates} could each be the {role}; {remedy}")
    return found[0] if len(found) == 1 else None


def _counts_rows(column: list[str]) -> bool:
    """Whether this is an index column: integers that never repeat."""
    return all(cell.strip().isdecimal() for cell in column) and len(set(column)) == len(column)


def _is_label_only(table: _Table, position: int) -> bool:
    is_last = position == len(table.rows[0].cells) - 1
    return table.names is None and not is_last and all(map(_is_number, table.column(position)))


def _starts_with_a_label(column: list[str]) -> bool:
    first = column[0].strip()
    return _is_number(first) or any(first == cell.strip() for cell in column[1:])


def _likelier_label(table: _Table, left: int, right: int) -> int:
    """The left column, unless the right one is plainly the label."""
    first, second = table.column(left), table.column(right)
    is_briefer = sum(map(len, second)) < sum(map(len, first))
    repeats_more = len(set(second)) < len(set(first)) or not _starts_with_a_label(first)
    return right if is_briefer and repeats_more and _starts_with_a_label(second) else left


def _check_first_row_is_data(table: _Table, text: int, label: int | None) -> None:
    first = table.rows[0]
    if label is None:
        cell, others = first.cells[text].strip(), table.column(text)[1:]
        words = cell.casefold().replace("_", " ").split()
        is_name = len(words) <= 3 and all(map(str.isalpha, words)) and not set(words).isdisjoint(_TEXT_NAMES)
        is_lone_word = cell.isidentifier() and len(others) > 2 and 2 * sum(" " in each for each in others) > len(others)
        is_data, reason = not (is_name or is_lone_word), f"{cell[:30]!r} reads like a column's name"
    else:
        is_data = not first.cells[label].strip() or _starts_with_a_label(table.column(label))
        reason = f"its label {first.cells[label][:30]!r} never comes up again"
    if not is_data:
        raise table.error(f"this may be a header, because {reason}; set header (--header or --no-header)", first)


def _validation_marks(table: _Table, position: int, has_labels: bool) -> list[bool] | None:
    """Without labels, test rows count as held out, so that a language model never trains on them."""
    marks = [cell.strip().casefold() for cell in table.column(position)]
    meanings = _MARKS if has_labels and set(marks) != {"test"} else _MARKS | {"test": True}
    odd = next((row for row, mark in zip(table.rows, marks, strict=True) if mark not in meanings), None)
    if odd is not None and has_labels:
        problem = f"{odd.cells[position]!r} marks the row as neither training nor validation"
        raise table.error(f"{problem}; use true or false, and keep test rows in a file of their own", odd)
    return None if odd else [meanings[mark] for mark in marks]
