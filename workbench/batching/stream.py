"""One stream of ids, cut into rows and walked in BPTT windows."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from workbench.corpus.corpus import Corpus
from workbench.corpus.ragged import Ragged
from workbench.corpus.vocab import IGNORED, PAD_ID, Vocab
from workbench.errors import WorkbenchError, require_at_least

_SHORTEST, _DEVIATION, _SHARE_HALVED = 5, 5, 0.05  # of variable windows (Merity et al. 2017)

Ids = Ragged | np.ndarray | Tensor | Sequence[Any]


def as_documents(ids: Ids | Corpus, vocab: Vocab | None = None) -> Ragged:
    """A `Ragged` from a list of arrays, or from a corpus and its `vocab`. A single 1-D array is one document."""
    if isinstance(ids, Corpus) and vocab is not None:
        return vocab.encode(ids)
    if isinstance(ids, Ragged):
        return ids
    if not isinstance(ids, np.ndarray | Tensor | list | tuple | range):
        raise WorkbenchError(f"expected ids, got a {type(ids).__name__}; make them with vocab.encode")
    if len(ids) and np.ndim(ids[0]) > 0:
        return Ragged.from_rows(_integers(row) for row in ids)
    return Ragged(_integers(ids), np.array([0, len(ids)]))


def _integers(values: Any) -> np.ndarray:
    array = np.asarray(values.cpu() if isinstance(values, Tensor) else values)
    if array.ndim != 1 or (array.size and array.dtype.kind not in "iu"):
        raise WorkbenchError(f"ids must be rows of integers, got {array.dtype} values; make them with vocab.encode")
    return array


def as_stream(ids: Ids, backwards: bool = False) -> np.ndarray:
    flat = as_documents(ids).flat
    return flat[::-1] if backwards else flat


def on_device(stream: np.ndarray, device: torch.device | None = None) -> Tensor:
    return torch.from_numpy(np.array(stream, dtype=np.int32)).to(device)  # a copy: the stream may be read-only


def cut_rows(stream: Tensor, n_rows: int, start: int = 0, stop: int | None = None) -> tuple[Tensor, Tensor]:
    """Columns `start:stop` of the inputs and targets, where each row carries on from the one above it."""
    n_targets = len(stream) - 1
    length = -(-n_targets // n_rows)
    columns = torch.arange(start, length if stop is None else min(stop, length), device=stream.device)
    positions = torch.arange(n_rows, device=stream.device)[:, None] * length + columns  # [rows, time]
    is_real = positions < n_targets
    positions *= is_real
    return stream[positions].long().where(is_real, PAD_ID), stream[positions + 1].long().where(is_real, IGNORED)


class TextReader:
    """`(inputs, targets)` windows, each `[batch_size, time]`, in which every token after the first is a target once.

    Row `r` of a window carries on from row `r` of the one before. Where the rows do not come out even, the last
    targets are -100.
    """

    def __init__(self, ids: Ids, bptt: int = 70, batch_size: int = 1, backwards: bool = False) -> None:
        require_at_least(1, bptt=bptt, batch_size=batch_size)
        self.stream = as_stream(ids, backwards)
        self.bptt = bptt
        self.batch_size = batch_size

    @property
    def n_targets(self) -> int:
        return max(0, len(self.stream) - 1)

    def __len__(self) -> int:
        return -(-self.n_targets // (self.batch_size * self.bptt))

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        return self.windows()

    def windows(self, first: int = 0, device: torch.device | None = None) -> Iterator[tuple[Tensor, Tensor]]:
        """The windows from number `first` on."""
        return windows_between(self.stream, self.batch_size, self.bptt * np.arange(first, len(self) + 1), device)


def windows_between(
    stream: np.ndarray, n_rows: int, edges: np.ndarray, device: torch.device | None
) -> Iterator[tuple[Tensor, Tensor]]:
    """The windows from each column in `edges` to the next. The ids move to the device once, and are cut there."""
    moved = on_device(stream, device)
    return (cut_rows(moved, n_rows, start, stop) for start, stop in pairwise(edges.tolist()))


def variable_edges(length: int, bptt: int, generator: np.random.Generator) -> np.ndarray:
    """Edges for AWD-LSTM's windows of random widths. The first is the widest possible, so a GPU allocates once."""
    shortest, widest = min(bptt, _SHORTEST), bptt + 4 * _DEVIATION
    n_draws = length // shortest + 1
    means = np.where(generator.random(n_draws) < _SHARE_HALVED, bptt / 2, bptt)
    widths = generator.normal(means, _DEVIATION).round().clip(shortest, widest).astype(np.int64)
    edges = np.cumsum([0, widest, *widths])
    return np.append(edges[edges < length], length)
