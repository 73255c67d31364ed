import os
import pickle
import shutil
import tarfile

import pandas as pd
import pytest
import torch
from fastai.text import all as fastai

import workbench as wb
from workbench.training.transfer import checksum_of

TEXTS = [
    "A FINE film, and Well made!!!!<br /><br />See it.",
    "no no no no, it isn't &amp; <unk> xxpad",
    "",
    "Unheard-of.",
]
CONFIG = fastai.awd_lstm_lm_config | {"emb_sz": 12, "n_hid": 20, "n_layers": 3}


@pytest.fixture(scope="module")
def theirs(tmp_path_factory):
    """fastai's own learner after a fit, and the files that it writes."""
    folder = tmp_path_factory.mktemp("fastai")
    frame = pd.DataFrame({"text": TEXTS[:2] * 10})
    block = fastai.TextBlock.from_df("text", is_lm=True, min_freq=1, n_workers=0)
    data = fastai.DataBlock(block, get_x=fastai.ColReader("text"), splitter=fastai.IndexSplitter([0, 1]))
    dls = data.dataloaders(frame, bs=2, seq_len=8, path=folder, num_workers=0, device="cpu")
    learn = fastai.language_model_learner(dls, fastai.AWD_LSTM, config=CONFIG, pretrained=False, model_dir=".")
    learn.fit_one_cycle(2, 5e-2)
    learn.save("lm")
    fastai.save_pickle(folder / "itos.pkl", list(dls.vocab))
    return learn


def logits_of(model, ids):
    model.eval().reset()
    logits = model(ids)
    return (logits[0] if isinstance(logits, tuple) else logits).detach().as_subclass(torch.Tensor)


def assert_same_logits(ours, theirs):
    ids = torch.randint(len(ours.vocab), (3, 30))
    torch.testing.assert_close(logits_of(ours.model, ids), logits_of(theirs, ids), atol=1e-5, rtol=0)


def test_imported_weights_give_fastais_logits_and_ids(theirs, cli, tmp_path):
    cli("import-fastai", theirs.path, "--out", tmp_path / "lm")
    lm = wb.load(tmp_path / "lm")
    assert_same_logits(lm, theirs.model)
    texts = [*TEXTS, "xxfake"]
    expected = [
        theirs.dls.numericalize(tokens).tolist() for tokens in fastai.TokenizeWithRules(fastai.WordTokenizer())(texts)
    ]
    assert [row.tolist() for row in lm.vocab.encode(lm.read(texts))] == expected
    assert not lm.backwards and lm.generate("A FINE film", 0) == "A FINE film".replace("A ", "a ")
    assert lm.validate(TEXTS, per_document=True).documents.n_targets.tolist() == list(map(len, expected[:-1]))


def test_version_1_files_use_the_raw_weights_and_not_their_dropped_copies(theirs, tmp_path):
    weights = theirs.model.state_dict()
    weights |= {f"0.rnns.{depth}.module.weight_hh_l0": torch.zeros(1) for depth in range(3)}
    torch.save(weights, tmp_path / "lstm_bwd.pth", _use_new_zipfile_serialization=False)
    lm = wb.import_fastai(tmp_path / "lstm_bwd.pth", theirs.path / "itos.pkl")
    assert_same_logits(lm, theirs.model)
    assert lm.backwards


def test_weights_by_name_come_from_the_archive_and_fine_tune(theirs, cli, sample, tmp_path, monkeypatch):
    monkeypatch.setenv("WORKBENCH_DATA", str(tmp_path))
    for name in ("wt103-fwd", "wt103-bwd"):
        (tmp_path / name).mkdir()
        with tarfile.open(tmp_path / name / f"{name}.tgz", "w:gz") as archive:
            archive.add(theirs.path, name)
    assert_same_logits(wb.load("wt103-fwd"), theirs.model)
    assert wb.load("wt103-bwd").backwards
    options = ["--out", tmp_path / "run", "--epochs", 1, "--both-directions", "--json"]
    assert len(cli("ulmfit", "wt103-fwd", sample / "test.csv", *options).json["members"]) == 2
    assert wb.load(tmp_path / "run/classifier").tokenizer == wb.FastaiWords()


