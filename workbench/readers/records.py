"""What a reader is asked for, and what it finds, before any tokenizing."""

from collections.abc import Sequence
from dataclasses import dataclass

from workbench.settings import setting

Column = str | int  # a name, or a position counted from 0
FORMATS = ("lines", "csv", "tsv", "jsonl", "parquet", "xlsx", "trec")


@dataclass(frozen=True, kw_only=True)
class Layout:
    """How to read a source. Whatever is left as `None` is worked out from the source, or asked for in an error."""

    text: Column | Sequence[Column] | None = setting(None, "the text column's name, or its position from 0")
    label: Column | Sequence[Column] | None = setting(None, "the label column's name, or its position from 0")
    label_delim: str | None = setting(None, "the character between a text's labels, if it can have several")
    header: bool | None = setting(None, "whether a row names the columns")
    delimiter: str | None = setting(None, "the character between fields")
    quoted: bool | None = setting(None, "whether quotation marks enclose fields, or are ordinary text")
    sheet: str | None = setting(None, "the sheet of an Excel file")
    format: str | None = setting(None, f"where the file's name does not tell: {', '.join(FORMATS)}")
    encoding: str = setting("utf-8", "the file's text encoding")

    def __post_init__(self) -> None:
        if isinstance(self.label, list | tuple) and len(self.label) == 1:
            object.__setattr__(self, "label", self.label[0])


@dataclass(frozen=True)
class Row:
    number: int  # as an editor or a spreadsheet shows it
    cells: list[str]
    has_quotes: bool = False


@dataclass(frozen=True, kw_only=True)
class Records:
    """Raw documents. An empty label means that the document has none, or with `multi_label`, that it is in no class."""

    texts: list[str]
    rows: Sequence[int]
    labels: list[str] | None = None
    is_valid: list[bool] | None = None
    multi_label: bool = False
