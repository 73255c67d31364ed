"""Exact perplexity beside a plain loop, fastai's validation and the Hugging Face guide's loop; and cutting blocks."""

import tempfile
import tracemalloc
from collections import deque
from collections.abc import Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import torch
from harness import isolated, main, report, timed
from stock import DEVICE, one_stream_loss, read_ids, stock_learner

import workbench as wb
from workbench.evaluation.exactness import full_precision
from workbench.models.fastai_layout import LAYER_NAMES

# Trained weights forget more slowly than random ones, which makes the lanes work harder.
TRAINING_TOKENS = {"small": 2_100_000, "paper": 2_100_000 if DEVICE.type == "cuda" else 300_000}


def trained_weights(data: Path, shape: str, folder: Path) -> None:
    torch.manual_seed(0)
    train, valid, vocab = read_ids(data)
    dls = wb.lm_dataloaders(train[: TRAINING_TOKENS[shape]], valid[:100], wb.Vocab(vocab), batch_size=64, bptt=35)
    learn = wb.lm_learner(dls, preset=shape)
    with learn.no_bar(), learn.no_logging():
        learn.fit_slanted(1, 1e-2)
    wb.save(learn, folder)


def score_ours(data: Path, folder: Path, cache: wb.ContinuousCache | None = None) -> tuple[float, float]:
    model, (_, valid, _) = wb.load(folder).model.to(DEVICE), read_ids(data)
    wb.validate(model, valid[:100])
    return timed(lambda: wb.validate(model, valid, cache=cache).loss)


@torch.no_grad()
def score_peer(data: Path, folder: Path, shape: str, is_plain_loop: bool) -> tuple[float, float]:
    ours, (train, valid, vocab) = wb.load(folder).model, read_ids(data)
    learn = stock_learner(train, valid, vocab, shape, batch_size=64)
    learn.model[0].encoder.weight.copy_(ours.encoder.embedding.weight)
    learn.model[1].decoder.bias.copy_(ours.decoder.bias)
    for theirs, layer in zip(learn.model[0].rnns, ours.encoder.layers, strict=True):
        for name, their_name in LAYER_NAMES.items():
            theirs.get_parameter(their_name).copy_(layer.get_parameter(name))
    with learn.no_bar(), full_precision():
        one_stream_loss(learn.model, valid[:100])
        return timed(lambda: one_stream_loss(learn.model, valid) if is_plain_loop else learn.validate()[0])


def recurrent(data: Path, shape: str) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        isolated(trained_weights, data, shape, folder)
        ours, loss = isolated(score_ours, data, folder)
        for peer_name, is_plain_loop in [("the plain loop", True), ("fastai at batch 64", False)]:
            peer, peer_loss = isolated(score_peer, data, folder, shape, is_plain_loop)
            report(
                f"{shape} validation", ours, peer, peer_name, f"Loss {loss:.4f}, apart by {abs(loss - peer_loss):.1e}."
            )
        if shape == "small":
            cached, cached_loss = isolated(score_ours, data, folder, wb.ContinuousCache(window=3785))
            report("with a cache of 3,785", cached, ours, "without", f"Loss {cached_loss:.4f}.")


def guide_text(data: Path) -> str:
    """WikiText-2's raw test rows, joined as in the Hugging Face guide."""
    with (data / "wikitext-2-raw/wiki.test.raw").open(encoding="utf-8") as lines:
        return "\n\n".join(line if line.strip() else "" for line in lines)


def score_gpt2_slice(data: Path, is_ours: bool) -> tuple[float, float]:
    from transformers import AutoModelForCausalLM, AutoTokenizer

    model = AutoModelForCausalLM.from_pretrained("openai-community/gpt2").to(DEVICE)
    ids = AutoTokenizer.from_pretrained("openai-community/gpt2")(guide_text(data), return_tensors="pt").input_ids
    ids = ids[:, : 100_000 if DEVICE.type == "cuda" else 8192].to(DEVICE)

    @torch.no_grad()
    def guide_loop() -> float:
        total = n_targets = covered = 0
        for start in range(0, ids.shape[1] - 512, 512):
            inputs = ids[:, start : start + 1024]
            labels = inputs.clone()
            labels[:, : covered - start] = -100
            n_scored = int((labels[:, 1:] != -100).sum())
            total += float(model(inputs, labels=labels).loss) * n_scored
            n_targets, covered = n_targets + n_scored, start + 1024
        return total / n_targets

    with torch.no_grad():
        model(ids[:, :64])
    return timed((lambda: wb.validate(model, ids[0], stride=512).loss) if is_ours else guide_loop)


def gpt2_speed(data: Path) -> None:
    (ours, loss), (peer, peer_loss) = (isolated(score_gpt2_slice, data, is_ours) for is_ours in (True, False))
    report("gpt2 at stride 512", ours, peer, "the guide's loop", f"Loss {loss:.4f} against {peer_loss:.4f}.")


def gpt2_figure(data: Path) -> None:
    seconds, score = timed(lambda: wb.validate("openai-community/gpt2", guide_text(data), stride=1024))
    print(
        f"gpt2 at stride 1,024: {score.perplexity:.3f} (published 29.94), {score.n_targets:,} targets, {seconds:.0f} s"
    )


def list_blocks(batches: list[dict[str, list[list[int]]]], size: int) -> Iterator[dict[str, list[int]]]:
    """The usual recipe, with `chain` where most copies have the quadratic `sum(rows, [])`."""
    for batch in batches:
        joined = {name: list(chain.from_iterable(rows)) for name, rows in batch.items()}
        for start in range(0, len(joined["input_ids"]) - size + 1, size):
            block = {name: column[start : start + size] for name, column in joined.items()}
            yield block | {"labels": block["input_ids"].copy()}


def blocks(data: Path) -> None:
    """Each side cuts its own tokenizing step's output: arrays for ours, lists for the peer."""
    ids = wb.Vocab.build(corpus := wb.read_whitespace_file(data / "wikitext-2/wiki.train.tokens")).encode(corpus)
    parts = [ids.take(rows) for rows in np.array_split(np.arange(len(ids)), len(ids) // 1000)]
    arrays = [{"input_ids": part, "attention_mask": wb.Ragged(np.ones_like(part.flat), part.offsets)} for part in parts]
    lists = [{name: [row.tolist() for row in column] for name, column in batch.items()} for batch in arrays]

    def drain(items: Any) -> None:
        deque(items, maxlen=0)

    ours, _ = timed(lambda: drain(wb.blocks(arrays, 1024)), repeats=5)
    report("blocks of 1,024", ours, timed(lambda: drain(list_blocks(lists, 1024)), repeats=5)[0], "lists")
    for copies in (10, 100):
        seconds, _ = timed(partial(drain, wb.blocks(arrays * copies, 1024)))
        tracemalloc.start()
        drain(wb.blocks(arrays * copies, 1024))
        print(f"{copies} times the text: {seconds:.3f} s, peak {tracemalloc.get_traced_memory()[1] / 1e6:.1f} MB")
        tracemalloc.stop()


if __name__ == "__main__":
    shapes = {shape: partial(recurrent, shape=shape) for shape in TRAINING_TOKENS}
    main(shapes | {"blocks": blocks, "gpt2-speed": gpt2_speed, "gpt2-figure": gpt2_figure}, __doc__)
