"""Gradient accumulation for several ranks."""

from fastai.callback.core import CancelBatchException
from fastai.callback.training import GradientAccumulation


class GlobalAccumulation(GradientAccumulation):
    """Counts the whole batch's rows. fastai's counts the rank's own, so unequal shares would fall out of step."""

    count: int

    def after_loss(self) -> None:
        self.learn.loss_grad = self.loss_grad * (self.dl.n_rows_in(self.iter) / self.n_acc)

    def before_step(self) -> None:
        self.count += self.dl.n_rows_in(self.iter)
        if self.count < self.n_acc:
            raise CancelBatchException
        self.count = 0
