"""Plots of what records hold."""

import io
import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from workbench.errors import WorkbenchError
from workbench.runs.record import Record, find_records, read_record

_MOST_CURVES = 10  # matplotlib has that many colours


class Plot(Figure):
    """A figure that needs no window, and shows itself in a notebook. Save it with `savefig`."""

    def __init__(self, width: float, height: float) -> None:
        super().__init__((width, height), layout="constrained")

    def as_bytes(self, kind: str) -> bytes:
        stream = io.BytesIO()
        self.savefig(stream, format=kind)
        return stream.getvalue()

    def _repr_png_(self) -> bytes:
        return self.as_bytes("png")


def as_label(text: object) -> str:
    """matplotlib would read the text between two dollar signs as mathematics."""
    return str(text).replace("$", r"\$")


def plot_curves(*runs: Any) -> Plot:
    """Training loss, validation loss and learning rate, for learners or for each stage in runs' folders."""
    learners = [run for run in runs if hasattr(run, "history")]
    folders = [run for run in runs if isinstance(run, str | Path | list | tuple)]
    if len(learners) + len(folders) < len(runs):
        raise WorkbenchError("plot_curves takes our learners and runs' folders; for fastai's, use recorder.plot_loss")
    records = {f"learner {number}": run.history.facts() for number, run in enumerate(learners, 1)}
    return curves_of(records | (find_records(folders, stages=True) if folders else {}))


def curves_of(records: Mapping[str, Record]) -> Plot:
    curves = {name: record["curves"] for name, record in records.items() if record["curves"].get("steps")}
    if not curves:
        raise WorkbenchError("none of these runs has finished an epoch, so there are no curves to plot")
    plot, lines = Plot(10, 4.2), []
    losses, rates = plot.subplots(1, 2)
    for curve in list(curves.values())[:_MOST_CURVES]:
        lines += losses.plot(curve["steps"], np.array(curve["train_loss"], float))
        epochs = np.array([[epoch["step"], epoch.get("valid_loss")] for epoch in curve["epochs"]], float).reshape(-1, 2)
        losses.plot(*epochs.T, "o", color=lines[-1].get_color(), markersize=4)
        rates.plot(curve["steps"], curve["lr"])
    losses.set(xlabel="step", ylabel="loss", title="Training loss (lines) and validation loss (dots)")
    rates.set(xlabel="step", ylabel="learning rate", title="Rate of the last parameter group")
    title = f"the first {_MOST_CURVES} of {len(curves)}" if len(curves) > _MOST_CURVES else None
    paths = [Path(name).absolute() for name in list(curves)[:_MOST_CURVES]]
    names = [as_label(path.relative_to(os.path.commonpath([path.parent for path in paths]))) for path in paths]
    plot.legend(lines, names, loc="outside lower center", ncols=3, frameon=False, title=title)
    return plot


def plot_low_shot(run: str | Path) -> Plot:
    """Validation error against the number of labels, from a recipe that has `label_counts`. Bars are deviations."""
    points = low_shot_points(read_record(run))
    if not points:
        raise WorkbenchError(f"{run} has no low-shot figures; run a recipe such as ulmfit-low-shot")
    plot = Plot(6, 4)
    axes = plot.subplots()
    for method, own in points.items():
        counts, accuracies, deviations = np.array(sorted(own)).T
        axes.errorbar(counts, 100 * (1 - accuracies), 100 * deviations, marker="o", capsize=3, label=method)
    axes.set(xscale="log", xlabel="labelled examples", ylabel="validation error (%)")
    axes.set_xticks(counts, [f"{count:,.0f}" for count in counts])
    axes.minorticks_off()
    axes.legend()
    return plot


def low_shot_points(record: Record) -> dict[str, list[tuple[int, float, float]]]:
    result, points = record.get("result", {}), {}  # type: ignore[var-annotated]
    for name, value in result.items():
        if found := re.fullmatch(r"(\d+) labels, (.+): valid_accuracy", name):
            points.setdefault(found[2], []).append((int(found[1]), value, result.get(f"{name}_deviation", 0)))
    return points
