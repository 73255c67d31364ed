"""Whole documents in padded batches of similar lengths."""

import numpy as np
import torch
from torch import Tensor

from workbench.corpus.ragged import Ragged
from workbench.corpus.vocab import PAD_ID

_LENGTH_JITTER = 0.02  # enough to change who shares a batch each epoch, at the price of a little padding


def pad(documents: Ragged, rows: np.ndarray, backwards: bool = False) -> tuple[Tensor, Tensor]:
    """The chosen documents as ids `[batch, time]`, padded on the right, and their lengths `[batch]`."""
    chosen = [documents[row] for row in rows]
    ids = np.full((len(chosen), max(map(len, chosen))), PAD_ID, np.int64)
    for row, document in zip(ids, chosen, strict=True):
        row[: len(document)] = document[::-1] if backwards else document
    return torch.from_numpy(ids), torch.tensor([len(document) for document in chosen])


def batches_by_length(
    lengths: np.ndarray, max_rows: int, max_tokens: int | None, generator: np.random.Generator | None = None
) -> list[np.ndarray]:
    """Row numbers in batches of at most `max_rows` rows and `max_tokens` padded tokens, but at least one row.

    The longest come first. With a generator, the rows are only roughly sorted and the other batches are shuffled.
    """
    noise = 1.0 if generator is None else np.exp(generator.normal(0, _LENGTH_JITTER, len(lengths)))
    order = np.argsort(-lengths * noise, kind="stable")
    # Sizes come from the exact order, so that every epoch has the same number of batches.
    descending = np.sort(lengths)[::-1]
    batches, start = [], 0
    while start < len(order):
        size = max_rows if max_tokens is None else min(max_rows, max(1, max_tokens // max(1, descending[start])))
        batches.append(order[start : start + size])
        start += size
    if generator is None:
        return batches
    return batches[:1] + [batches[1 + index] for index in generator.permutation(len(batches) - 1)]
