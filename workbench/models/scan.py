"""The QRNN's recurrence as a scan. It only multiplies and adds, so saturated gates and long windows are safe."""

from typing import Any

import torch
from torch import Tensor

_WIDE_STEP = 8192  # values; from here on a processor gains more from doing less work than from fewer calls


def gated_average(values: Tensor, updates: Tensor, start: Tensor) -> tuple[Tensor, Tensor]:
    """`cell += updates[:, t] * (values[:, t] - cell)` for each `t`: all the cells `[batch, time, size]`, and the last.

    The sums, and the last cell, have the precision of `start`.
    """
    return _GatedAverage.apply(values, updates, start)


class _GatedAverage(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, updates: Tensor, start: Tensor) -> tuple[Tensor, Tensor]:
        shares = updates.to(start.dtype)
        kept, cells = 1 - shares, values.to(start.dtype, copy=True).mul_(shares)
        cells[:, 0].addcmul_(kept[:, 0], start)
        _accumulate(cells, kept, reverse=False)
        last, cells = cells[:, -1].clone(), cells.to(values.dtype)
        ctx.save_for_backward(values, updates, start, kept, cells)
        return cells, last

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, cells_grad: Tensor, last_grad: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        values, updates, start, kept, cells = ctx.saved_tensors
        totals = cells_grad.to(start.dtype, copy=True)
        totals[:, -1] += last_grad
        if totals.shape[1] > 1:
            totals[:, -2].addcmul_(kept[:, -1], totals[:, -1])
            _accumulate(totals[:, :-1], kept[:, 1:], reverse=True)
        start_grad, totals = kept[:, 0] * totals[:, 0], totals.to(values.dtype)
        changes = torch.cat([start[:, None].to(cells.dtype), cells[:, :-1]], dim=1)
        return totals * updates, torch.sub(values, changes, out=changes).mul_(totals), start_grad


def _accumulate(sums: Tensor, factors: Tensor, reverse: bool) -> None:
    """In place, add to each step of `sums` its factor times the finished step before it, or after it if `reverse`."""
    length = sums.shape[1]
    if length < 2:
        return
    if sums.is_cpu and sums[:, 0].numel() >= _WIDE_STEP:
        steps, step_factors = (part.unbind(1)[:: -1 if reverse else 1] for part in (sums, factors))
        for before, step, factor in zip(steps, steps[1:], step_factors[1:], strict=False):
            step.addcmul_(factor, before)
        return
    # Merge the steps in pairs, solve that half-length problem, then fill in the steps between.
    odd = length % 2
    if reverse:
        first, second = slice(odd + 1, None, 2), slice(odd, None, 2)
        between, sources = slice(1 - odd, -1, 2), slice(2 - odd, None, 2)
    else:
        first, second = slice(0, -1, 2), slice(1, None, 2)
        between, sources = slice(2, None, 2), slice(1, -1, 2)
    sums[:, second].addcmul_(factors[:, second], sums[:, first])
    _accumulate(sums[:, second], factors[:, second] * factors[:, first], reverse)
    sums[:, between].addcmul_(factors[:, between], sums[:, sources])
