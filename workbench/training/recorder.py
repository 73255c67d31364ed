"""fastai's recorder, changed so that averages are exact and a training step never waits for the device."""

from itertools import takewhile
from typing import Any

import torch
from fastai.learner import AvgLoss, AvgMetric, AvgSmoothLoss, Recorder
from torch import Tensor

from workbench.evaluation.score import exp
from workbench.models.loss import LanguageLoss

STEPS_BETWEEN_WAITS = 50  # on a GPU, how often the host reads a value back


class SmoothLoss(AvgSmoothLoss):
    val: Tensor

    def accumulate(self, learn: Any) -> None:
        loss = learn.loss.detach().float().mean()
        self.count += 1
        self.val = torch.lerp(loss, self.val.to(loss.device) if self.count > 1 else torch.zeros_like(loss), self.beta)


class Perplexity(AvgLoss):
    """From plain cross-entropy, whatever loss the learner trains on."""

    name = "perplexity"

    def accumulate(self, learn: Any) -> None:
        (targets,) = learn.yb
        is_plain = type(learn.loss_func) is LanguageLoss and learn.loss.ndim == 0 and not learn.training
        with torch.no_grad():
            loss = learn.loss if is_plain else LanguageLoss()(learn.pred, targets)
        self.total += float(loss) * len(targets)
        self.count += len(targets)

    @property
    def value(self) -> float | None:
        return exp(float(self.total) / self.count) if self.count else None


class ExactRecorder(Recorder):
    name = "recorder"

    def __init__(self) -> None:
        super().__init__()
        self.smooth_loss = SmoothLoss()

    @property
    def can_share_out(self) -> bool:
        """Whether every validation figure is a total over a count, which the ranks can add up."""
        return all(isinstance(metric, AvgLoss | AvgMetric) for metric in self._valid_mets)

    def after_batch(self) -> None:
        learn = self.learn
        shown, batch = getattr(learn, "smooth_loss", None), (getattr(learn, "pred", None), learn.yb)
        if learn.training and not self.train_metrics:
            super().after_batch()
        elif learn.yb and (scored := learn.scored_part()) is not None:
            # fastai weights a batch by its rows. With a row per target, every metric is an average over targets.
            learn.pred, learn.yb = scored
            super().after_batch()
            learn.pred, learn.yb = batch
        if learn.training and self.losses and (shown is None or learn.may_wait):
            self.bring_losses_to_host()
            learn.smooth_loss = self.losses[-1]
        elif shown is not None:  # the progress bar reads this, so it must be on the host
            learn.smooth_loss = shown

    def after_validate(self) -> None:
        ranks = getattr(self.learn.dl, "ranks", None)
        if ranks is not None and ranks.size > 1:
            for metric in self._valid_mets:
                totals = ranks.add_up(torch.tensor([float(metric.total), metric.count], dtype=torch.float64))
                metric.total, metric.count = totals[0], int(totals[1])
        super().after_validate()

    def bring_losses_to_host(self) -> None:
        losses = vars(self).get("losses", [])
        for index in takewhile(lambda index: not losses[index].is_cpu, reversed(range(len(losses)))):
            losses[index] = losses[index].cpu()

    def state_dict(self) -> dict[str, Any]:
        losses = torch.tensor([float(loss) for loss in self.losses])
        smoothing = [self.smooth_loss.count, self.smooth_loss.val]
        return {"lrs": self.lrs, "iters": self.iters, "values": self.values, "losses": losses, "smoothing": smoothing}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.lrs, self.iters, self.values = state["lrs"], state["iters"], state["values"]
        self.losses = list(state["losses"])
        self.smooth_loss.count, self.smooth_loss.val = state["smoothing"]
