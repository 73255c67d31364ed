"""The public calls and commands, each on a small input and on a hundred times as much: ten times the usual size."""

import json
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
from harness import main, timed

import workbench as wb

SIZES = (40, 4000)  # reviews; a usual spreadsheet has a few hundred
BERT = "google-bert/bert-base-uncased"

Calls = Iterator[tuple[str, Callable[[], Any]]]


def command(*words: Any) -> Callable[[], Any]:
    return partial(
        subprocess.run, [sys.executable, "-m", "workbench", *map(str, words)], check=True, capture_output=True
    )


def reading(data: Path, folder: Path, size: int) -> Calls:
    from transformers import AutoTokenizer

    file, tokenizer = folder / "reviews.csv", AutoTokenizer.from_pretrained(BERT)
    yield "read_imdb, not cached", partial(wb.read_imdb, file)
    corpus = wb.read_imdb(file)
    vocab = wb.Vocab.build(corpus)
    yield "read_imdb, cached", partial(wb.read_imdb, file)
    for own in (wb.Whitespace(), wb.Words(), wb.Characters(), wb.FastaiWords()):
        yield f"read_texts with {own.name}", partial(wb.read_texts, file, own)
    yield "read_glue", partial(wb.read_glue, file)
    yield "Vocab.build and encode", lambda: wb.Vocab.build(corpus).encode(corpus)
    yield "Corpus.split, folds and summary", lambda: (corpus.split(), corpus.folds(5), corpus.summary(vocab, corpus))
    yield "SentencePiece.train", partial(wb.SentencePiece.train, corpus, 1000)
    yield "TextReader", lambda: list(wb.TextReader(vocab.encode(corpus), 70, 32))
    yield "tokenize_batches and blocks", lambda: list(wb.blocks(wb.tokenize_batches(file, tokenizer), 512))
    yield "encode", partial(wb.encode, corpus, tokenizer, 256)
    rows = wb.encode(corpus, tokenizer, 256)
    yield "masked_examples", partial(wb.masked_examples, corpus, tokenizer)
    yield "client_splits", partial(wb.client_splits, rows, 10, alpha=0.5)
    yield "example_batches", lambda: list(wb.example_batches(rows, seed=0))
    yield "write_records", partial(wb.write_records, rows, folder / "rows.tfrecord")
    yield "read_records", partial(wb.read_records, folder / "rows.tfrecord")
    yield "baselines", partial(wb.baselines, *corpus.split())


def models(data: Path, folder: Path, size: int) -> Calls:
    """At the `tiny` shape, where a call's own work shows most."""
    file = folder / "reviews.csv"
    train, valid = (corpus := wb.read_imdb(file)).split()
    yield "pretrain", partial(wb.pretrain, train, valid, folder / "lm", wb.Pretraining(preset="tiny", max_vocab=5000))
    lm, settings = wb.load(folder / "lm"), wb.Classifying(epochs=1, unfreezing="none", baselines=False)
    yield "classify", partial(wb.classify, lm, train, valid, folder / "classifier", settings)
    classifier = wb.load(folder / "classifier")
    yield "save and load", lambda: wb.load(wb.save(classifier, folder / "copy"))
    yield "validate", partial(lm.validate, valid)
    yield "validate per document", partial(lm.validate, valid, per_document=True)
    yield "generate, a token a review", partial(lm.generate, "The", size)
    yield "predict", partial(classifier.predict, corpus)
    yield "evaluate", partial(classifier.evaluate, corpus)
    yield "compare", partial(wb.compare, classifier, classifier, corpus)
    yield "mistakes", partial(wb.mistakes, classifier, corpus)
    yield "plot_confusion", lambda: wb.plot_confusion(classifier, corpus).as_bytes("png")
    yield "plot_loss_by_frequency", lambda: wb.plot_loss_by_frequency(lm, valid, train).as_bytes("png")
    yield "workbench tokenize", command("tokenize", file)
    yield "workbench inspect", command("inspect", file)
    yield "workbench predict", command("predict", folder / "classifier", file)


def table(list_calls: Callable[[Path, Path, int], Calls], data: Path) -> None:
    """A first round with other reviews pays for the imports."""
    reviews, times = wb.read_imdb(data / "imdb/test.csv.bz2"), {}
    for seed, size in enumerate((SIZES[0], *SIZES)):
        sample = reviews.sample(size, seed)
        with tempfile.TemporaryDirectory() as folder:
            pd.DataFrame({"label": sample.labels, "text": sample.texts.to_pylist()}).to_csv(Path(folder, "reviews.csv"))
            for name, call in list_calls(data, Path(folder), size):
                times.setdefault(name, []).append(timed(call)[0])
    for name, (_, small, large) in times.items():
        print(f"| {name} | {small:.2g} s | {large:.2g} s | {large / small:.0f} |", flush=True)


def latency(data: Path) -> None:
    print(f"workbench --help: {timed(command('--help'), 5)[0]:.2f} s")
    reviews = wb.read_imdb(data / "imdb/fastai-sample.csv")
    text = " ".join(" ".join(reviews.texts[:9].to_pylist()).split()[:200])
    with tempfile.TemporaryDirectory() as folder:
        learn = wb.classifier_learner(wb.classifier_dataloaders(reviews.sample(100)))
        with learn.no_bar(), learn.no_logging():
            learn.fit(1)
        loaded = wb.load(wb.save(learn, Path(folder, "model")))
        times = sorted(timed(partial(loaded.predict, [text]))[0] for _ in range(51))
        print(f"one prediction of 200 words: {1000 * times[25]:.1f} ms, the median of 51")
        record = wb.read_record(Path(folder, "model"))
        shutil.rmtree(Path(folder, "model"))
        record["curves"] |= {name: [0.12345] * 400 for name in ("steps", "train_loss", "lr")}
        for number in range(500):
            Path(folder, str(number)).mkdir()
            record["settings"] |= {"seed": number % 5, "lr": number // 5}
            Path(folder, str(number), "run.json").write_text(json.dumps(record, indent=2))
        print(f"workbench report on 500 runs: {timed(command('report', folder), 3)[0]:.2f} s")


if __name__ == "__main__":
    main({"latency": latency, "reading": partial(table, reading), "models": partial(table, models)}, __doc__)
