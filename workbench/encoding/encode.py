"""The calls that users make. Their results are cached."""

import json
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from workbench.corpus import cache
from workbench.corpus.corpus import Corpus
from workbench.corpus.examples import Examples
from workbench.corpus.vocab import Vocab
from workbench.encoding.choices import choice_columns
from workbench.encoding.masked import is_from_table, masked_blocks
from workbench.encoding.pieces import Pieces, as_pieces
from workbench.encoding.sequences import Columns, Sequences
from workbench.encoding.spans import span_columns
from workbench.encoding.tags import tag_columns
from workbench.encoding.texts import label_ids, pretraining_columns, text_columns
from workbench.errors import WorkbenchError, require_at_least
from workbench.settings import check_shares

_QUESTION_LENGTHS = {"choice": 128, "span": 64}


def encode(
    raw: Examples | Corpus,
    tokenizer: Any,
    max_length: int = 128,
    *,
    vocab: Vocab | None = None,
    pad: bool = True,
    classes: list[str] | None = None,
    labels: bool = True,
    pretraining: bool = False,
    separate_sentences: bool = False,
    max_question_length: int | None = None,
    stride: int = 128,
    limit: int | None = None,
    seed: int = 0,
) -> Examples:
    """Any task's raw examples as `input_ids`, `input_mask`, `segment_ids`, targets, `example_index` and `unique_ids`.

    `tokenizer` is a Hugging Face one or its name, one of our loaded models, or one of our tokenizers with a `vocab`.
    Without `pad`, each batch is padded later. Give held-out examples the training set's `classes`. Without `labels`,
    this is the prediction form. `limit` takes a seeded, stratified subset first.

    `pretraining` puts each text between the begin and end tokens, without labels; `separate_sentences` puts the
    separator between its sentences. `stride` is how far a window moves over a SQuAD paragraph.
    """
    require_at_least(1, max_length=max_length, max_question_length=max_question_length, stride=stride, limit=limit)
    raw, pieces = _raw(raw), as_pieces(tokenizer, vocab)
    raw = raw.sample(limit, seed) if limit else raw
    is_texts = "text" in raw.columns
    if (pretraining and not is_texts) or (separate_sentences and not pretraining):
        raise WorkbenchError("pretraining is a form of single texts or pairs, and separate_sentences needs it")
    has_labels = labels and not pretraining and raw.has_labels
    classes = None if classes is None else [*map(str, classes)]
    classes = classes or raw.classes
    is_pair = raw.task in _QUESTION_LENGTHS or "pair" in raw.columns
    sequences = _sequences(pieces, is_pair, max_length, pad)
    n_question = max_question_length or _QUESTION_LENGTHS.get(str(raw.task), 0)

    def build() -> Iterator[tuple[Columns, dict[str, int]]]:
        facts: dict[str, int] = {}
        if pretraining:
            columns = pretraining_columns(raw, pieces, sequences, separate_sentences)
        elif raw.task == "span":
            columns, facts = span_columns(raw, pieces, sequences, n_question, stride, has_labels)
        elif raw.task == "tagging":
            columns = tag_columns(raw, pieces, sequences, classes if has_labels else None)
        elif raw.task == "choice":
            columns = choice_columns(raw, pieces, sequences, n_question)
        else:
            columns = text_columns(raw, pieces, sequences)
        if has_labels and "label" in raw.columns:
            columns["label_ids"] = (
                raw.column("label") if classes is None else label_ids(raw.column("label"), classes, raw.name)
            )
        numbers = pa.array(np.arange(len(columns["input_ids"])))
        yield columns | {"example_index": columns.get("example_index", numbers), "unique_ids": numbers}, facts

    settings = [max_length, pad, classes, has_labels, pretraining, separate_sentences, n_question, stride]
    encoded = _cached(raw, pieces, settings, build)
    return replace(encoded, task="pretraining") if pretraining else replace(encoded, task=raw.task, classes=classes)


def masked_examples(
    corpus: Corpus | Examples,
    tokenizer: Any,
    max_length: int = 128,
    *,
    vocab: Vocab | None = None,
    rate: float = 0.15,
    max_predictions: int = 20,
    copies: int = 1,
    seed: int = 0,
) -> Examples:
    """BERT's pretraining columns, padded and shuffled. `copies` goes over the text again, with other pairs and masks.

    Empty lines separate documents, if a file of lines has any; otherwise each text is one.
    `tokenizer` is as in `encode`.
    """
    require_at_least(1, max_length=max_length, max_predictions=max_predictions, copies=copies)
    check_shares(rate=rate)
    raw, pieces = _raw(corpus), as_pieces(tokenizer, vocab)
    raw.select(["text"])
    sequences = _sequences(pieces, True, max_length, pad=True)

    def build() -> Iterator[tuple[Columns, dict[str, int]]]:
        return ((block, {}) for block in masked_blocks(raw, pieces, sequences, rate, max_predictions, copies, seed))

    settings = ["masked", is_from_table(raw), max_length, rate, max_predictions, copies, seed]
    return replace(_cached(raw, pieces, settings, build), task="pretraining")


def _raw(source: Examples | Corpus) -> Examples:
    raw = Examples.of(source)
    if "input_ids" in raw.columns:
        raise WorkbenchError(f"{raw.name} is encoded already; give its raw examples")
    if not len(raw) or (raw.task is None and "text" not in raw.columns):
        raise WorkbenchError(f"{raw.name} has no texts to encode; read them with one of the task readers")
    return raw


def _sequences(pieces: Pieces, is_pair: bool, max_length: int, pad: bool) -> Sequences:
    if max_length > (pieces.max_length or max_length):
        raise WorkbenchError(f"max_length must be at most this tokenizer's {pieces.max_length}, got {max_length}")
    return Sequences(
        frame=pieces.pair if is_pair else pieces.single, max_length=max_length, pad_id=pieces.pad_id, pad=pad
    )


def _cached(
    raw: Examples, pieces: Pieces, settings: list[Any], build: Callable[[], Iterator[tuple[Columns, dict[str, int]]]]
) -> Examples:
    def batches() -> Iterator[pa.RecordBatch]:
        return (pa.record_batch(columns, metadata={"facts": json.dumps(facts)}) for columns, facts in build())

    table = cache.cached_table(
        "examples", pieces.key and cache.key(raw.digest, raw.task, pieces.key, settings), raw.name, batches
    )
    facts = json.loads(table.schema.metadata[b"facts"])
    return Examples(table=table, name=raw.name, pad_id=pieces.pad_id, raw=raw, facts=facts)
