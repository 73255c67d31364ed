"""Dynamic evaluation (Krause et al. 2018): score a segment, then learn from it."""

import copy
import math
from collections.abc import Container, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import torch
from torch import Tensor, nn

from workbench.batching.stream import Ids, TextReader
from workbench.errors import WorkbenchError, require_at_least
from workbench.evaluation.score import add_up
from workbench.models.cross_entropy import mean_loss
from workbench.models.encoder import detached
from workbench.models.language_model import LanguageModel

_STATISTICS_ROWS = 32


@dataclass(frozen=True, kw_only=True)
class DynamicEvaluation:
    """`train` is training text, which gives each weight's usual gradient size. `tune_dynamic` finds good settings."""

    train: Ids = field(repr=False, compare=False)
    segment: int = 20
    rate: float = 1e-4
    decay: float = 0.002  # towards the original weights
    eps: float = 2e-5
    statistics_tokens: int = 200_000  # how much of `train` is used

    def __post_init__(self) -> None:
        require_at_least(1, segment=self.segment, statistics_tokens=self.statistics_tokens)
        require_at_least(0, rate=self.rate, decay=self.decay, eps=self.eps)


def rms_gradients(model: LanguageModel, settings: DynamicEvaluation, backwards: bool) -> list[Tensor]:
    """Each weight's root-mean-square gradient over batches of training text."""
    reader = TextReader(settings.train, settings.segment, _STATISTICS_ROWS, backwards)
    if not len(reader):
        raise WorkbenchError("dynamic evaluation needs at least two tokens of training text")
    model = _trainable_copy(model)
    parameters = list(model.parameters())
    squares = [torch.zeros_like(parameter) for parameter in parameters]
    n_batches = min(len(reader), -(-settings.statistics_tokens // (_STATISTICS_ROWS * settings.segment)))
    state = model.encoder.initial_state(_STATISTICS_ROWS)
    for _, batch in zip(range(n_batches), reader, strict=False):
        inputs, targets = (tensor.to(model.decoder_weight.device) for tensor in batch)
        with torch.enable_grad():
            outputs, state = model.encoder(inputs, detached(state))
            loss = mean_loss(outputs.flatten(0, 1), model.decoder_weight, model.decoder.bias, targets.flatten())
        for square, gradient in zip(squares, torch.autograd.grad(loss, parameters), strict=True):
            square.addcmul_(gradient, gradient)
    return [(square / n_batches).sqrt() for square in squares]


def dynamic_parts(
    model: LanguageModel, stream: np.ndarray, settings: DynamicEvaluation, rms: list[Tensor]
) -> Iterator[tuple[Tensor, Tensor, Tensor]]:
    """Outputs, losses and targets, in text order. A copy of the model learns; the model itself does not."""
    originals = list(model.parameters())
    model = _trainable_copy(model)
    parameters = list(model.parameters())
    mean_rms = torch.stack([part.sum() for part in rms]).sum() / sum(part.numel() for part in rms)
    pulls = [(settings.decay * part / mean_rms).clamp(max=1) for part in rms]
    steps = [(-settings.rate / (part + settings.eps)).nan_to_num(0, 0, 0) for part in rms]
    state = model.encoder.initial_state(1)
    for batch in TextReader(stream, settings.segment):
        inputs, targets = (tensor.to(model.decoder_weight.device) for tensor in batch)
        with torch.enable_grad():
            outputs, state = model.encoder(inputs, detached(state))
            logits = torch.addmm(model.decoder.bias, outputs[0], model.decoder_weight.T)
            losses = torch.nn.functional.cross_entropy(logits, targets[0], reduction="none")
            gradients = torch.autograd.grad(losses.mean(), parameters)
        yield outputs[0].detach(), losses.detach(), targets[0]
        for parameter, original, pull, gradient, step in zip(
            parameters, originals, pulls, gradients, steps, strict=True
        ):
            parameter.lerp_(original, pull).addcmul_(gradient, step)


def best_dynamic(
    model: LanguageModel, stream: np.ndarray, start: DynamicEvaluation, backwards: bool, keep: Container[str]
) -> DynamicEvaluation:
    """Move the rate, then the decay, by a constant factor for as long as the loss falls."""
    rms = rms_gradients(model, start, backwards)

    def loss_of(settings: DynamicEvaluation) -> float:
        scored = ((losses, targets) for _, losses, targets in dynamic_parts(model, stream, settings, rms))
        loss = add_up(scored, len(stream) - 1, None, per_token=False).loss
        return loss if math.isfinite(loss) else math.inf

    best, best_loss = start, loss_of(start)
    for name, factor in [("rate", 2.0), ("decay", 4.0)]:
        if name in keep:
            continue
        before = best
        for step in (factor, 1 / factor):
            for _ in range(8):
                candidate = replace(best, **{name: getattr(best, name) * step})
                if (loss := loss_of(candidate)) >= best_loss:
                    break
                best, best_loss = candidate, loss
            if best is not before:
                break
    return best


def _trainable_copy(model: LanguageModel) -> LanguageModel:
    model = copy.deepcopy(model, {id(model.reading): model.reading}).requires_grad_(True)
    for module in model.modules():
        if isinstance(module, nn.RNNBase):  # a user's layer: cuDNN refuses a backward pass in eval mode
            module.train().dropout = 0.0
    return model
