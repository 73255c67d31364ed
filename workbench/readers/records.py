"""What a reader is asked for, and what it finds, before any tokenizing."""

from collections.abc import Sequence
from dataclasses import dataclass

Column = str | int  # a name, or a position counted from 0
FORMATS = ("lines", "csv", "tsv", "jsonl", "parquet", "xlsx", "trec")


@dataclass(frozen=True, kw_only=True)
class Layout:
    """How to read a source. Whatever is left as `None` is worked out from the source, or asked for in an error."""

    text: Column | Sequence[Column] | None = None  # several columns are joined by spaces
    label: Column | None = None
    header: bool | None = None
    delimiter: str | None = None
    quoted: bool | None = None  # whether quotation marks enclose fields, or are ordinary text
    sheet: str | None = None
    format: str | None = None  # one of FORMATS, where the file's name does not tell
    encoding: str = "utf-8"


@dataclass(frozen=True)
class Row:
    number: int  # as an editor or a spreadsheet shows it
    cells: list[str]


@dataclass(frozen=True, kw_only=True)
class Records:
    """Raw documents. An empty label means that the document has none."""

    texts: list[str]
    rows: Sequence[int]
    labels: list[str] | None = None
    is_valid: list[bool] | None = None
