"""Tagging: a word's label goes on its first subword."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from workbench.corpus.examples import Examples
from workbench.corpus.ragged import offsets_of
from workbench.corpus.vocab import IGNORED
from workbench.encoding.pieces import Pieces
from workbench.encoding.sequences import Columns, Sequences, Slices
from workbench.encoding.texts import label_ids
from workbench.errors import WorkbenchError


def tag_columns(raw: Examples, pieces: Pieces, sequences: Sequences, classes: list[str] | None) -> Columns:
    """A sentence that is too long goes on in further rows, so that every word has a label.

    `word_index` is a word's place in its sentence, at its first subword. Elsewhere it is -1, and `label_ids` is -100.
    """
    sentences = raw.column("words")
    ids, bounds = pieces.word_ids(sentences.flatten()), offsets_of(pc.list_value_length(sentences).to_numpy())
    rows = []  # each one's sentence, first word and end
    for sentence, (word, end) in enumerate(pairwise(bounds.tolist())):
        while word < end:
            stop = min(
                end, max(word + 1, int(ids.offsets.searchsorted(ids.offsets[word] + sequences.room, side="right")) - 1)
            )
            rows.append((sentence, word, stop))
            word = stop
    owners, firsts, ends = np.array(rows).T
    tokens = Slices(ids.flat, ids.offsets[firsts], ids.offsets[ends] - ids.offsets[firsts]).first(sequences.room)

    def on_first_subwords(values: np.ndarray, filler: int) -> pa.Array:
        spread = np.full_like(ids.flat, filler)
        spread[ids.offsets[:-1]] = values
        return sequences.aligned([replace(tokens, values=spread)], [], filler)

    columns = sequences.columns([tokens]) | {"example_index": pa.array(owners)}
    columns["word_index"] = on_first_subwords(np.arange(len(ids)) - bounds[:-1].repeat(np.diff(bounds)), -1)
    if classes is not None:
        columns["label_ids"] = on_first_subwords(
            label_ids(raw.column("tags").flatten(), classes, raw.name).to_numpy(), IGNORED
        )
    return columns


def word_tags(
    rows: Examples, labels: Iterable[np.ndarray] | None = None, classes: list[str] | None = None
) -> list[list[str]]:
    """Each sentence's tags, from encoded examples' own `label_ids`, or from predicted ones in the same places."""
    classes = classes or rows.classes
    if classes is None or "input_mask" not in rows.columns:
        raise WorkbenchError(
            f"{rows.name} is not encoded tagging data with classes; make it with encode and read_conll"
        )
    # A record file marks no first subwords, so there every real token that has a label counts as a word.
    marks = next((name for name in ("word_index", "label_ids") if name in rows.columns), "input_mask")
    owners = rows["example_index"] if "example_index" in rows.columns else range(len(rows))
    columns = zip(owners, rows["input_mask"], rows[marks], rows["label_ids"] if labels is None else labels, strict=True)
    sentences: dict[int, list[str]] = {}
    for owner, mask, mark, own in columns:
        sentences.setdefault(owner, []).extend(classes[own[place]] for place in np.flatnonzero(mask * (mark >= 0)))
    return list(sentences.values())
