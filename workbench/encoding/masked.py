"""Masked-LM and next-sentence examples, with BERT's columns (Devlin et al. 2019)."""

from collections.abc import Iterator
from itertools import groupby, pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa

from workbench.corpus.examples import Examples, as_numpy
from workbench.corpus.ragged import Ragged
from workbench.encoding.pieces import Pieces
from workbench.encoding.sequences import Columns, Sequences, Slices, longest_first
from workbench.encoding.texts import sentence_ids
from workbench.errors import WorkbenchError
from workbench.readers.sources import has_table_suffix

_SHARE_MASKED, _SHARE_RANDOM = 0.8, 0.1  # of the chosen tokens; the rest stay as they are
_PAIRS_AT_ONCE = 8192


def masked_blocks(
    raw: Examples, pieces: Pieces, sequences: Sequences, rate: float, max_predictions: int, copies: int, seed: int
) -> Iterator[Columns]:
    if pieces.mask_id is None:
        raise WorkbenchError("this tokenizer has no mask token; set its mask_token, or use BERT's")
    generator = np.random.default_rng(seed)
    sentences, bounds = sentence_ids(as_documents(raw), pieces)
    documents = [edges for start, end in pairwise(bounds) if np.ptp(edges := sentences.offsets[start : end + 1]) > 1]
    if len(documents) < 2:
        raise WorkbenchError(f"{raw.name} needs two documents or more; put empty lines between them")
    pairs = np.array([pair for _ in range(copies) for pair in _pairs(documents, sequences.room, generator)])
    for block in np.split(generator.permutation(pairs), range(_PAIRS_AT_ONCE, len(pairs), _PAIRS_AT_ONCE)):
        first, second = (
            Slices(sentences.flat, block[:, 0], block[:, 1]),
            Slices(sentences.flat, block[:, 2], block[:, 3]),
        )
        n_first, n_second = longest_first(first.lengths, second.lengths, sequences.room)
        first, second = first.last(n_first), second.first(n_second)  # cut away from where the two meet
        columns = sequences.columns([first], [second]) | {"next_sentence_labels": pa.array(block[:, 4])}
        yield columns | _masked(columns, pieces, rate, max_predictions, generator)


def as_documents(raw: Examples) -> list[str]:
    """In a file of lines, empty ones separate the documents. In a table, or without empty lines, each text is one."""
    texts = raw.column("text").to_pylist()
    runs = ["\n".join(lines) for is_text, lines in groupby(texts, lambda text: bool(text.strip())) if is_text]
    return texts if is_from_table(raw) or len(runs) < 2 else runs


def is_from_table(raw: Examples) -> bool:
    return "label" in raw.columns or has_table_suffix(Path(raw.name))


def _pairs(documents: list[np.ndarray], room: int, generator: np.random.Generator) -> Iterator[tuple[int, ...]]:
    """Start and length of two segments, and 1 if the second is from another document."""
    for number, edges in enumerate(documents):
        start = 0
        while edges[-1] - edges[start] > 1:
            end = min(len(edges) - 1, int(edges.searchsorted(edges[start] + room)))
            # A lone sentence is halved, so that the label cannot be told from the number of sentences.
            cut = int(generator.integers(start + 1, end)) if end > start + 1 else end
            middle = edges[cut] if cut < end else (edges[start] + edges[end]) // 2
            second, length, is_random = middle, edges[end] - middle, generator.random() < 0.5
            if is_random:
                other = documents[(number + generator.integers(1, len(documents))) % len(documents)]
                second = other[generator.integers(len(other) - 1)]
                length = min(length, other[-1] - second)
            yield edges[start], middle - edges[start], second, length, int(is_random)
            start = cut if is_random else end  # sentences that were replaced get another turn


def _masked(
    columns: Columns, pieces: Pieces, rate: float, max_predictions: int, generator: np.random.Generator
) -> Columns:
    ids = as_numpy(columns["input_ids"]).copy()
    is_word = as_numpy(columns["input_mask"]).astype(bool) & ~np.isin(ids, pieces.special_ids)
    counts = np.minimum((rate * is_word.sum(1)).round().clip(1, max_predictions), is_word.sum(1))
    is_chosen = (generator.random(ids.shape) - is_word).argsort(1).argsort(1) < counts[:, None]
    is_used = np.arange(max_predictions) < counts[:, None]
    positions, targets = np.zeros((2, *is_used.shape), np.int32)
    positions[is_used], targets[is_used] = is_chosen.nonzero()[1], ids[is_chosen]

    draws = generator.random(is_chosen.sum())
    others = generator.choice(np.setdiff1d(np.arange(pieces.size), pieces.special_ids), len(draws))
    ids[is_chosen] = np.select(
        [draws < _SHARE_MASKED, draws < _SHARE_MASKED + _SHARE_RANDOM],
        [np.asarray(pieces.mask_id), others],
        ids[is_chosen],
    )
    named = {
        "input_ids": ids,
        "masked_lm_positions": positions,
        "masked_lm_ids": targets,
        "masked_lm_weights": is_used.astype(np.float32),
    }
    return {
        name: Ragged(rows.ravel(), np.arange(len(rows) + 1) * rows.shape[1]).to_arrow() for name, rows in named.items()
    }
