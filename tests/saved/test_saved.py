import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import workbench as wb
from workbench.evaluation.generation import sample

TEXTS = ["What a wonderful film! I loved it.", "", "Dull <pad> xxpad. " * 200, "What a dull film!"]


def test_a_moved_folder_loads_whole_without_pickle(wiki, tmp_path):
    learn = wb.lm_learner(wb.lm_dataloaders(wiki.train, wiki.valid, backwards=True), preset="tiny")
    wb.save(learn, tmp_path / "a")
    lm = wb.load(shutil.move(tmp_path / "a", tmp_path / "b"))
    assert sorted(path.name for path in (tmp_path / "b").iterdir()) == [
        "run.json",
        "settings.json",
        "vocab.json",
        "weights.safetensors",
    ]
    assert (lm.vocab, lm.tokenizer, lm.backwards) == (learn.dls.vocab, wb.Whitespace(), True)
    assert lm.validate(wiki.valid) == wb.validate(learn.model, wiki.valid)


def test_folders_of_format_1_still_load():
    folder = Path(__file__).parent / "format-1"
    assert wb.load(folder / "lm").validate(["a b a", "b"]).loss == pytest.approx(1.147267, abs=1e-5)
    assert wb.load(folder / "classifier").predict(["a b a"])["p(no)"][0] == pytest.approx(0.396992, abs=1e-5)


def test_tokenizers_travel_with_the_model(reviews, tmp_path):
    subwords = wb.SentencePiece.train(reviews, 80, after=wb.Moses.multifit("de"))
    for tokenizer in [subwords, wb.Moses("fr", prefixes=("Foo",)), wb.Words(), wb.Characters()]:
        corpus = wb.read_texts(TEXTS, tokenizer)
        wb.save(wb.lm_learner(wb.lm_dataloaders(corpus, corpus), preset="tiny"), tmp_path / "lm", overwrite=True)
        assert wb.load(tmp_path / "lm").tokenizer == tokenizer


def test_a_function_is_passed_again_and_plain_ids_have_no_tokenizer(tmp_path, random_ids):
    corpus = wb.read_texts(TEXTS, lambda text: text.lower().split())
    wb.save(wb.lm_learner(wb.lm_dataloaders(corpus, corpus), preset="tiny"), tmp_path / "own")
    with pytest.raises(wb.WorkbenchError, match="your own tokenizer function"):
        wb.load(tmp_path / "own")
    assert wb.load(tmp_path / "own", tokenizer=str.split).tokenizer("a b") == ["a", "b", wb.EOS]
    wb.save(wb.lm_learner(wb.lm_dataloaders(random_ids(99), random_ids(9)), preset="tiny"), tmp_path / "ids")
    with pytest.raises(wb.WorkbenchError, match="plain ids"):
        wb.load(tmp_path / "ids").generate("a")


def test_overwriting_is_asked_for_and_keeps_other_files(make_model, tmp_path, write, monkeypatch):
    first, second, notes = make_model(), make_model(), write("mine", "lm/notes.txt")
    folder = wb.save(first, notes.parent)
    with pytest.raises(wb.WorkbenchError, match="overwrite"):
        wb.save(second, folder)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(Path, "write_bytes", lambda *_: 1 / 0)
        wb.save(second, folder, overwrite=True)
    assert torch.equal(wb.load(folder).model.decoder.bias, first.decoder.bias)
    wb.save(second, folder, overwrite=True)
    assert torch.equal(wb.load(folder).model.decoder.bias, second.decoder.bias)
    assert notes.read_text() == "mine"


def test_newer_damaged_and_wrong_folders(make_model, tmp_path):
    folder = wb.save(make_model(), tmp_path / "lm")
    with pytest.raises(wb.WorkbenchError, match=r"not a saved model; name one of .*lm"):
        wb.load(tmp_path)
    (folder / "weights.safetensors").write_bytes(b"cut")
    with pytest.raises(wb.WorkbenchError, match="damaged"):
        wb.load(folder)
    (folder / "settings.json").write_text(json.dumps({"format_version": 99}))
    with pytest.raises(wb.WorkbenchError, match="format 99"):
        wb.load(folder)


def test_predictions_do_not_depend_on_the_batch(demo):
    classifier = wb.load(demo / "classifier")
    table = classifier.predict(TEXTS)
    assert list(table.columns) == ["label", "p(0)", "p(1)"]
    assert table.label[[0, 3]].tolist() == [1, 0]
    np.testing.assert_allclose(table["p(1)"], [classifier.predict(text)["p(1)"][0] for text in TEXTS], atol=1e-5)
    assert classifier.predict([]).shape == (0, 3)


def test_generation(demo):
    lm = wb.load(demo / "finetuned")
    text = lm.generate("The acting isn't", 30, seed=1)
    assert text.startswith("The acting isn't")
    assert text == lm.generate("The acting isn't", 30, seed=1) != lm.generate("The acting isn't", 30, seed=2)
    assert lm.generate("I", temperature=0) == lm.generate("I", top_k=1) == lm.generate("I", top_p=1e-9)
    assert "<" not in lm.generate("", 300, temperature=50, seed=0)


def test_a_backward_model_writes_before_the_prompt(make_model, tmp_path):
    assert wb.load(wb.save(make_model(backwards=True), tmp_path)).generate("w3 w4", 5, seed=0).endswith("w3 w4")


@pytest.mark.parametrize(
    ("temperature", "top_k", "top_p", "expected"),
    [
        (1, None, 1, [0.1, 0.6, 0.3]),
        (0.5, None, 1, [1 / 46, 36 / 46, 9 / 46]),
        (1, 2, 1, [0, 2 / 3, 1 / 3]),
        (1, None, 0.7, [0, 2 / 3, 1 / 3]),
    ],
)
def test_sampling_follows_the_distribution(temperature, top_k, top_p, expected):
    logits, generator = torch.tensor([0.1, 0.6, 0.3]).log(), torch.Generator().manual_seed(0)
    draws = [sample(logits, temperature, top_k, top_p, generator) for _ in range(2000)]
    np.testing.assert_allclose(np.bincount(draws) / 2000, expected, atol=0.03)
