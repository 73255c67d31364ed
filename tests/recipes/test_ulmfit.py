import json
from pathlib import Path

import pandas as pd
import pytest

import workbench as wb
from workbench.training.checkpoint import Checkpoint

STAGES = ("lm", "finetuned", "classifier")


@pytest.fixture
def ulmfit(cli, sample, tmp_path):
    def ulmfit(out, *more, train=sample / "train.csv", test=sample / "test.csv", status=0):
        arguments = [
            "ulmfit",
            sample / "wiki",
            train,
            "--test",
            test,
            "--preset",
            "tiny",
            "--epochs",
            1,
            "--device",
            "cpu",
        ]
        return cli(*arguments, "--out", tmp_path / out, "--json", *more, status=status)

    return ulmfit


def weight_files(folder):
    return [(folder / stage / "weights.safetensors").read_bytes() for stage in STAGES]


def test_the_demo_learns_in_every_stage(demo, sample):
    for stage in STAGES[:2]:
        figures = json.loads((demo / stage / "stage.json").read_text())["figures"]
        assert figures["valid"]["perplexity"] < figures["valid_perplexity_before"] / 5
    assert wb.load(demo / "classifier").evaluate(sample / "test.csv").accuracy >= 0.9


def test_the_sample_in_data_is_the_built_in_one(sample, task_files):
    committed = Path(__file__).parents[2] / "data/sample"
    for file in sample.rglob("*.*"):
        assert (committed / file.relative_to(sample)).read_text() == file.read_text()
    for file in task_files.iterdir():
        assert (committed / "tasks" / file.name).read_text() == file.read_text()


def test_the_saved_models_give_the_reported_figures(ulmfit, cli, sample, tmp_path):
    result = ulmfit("run").json
    again = cli("perplexity", tmp_path / "run/lm", sample / "wiki/wiki.test.tokens", "--json").json
    assert [result[key] for key in ("perplexity", "n_targets")] == [again["perplexity"], again["n_targets"]]
    labels = [
        row["label"]
        for row in cli("predict", tmp_path / "run/classifier", sample / "test.csv", "--json").json["predictions"]
    ]
    assert result["accuracy"] == (wb.read_imdb(sample / "test.csv").labels == labels).mean()


def test_test_text_changes_no_weight_and_held_out_words_are_unknown(ulmfit, write, reviews, tmp_path):
    frame = pd.DataFrame({"label": reviews.labels, "text": reviews.texts.to_pylist(), "is_valid": False})
    frame.loc[::10, ["text", "is_valid"]] = ["heldout heldout", True]
    train, extra = write(frame.to_csv(index=False)), write("extra extra\nheldout heldout\nsecret secret\n", "extra.txt")
    ulmfit("a", "--unlabelled", write("extra extra\n", "clean.txt"), train=train)
    ulmfit("b", "--unlabelled", extra, train=train, test=write("0,secret secret\n1,secret\n", "test.csv"))
    assert weight_files(tmp_path / "a") == weight_files(tmp_path / "b")
    assert [word in wb.load(tmp_path / "b/classifier").vocab for word in ("extra", "heldout", "secret")] == [
        True,
        False,
        False,
    ]


def test_a_run_interrupted_again_and_again_ends_with_the_same_files(ulmfit, tmp_path, monkeypatch):
    alone, write, n_writes = ulmfit("alone").json, Checkpoint._write, []

    def write_then_stop(self, *arguments):
        write(self, *arguments)
        n_writes.append(1)
        if len(n_writes) % 7 == 0:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "_write", write_then_stop)
        for _ in range(8):
            assert "--resume" in ulmfit("run", "--resume", "--checkpoint-seconds", 0, status=130).err
    resumed = ulmfit("run", "--resume").json
    assert weight_files(tmp_path / "run") == weight_files(tmp_path / "alone")
    assert resumed["accuracy"] == alone["accuracy"]
    assert alone["lm"]["steps"] < resumed["resumed_from_step"] < sum(alone[stage]["steps"] for stage in STAGES)
    assert not list(tmp_path.rglob("checkpoint*"))
    assert "epoch" not in ulmfit("run", "--resume").err
    assert "drop_mult was 0.3 and is now 0.1" in ulmfit("run", "--resume", "--classify-drop-mult", 0.1, status=1).err


def test_an_existing_run_is_replaced_only_on_request(ulmfit, tmp_path):
    ulmfit("run")
    before = weight_files(tmp_path / "run")
    assert "--overwrite" in ulmfit("run", "--seed", 1, status=1).err
    assert weight_files(tmp_path / "run") == before
    ulmfit("run", "--seed", 1, "--overwrite")
    assert not set(weight_files(tmp_path / "run")) & set(before)


def test_a_path_in_the_home_folder_is_guarded_too(wiki, make_model, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    wb.save(make_model(), "~/lm")
    with pytest.raises(wb.WorkbenchError, match="already holds a model"):
        wb.pretrain(wiki.train, wiki.valid, "~/lm", wb.Pretraining(preset="tiny"))


def test_an_unseen_test_label_is_found_before_any_training(ulmfit, write, tmp_path):
    assert (
        "test.csv, row 2: the label '7' was never seen"
        in ulmfit("run", test=write("0,a\n7,b\n", "test.csv"), status=1).err
    )
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    "options",
    [
        ["--tokenizer", "sentencepiece", "--pieces", 90, "--after", "moses"],
        ["--tokenizer", "characters", "--backwards"],
    ],
)
def test_the_tokenizer_and_direction_reach_every_stage(ulmfit, tmp_path, options):
    result = ulmfit("run", *options).json
    first, *later = (wb.load(tmp_path / "run" / stage) for stage in STAGES)
    assert first.tokenizer.name == options[1]
    assert all((model.tokenizer, model.backwards) == (first.tokenizer, "--backwards" in options) for model in later)
    assert ("bits_per_character" in result["lm"]) == ("characters" in options)
