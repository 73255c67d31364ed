"""Raw records to the arrays of a corpus, a piece at a time."""

import os
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from workbench.corpus.cache import Arrays
from workbench.corpus.corpus import Corpus
from workbench.corpus.labels import typed_labels
from workbench.corpus.ragged import Ragged
from workbench.corpus.tokenizer import Tokenizer
from workbench.corpus.tokens import Tokens, strings
from workbench.errors import WorkbenchError
from workbench.progress import progress
from workbench.readers.records import Records

_PIECE_BYTES = 2**25  # larger pieces repeat less work on common words, and take more memory
_FUNCTION_PIECE_BYTES = 2**19  # a user's function is slow, and its progress should show
_MAX_THREADS = 4


def tokenize_records(batches: Iterable[Records], tokenizer: Tokenizer, name: str) -> Arrays:
    """Everything that `corpus_from` needs, as arrays that can be cached."""
    columns: dict[str, list[pa.Array]] = {"rows": [], "n_bytes": []}

    def pieces() -> Iterator[pa.LargeStringArray]:
        for records in batches:
            texts = _as_strings(records, name)
            n_bytes = pc.binary_length(texts).to_numpy() + 1
            found = {
                "rows": pa.array(np.fromiter(records.rows, np.int64, len(records.rows))),
                "n_bytes": pa.array(n_bytes),
                "texts": None if tokenizer.only_splits_on_whitespace else texts,
                "labels": None if records.labels is None else strings(records.labels),
                "multi_label": pa.array([True]) if records.multi_label else None,
                "is_valid": None if records.is_valid is None else pa.array(records.is_valid),
            }
            for column, values in found.items():
                if values is not None:
                    columns.setdefault(column, []).append(values)
            size = _PIECE_BYTES if tokenizer.cacheable else _FUNCTION_PIECE_BYTES
            cuts = np.flatnonzero(np.diff(np.cumsum(n_bytes) // size)) + 1
            yield from (texts[start:end] for start, end in pairwise([0, *cuts, len(texts)]))

    def with_progress(tokenized: Iterable[Tokens]) -> Iterator[Tokens]:
        with progress(f"tokenizing {name}") as bar:
            for piece in tokenized:
                bar.update(len(piece.codes.flat))
                yield piece

    tokens = Tokens.concatenate(with_progress(_split_pieces(pieces(), tokenizer)))
    arrays = {"codes": pa.array(tokens.codes.flat), "offsets": pa.array(tokens.codes.offsets), "table": tokens.table}
    return arrays | {column: pa.concat_arrays(parts or [pa.array([], pa.int64())]) for column, parts in columns.items()}


def corpus_from(arrays: Arrays, tokenizer: Tokenizer, name: str, cache_key: str | None = None) -> Corpus:
    labels = arrays["labels"].to_pylist() if "labels" in arrays else None
    multi_label = "multi_label" in arrays
    return Corpus(
        tokens=Tokens(Ragged(arrays["codes"].to_numpy(), arrays["offsets"].to_numpy()), arrays["table"]),
        tokenizer=tokenizer,
        name=name,
        rows=arrays["rows"].to_numpy(),
        n_bytes=arrays["n_bytes"].to_numpy(),
        raw_texts=arrays.get("texts"),
        labels=None if labels is None else np.array(labels, dtype=object) if multi_label else typed_labels(labels),
        is_labelled=None if labels is None else np.array([multi_label or label != "" for label in labels], dtype=bool),
        multi_label=multi_label,
        is_valid=arrays["is_valid"].to_numpy(zero_copy_only=False) if "is_valid" in arrays else None,
        cache_key=cache_key,
    )


def _as_strings(records: Records, name: str) -> pa.LargeStringArray:
    try:
        return strings(records.texts)
    except UnicodeEncodeError as error:
        row = records.rows[records.texts.index(error.object)]
        raise WorkbenchError(f"{name}, row {row}: the text holds half of a surrogate pair; delete it") from error


def _split_pieces(pieces: Iterable[pa.LargeStringArray], tokenizer: Tokenizer) -> Iterator[Tokens]:
    def split(texts: pa.LargeStringArray) -> Tokens:
        return tokenizer.split(texts).with_eos(tokenizer.eos_first)

    if not tokenizer.only_splits_on_whitespace:  # the others run Python code, which threads do not speed up
        yield from map(split, pieces)
        return
    n_threads = min(_MAX_THREADS, os.cpu_count() or 1)
    with ThreadPoolExecutor(n_threads) as pool:
        pending: deque[Future[Tokens]] = deque()  # `pool.map` would read the whole file first
        for texts in pieces:
            pending.append(pool.submit(split, texts))
            if len(pending) > n_threads:
                yield pending.popleft().result()
        yield from (future.result() for future in pending)
