import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import workbench as wb
from workbench.corpus import cache

texts = st.text("ab. \n\x85\x1fé中the", max_size=30)


def pairs(first, second):
    rows = wb.Examples.of({"text": first, "pair": second})
    return wb.Examples(table=rows.table, name="pairs", task="classification")


def decoded(tokenizer, ids):
    return " ".join(tokenizer.convert_ids_to_tokens([int(each) for each in ids if each])).replace(" ##", "")


@pytest.fixture(params=["bert", "ours"])
def tokenizer(request, bert_tokenizer, demo):
    return bert_tokenizer if request.param == "bert" else wb.load(demo / "finetuned")


@given(first=texts, second=texts, max_length=st.integers(5, 20))
def test_pairs_follow_berts_own_rule(bert_tokenizer, first, second, max_length):
    one, other = (bert_tokenizer.encode(text, add_special_tokens=False) for text in (first, second))
    while len(one) + len(other) > max_length - 3:
        (one if len(one) > len(other) else other).pop()
    row, padding = (
        wb.encode(pairs([first], [second]), bert_tokenizer, max_length)[0],
        [0] * (max_length - len(one) - len(other) - 3),
    )
    assert row["input_ids"].tolist() == [2, *one, 3, *other, 3, *padding]
    assert row["segment_ids"].tolist() == [0] * (len(one) + 2) + [1] * (len(other) + 1) + padding
    assert row["input_mask"].tolist() == [1] * (max_length - len(padding)) + padding


def test_classification_keeps_labels_indices_and_raw_examples(reviews, tokenizer):
    rows = wb.encode(reviews, tokenizer, 16, pad=False, limit=10)
    assert sorted(rows["label_ids"]) == [0] * 5 + [1] * 5 and max(map(len, rows["input_ids"])) == 16
    assert [rows.raw[row["example_index"]]["label"] for row in rows[::-1]] == [
        str(label) for label in rows["label_ids"][::-1]
    ]
    assert wb.encode(reviews[:3], tokenizer, classes=["1", "0"])["label_ids"].tolist() == [1] * 3
    assert "label_ids" not in wb.encode(reviews, tokenizer, labels=False).columns
    with pytest.raises(wb.WorkbenchError, match="'0' is not one of a, b"):
        wb.encode(reviews, tokenizer, classes=["a", "b"])


def test_a_tokenizer_whose_pad_is_its_end_token_has_true_lengths(make_hf_tokenizer):
    row = wb.encode(pairs(["w3 w4"], ["w5"]), make_hf_tokenizer(), 6)[0]
    assert (row["input_ids"].tolist(), row["input_mask"].tolist()) == ([3, 4, 2, 5, 2, 2], [1, 1, 1, 1, 0, 0])


def test_special_tokens_in_a_text_stay_text(bert_tokenizer):
    ids = wb.encode(wb.read_texts(["[SEP] [PAD] [MASK]"]), bert_tokenizer, pad=False)[0]["input_ids"]
    assert ids[1:-1].min() > 4 and bert_tokenizer.encode("[SEP]") == [2, 3, 3]


def test_the_pretraining_form_begins_and_ends_even_when_cut(bert_tokenizer):
    def encoded(length, **options):
        rows = wb.encode(
            wb.read_texts(["I saw Dr. A. I loved it.<br />See", ""]),
            bert_tokenizer,
            length,
            pretraining=True,
            **options,
        )
        return [decoded(bert_tokenizer, ids) for ids in rows["input_ids"]]

    assert encoded(4) == ["[CLS] i saw [SEP]", "[CLS] [SEP]"]
    assert encoded(40, separate_sentences=True) == ["[CLS] i saw dr . a . i loved it . [SEP] see [SEP]", "[CLS] [SEP]"]
    assert encoded(17, separate_sentences=True)[0] == "[CLS] i saw dr . a . i loved it . [SEP]"


def test_race_options_fill_one_blank_and_outlast_the_question_and_the_passage(write, bert_tokenizer):
    questions = ["I ___ it _ .", "The film ?", "a b c d e f g _ h i j k l m"]
    item = {
        "article": "x " * 50,
        "questions": questions,
        "options": [["loved", "saw", "o p", "q"]] * 3,
        "answers": list("BAD"),
    }
    rows = wb.encode(wb.read_race(write(json.dumps(item), "1.txt")), bert_tokenizer, 11, max_question_length=6)
    assert (
        rows["input_ids"].shape == (3, 4, 11)
        and rows["label_ids"].tolist() == [1, 0, 3]
        and rows["unique_ids"].tolist() == [0, 1, 2]
    )
    assert [decoded(bert_tokenizer, row[2]) for row in rows["input_ids"]] == [
        "[CLS] i o p it _ . [SEP] x x [SEP]",
        "[CLS] the film ? o p [SEP] x x x [SEP]",
        "[CLS] f g o p h i [SEP] x x [SEP]",
    ]
    assert rows["segment_ids"][0, 2].tolist() == [0] * 8 + [1] * 3
    batch = next(iter(wb.example_batches(rows, 2)))
    assert batch["input_ids"].tolist() == rows["input_ids"][:2].reshape(8, 11).tolist() and batch[
        "label_ids"
    ].shape == (2,)


