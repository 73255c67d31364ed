"""Training beside stock fastai: a step, the time to a given perplexity, and the classifier."""

import json
import math
import subprocess
import sys
import tempfile
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import torch
from harness import isolated, main, peak_gigabytes, report, timed
from stock import DEVICE, SHAPES, StepClock, one_stream_loss, read_ids, stock_learner

import workbench as wb

SAME_MATHEMATICS = {"precision": "float32", "optimizer": "adam", "samples": 0, "unigram_bias": False}
N_REVIEWS = 2500
HAS_SPACY = find_spec("spacy") is not None  # fastai needs it for raw texts


def step_time(data: Path, shape: str, options: dict[str, Any] | None) -> tuple[float, float]:
    """Seconds a step and peak gigabytes, at batch 32 and BPTT 70. Without options, stock fastai's."""
    train, valid, vocab = read_ids(data)
    n_steps = 200 if DEVICE.type == "cuda" else {"small": 25, "paper": 12}[shape]
    train, valid = train[: n_steps * 32 * 70 + 1], valid[:200]
    if options is None:
        learn = stock_learner(train, valid, vocab, shape)
        learn = learn.to_fp16() if DEVICE.type == "cuda" else learn
    else:
        learn = wb.lm_learner(wb.lm_dataloaders(train, valid, wb.Vocab(vocab)), preset=shape, **options)
    clock = StepClock()
    with learn.no_bar(), learn.no_logging():
        learn.fit(1, 1e-3, cbs=clock)
    return clock.seconds, torch.cuda.max_memory_allocated() / 1e9 if DEVICE.type == "cuda" else peak_gigabytes()


def steps(data: Path) -> None:
    peer_name = "fastai with mixed precision" if DEVICE.type == "cuda" else "fastai"
    for shape in SHAPES:
        peer, peer_memory = isolated(step_time, data, shape, None)
        for name, options in [("same mathematics in float32", SAME_MATHEMATICS), ("defaults", {})]:
            ours, memory = isolated(step_time, data, shape, options)
            report(
                f"{shape} step, {name}", ours, peer, peer_name, f"Peak {memory:.2f} GB against {peer_memory:.2f} GB."
            )


def large_vocabulary_memory() -> float:
    ids = torch.randint(267_735, (5 * 32 * 70 + 1,), generator=torch.Generator().manual_seed(0))
    ids[0] = 267_734
    learn = wb.lm_learner(wb.lm_dataloaders(ids, ids[:2000], device="cpu"), preset="paper")
    with learn.no_bar(), learn.no_logging():
        learn.fit(1, 1e-3)
    return peak_gigabytes()


def memory(data: Path) -> None:
    print(f"five paper steps and a validation at 267,735 words: peak {isolated(large_vocabulary_memory):.2f} GB")


def stock_run(data: Path, name: str, lr: float) -> tuple[float, float]:
    """Seconds for two epochs, and the one-stream perplexity afterwards, which is not timed."""
    torch.manual_seed(0)
    train, valid, vocab = read_ids(data, name)
    learn = stock_learner(train, valid, vocab, "small")
    with learn.no_bar(), learn.no_logging():
        seconds, _ = timed(lambda: learn.fit_one_cycle(2, lr))
    return seconds, math.exp(one_stream_loss(learn.model, valid))


def quality(data: Path, name: str, rates: tuple[float, ...]) -> None:
    """Our side is the whole command: start-up, reading, three validations and saving."""
    with tempfile.TemporaryDirectory() as out:
        command = [sys.executable, "-m", "workbench", "pretrain", str(data / name), "--out", out, "--json"]
        ours, process = timed(lambda: subprocess.run(command, check=True, capture_output=True))
    reached = json.loads(process.stdout)["valid_perplexity"]
    for lr in rates:
        peer, perplexity = isolated(stock_run, data, name, lr)
        note = f"Validation perplexity {reached:.1f} against {perplexity:.1f}."
        report(f"time to quality on {name}", ours, peer, f"fastai at {lr}", note)


def classifier_times(data: Path, is_ours: bool) -> list[float]:
    """Seconds for an epoch with every layer unfrozen, for predicting from the same ids, and from raw texts."""
    from fastai.text import all as fastai

    train, held_out = wb.read_imdb(data / "imdb/train.csv.bz2").sample(2 * N_REVIEWS).split(0.5)
    vocab = wb.Vocab.build(train, min_freq=2)
    texts = held_out.texts.to_pylist()
    if is_ours:
        learn = wb.classifier_learner(wb.classifier_dataloaders(train, held_out[:32], vocab))
        predict, predict_texts = partial(learn.predict, held_out), partial(learn.predict, texts)
    else:

        def loader(corpus: wb.Corpus, **options: Any) -> Any:
            ids = [fastai.TensorText(row.astype("int64")) for row in vocab.encode(corpus)]
            rows = list(zip(ids, map(fastai.TensorCategory, corpus.labels), strict=True))
            return fastai.SortedDL(rows, bs=32, before_batch=fastai.Pad_Chunk(), num_workers=0, **options)

        dls = fastai.DataLoaders(loader(train, shuffle=True, drop_last=True), loader(held_out[:32]), device=DEVICE)
        dls.vocab = vocab.tokens
        loss = fastai.CrossEntropyLossFlat()
        options = {"config": SHAPES["small"], "pretrained": False, "n_out": 2, "loss_func": loss}
        learn = fastai.text_classifier_learner(dls, fastai.AWD_LSTM, **options)
        predict = partial(learn.get_preds, dl=loader(held_out))
        if HAS_SPACY:
            to_ids = fastai.Pipeline([fastai.Tokenizer(fastai.WordTokenizer()), fastai.Numericalize(vocab.tokens)])

        def predict_texts() -> Any:
            rows = [(to_ids(text),) for text in texts]
            return learn.get_preds(dl=fastai.SortedDL(rows, bs=32, before_batch=fastai.Pad_Chunk(), num_workers=0))

    with learn.no_bar(), learn.no_logging():
        works = [partial(learn.fit, 1, 1e-3), predict, *[predict_texts] * HAS_SPACY]
        return [timed(work)[0] for work in works]


def classifier(data: Path) -> None:
    ours, peer = (isolated(classifier_times, data, is_ours) for is_ours in (True, False))
    for name, *times in zip(
        ["a classifier epoch", "prediction from ids", "prediction from raw texts"], ours, peer, strict=False
    ):
        report(f"{name} on {N_REVIEWS:,} reviews", *times, "fastai")


if __name__ == "__main__":
    parts = {
        "steps": steps,
        "memory": memory,
        "classifier": classifier,
        "quality": partial(quality, name="wikitext-2", rates=(1e-2,)),
        "quality-ptb": partial(quality, name="ptb", rates=(1e-2,)),
        "other-rates": partial(quality, name="wikitext-2", rates=(5e-3, 2e-2)),
    }
    main(parts, __doc__)