def test_a_recipe_finds_weights_by_name_in_its_data_folder(theirs, cli, tmp_path, monkeypatch):
    monkeypatch.setattr("workbench.readers.datasets._download", lambda *arguments: pytest.fail("a download began"))
    for name in ("wt103-fwd", "wt103-bwd"):
        (tmp_path / name).mkdir()
        shutil.copy(theirs.path / "lm.pth", tmp_path / name / "weights.pth")
        shutil.copy(theirs.path / "itos.pkl", tmp_path / name / "vocab.pkl")
    options = ["--pretrained", "wt103-fwd", "--data", tmp_path, "--smoke", "--out", tmp_path / "run"]
    cli("reproduce", "ulmfit-trec", *options)
    members = wb.load(tmp_path / "run/classifier").model.members
    assert [(each.encoder.shape.hidden, each.reading.backwards) for each in members] == [(20, False), (20, True)]


def test_an_untied_decoder_survives_saving(theirs, make_fastai_model, tmp_path):
    model = make_fastai_model(tie_weights=False)
    torch.save(model.state_dict(), tmp_path / "lm.pth")
    fastai.save_pickle(tmp_path / "itos.pkl", ["xxunk", "xxpad", "xxbos", *"ab" * 20, *["xxfake"] * 7])
    lm = wb.load(wb.save(wb.import_fastai(tmp_path), tmp_path / "ours"))
    assert_same_logits(lm, model)
    assert (lm.vocab.index("b"), lm.vocab.index("xxfake")) == (42, 0)


@pytest.mark.parametrize("harmful", ["lm.pth", "itos.pkl"])
def test_no_code_in_the_files_runs(theirs, harmful, tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    for name in ("lm.pth", "itos.pkl"):
        (tmp_path / name).write_bytes(
            pickle.dumps(MakesFolder(), 2) if name == harmful else (theirs.path / name).read_bytes()
        )
    with pytest.raises(wb.WorkbenchError, match=harmful):
        wb.import_fastai(tmp_path)
    assert not (tmp_path / "ran").exists()


def test_another_models_vocabulary_is_refused(theirs, tmp_path):
    fastai.save_pickle(tmp_path / "short.pkl", list(theirs.dls.vocab)[:10])
    with pytest.raises(wb.WorkbenchError, match="has 10 tokens"):
        wb.import_fastai(theirs.path, tmp_path / "short.pkl")


def test_fastais_learners_load_our_export(make_model, random_ids, tmp_path):
    ours = make_model(layers=3)
    config = wb.export_fastai(ours, tmp_path / "models")
    dls = wb.lm_dataloaders(random_ids(99), random_ids(9), ours.reading.vocab, device="cpu")
    dls.vocab = fastai.load_pickle(tmp_path / "models/vocab.pkl")
    options = {"config": CONFIG | config, "path": tmp_path, "pretrained": False}
    learn = fastai.language_model_learner(dls, fastai.AWD_LSTM, pretrained_fnames=["lm", "vocab"], **options)
    ids = torch.randint(50, (2, 20))
    torch.testing.assert_close(logits_of(learn.model, ids), logits_of(ours, ids), atol=1e-5, rtol=0)

    options["config"] = fastai.awd_lstm_clas_config | config
    classifier = fastai.text_classifier_learner(dls, fastai.AWD_LSTM, n_out=2, **options).load_encoder("encoder")
    assert torch.equal(classifier.model[0].module.rnns[1].weight_hh_l0_raw, ours.encoder.layers[1].weight)
    wb.export_fastai(make_model(backwards=True), tmp_path / "other")
    assert wb.import_fastai(tmp_path / "other").backwards
    with pytest.raises(wb.WorkbenchError, match="overwrite"):
        wb.export_fastai(ours, tmp_path / "models")


def test_conversions_keep_a_record_and_replace_no_other(cli, make_model, tmp_path):
    ours = wb.save(make_model(), tmp_path / "ours")
    cli("export-fastai", ours, "--out", tmp_path / "theirs")
    cli("import-fastai", tmp_path / "theirs", "--out", tmp_path / "back")
    own, exported, imported = (wb.read_record(tmp_path / name) for name in ("ours", "theirs", "back"))
    assert (exported["command"][0], exported["parameters"]) == ("export-fastai", own["parameters"])
    for record in (exported, imported):
        assert record["data"]["model 1"]["source"] == checksum_of(wb.load(ours).model) and record["seconds"] > 0

    cli("export-fastai", ours, "--out", ours)
    assert wb.read_record(ours) == own
    assert "holds a run" in cli("import-fastai", ours, "--out", tmp_path / "theirs", status=1).err
