"""A summed loss with its counts, and the figures that follow from them."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from workbench.corpus.summary import Summary
from workbench.progress import progress

if TYPE_CHECKING:
    import pandas as pd

Scored = Iterable[tuple[Tensor, Tensor]]  # losses and their targets, each [n], in the order that they were read


@dataclass(frozen=True, kw_only=True, repr=False)
class Score:
    """The result of `validate`. Losses are in nats. The per-word and per-byte figures need the raw text."""

    total_loss: float
    n_targets: int
    n_unknown: int = 0
    n_words: int | None = None
    n_bytes: int | None = None
    keeps_text: bool = True
    targets_are_characters: bool = False
    token_losses: np.ndarray | None = field(default=None, compare=False)
    documents: "pd.DataFrame | None" = field(default=None, compare=False)

    @property
    def loss(self) -> float:
        return self.total_loss / self.n_targets

    @property
    def perplexity(self) -> float:
        return exp(self.loss)

    @property
    def unknown_rate(self) -> float:
        return self.n_unknown / self.n_targets

    @property
    def word_perplexity(self) -> float | None:
        return exp(self.total_loss / self.n_words) if self.n_words else None

    @property
    def bits_per_byte(self) -> float | None:
        return self.total_loss / math.log(2) / self.n_bytes if self.n_bytes else None

    @property
    def bits_per_character(self) -> float | None:
        return self.loss / math.log(2) if self.targets_are_characters else None

    @property
    def comparable(self) -> bool:
        """Whether the model paid for all of the text, so that per-word and per-byte figures compare across models."""
        return self.n_words is not None and self.keeps_text and not self.n_unknown

    def summary(self) -> Summary:
        names = ["loss", "perplexity", "n_targets", "unknown_rate", "bits_per_character"]
        if self.n_words is not None:
            names += ["n_words", "n_bytes", "word_perplexity", "bits_per_byte", "comparable"]
        return Summary({name: value for name in names if (value := getattr(self, name)) is not None})

    def __repr__(self) -> str:
        figures = (
            f"{name}={round(value, 4) if type(value) is float else value}" for name, value in self.summary().items()
        )
        return f"Score({', '.join(figures)})"

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()


def exp(loss: float) -> float:
    return math.inf if loss > 709 else math.exp(loss)  # `math.exp` raises past float64's range


def add_up(scored: Scored, expected: int, unknown_id: int | None, per_token: bool) -> Score:
    """Sum in float64, on the device that the losses are on."""
    total: Tensor | float = 0.0
    n_unknown: Tensor | int = 0
    n_targets, kept = 0, []
    with progress("scoring", expected) as bar:
        for losses, targets in scored:
            total = total + losses.sum(dtype=torch.float64)
            if unknown_id is not None:
                n_unknown = n_unknown + (targets == unknown_id).sum()
            n_targets += len(targets)
            bar.update(len(targets))
            if per_token:
                kept.append(losses)
    score = Score(total_loss=float(total), n_targets=n_targets, n_unknown=int(n_unknown))
    return replace(score, token_losses=torch.cat(kept).cpu().numpy()) if per_token else score
