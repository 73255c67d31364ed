"""A classifier's loss function."""

import torch
from torch import Tensor, nn
from torch.nn import functional


class ClassLoss(nn.Module):
    """Cross-entropy, or with `multi_label` a binary one per class. Only training is weighted or smoothed.

    A text counts as much as its class's weight. With `multi_label`, the weights are those of the classes' positives.
    """

    weights: Tensor | None

    def __init__(self, multi_label: bool = False, weights: Tensor | None = None, smoothing: float = 0.0) -> None:
        super().__init__()
        self.multi_label, self.smoothing = multi_label, smoothing
        self.register_buffer("weights", weights)
        self.reduction = "mean"  # fastai's `get_preds(with_loss=True)` changes this

    def forward(self, logits: Tensor, targets: Tensor) -> Tensor:
        logits = logits.float()
        weights, smoothing = (self.weights, self.smoothing) if torch.is_grad_enabled() else (None, 0.0)
        weights = None if weights is None else weights.to(logits.device)
        if self.multi_label:
            wanted = targets * (1 - smoothing) + smoothing / 2
            losses = functional.binary_cross_entropy_with_logits(logits, wanted, pos_weight=weights, reduction="none")
            losses = losses.mean(1)
        else:
            losses = functional.cross_entropy(logits, targets, label_smoothing=smoothing, reduction="none")
            # Not torch's weighted mean, which divides the weights out again in a batch of one class.
            losses = losses if weights is None else losses * weights[targets]
        return losses.mean() if self.reduction == "mean" else losses

    def activation(self, logits: Tensor) -> Tensor:
        return logits.sigmoid() if self.multi_label else logits.softmax(-1)

    def decodes(self, probabilities: Tensor) -> Tensor:
        return probabilities > 0.5 if self.multi_label else probabilities.argmax(-1)
