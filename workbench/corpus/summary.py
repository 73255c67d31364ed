"""Named facts that display well in a terminal and in a notebook."""

import math
import statistics
from collections.abc import Sequence
from html import escape
from typing import Any


class Summary(dict[str, Any]):
    """A plain dictionary, shown as a table of two columns."""

    def __repr__(self) -> str:
        rows = self._rows()
        width = max((len(name) for name, _ in rows), default=0)
        return "\n".join(f"{name:<{width}}  {value}" for name, value in rows)

    def _repr_html_(self) -> str:
        cells = "".join(f"<tr><th>{escape(name)}</th><td>{escape(value)}</td></tr>" for name, value in self._rows())
        return f'<table class="tex2jax_ignore mathjax_ignore">{cells}</table>'  # a $ in a token is not mathematics

    def _rows(self) -> list[tuple[str, str]]:
        rows = []
        for name, value in self.items():
            is_table = isinstance(value, dict) and value and all(isinstance(item, dict) for item in value.values())
            title = name.replace("_", " ")
            rows += (
                [(f"{title}: {key}", shown(item)) for key, item in value.items()]
                if is_table
                else [(title, shown(value))]
            )
        return rows


def as_table(rows: Sequence[dict[str, Any]]) -> str:
    """Aligned columns, under their names."""
    names = list(dict.fromkeys(name for row in rows for name in row))
    lines = [names, *([shown(row.get(name, "")) for name in names] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def mean_and_deviation(results: Sequence[dict[str, Any]]) -> Summary:
    """Each real number's mean and sample standard deviation over several results, and whatever else they agree on."""
    combined = Summary()
    for name, first in results[0].items():
        values = [result[name] for result in results if name in result]
        if isinstance(first, float):
            combined[name] = statistics.fmean(values)
            if len(values) > 1 and all(map(math.isfinite, values)):
                combined[f"{name}_deviation"] = statistics.stdev(values)
        elif all(value == first for value in values):
            combined[name] = first
    return combined


def rounded_size(n_documents: int) -> int:
    """To two digits, because a split's size may vary a little with its seed."""
    return int(float(f"{n_documents:.2g}"))


def shown(value: Any) -> str:
    if isinstance(value, dict):
        return "; ".join(f"{name}: {shown(item)}" for name, item in value.items())
    if isinstance(value, list):
        return ", ".join(map(shown, value))
    if isinstance(value, float):
        return f"{value:.6g}"
    return f"{value:,}" if type(value) is int else str(value)