@pytest.mark.parametrize("stride", [3, 128])
def test_squad_windows_cover_the_paragraph_and_point_at_the_answers(write, tokenizer, stride):
    context = "I saw this film, and I loved the music.  The story is dull. See it."
    answers = ["I saw", "music.", " story", "it", "ove"]
    questions = [
        {"id": text, "question": "What ?", "answers": [{"text": text, "answer_start": context.index(text)}]}
        for text in answers
    ]
    questions.append({"id": "no", "question": "", "answers": [], "is_impossible": True})
    raw = wb.read_squad(
        write(json.dumps({"data": [{"paragraphs": [{"context": context, "qas": questions}]}]}), "a.json")
    )
    training, prediction = (wb.encode(raw, tokenizer, 16, stride=stride, labels=labels) for labels in (True, False))
    assert training.facts["answers_that_split_a_token"] == 1 and training["unique_ids"].tolist() == list(
        range(len(training))
    )
    assert (
        np.array_equal(training["input_ids"], prediction["input_ids"]) and "start_positions" not in prediction.columns
    )
    found, covered = {}, {}
    for row, places in zip(training, prediction, strict=True):
        spans = zip(places["token_starts"], places["token_ends"], strict=True)
        covered.setdefault(row["example_index"], set()).update(place for span in spans for place in range(*span))
        if row["is_impossible"]:
            assert row["start_positions"] == row["end_positions"] == 0
        else:
            found.setdefault(row["example_index"], set()).add(
                context[places["token_starts"][row["start_positions"]] : places["token_ends"][row["end_positions"]]]
            )
    expected = {number: {text} for number, text in enumerate(["I saw", "music.", "story", "it"])} | {4: found.get(4)}
    assert found.items() <= expected.items() and len(found) + training.facts["answers_in_no_window"] == 5
    assert found.get(4) in ({"ove"}, {"loved"}, None)
    assert found == expected or stride > 3
    assert all(
        places == {place for place, character in enumerate(context) if character != " "} for places in covered.values()
    )


@pytest.mark.parametrize("max_length", [5, 64])
def test_every_word_keeps_its_tag_on_its_first_subword(write, tokenizer, max_length):
    raw = wb.read_conll(write("Zed B-PER\nXylophonist I-PER\n\u200b O\nsaw O\n\nRome B-LOC\n"))
    rows = wb.encode(raw, tokenizer, max_length)
    assert wb.word_tags(rows) == [["B-PER", "I-PER", "O", "O"], ["B-LOC"]]
    assert (rows["label_ids"] != -100).sum() == 5 and rows["label_ids"].shape == rows["input_ids"].shape


def test_masked_examples_hide_the_right_share_and_can_be_undone(bert_tokenizer):
    lines = [line for letter in "abcdefghijklmnop" for line in [*[f"{letter} " * 7] * 30, ""]]
    rows = wb.masked_examples(wb.read_texts(lines), bert_tokenizer, 43, copies=5, max_predictions=8)
    assert rows.select("pretraining").columns and rows["next_sentence_labels"].mean() == pytest.approx(0.5, abs=0.06)
    shown, hidden = [], []
    for row in rows:
        ids, is_used = row["input_ids"].copy(), row["masked_lm_weights"] > 0
        places, targets = row["masked_lm_positions"][is_used], row["masked_lm_ids"][is_used]
        assert len(places) == max(1, round(0.15 * (row["input_mask"].sum() - 3))) and targets.min() > 4
        shown.extend(ids[places]), hidden.extend(targets)
        ids[places] = targets
        (first,), (second,) = (set(ids[(row["segment_ids"] == segment) & (ids > 4)]) for segment in (0, 1))
        assert row["next_sentence_labels"] == (first != second)
    assert (np.equal(shown, 4).mean(), np.equal(shown, hidden).mean()) == pytest.approx((0.8, 0.1), abs=0.03)


def test_encoding_is_cached_by_contents_settings_and_tokenizer(
    reviews, bert_tokenizer, make_hf_tokenizer, empty_cache, monkeypatch
):
    for client in wb.client_splits(reviews, 3):
        wb.encode(client, bert_tokenizer)
    wb.encode(client, bert_tokenizer, 64), wb.encode(client, make_hf_tokenizer())
    assert [entry.kind for entry in cache.entries()] == ["examples"] * 5
    monkeypatch.setattr("workbench.encoding.encode.text_columns", None)
    assert len(wb.encode(wb.client_splits(reviews, 3)[0], bert_tokenizer)) == 134


@pytest.mark.parametrize("alpha", [None, 0.05])
def test_clients_are_seeded_disjoint_and_complete(reviews, alpha):
    first, again, other = (
        [share.positions.tolist() for share in wb.client_splits(reviews, 10, alpha=alpha, seed=seed)]
        for seed in (1, 1, 2)
    )
    assert (
        first == again != other and sorted(row for share in first for row in share) == list(range(400)) and all(first)
    )
    imbalance = np.mean([abs(reviews.labels[share].mean() - 0.5) for share in first])
    assert imbalance == 0 if alpha is None else imbalance > 0.4
