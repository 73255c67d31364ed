"""The QRNN beside the LSTM at an equal number of parameters, and its scan beside a step loop."""

from dataclasses import replace
from pathlib import Path

import torch
from harness import isolated, main, report, timed
from stock import DEVICE, StepClock
from torch import Tensor

import workbench as wb
from workbench.memory import reusing_memory
from workbench.models.scan import gated_average

LSTM = wb.Shape(embedding=128, hidden=256, layers=2)
LSTM_EPOCHS = 3


def step_loop(values: Tensor, updates: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
    cells = []
    for value, update in zip(values.unbind(1), updates.unbind(1), strict=True):
        cell = torch.lerp(cell, value, update)
        cells.append(cell)
    return torch.stack(cells, 1), cell


def scan(data: Path) -> None:
    for shape, has_backward in [
        ((64, 35, 256), True),
        ((20, 70, 1550), True),
        ((8, 700, 256), True),
        ((1, 2000, 256), False),
    ]:
        inputs = [torch.rand(size, device=DEVICE, requires_grad=has_backward) for size in (shape, shape, shape[::2])]

        def run(function: object, inputs: list[Tensor] = inputs, has_backward: bool = has_backward) -> None:
            cells, _ = function(*inputs)  # type: ignore[operator]
            if has_backward:
                torch.autograd.grad(cells, inputs, cells)
            torch.cuda.synchronize() if DEVICE.type == "cuda" else None

        with reusing_memory():
            ours, peer = (
                timed(lambda function=function: run(function), 30)[0] for function in (gated_average, step_loop)
            )
        report(f"the scan at {shape}, {'with' if has_backward else 'without'} gradients", ours, peer, "a step loop")


def pretrained(data: Path, shape: wb.Shape, epochs: int) -> tuple[float, float, float, float, int]:
    """Seconds for a step, for the fit and for validation; the validation perplexity; the parameters."""
    torch.manual_seed(0)
    ptb, clock = wb.read_splits(data / "ptb"), StepClock()
    learn = wb.lm_learner(
        wb.lm_dataloaders(ptb.train, ptb.valid, batch_size=64, bptt=35), preset=shape, alpha=0, beta=0
    )
    with learn.no_bar(), learn.no_logging():
        fitting, _ = timed(lambda: learn.fit_slanted(epochs, 2e-2, rising=0.05, cbs=clock))
    validating, score = timed(lambda: wb.validate(learn.model, ptb.valid), 2)
    return clock.seconds, fitting, validating, score.perplexity, sum(part.numel() for part in learn.parameters())


def qrnn(data: Path) -> None:
    peer = isolated(pretrained, data, LSTM, LSTM_EPOCHS)
    shape = wb.shape_for_budget(peer[4], 10_001, replace(LSTM, layers=3), encoder="qrnn", multiple_of=16)
    ours = isolated(pretrained, data, shape, LSTM_EPOCHS)
    epochs = max(1, round(LSTM_EPOCHS * peer[1] / ours[1]))
    ours = ours if epochs == LSTM_EPOCHS else isolated(pretrained, data, shape, epochs)
    report("a step", ours[0], peer[0], "the LSTM", f"{shape}: {ours[4]:,} parameters against {peer[4]:,}.")
    report("validation", ours[2], peer[2], "the LSTM")
    note = f"Perplexity {ours[3]:.1f} after {epochs} epochs, against {peer[3]:.1f} after {LSTM_EPOCHS}."
    report("training on PTB", ours[1], peer[1], "the LSTM", note)


if __name__ == "__main__":
    main({"scan": scan, "qrnn": qrnn}, __doc__)
