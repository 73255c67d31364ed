"""What `interfaces.py` times. The calls run in order, so that a later one can use the files of an earlier one."""

import json
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd
from perplexity import list_blocks
from text import moses_reference

import workbench as wb

BERT, GPT2 = "google-bert/bert-base-uncased", "distilbert/distilgpt2"
TINY = {"layers": 1, "hidden": 24, "max_length": 64, "epochs": 1}  # for new transformers


class Call(NamedTuple):
    name: str
    ours: Callable[[], Any]
    peer_name: str = ""
    peer: Callable[[], Any] | None = None


Calls = Iterator[Call]


def write_inputs(reviews: wb.Corpus, folder: Path) -> None:
    """The reviews in each format. The questions, answers and tags are arbitrary."""
    texts = reviews.texts.to_pylist()
    pd.DataFrame({"label": reviews.labels, "text": texts}).to_csv(folder / "reviews.csv", index=False)
    words = [text.split() for text in texts]
    answers = [{"text": row[0], "answer_start": text.index(row[0])} for text, row in zip(texts, words, strict=True)]
    paragraphs = [
        {"context": text, "qas": [{"id": str(number), "question": "Which word?", "answers": [answers[number]]}]}
        for number, text in enumerate(texts)
    ]
    passages = (
        {"id": str(number), "article": text, "questions": ["Which?"], "options": [words[number][:4]], "answers": ["A"]}
        for number, text in enumerate(texts)
    )
    files = {
        "wiki/train.txt": "\n".join(texts),
        "wiki/valid.txt": "\n".join(texts[::10]),
        "articles.jsonl": "\n".join(json.dumps({"text": text}) for text in texts),
        "squad.json": json.dumps({"data": [{"paragraphs": paragraphs}]}),
        "race.jsonl": "\n".join(map(json.dumps, passages)),
        "tags.conll": "\n".join(
            "".join(f"{word}\t{'B-NAME' if word.istitle() else 'O'}\n" for word in row[:30]) for row in words
        ),
    }
    (folder / "wiki").mkdir()
    for name, contents in files.items():
        (folder / name).write_text(contents, encoding="utf-8")


