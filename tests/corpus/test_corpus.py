from unittest.mock import patch

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb

ROWS = st.lists(st.lists(st.integers(0, 4), max_size=5), max_size=6)


@given(ROWS, st.integers(1, 3).flatmap(lambda n: st.lists(st.lists(st.integers(0, 9), max_size=n), min_size=5)))
def test_substitution_equals_a_loop(rows, parts):
    with patch("workbench.corpus.ragged._BLOCK", 3):
        result = wb.Ragged.from_rows(rows).substitute(wb.Ragged.from_rows(parts)).add_to_rows(7)
    assert [row.tolist() for row in result] == [[*(new for old in row for new in parts[old]), 7] for row in rows]


def test_vocabulary_has_specials_then_words_by_frequency():
    corpus = wb.read_texts(["b a c a", "<unk> a b"], "whitespace")
    assert wb.Vocab.build(corpus).tokens == [wb.UNK, wb.PAD, wb.EOS, "a", "b", "c"]
    assert wb.Vocab.build(corpus, max_size=4).tokens[3:] == ["a"]
    assert wb.Vocab.build(corpus, min_freq=2).tokens[3:] == ["a", "b"]
    ids = wb.Vocab.build(corpus).encode(corpus)
    assert ids.flat.tolist() == [4, 3, 5, 3, 2, 0, 3, 4, 2]
    assert ids[-1].tolist() == [0, 3, 4, 2]


def test_words_of_held_out_rows_stay_unknown():
    corpus = wb.read_texts(["seen", "seen hidden"], "whitespace")
    vocab = wb.Vocab.build(corpus[:1])
    assert vocab.decode(vocab.encode(corpus)[1]) == ["seen", wb.UNK, wb.EOS]


def test_encode_takes_token_lists_but_not_strings():
    vocab = wb.Vocab(["a"])
    assert [row.tolist() for row in vocab.encode([["a", "z"], []])] == [[3, 0], []]
    with pytest.raises(wb.WorkbenchError, match="tokenize them first"):
        vocab.encode(["a z"])


def test_samples_and_splits_of_sorted_rows_are_stratified_and_seeded():
    corpus = wb.read_labelled(pd.DataFrame({"label": [0] * 150 + [1] * 50, "text": map(str, range(200))}))
    assert np.bincount(corpus.sample(20).labels).tolist() == [15, 5]
    train, valid = corpus.split(0.2, seed=1)
    assert np.bincount(valid.labels).tolist() == [30, 10]
    assert sorted([*train.rows, *valid.rows]) == list(range(1, 201))
    assert (
        valid.rows.tolist() == corpus.split(0.2, seed=1)[1].rows.tolist() != corpus.split(0.2, seed=2)[1].rows.tolist()
    )


def test_a_class_with_one_row_is_trained_on():
    corpus = wb.read_labelled(pd.DataFrame({"label": [*"aaaaaaaab"], "text": "x"}))
    assert all("b" in corpus.split(0.5, seed)[0].labels for seed in range(10))


def test_summary_counts_and_escapes():
    train = wb.read_labelled(pd.DataFrame({"label": ["<script>", "b", "b"], "text": ["x y", "z", "z"]}))
    facts = train.summary(wb.Vocab(["z"]), wb.read_texts(["z", "q"]))
    assert (facts["documents"], facts["tokens"], facts["longest"], facts["shared_texts"]) == (3, 7, 3, 1)
    assert facts["classes"] == {"<script>": 1, "b": 2}
    assert facts["unknown_rate"] == pytest.approx(2 / 7)
    assert "&lt;script&gt;" in train._repr_html_()
    assert "&lt;unk&gt;" in wb.Vocab([])._repr_html_()


def test_a_training_corpus_needs_no_second_copy_for_its_ids(wiki):
    vocab = wb.Vocab.build(wiki.train)
    ids = vocab.encode(wiki.train)
    assert ids.flat is wiki.train.tokens.codes.flat
    assert [vocab.decode(row) for row in ids] == list(wiki.train)
