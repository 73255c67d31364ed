import io
import json

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import workbench as wb
from workbench.recipes.seen_texts import was_seen
from workbench.training.transfer import checksum_of

QUICK = ["--preset", "tiny", "--pretrain-epochs", 1, "--classify-epochs", 2, "--json"]


def test_folds_are_stratified_complete_and_keep_copies_together(reviews):
    twice = reviews[np.repeat(np.arange(100, 400), 2)]
    folds = twice.folds(5, seed=1)
    assert sorted(row for _, held_out in folds for row in held_out.rows) == sorted(twice.rows)
    for rest, held_out in folds:
        assert len(rest) + len(held_out) == 600 and not held_out.also_in(rest).any()
        assert held_out.labels.mean() == pytest.approx(2 / 3, abs=0.05)
    assert folds[0][1].rows.tolist() != twice.folds(5, seed=2)[0][1].rows.tolist()


def test_ulmfit_over_folds_fine_tunes_on_no_held_out_text(cli, sample, tmp_path):
    rows = sample / "test.csv"
    result = cli("ulmfit", sample / "wiki", rows, "--folds", 3, "--unlabelled", rows, "--out", tmp_path, *QUICK).json
    assert (result["split"], len(result["folds"])) == ("folds", 3)
    assert (result["accuracy"], result["accuracy_deviation"]) == pytest.approx(
        (np.mean(result["folds"]), np.std(result["folds"], ddof=1))
    )
    assert result["tfidf_accuracy"] > 0.7 > result["majority_accuracy"]
    for number, (rest, held_out) in enumerate(wb.read_labelled(rows).folds(3), 1):
        finetuned = wb.load(tmp_path / f"fold-{number}/finetuned")
        assert not was_seen(finetuned, held_out).any() and was_seen(finetuned, rest).mean() > 0.8
        assert (
            wb.load(tmp_path / f"fold-{number}/classifier").evaluate(held_out).accuracy == result["folds"][number - 1]
        )
    assert not (tmp_path / "fold-1/lm").exists() and wb.load(tmp_path / "classifier").classes == ["0", "1"]


def test_classify_over_folds_refuses_a_model_that_has_read_them(cli, demo, sample, tmp_path):
    options = [sample / "train.csv", "--folds", 2, "--epochs", 1, "--out", tmp_path]
    for seen in ("finetuned", "classifier"):
        assert "ulmfit --folds" in cli("classify", demo / seen, *options, status=1).err
    result = cli("classify", demo / "lm", *options, "--json").json
    assert result["n_documents"] == 400 and set(result["per_class"]) == {"0", "1"}
    assert cli("classify", demo / "lm", *options, "--json", "--resume").json["folds"] == result["folds"]
    assert len(cli("predict", tmp_path, sample / "test.csv").out.splitlines()) == 101


def test_classify_validates_on_the_rows_that_finetune_held_out(cli, demo, sample, reviews, tmp_path):
    cli("finetune", demo / "lm", sample / "train.csv", "--out", tmp_path / "lm")
    result = cli(
        "classify", tmp_path / "lm", sample / "train.csv", "--out", tmp_path / "c", "--epochs", 1, "--json"
    ).json
    unseen = ~was_seen(wb.load(tmp_path / "lm"), reviews)
    assert 30 < result["n_documents"] == unseen.sum() and not was_seen(wb.load(tmp_path / "c"), reviews[unseen]).any()


def test_both_directions_make_one_classifier_that_averages(cli, sample, tmp_path):
    test = sample / "test.csv"
    result = cli(
        "ulmfit", sample / "wiki", sample / "train.csv", "--test", test, "--both-directions", "--out", tmp_path, *QUICK
    ).json
    members = [wb.load(tmp_path / f"classifier-{direction}") for direction in ("forwards", "backwards")]
    assert [member.backwards for member in members] == [False, True]
    assert result["members"] == [member.evaluate(test).accuracy for member in members]
    table = pd.read_csv(io.StringIO(cli("predict", tmp_path / "classifier", test).out))
    assert table["p(1)"].tolist() == pytest.approx(sum(member.predict(test)["p(1)"] for member in members) / 2)
    assert (table.label == wb.read_labelled(test).labels).mean() == result["accuracy"]
    cli("ensemble", *(member.folder for member in members), "--out", tmp_path / "again")
    assert wb.load(tmp_path / "again").evaluate(test).accuracy == result["accuracy"]

    own, member, again = (wb.read_record(tmp_path / name) for name in ("classifier", "classifier-forwards", "again"))
    assert list(own["data"]) == ["train", "valid", "test"] and own["seconds"] > 0 < again["seconds"]
    assert all(own["data"][role].items() <= member["data"][role].items() for role in ("train", "valid"))
    assert [data["source"] for data in again["data"].values()] == [checksum_of(each.model) for each in members]


