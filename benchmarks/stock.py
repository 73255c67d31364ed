"""Stock fastai, as its users would set it up: the peer in the training and perplexity benchmarks."""

import statistics
import time
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from fastai.callback.core import Callback
from fastai.data.core import DataLoaders
from fastai.text.all import AWD_LSTM, LMDataLoader, awd_lstm_lm_config, language_model_learner
from torch import Tensor

SHAPES = {
    "small": {"emb_sz": 128, "n_hid": 256, "n_layers": 2},
    "paper": {"emb_sz": 400, "n_hid": 1152, "n_layers": 3},
}
DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
FILES = {"wikitext-2": "wiki.{}.tokens", "ptb": "ptb.{}.txt"}


def read_ids(data: Path, name: str = "wikitext-2") -> tuple[Tensor, Tensor, list[str]]:
    """Training ids, validation ids and the vocabulary."""
    ids = {"<unk>": 0, "<pad>": 1, "<eos>": 2}

    def read(split: str) -> Tensor:
        with (data / name / FILES[name].format(split)).open(encoding="utf-8") as lines:
            return torch.tensor([ids.setdefault(word, len(ids)) for line in lines for word in [*line.split(), "<eos>"]])

    return read("train"), read("valid"), list(ids)


def stock_learner(train: Tensor, valid: Tensor, vocab: list[str], shape: str, batch_size: int = 32) -> Any:
    loaders = (LMDataLoader([ids], bs=batch_size, seq_len=70, num_workers=0) for ids in (train, valid))
    dls = DataLoaders(*loaders, device=DEVICE)
    dls.vocab = vocab
    config = awd_lstm_lm_config | SHAPES[shape]
    return language_model_learner(dls, AWD_LSTM, config=config, drop_mult=0.3, pretrained=False)


@torch.no_grad()
def one_stream_loss(model: Any, ids: Tensor) -> float:
    """The best plain loop: one stream, BPTT 2000, `cross_entropy`."""
    model.to(DEVICE).eval()
    model[0].bs = 1
    model.reset()
    ids, total = ids.to(DEVICE), torch.zeros((), dtype=torch.float64, device=DEVICE)
    for start in range(0, len(ids) - 1, 2000):
        targets = ids[start + 1 : start + 2001]
        logits = model(ids[None, start : start + len(targets)])[0][0]
        total += torch.nn.functional.cross_entropy(logits, targets, reduction="sum")
    return float(total) / (len(ids) - 1)


class StepClock(Callback):
    """The median time between training steps, after the first few."""

    order = 1000

    def before_train(self) -> None:
        self.moments: list[float] = []

    def after_batch(self) -> None:
        if self.training and (DEVICE.type == "cpu" or self.iter % 10 == 0):
            torch.cuda.synchronize() if DEVICE.type == "cuda" else None
            self.moments.append(time.perf_counter())

    @property
    def seconds(self) -> float:
        return statistics.median(b - a for a, b in pairwise(self.moments[2:])) / (1 if DEVICE.type == "cpu" else 10)
