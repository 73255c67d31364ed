"""A table as text for a terminal, a paper or a spreadsheet. Users' text stays text in each."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from html import escape
from typing import Any

from workbench.corpus.summary import as_table

Rows = Sequence[Mapping[str, Any]]

_LATEX = {character: f"\\{character}" for character in "&%$#_{}"} | {"±": r"$\pm$", "[": "{[}", "*": "{*}"}
_LATEX |= {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
_LATEX |= {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}


def as_terminal(rows: Rows) -> str:
    return as_table(_for_reading(rows))


def as_markdown(rows: Rows) -> str:
    header, *body = _cells(rows, lambda text: re.sub(r"([\\`*_|<>\[\]&$~])", r"\\\1", text))
    return "\n".join(f"| {' | '.join(line)} |" for line in [header, ["---"] * len(header), *body])


def as_latex(rows: Rows) -> str:
    header, *body = (
        " & ".join(line) + r" \\" for line in _cells(rows, lambda text: text.translate(str.maketrans(_LATEX)))
    )
    columns = "l" * len(_for_reading(rows)[0])
    return "\n".join(
        [rf"\begin{{tabular}}{{{columns}}}", r"\hline", header, r"\hline", *body, r"\hline", r"\end{tabular}"]
    )


def as_html(rows: Rows) -> str:
    header, *body = _cells(rows, escape)
    header = [re.sub("([._])", r"\1<wbr>", name) for name in header]  # so that long names wrap
    lines = [("th", header), *(("td", line) for line in body)]
    return (
        "<table>"
        + "".join(f"<tr>{''.join(f'<{tag}>{cell}</{tag}>' for cell in line)}</tr>" for tag, line in lines)
        + "</table>"
    )


def as_csv(rows: Rows) -> str:
    return as_spreadsheet([rows[0].keys(), *(row.values() for row in rows)]).removesuffix("\n")


def as_spreadsheet(lines: Iterable[Iterable[Any]]) -> str:
    """CSV in which no text can be taken for a formula."""
    stream = io.StringIO()
    csv.writer(stream, lineterminator="\n").writerows(map(_as_text, line) for line in lines)
    return stream.getvalue()


def _as_text(cell: Any) -> Any:
    if not isinstance(cell, str) or re.fullmatch(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)([eE][-+]?[0-9]+)?", cell):
        return cell
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@")) else cell


def _cells(rows: Rows, escaped: Callable[[str], str]) -> list[list[str]]:
    shown = _for_reading(rows)
    return [[*map(escaped, line)] for line in [[*shown[0]], *([*row.values()] for row in shown)]]


def _for_reading(rows: Rows) -> list[dict[str, str]]:
    """Each deviation goes beside its mean."""
    return [{name: _cell(row, name) for name in row if not name.endswith("_deviation")} for row in rows]


def _cell(row: Mapping[str, Any], name: str) -> str:
    """Four significant digits. A score keeps its last zeros, so that a column of them reads alike."""
    value, deviation = row[name], row.get(f"{name}_deviation")
    if not isinstance(value, float):
        return "" if value is None else f"{value:,}" if type(value) is int else " ".join(str(value).split())
    style = ",.0f" if abs(value) >= 999.95 else "#.4g" if name.startswith(("valid_", "test_", "folds_")) else ".4g"
    return format(value, style) + ("" if deviation is None else f" ± {deviation:.2g}")
