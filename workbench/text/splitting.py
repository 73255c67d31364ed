"""Cutting texts into words or characters with array operations."""

from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from workbench.corpus.ragged import offsets_of
from workbench.corpus.tokens import Tokens, strings


def split_words(texts: pa.LargeStringArray) -> Tokens:
    """What `str.split` gives for each text."""
    # Cutting after spaces is cheap. All other whitespace is dealt with once per distinct chunk.
    chunks = _cut(texts, lambda data, marks: np.equal(data, ord(" "), out=marks[1:]))
    parts = pc.utf8_split_whitespace(pc.utf8_trim_whitespace(chunks.table))
    words = parts.flatten()
    is_word = pc.binary_length(words).to_numpy() > 0
    return chunks.substitute(Tokens.from_flat(words.filter(is_word), offsets_of(is_word)[parts.offsets.to_numpy()]))


def split_characters(texts: pa.LargeStringArray) -> Tokens:
    return _cut(texts, lambda data, marks: np.not_equal(data & 0xC0, 0x80, out=marks[:-1]))  # not a UTF-8 continuation


def rewrite(tokens: Tokens, rule: Callable[[str], str]) -> Tokens:
    """Replace each token by the words of `rule(token)`. The rule runs once per distinct token."""
    return tokens.substitute(split_words(strings([rule(token) for token in tokens.table.to_pylist()])))


def _cut(texts: pa.LargeStringArray, mark_starts: Callable[[np.ndarray, np.ndarray], object]) -> Tokens:
    """Cut before the bytes that `mark_starts(bytes, marks)` marks. The chunks are views of the texts' own buffer."""
    if not len(texts):
        return Tokens.from_lists([])
    _, offset_buffer, data = texts.buffers()
    offsets = np.frombuffer(offset_buffer, np.int64)[texts.offset : texts.offset + len(texts) + 1]
    data, offsets = data[offsets[0] : offsets[-1]], offsets - offsets[0]
    is_start = np.empty(len(data) + 1, bool)
    mark_starts(np.frombuffer(data, np.uint8), is_start)
    is_start[offsets] = True
    cuts = np.flatnonzero(is_start)
    chunks = pa.LargeStringArray.from_buffers(len(cuts) - 1, pa.py_buffer(cuts), data)
    return Tokens.from_flat(chunks, np.searchsorted(cuts, offsets))
