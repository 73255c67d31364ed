"""Fingerprints of the texts that a model was trained on, so that later stages can keep clear of them."""

from hashlib import blake2b
from typing import Any

import numpy as np

from workbench.corpus.corpus import Corpus
from workbench.saved.folder import SEEN
from workbench.saved.loaded import Loaded

_LEAST_SEEN, _MOST_SEEN = 0.8, 0.95  # `finetune` holds out a tenth, less the texts that repeat


def seen_file(parent: Loaded[Any] | None, corpus: Corpus) -> dict[str, bytes]:
    """For the folder of a model that started from `parent` and was trained on `corpus`."""
    return {SEEN: np.union1d(_stored(parent), _fingerprints(corpus)).astype("<u8").tobytes()}


def was_seen(lm: Loaded[Any], corpus: Corpus) -> np.ndarray:
    """For each document, whether the model's folder says that it was trained on it."""
    return np.isin(_fingerprints(corpus), _stored(lm))


def split_for(lm: Loaded[Any], rows: Corpus, seed: int) -> tuple[Corpus, Corpus]:
    """Training and validation rows. If the model was fine-tuned on all but a few, those few are the validation rows."""
    is_seen = was_seen(lm, rows)
    is_marked = rows.is_valid is not None and rows.is_valid.any()
    if (
        is_marked
        or not _LEAST_SEEN <= is_seen.mean() <= _MOST_SEEN
        or rows[is_seen].class_counts().keys() != rows.class_counts().keys()
    ):
        return rows.split(seed=seed)
    return rows[is_seen], rows[~is_seen]


def _stored(lm: Loaded[Any] | None) -> np.ndarray:
    return (
        np.fromfile(lm.folder / SEEN, "<u8")
        if lm and lm.folder and (lm.folder / SEEN).is_file()
        else np.empty(0, "<u8")
    )


def _fingerprints(corpus: Corpus) -> np.ndarray:
    digests = (blake2b(text.strip().encode(), digest_size=8).digest() for text in corpus.texts.to_pylist())
    return np.frombuffer(b"".join(digests), "<u8")