def reading(folder: Path, size: int) -> Calls:
    from fastai.text import all as fastai
    from transformers import AutoTokenizer

    file, lines, tokenizer = folder / "reviews.csv", folder / "wiki/train.txt", AutoTokenizer.from_pretrained(BERT)
    moses, spacy = moses_reference("en", wikitext=True), fastai.Tokenizer(fastai.WordTokenizer())

    def by_pandas(split: Callable[[str], Any]) -> Callable[[], Any]:
        return lambda: [split(text) for text in pd.read_csv(file).text]

    def ids_by_dict() -> Any:
        rows = [line.split() for line in lines.read_text(encoding="utf-8").splitlines()]
        ids = {word: number for number, word in enumerate(Counter(word for row in rows for word in row))}
        return [[ids[word] for word in row] for row in rows]

    def blocks_by_lists() -> Any:
        return list(list_blocks([tokenizer(pd.read_csv(file).text.tolist())], 512))

    yield Call("read_imdb", partial(wb.read_imdb, file), "sacremoses", by_pandas(moses))
    corpus = wb.read_imdb(file)
    texts, vocab = corpus.texts.to_pylist(), wb.Vocab.build(corpus)
    ids = vocab.encode(corpus)
    yield Call("read_imdb, cached", partial(wb.read_imdb, file))
    yield Call(
        "read_labelled with FastaiWords", partial(wb.read_labelled, file, wb.FastaiWords()), "fastai", by_pandas(spacy)
    )
    for own in (wb.Words(), wb.Characters(), wb.Lowercased(wb.Moses())):
        yield Call(f"read_texts with {type(own).__name__}", partial(wb.read_texts, file, own))
    yield Call(
        "read_whitespace_file, Vocab.build and encode",
        lambda: wb.Vocab.build(text := wb.read_whitespace_file(lines)).encode(text),
        "str.split and a dict",
        ids_by_dict,
    )
    yield Call("read_splits", partial(wb.read_splits, lines.parent, wb.Words()))
    yield Call("replace_number on every word", lambda: [*map(wb.replace_number, " ".join(texts).split())])
    yield Call("lines_to_csv", partial(wb.lines_to_csv, lines, folder / "lines.csv"))
    yield Call("prepare", partial(wb.prepare, folder / "articles.jsonl", folder / "prepared"))
    yield Call(
        "split, folds, summary and concatenate",
        lambda: (wb.concatenate(corpus.split()), corpus.folds(5), corpus.summary(vocab, corpus)),
    )
    yield Call("SentencePiece.train", partial(wb.SentencePiece.train, corpus, 1000))
    yield Call(
        "TextReader",
        lambda: list(wb.TextReader(ids, 70, 32)),
        "LMDataLoader",
        lambda: list(fastai.LMDataLoader([fastai.tensor(ids.flat)], bs=32, seq_len=70, num_workers=0)),
    )
    yield Call(
        "tokenize_batches, blocks and shuffled",
        lambda: list(wb.shuffled(wb.blocks(wb.tokenize_batches(file, tokenizer), 512))),
        "the tokenizer and lists",
        blocks_by_lists,
    )
    yield Call("read_glue", partial(wb.read_glue, file))
    for read, name in [(wb.read_race, "race.jsonl"), (wb.read_squad, "squad.json"), (wb.read_conll, "tags.conll")]:
        yield Call(read.__name__, partial(read, folder / name))
    padded = {"max_length": 256, "truncation": True, "padding": "max_length", "return_tensors": "np"}
    yield Call(
        "encode", partial(wb.encode, corpus, tokenizer, 256), "the tokenizer", partial(tokenizer, texts, **padded)
    )
    yield Call("encode spans", partial(wb.encode, wb.read_squad(folder / "squad.json"), tokenizer, 256))
    yield Call(
        "encode tags and word_tags",
        lambda: wb.word_tags(wb.encode(wb.read_conll(folder / "tags.conll"), tokenizer, 256)),
    )
    rows = wb.encode(corpus, tokenizer, 256)
    yield Call("masked_examples", partial(wb.masked_examples, corpus, tokenizer))
    yield Call("client_splits", partial(wb.client_splits, rows, 10, alpha=0.5))
    yield Call("example_batches", lambda: list(wb.example_batches(rows, seed=0)))
    yield Call("example_dataloaders", lambda: list(wb.example_dataloaders(rows, rows[:9]).train))
    yield Call("write_records", partial(wb.write_records, rows, folder / "rows.tfrecord"))
    yield Call("read_records", partial(wb.read_records, folder / "rows.tfrecord"))
    yield Call("baselines", partial(wb.baselines, *corpus.split()))


