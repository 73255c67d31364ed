"""Hugging Face models' figures, every learner beside its trivial baseline, and scoring beside `pipeline`."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any

from harness import isolated, main, report, timed

import workbench as wb

SST2 = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
SQUAD = "distilbert/distilbert-base-cased-distilled-squad"
BERT, DISTILBERT, GPT2 = "google-bert/bert-base-uncased", "distilbert/distilbert-base-uncased", "distilbert/distilgpt2"
SMALL = {"layers": 2, "hidden": 192, "max_length": 64}  # for new transformers


def show(name: str, work: Any) -> None:
    seconds, figures = timed(work)
    shown = {key: round(value, 4) if isinstance(value, float) else value for key, value in figures.items()}
    print(
        f"{name} in {seconds:.0f} s:",
        {key: shown[key] for key in shown if key not in ("per_class", "model")},
        flush=True,
    )


def sst2_labels(data: Path, is_ours: bool) -> tuple[float, list[str]]:
    import transformers

    texts = wb.read_glue(data / "glue/SST-2/dev.tsv")["text"].tolist()
    if is_ours:
        model = wb.load_task(SST2, "classification")
        return timed(lambda: model.predict(texts).label.tolist())
    pipeline = transformers.pipeline("text-classification", SST2)
    return timed(lambda: [row["label"] for row in pipeline(texts)])


def sst2(data: Path) -> None:
    (ours, labels), (peer, expected) = (isolated(sst2_labels, data, is_ours) for is_ours in (True, False))
    wanted = [("NEGATIVE", "POSITIVE")[int(label)] for label in wb.read_glue(data / "glue/SST-2/dev.tsv")["label"]]
    accuracy = sum(map(str.__eq__, labels, wanted)) / len(wanted)
    report("SST-2 dev", ours, peer, "pipeline", f"Accuracy {accuracy:.2%}. The same labels: {labels == expected}.")


def squad(data: Path) -> None:
    show("SQuAD 1.1 dev", partial(wb.load_task(SQUAD, "span").evaluate, data / "squad/dev-v1.1.json.gz"))


def task_files(data: Path) -> dict[str, tuple[wb.Examples, wb.Examples]]:
    """Each task's training and held-out examples."""
    return {
        "classification": wb.read_glue(data / "glue/SST-2/dev.tsv").split(0.3),
        "regression": wb.read_glue(data / "stsb/stsb-en-dev.csv").split(0.2),
        "tagging": (
            wb.read_conll(data / "wnut17/wnut17train.conll"),
            wb.read_conll(data / "wnut17/emerging.dev.conll"),
        ),
        "choice": (wb.read_race(data / "race/train-sample.jsonl.gz"), wb.read_race(data / "race/dev.jsonl.gz")),
        "span": wb.read_squad(data / "squad/dev-v1.1.json.gz").split(0.1),
    }


def train_each(model: Any, data: Path, options: dict[str, dict[str, Any]], most_scored: int | None = None) -> None:
    with tempfile.TemporaryDirectory() as out:
        for name, (train, test) in task_files(data).items():
            settings, test = wb.TaskTraining(**options[name]), test.sample(most_scored or len(test))
            show(name, partial(wb.train_task, model, train, Path(out, name), settings, test=test))


def learners(data: Path) -> None:
    """On the two WikiText-2 language models of `trec-cpu`, which is run first unless `runs/trec-cpu` has them."""
    lm = Path("runs/trec-cpu/lm")
    if not lm.with_name("classifier").joinpath("settings.json").exists():
        wb.reproduce("trec-cpu", wb.Output(lm.parent, resume=True), data=data)
    epochs = {"classification": 5, "regression": 3, "tagging": 4, "choice": 1, "span": 1}
    options = {name: {"epochs": count} for name, count in epochs.items()}
    train_each(lm, data, options | {"choice": {"epochs": 1, "max_length": 32}})


def distilbert(data: Path) -> None:
    """The same tasks on DistilBERT."""
    short = {"epochs": 1, "batch_size": 16, "lr": 1e-4}
    options = {
        "classification": short | {"epochs": 2},
        "regression": short,
        "tagging": short | {"limit": 2000},
        "choice": short | {"limit": 1200, "max_length": 32},
        "span": short | {"limit": 800, "batch_size": 8},
    }
    train_each(DISTILBERT, data, options, most_scored=600)


def pretraining(data: Path) -> None:
    train, test = wb.read_imdb(data / "imdb/train.csv.bz2").sample(13_000).split(3 / 130)
    with tempfile.TemporaryDirectory() as out:
        settings = wb.TaskTraining(**SMALL | {"hidden": 96}, epochs=1, lr=1e-3, batch_size=64)
        show("pretraining", partial(wb.train_task, BERT, train, out, settings, task="pretraining", test=test))


def distillation(data: Path) -> None:
    train, test = wb.read_imdb(data / "imdb/train.csv.bz2").sample(7000).split(1 / 7)
    with tempfile.TemporaryDirectory() as out:
        settings = wb.TaskTraining(**SMALL, teacher=SST2, epochs=1, lr=1e-3, limit=2000)
        show("general distillation", partial(wb.train_task, SST2, train, Path(out, "g"), settings, task="distillation"))
        settings = wb.TaskTraining(teacher=SST2, epochs=1, lr=1e-3, max_length=64)
        show("task distillation", partial(wb.train_task, Path(out, "g"), train, Path(out, "t"), settings, test=test))


def causal(data: Path) -> None:
    train, valid = wb.read_imdb(data / "imdb/train.csv.bz2").sample(220).split(1 / 11)
    with tempfile.TemporaryDirectory() as out:
        show(
            "distilgpt2",
            partial(wb.finetune_causal, GPT2, train, valid, out, wb.TaskTraining(batch_size=4, max_length=256)),
        )


if __name__ == "__main__":
    main(
        {part.__name__: part for part in (sst2, squad, learners, distilbert, pretraining, distillation, causal)},
        __doc__,
    )
