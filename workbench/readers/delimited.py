"""CSV and TSV to rows of cells."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from workbench.atomic import replacing
from workbench.errors import WorkbenchError
from workbench.readers.columns import count_known_names
from workbench.readers.files import MAX_CHARACTERS, lines_of, suffix_of
from workbench.readers.records import Layout, Row

_DELIMITERS = ",\t;|"
_SAMPLE_ROWS = 200
# In a cell, a sign that the row was cut in the wrong place.
_QUOTE_AFTER_LABEL = re.compile(rf'[^\s"]*[{_DELIMITERS}]"')


def read_delimited(path: Path, layout: Layout) -> list[Row]:
    lines = list(lines_of(path, layout.encoding))
    delimiter = "\t" if layout.delimiter == r"\t" else layout.delimiter or ("\t" if layout.format == "tsv" else None)
    if lines and (hint := re.fullmatch("sep=(.)", lines[0])):  # Excel's own way to name the delimiter
        delimiter, lines[0] = delimiter or hint[1], ""
    delimiter = delimiter or find_delimiter(lines, layout)
    if len(delimiter) != 1:
        raise WorkbenchError(f"the delimiter must be one character, got {delimiter!r}")
    if layout.quoted is None and delimiter == "\t":
        return _quoted_or_bare(path, lines)
    return _bare(lines, delimiter) if layout.quoted is False else list(_quoted(path, lines, delimiter))


def find_delimiter(lines: list[str], layout: Layout) -> str:
    """The delimiter that makes the first rows look most like a table."""

    def tidiness(delimiter: str) -> tuple[float, ...]:
        rows = sample_rows(lines, delimiter)
        if not rows:
            return ()
        width, n_regular = Counter(map(len, rows)).most_common(1)[0]
        unquoted = [cells for cells in rows if not any('"' in cell for cell in cells)]
        header = max(unquoted, key=lambda cells: count_known_names(cells, layout), default=[])
        n_names = count_known_names(header, layout)
        n_misquoted = sum(bool(_QUOTE_AFTER_LABEL.match(cells[0])) for cells in rows)
        columns = zip(*(cells for cells in rows if len(cells) == width), strict=True)
        fewest_values = min(len(set(column)) for column in columns)  # labels repeat; halves of sentences do not
        return n_names, len(header) > 1 if n_names else width > 1, (n_regular - n_misquoted) / len(rows), -fewest_values

    return max(_DELIMITERS, key=tidiness)


def sample_rows(lines: list[str], delimiter: str) -> list[list[str]]:
    """The first rows that are not empty, parsed forgivingly."""
    rows: list[list[str]] = []
    with suppress(csv.Error):
        rows.extend(islice((cells for cells in _reader(lines, delimiter, strict=False) if any(cells)), _SAMPLE_ROWS))
    return rows


def _reader(lines: Iterable[str], delimiter: str, strict: bool) -> Any:
    csv.field_size_limit(max(MAX_CHARACTERS, csv.field_size_limit()))
    ended = (line + "\n" for line in lines)
    return csv.reader(ended, delimiter=delimiter, strict=strict, skipinitialspace=not delimiter.isspace())


def _quoted(path: Path, lines: list[str], delimiter: str) -> Iterator[Row]:
    reader = _reader(lines, delimiter, strict=True)
    start = 1
    try:
        for cells in reader:
            yield Row(start, cells, has_quotes='"' in lines[start - 1])
            start = reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            problem = f"a field has more than {MAX_CHARACTERS:,} characters; break it up"
        else:
            problem = "a quote is not closed where its field ends; fix it, or set quoted to false (--no-quoted)"
        raise WorkbenchError(f"{path}, row {start}: {problem}") from error


def _bare(lines: list[str], delimiter: str) -> list[Row]:
    return [Row(number, line.split(delimiter) if line else []) for number, line in enumerate(lines, 1)]


def _quoted_or_bare(path: Path, lines: list[str]) -> list[Row]:
    """Spreadsheets quote the fields of a TSV file. Most scripts do not, and their texts may begin with a quote."""
    bare = _bare(lines, "\t")
    with_quotes = [cell for row in bare for cell in row.cells if '"' in cell]
    if not any(cell.startswith('"') for cell in with_quotes):
        return bare
    widths = [len(row.cells) for row in bare if any(row.cells)]
    bare_is_regular = len(set(widths[widths.index(max(widths)) :])) == 1  # titles may come first
    try:
        quoted = list(_quoted(path, lines, "\t"))
    except WorkbenchError:
        if bare_is_regular:
            return bare
        raise
    if not bare_is_regular:
        return quoted
    if not all(cell.startswith('"') or cell.endswith('"') for cell in with_quotes):
        return bare  # a writer that quotes would have enclosed this cell
    if len(quoted) == len(bare):
        return quoted if all(cell.startswith('"') for cell in with_quotes) else bare
    merged = next(row.number for row in quoted if any("\n" in cell for cell in row.cells))
    raise WorkbenchError(
        f"{path}, row {merged}: a quote either encloses several lines or is ordinary text; "
        "say which with the quoted setting (--quoted or --no-quoted)"
    )


def lines_to_csv(source: str | Path, target: str | Path, *, label: str | int = 0, encoding: str = "utf-8") -> None:
    """Write each line of a text file as a headerless `label,text` row. The texts read back unchanged."""
    source, target = Path(source).expanduser(), Path(target).expanduser()
    if target.exists() and target.samefile(source):
        raise WorkbenchError(f"{target} is the source file itself; choose another target")
    if suffix_of(target) != target.suffix.lower():
        raise WorkbenchError(f"{target} would not be compressed; choose a name that ends in .csv")
    with replacing(target) as draft, draft.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.writer(stream, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
        writer.writerows((label, line) for line in lines_of(source, encoding))
