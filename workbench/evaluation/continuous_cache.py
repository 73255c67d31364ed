"""The continuous cache (Grave et al. 2017): recent targets get more probability where the outputs are alike."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from workbench.errors import require_at_least
from workbench.evaluation.score import Scored
from workbench.models.products import linear
from workbench.settings import check_shares

Parts = Iterable[tuple[Tensor, Tensor, Tensor]]  # outputs, losses and targets

_ROWS = 256
_THETAS = (0.05, 0.1, 0.15, 0.22, 0.33, 0.5, 0.662, 1.0, 1.5, 2.2, 3.3, 5.0)
_WEIGHTS = tuple(step / 100 for step in range(51))


@dataclass(frozen=True, kw_only=True)
class ContinuousCache:
    """The defaults are AWD-LSTM's for WikiText-2. `tune_cache` finds the best for another model."""

    window: int = 3785
    theta: float = 0.662  # sharpness of the softmax over past outputs
    weight: float = 0.1279  # the cache's share of the probability; the paper's lambda

    def __post_init__(self) -> None:
        require_at_least(1, window=self.window)
        check_shares(weight=self.weight)


def cached_losses(parts: Parts, cache: ContinuousCache) -> Scored:
    for from_cache, losses, targets in _cache_probabilities(parts, cache.window, [cache.theta]):
        yield _mixed(losses, from_cache[0], cache.weight), targets


def best_cache(parts: Parts, window: int, theta: float | None, weight: float | None) -> ContinuousCache:
    """The best of a grid over the settings that are `None`, from one pass of the model."""
    thetas, weights = _THETAS if theta is None else (theta,), _WEIGHTS if weight is None else (weight,)
    cache = ContinuousCache(window=window, weight=weights[0])
    totals: Tensor | float = 0.0
    for from_cache, losses, _ in _cache_probabilities(parts, window, thetas):
        sums = [_mixed(losses, from_cache, share).sum(1, dtype=torch.float64) for share in weights]
        totals = totals + torch.stack(sums)
    row, column = divmod(int(torch.as_tensor(totals).argmin()), len(thetas))
    return replace(cache, theta=thetas[column], weight=weights[row])


def _mixed(losses: Tensor, from_cache: Tensor, weight: float) -> Tensor:
    mixed = -torch.logaddexp(math.log1p(-weight) - losses, (weight * from_cache).log())
    return torch.where(from_cache.isnan(), losses, mixed)  # the first target has an empty cache


def _cache_probabilities(parts: Parts, window: int, thetas: Sequence[float]) -> Parts:
    """Replace each part's outputs by the cache's probability of each target, `[thetas, n]`."""
    past_outputs = past_targets = None
    for outputs, losses, targets in parts:
        keys = outputs if past_outputs is None else torch.cat([past_outputs, outputs])
        words = targets if past_targets is None else torch.cat([past_targets, targets])
        found = []
        for start in range(len(keys) - len(outputs), len(keys), _ROWS):
            rows, seen = slice(start, start + _ROWS), slice(max(0, start - window), start + _ROWS)
            likeness = linear(keys[rows], keys[seen])  # [rows, seen]
            n_earlier = start - seen.start
            barred = torch.full_like(likeness, -torch.inf)
            barred = barred.triu(n_earlier).add_(barred.tril_(n_earlier - window - 1))  # 0 within each row's window
            matches = (words[rows, None] == words[seen]).to(likeness.dtype)
            attention = (barred.add(likeness, alpha=theta).softmax(1) for theta in thetas)
            found.append(torch.stack([weights.mul_(matches).sum(1) for weights in attention]))
        yield torch.cat(found, dim=1), losses, targets
        past_outputs, past_targets = keys[-window:], words[-window:]
