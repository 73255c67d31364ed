"""The language model's loss function, over the full vocabulary or a sample of it."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from workbench.corpus.vocab import IGNORED
from workbench.models.cross_entropy import mean_loss
from workbench.models.encoder import gather_rows
from workbench.models.logits import DeferredLogits, is_deferred

_FLATTENING = 0.75  # sampling by frequency to this power gives rare words a turn more often
_SIZE_STEP = 64  # so that few different shapes occur


class WordSampler(nn.Module):
    """Picks the words that compete in a training step: the batch's targets, and others by frequency."""

    frequencies: Tensor
    weights: Tensor

    def __init__(self, counts: Tensor, n_samples: int) -> None:
        super().__init__()
        self.n_samples = n_samples
        self.register_buffer("frequencies", (counts / counts.sum()).float())
        self.register_buffer("weights", (counts + 1).float() ** _FLATTENING)

    def size_for(self, targets: Tensor) -> int:
        """`n_samples` words, or more if the targets would take over two thirds. A GPU is not asked how many differ."""
        n_distinct = len(targets.unique()) if targets.is_cpu else len(targets)
        return max(self.n_samples, -(-n_distinct * 3 // (2 * _SIZE_STEP)) * _SIZE_STEP)

    def forward(self, targets: Tensor, size: int) -> tuple[Tensor, Tensor]:
        """Sorted word ids, and the log of each one's chance of being picked."""
        # Priority sampling gives a fixed number of distinct words, so shapes never change and a GPU need not be asked.
        priorities = self.weights / (1 - torch.rand_like(self.weights))
        priorities.index_fill_(0, targets.clamp(min=0), torch.inf)
        top, words = priorities.topk(size, sorted=False)
        words = words.sort().values
        by_priority = (self.weights[words] / top.min()).clamp(max=1)
        not_a_target = (1 - self.frequencies[words]) ** len(targets)
        return words, (1 - not_a_target * (1 - by_priority)).log()


class LanguageLoss(nn.Module):
    """Mean cross-entropy over the targets that are not -100. On deferred logits it is fused with the decoder.

    `sampler` and `smoothing` are for training only: without gradients, the loss is plain and over all the words.
    """

    def __init__(self, sampler: WordSampler | None = None, smoothing: float = 0.0) -> None:
        super().__init__()
        self.sampler, self.smoothing = sampler, smoothing
        self.reduction = "mean"  # fastai's `get_preds(with_loss=True)` changes this

    def forward(self, logits: Tensor, targets: Tensor) -> Tensor:
        targets, smoothing = targets.flatten(), self.smoothing * torch.is_grad_enabled()
        if not is_deferred(logits) or self.reduction != "mean":
            flat = logits.flatten(0, -2).float()
            return functional.cross_entropy(
                flat, targets, ignore_index=IGNORED, reduction=self.reduction, label_smoothing=smoothing
            )
        outputs, weight, bias = logits.outputs.flatten(0, -2), logits.weight, logits.bias
        extra = smoothing * _target_margin(outputs, weight, bias, targets) if smoothing else 0
        if self.sampler and torch.is_grad_enabled() and (size := self.sampler.size_for(targets)) < len(weight):
            words, log_chances = self.sampler(targets, size)
            weight, bias = gather_rows(weight, words), bias.index_select(0, words) - log_chances
            targets = torch.where(targets == IGNORED, IGNORED, torch.searchsorted(words, targets))
        return mean_loss(outputs, weight, bias, targets) + extra

    def activation(self, logits: Tensor) -> Tensor:
        return logits.softmax(-1)

    def decodes(self, predictions: Tensor) -> Tensor:
        return predictions.argmax(-1)


def _target_margin(outputs: Tensor, weight: Tensor, bias: Tensor, targets: Tensor) -> Tensor:
    """How far a target's logit is above the mean logit, on average. Label smoothing adds this to cross-entropy."""
    words, is_target = targets.clamp(min=0), targets != IGNORED
    margins = (outputs * (gather_rows(weight, words) - weight.mean(0))).sum(1) + bias[words] - bias.mean()
    return (margins * is_target).sum() / is_target.sum().clamp(min=1)


def activation_penalty(logits: DeferredLogits, alpha: float, beta: float) -> Tensor:
    """AR, on the size of the outputs after dropout, plus TAR, on their change from step to step before it."""
    penalty = alpha * logits.outputs.float().square().mean() if alpha else logits.bias.new_zeros(())
    if beta and logits.undropped.shape[1] > 1:
        penalty = penalty + beta * logits.undropped.float().diff(dim=1).square().mean()
    return penalty
