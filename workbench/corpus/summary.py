"""Named facts that display well in a terminal and in a notebook."""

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
        return [(name.replace("_", " "), shown(value)) for name, value in self.items()]


def shown(value: Any) -> str:
    if isinstance(value, dict):
        return "; ".join(f"{name}: {shown(item)}" for name, item in value.items())
    if isinstance(value, float):
        return f"{value:.6g}"
    return f"{value:,}" if type(value) is int else str(value)
