"""A report as one HTML page that needs no other file."""

import base64
from collections.abc import Mapping
from html import escape

from workbench.runs.plots import Plot, curves_of, low_shot_points, plot_low_shot
from workbench.runs.record import Record, find_records
from workbench.runs.tables import Rows, as_html

_MOST_PLOTTED = 10  # runs
_STYLE = """
body { font: 15px system-ui, sans-serif; margin: 2em; color: #222; background: white }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: .35em .8em; border-bottom: 1px solid #ddd; text-align: left }
td { white-space: nowrap }
div { overflow-x: auto }
img { max-width: 100% }
"""


def as_page(rows: Rows, records: Mapping[str, Record]) -> str:
    """The table, then the curves of the first runs. Stages of one name share a plot."""
    plotted, by_stage = list(records)[:_MOST_PLOTTED], {}  # type: ignore[var-annotated]
    for run in plotted:
        for name, record in find_records([run], stages=True).items():
            if record["curves"].get("steps"):
                by_stage.setdefault("Training" if name == run else name.rpartition("/")[2], {})[name] = record
    plots = {stage: curves_of(own) for stage, own in by_stage.items()}
    plots |= {f"Low-shot curve of {run}": plot_low_shot(run) for run in plotted if low_shot_points(records[run])}
    sections = "".join(f"<h2>{escape(title)}</h2>{_image(plot, title)}" for title, plot in plots.items())
    head = f'<meta charset="utf-8"><title>Runs</title><style>{_STYLE}</style>'
    return f'<!doctype html><html lang="en">{head}<h1>Runs</h1><div>{as_html(rows)}</div>{sections}</html>'


def _image(plot: Plot, title: str) -> str:
    return (
        f'<img alt="{escape(title)}" src="data:image/svg+xml;base64,{base64.b64encode(plot.as_bytes("svg")).decode()}">'
    )