def test_an_ensemble_needs_one_task(demo, write):
    other = wb.classifier_learner(wb.classifier_dataloaders(wb.read_labelled(write("a,x\nb,y\n" * 9), label=0)))
    with pytest.raises(wb.WorkbenchError, match="differ"):
        wb.ensemble(wb.load(demo / "classifier"), other)


def test_scores_per_class_are_scikit_learns(demo, write):
    rows = wb.read_labelled(
        write("1,I loved it.\n1,Stay away.\n1,See it.\n0,A failure.\n1,I disliked it.\n1,A success.\n")
    )
    classifier = wb.load(demo / "classifier")
    scores, predicted = classifier.evaluate(rows), classifier.predict(rows).label
    assert (
        scores.macro_f1 == pytest.approx(metrics.f1_score(rows.labels, predicted, average="macro")) != scores.accuracy
    )
    assert scores.per_class["1"]["recall"] == metrics.recall_score(rows.labels, predicted)


def test_the_baselines_learn_from_the_training_rows_only(write):
    train = wb.read_labelled(write("a,not good\nb,good not\na,not good\n" * 5), label=0)
    test = wb.read_labelled(
        write("a,NOT GOOD\nb,good not\nb,good not then\nb,good not now\n", "test.csv"), header=False
    )
    expected = {"majority_accuracy": 0.25, "majority_macro_f1": 0.2, "tfidf_accuracy": 1, "tfidf_macro_f1": 1}
    assert wb.baselines(train, test) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("name", "contents", "layout"),
    [
        ("a.csv", "text,labels\nx,b| a\ny,\nz,a|a\n", {"label_delim": "|"}),
        ("a.csv", "text,labels\nx,\"['b', 'a']\"\ny,[]\nz,['a']\n", {}),
        ("a.csv", "text,a,b\nx,1,TRUE\ny,0,\nz,x,0\n", {"label": ["a", "b"]}),
        ("a.jsonl", "".join(json.dumps({"text": "t", "labels": each}) + "\n" for each in (["b", "a"], [], ["a"])), {}),
    ],
)
def test_several_labels_a_text_are_read_however_they_were_saved(write, name, contents, layout):
    corpus = wb.read_labelled(write(contents, name), **layout)
    assert (
        corpus.multi_label and corpus.labels.tolist() == ["a;b", "", "a"] and corpus.class_counts() == {"a": 2, "b": 1}
    )


def test_joined_labels_are_not_taken_for_a_class_of_their_own(write):
    with pytest.raises(wb.WorkbenchError, match="--label-delim ';'"):
        wb.classifier_dataloaders(wb.read_labelled(write("label,text\n" + "a,x\nb,y\na;b,z\n" * 9)))


def test_a_multi_label_classifier_trains_scores_and_predicts(cli, demo, reviews, tmp_path):
    texts = reviews.texts.to_pylist()
    ticks = pd.DataFrame({"good": reviews.labels, "long": [int("hours" in text) for text in texts]})
    ticks.assign(text=texts).to_csv(tmp_path / "rows.csv")
    options = [
        "--label",
        "good",
        "--label",
        "long",
        "--epochs",
        10,
        "--batch-size",
        8,
        "--balanced",
        "--out",
        tmp_path / "c",
        "--json",
    ]
    result = cli("classify", demo / "finetuned", tmp_path / "rows.csv", "--test", tmp_path / "rows.csv", *options).json
    table = wb.load(tmp_path / "c").predict(texts)
    predicted = table[["p(good)", "p(long)"]].to_numpy() > 0.5
    assert result["accuracy"] == metrics.accuracy_score(ticks, predicted) > 0.9 > result["majority_accuracy"]
    assert result["micro_f1"] == pytest.approx(metrics.f1_score(ticks, predicted, average="micro"))
    assert result["loss"] == pytest.approx(
        metrics.log_loss(ticks.to_numpy().ravel(), table.iloc[:, 1:].to_numpy().ravel())
    )
    assert set(table.label) == {"", "good", "long", "good;long"}