def models(folder: Path, size: int) -> Calls:
    """At the `tiny` shape, where a call's own work shows most."""
    train, valid = (corpus := wb.read_imdb(folder / "reviews.csv")).split()
    wiki, pretraining = wb.read_splits(folder / "wiki"), wb.Pretraining(preset="tiny", max_vocab=5000)
    yield Call("pretrain", partial(wb.pretrain, wiki.train, wiki.valid, folder / "first", pretraining))
    first = wb.load(folder / "first")
    yield Call("finetune", partial(wb.finetune, first, train, valid, folder / "lm", wb.Finetuning(max_vocab=5000)))
    lm, settings = wb.load(folder / "lm"), wb.Classifying(epochs=1, unfreezing="none", baselines=False)
    yield Call("classify", partial(wb.classify, lm, train, valid, folder / "classifier", settings))
    yield Call(
        "cross_validate, two folds", partial(wb.cross_validate, first, corpus, folder / "folds", settings, folds=2)
    )
    classifier, text = wb.load(folder / "classifier"), " ".join(" ".join(corpus.texts.to_pylist()).split()[: size // 4])
    yield Call("lm_dataloaders and lm_learner", lambda: wb.lm_learner(wb.lm_dataloaders(train, valid), preset="tiny"))
    yield Call(
        "classifier_dataloaders and classifier_learner",
        lambda: wb.classifier_learner(wb.classifier_dataloaders(corpus), lm),
    )
    yield Call("save and load", lambda: wb.load(wb.save(classifier, folder / "copy")))
    yield Call(
        "export_fastai and import_fastai",
        lambda: (wb.export_fastai(lm, folder / "out"), wb.import_fastai(folder / "out")),
    )
    yield Call("validate", partial(lm.validate, valid))
    yield Call("validate per document", partial(lm.validate, valid, per_document=True))
    yield Call("validate with the cache", partial(lm.validate, valid, cache=wb.ContinuousCache()))
    few, dynamic = lm.vocab.encode(valid).flat[: 2 * size], wb.DynamicEvaluation(train=lm.vocab.encode(train))
    yield Call("validate dynamically, 2 tokens a review", partial(wb.validate, lm, few, dynamic=dynamic))
    yield Call("tune_cache", partial(wb.tune_cache, lm, valid))
    yield Call("tune_dynamic, 2 tokens a review", partial(wb.tune_dynamic, lm, few, dynamic))
    yield Call("generate, a token a review", partial(lm.generate, "The", size))
    yield Call("surprise, a word for 4 reviews", partial(wb.surprise, lm, text))
    yield Call("explain, a word for 4 reviews", partial(wb.explain, classifier, text))
    yield Call("predict", partial(classifier.predict, corpus))
    yield Call("evaluate", partial(classifier.evaluate, corpus))
    yield Call("ensemble and predict", lambda: wb.ensemble(classifier, classifier).predict(corpus))
    yield Call("compare", partial(wb.compare, classifier, classifier, corpus))
    yield Call("mistakes", partial(wb.mistakes, classifier, corpus))
    yield Call("plot_confusion", lambda: wb.plot_confusion(classifier, corpus).as_bytes("png"))
    yield Call("plot_loss_by_frequency", lambda: wb.plot_loss_by_frequency(lm, valid, train).as_bytes("png"))
    yield Call("plot_curves", lambda: wb.plot_curves(folder / "lm").as_bytes("png"))
    yield Call("report and read_record", lambda: (wb.report(folder), wb.read_record(folder / "lm")))


def tasks(folder: Path, size: int) -> Calls:
    """New transformers of one narrow layer."""
    train, valid = wb.read_imdb(folder / "reviews.csv").split()
    yield Call("train_task", partial(wb.train_task, BERT, train, folder / "bert", wb.TaskTraining(**TINY)))
    yield Call(
        "load_task and score_task", lambda: wb.score_task(wb.load_task(folder / "bert", "classification"), train)
    )
    tags = wb.read_conll(folder / "tags.conll")
    yield Call("train_task, tagging", partial(wb.train_task, BERT, tags, folder / "tagger", wb.TaskTraining(**TINY)))
    few, settings = train[: size // 20], wb.TaskTraining(**TINY)
    yield Call(
        "finetune_causal, one review in 20",
        partial(wb.finetune_causal, GPT2, few, valid[:4], folder / "gpt2", settings),
    )


def command(*words: Any) -> Call:
    line = [sys.executable, "-m", "workbench", *map(str, words)]
    return Call(f"workbench {words[0]}", partial(subprocess.run, line, check=True, capture_output=True))


def commands(folder: Path, size: int) -> Calls:
    file, lm, classifier = folder / "reviews.csv", folder / "lm", folder / "classifier"
    yield command("tokenize", file)
    yield command("inspect", file)
    yield command("prepare", folder / "articles.jsonl", "--out", folder / "prepared")
    yield command("pretrain", folder / "wiki", "--preset", "tiny", "--max-vocab", 5000, "--out", lm)
    yield command("finetune", lm, file, "--out", folder / "finetuned")
    yield command("classify", lm, file, "--epochs", 1, "--out", classifier)
    yield command("ulmfit", lm, file, "--classify-epochs", 1, "--out", folder / "ulmfit")
    yield command("task", "classification", lm, file, "--epochs", 1, "--out", folder / "task")
    yield command("repeat", classifier, "--out", folder / "again")
    yield command("perplexity", lm, folder / "wiki/valid.txt")
    yield command("predict", classifier, file)
    yield command("generate", lm, "The")
    yield command("compare", classifier, folder / "again", file)
    yield command("ensemble", classifier, folder / "again", "--out", folder / "both")
    yield command("export-fastai", lm, "--out", folder / "out")
    yield command("import-fastai", folder / "out", "--out", folder / "in")
    yield command("report", folder)
    yield command("cache")
