import csv
import io
import subprocess
import sys

import pytest

import workbench as wb
from workbench.cli import main


def test_tokenize(cli, write):
    assert (
        cli("tokenize", write('pos,"It\'s 1.5\nhours."\npos,\n')).out
        == "pos\tIt 's 1 @.@ 5 hours . <eos>\npos\t<eos>\n"
    )
    assert cli("tokenize", write("=a&b\n\n", "a.txt"), "--tokenizer", "multifit").out == "= a &amp; b <eos>\n<eos>\n"
    assert cli("tokenize", write("ng'ombe\n", "a.txt"), "--lang", "sw").out == "ng'ombe <eos>\n"


def test_the_stages_one_by_one(cli, sample, tmp_path, write):
    lm, tuned, classifier = (tmp_path / name for name in "abc")
    result = cli("pretrain", sample / "wiki", "--out", lm, "--preset", "tiny", "--json").json
    assert result["n_targets"] == wb.read_whitespace_file(sample / "wiki/wiki.test.tokens").n_tokens - 1
    cli("finetune", lm, sample / "train.csv", write("-1,novel-word novel-word\n-1,x\n"), "--out", tuned)
    assert wb.load(tuned).tokenizer == wb.Moses("en")
    assert "word" in wb.load(tuned).vocab

    train = write("".join(f"{label},text {label}\n" for label in ["-1", "+1", "=1+1", "@a"] * 10))
    assert cli("classify", tuned, train, "--out", classifier, "--epochs", 30, "--json").json["accuracy"] == 1
    texts = write("text =1+1\ntext -1\n\ntext @a\ntext +1\n", "new.txt")
    header, *rows = csv.reader(io.StringIO(cli("predict", classifier, texts).out))
    assert header == ["label", "p(+1)", "p(-1)", "p(=1+1)", "p(@a)"]
    assert [row[0] for row in rows[:2] + rows[3:]] == ["'=1+1", "-1", "'@a", "+1"]
    assert cli("predict", classifier, texts, "--json").json["predictions"][0]["label"] == "=1+1"


def test_finetune_ignores_labels(cli, demo, write, tmp_path):
    for name, labels in [("a", "0011"), ("b", "0000")]:
        path = write("".join(f"{label},the film {index}\n" for index, label in enumerate(labels * 5)))
        cli("finetune", demo / "lm", path, "--out", tmp_path / name, "--device", "cpu")
    assert (tmp_path / "a/weights.safetensors").read_bytes() == (tmp_path / "b/weights.safetensors").read_bytes()


def test_perplexity_options(cli, demo, sample):
    train, valid, test = (sample / f"wiki/wiki.{split}.tokens" for split in ("train", "valid", "test"))
    plain = cli("perplexity", demo / "lm", test, "--bptt", 7, "--per-token", "--per-document", "--json").json
    assert sum(plain["token_losses"]) / plain["n_targets"] == pytest.approx(plain["loss"])
    assert len(plain["documents"]) == 100
    adapted = cli(
        "perplexity",
        demo / "lm",
        test,
        "--cache",
        "--dynamic",
        train,
        "--dynamic-segment",
        200,
        "--dynamic-rate",
        1e-9,
        "--tune",
        valid,
        "--json",
    ).json
    assert (adapted["dynamic"]["segment"], adapted["dynamic"]["rate"]) == (200, 1e-9)
    assert adapted["cache"]["window"] == 3785
    assert adapted["loss"] != plain["loss"]


def test_generate_and_inspect(cli, demo, sample):
    assert cli("generate", demo / "lm", "The film", "--seed", 1, "--top-k", 5).out.startswith("The film ")
    facts = cli("inspect", sample / "test.csv", sample / "test.csv", "--vocab", demo / "lm", "--json").json
    assert facts["classes"] == {"0": 50, "1": 50}
    assert 0 < facts["unknown_rate"] < 0.5
    assert facts["shared_texts"] > 90


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("tokenize missing.csv", "missing.csv: No such file"),
        ("tokenize {sample}/train.csv --tokenizer mosse", "choose from moses"),
        ("tokenize {sample}/train.csv --encoding utf-9", "no encoding"),
        ("pretrain {sample}/train.csv --out {out}", "not a folder"),
        ("pretrain {sample} --out {out}", "no valid file"),
        ("pretrain {sample}/wiki --out {out} --preset huge", "choose from tiny"),
        ("pretrain {sample}/wiki --out {out} --epochs 0", "epochs must be at least 1"),
        ("pretrain {sample}/wiki --out {demo}/lm", "--overwrite"),
        ("classify {demo}/lm {sample}/wiki/wiki.test.tokens --out {out}", "wiki.test.tokens"),
        ("predict {demo}/lm {sample}/test.csv", "is a language model"),
        ("predict {demo} {sample}/test.csv", "name one of"),
        ("perplexity {demo}/classifier {sample}/test.csv", "is a classifier"),
        ("perplexity {demo}/lmm {sample}/test.csv", "not a saved model"),
        ("perplexity {demo}/lm {sample}/test.csv --cache-theta 1", "add --cache"),
        ("generate {demo}/lm The --top-p 0", "top_p"),
        ("demo --resume", "add --out"),
    ],
)
def test_a_mistake_gets_one_line(cli, demo, sample, tmp_path, command, message):
    result = cli(*(word.format(demo=demo, sample=sample, out=tmp_path) for word in command.split()), status=1)
    assert message in result.err
    assert (result.out, result.err.count("\n")) == ("", 1)


def test_an_unknown_option_gets_one_line(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["pretrain", "x", "--out", "y", "--epoch", "1"])
    assert capsys.readouterr().err.count("\n") == 1


@pytest.mark.parametrize(("command", "heavy"), [("tokenize", "torch"), ("predict {demo}/classifier", "fastai")])
def test_light_commands_stay_light(demo, sample, command, heavy):
    arguments = [*command.format(demo=demo).split(), str(sample / "test.csv")]
    code = f"import sys; from workbench.cli import main; sys.exit(main({arguments}) or {heavy!r} in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


def test_one_label_option_names_one_column(cli, write):
    questions = write("NUM:date When ?\nLOC:city Where ?\n", "a.label")
    assert cli("tokenize", questions, "--label", "fine").out.startswith("NUM:date\t")


def test_lower_cased_subwords_pass_from_stage_to_stage(cli, sample, tmp_path):
    options = ["--tokenizer", "sentencepiece", "--pieces", 90, "--lower", "--preset", "tiny", "--epochs", 1]
    cli("ulmfit", sample / "wiki", sample / "test.csv", *options, "--out", tmp_path)
    table = wb.load(tmp_path / "classifier").predict(["A FINE FILM", "a fine film"])
    assert table.iloc[0].tolist() == pytest.approx(table.iloc[1].tolist())


def test_pretraining_options_are_refused_for_a_pretrained_model(cli, demo, sample, tmp_path):
    failure = cli("ulmfit", demo / "lm", sample / "train.csv", "--backwards", "--out", tmp_path, status=1)
    assert "backwards does not apply" in failure.err
