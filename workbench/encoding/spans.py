"""Span extraction: a question beside sliding windows over its paragraph."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from workbench.corpus.examples import Examples
from workbench.corpus.ragged import Ragged, offsets_of
from workbench.encoding.pieces import Pieces
from workbench.encoding.sequences import Columns, Sequences, Slices


def span_columns(
    raw: Examples, pieces: Pieces, sequences: Sequences, max_question_length: int, stride: int, with_labels: bool
) -> tuple[Columns, dict[str, int]]:
    """A row per window. One that does not hold the whole answer is impossible, and points at position 0.

    `token_starts` and `token_ends` give each token's characters in the paragraph, or -1.
    """
    distinct = raw.column("context").dictionary_encode()
    texts, paragraphs = distinct.dictionary.to_pylist(), distinct.indices.to_numpy()
    ids, spans = pieces.with_spans(texts)
    questions = Slices.of(pieces.ids(raw.column("question"))).first(min(max_question_length, sequences.room // 2))

    widths = sequences.room - questions.lengths
    steps = np.minimum(stride, widths)  # so that no token is skipped
    n_windows = 1 + np.maximum(0, -(-(ids.lengths[paragraphs] - widths) // steps))
    owners = np.arange(len(raw)).repeat(n_windows)
    shifts = (np.arange(len(owners)) - offsets_of(n_windows)[owners]) * steps[owners]
    whole = Slices.of(ids, paragraphs[owners])
    window = Slices(ids.flat, whole.starts + shifts, np.minimum(whole.lengths - shifts, widths[owners]))
    question = Slices(questions.values, questions.starts[owners], questions.lengths[owners])
    columns = sequences.columns([question], [window]) | {"example_index": pa.array(owners)}

    nowhere = [replace(question, values=np.full_like(question.values, -1))]
    for name, values in zip(("token_starts", "token_ends"), spans.T, strict=True):
        columns[name] = sequences.aligned(nowhere, [replace(window, values=values)], -1)
    if not with_labels:
        return columns, {}
    first, last, n_split = _answer_tokens(raw, texts, paragraphs, Ragged(spans, ids.offsets))
    first, last = first[owners] - shifts, last[owners] - shifts
    is_inside = (first >= 0) & (first <= last) & (last < window.lengths)
    skipped = len(sequences.frame.before) + question.lengths + len(sequences.frame.between)
    columns |= {
        "start_positions": pa.array((first + skipped) * is_inside),
        "end_positions": pa.array((last + skipped) * is_inside),
    }
    columns["is_impossible"] = pa.array((~is_inside).astype(np.int64))
    n_lost = (~raw["is_impossible"]).sum() - len(np.unique(owners[is_inside]))
    return columns, {"answers_that_split_a_token": n_split, "answers_in_no_window": int(n_lost)}


def _answer_tokens(
    raw: Examples, texts: list[str], paragraphs: np.ndarray, spans: Ragged
) -> tuple[np.ndarray, np.ndarray, int]:
    """The first and last token of each answer in its paragraph, or -1; and how many answers cut into a word."""
    places, n_split = np.full((2, len(raw)), -1), 0
    for row, (answers, start) in enumerate(zip(raw.column("answers").to_pylist(), raw["answer_start"], strict=True)):
        if answers:
            text, own = texts[paragraphs[row]], spans[paragraphs[row]]
            start, end = start + len(answers[0]) - len(answers[0].lstrip()), start + len(answers[0].rstrip())
            first, last = places[:, row] = own[:, 1].searchsorted(start, side="right"), own[:, 0].searchsorted(end) - 1
            is_whole = first <= last and text[own[first, 0] : own[last, 1]].strip() == text[start:end]
            n_split += not is_whole or (start > 0 and text[start - 1 : start + 1].isalnum() and text[start].isascii())
    return places[0], places[1], int(n_split)
