"""The language model's loss function, over the full vocabulary or a sample of it."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from workbench.batching.stream import IGNORED
from workbench.models.cross_entropy import mean_loss
from workbench.models.encoder import gather_rows
from workbench.models.logits import DeferredLogits, is_deferred

_FLATTENING = 0.75  # sampling by frequency to this power gives rare words a turn more often


class WordSampler(nn.Module):
    """Picks the words that compete in a training step: the batch's targets, and others by frequency."""

    frequencies: Tensor
    weights: Tensor

    def __init__(self, counts: Tensor, n_samples: int) -> None:
        super().__init__()
        self.n_samples = n_samples
        self.register_buffer("frequencies", (counts / counts.sum()).float())
        self.register_buffer("weights", (counts + 1).float() ** _FLATTENING)

    def forward(self, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Sorted word ids, and the log of each one's chance of being picked."""
        # Priority sampling gives a fixed number of distinct words, so shapes never change and a GPU need not be asked.
        priorities = self.weights / (1 - torch.rand_like(self.weights))
        priorities.index_fill_(0, targets.clamp(min=0), torch.inf)
        top, words = priorities.topk(len(targets) + self.n_samples, sorted=False)
        words = words.sort().values
        by_priority = (self.weights[words] / top.min()).clamp(max=1)
        not_a_target = (1 - self.frequencies[words]) ** len(targets)
        return words, (1 - not_a_target * (1 - by_priority)).log()


class LanguageLoss(nn.Module):
    """Mean cross-entropy over the targets that are not -100. On deferred logits it is fused with the decoder.

    A `sampler` is used for training only; without gradients the loss is always over the full vocabulary.
    """

    def __init__(self, sampler: WordSampler | None = None) -> None:
        super().__init__()
        self.sampler = sampler
        self.reduction = "mean"  # fastai's `get_preds(with_loss=True)` changes this

    def forward(self, logits: Tensor, targets: Tensor) -> Tensor:
        targets = targets.flatten()
        if not is_deferred(logits) or self.reduction != "mean":
            flat = logits.flatten(0, -2).float()
            return functional.cross_entropy(flat, targets, ignore_index=IGNORED, reduction=self.reduction)
        weight, bias = logits.weight, logits.bias
        if self.sampler and torch.is_grad_enabled() and len(targets) + self.sampler.n_samples < len(weight):
            words, log_chances = self.sampler(targets)
            weight, bias = gather_rows(weight, words), bias.index_select(0, words) - log_chances
            targets = torch.where(targets == IGNORED, IGNORED, torch.searchsorted(words, targets))
        return mean_loss(logits.outputs.flatten(0, -2), weight, bias, targets)

    def activation(self, logits: Tensor) -> Tensor:
        return logits.softmax(-1)

    def decodes(self, predictions: Tensor) -> Tensor:
        return predictions.argmax(-1)


def activation_penalty(logits: DeferredLogits, alpha: float, beta: float) -> Tensor:
    """AR, on the size of the outputs after dropout, plus TAR, on their change from step to step before it."""
    penalty = alpha * logits.outputs.float().square().mean()
    if logits.undropped.shape[1] > 1:
        penalty = penalty + beta * logits.undropped.float().diff(dim=1).square().mean()
    return penalty
