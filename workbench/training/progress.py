"""Progress for scripts and commands. fastai's own bars write to standard output, where the results go."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from fastai.callback.core import Callback

from workbench.progress import progress


class StderrProgress(Callback):
    order = 60

    def __init__(self, title: str) -> None:
        super().__init__()
        self.title = title

    @contextmanager
    def around_fit(self) -> Iterator[None]:
        self.learn.logger = self._log
        yield

    def before_train(self) -> None:
        self._open(f"epoch {self.n_epochs_done + self.epoch + 1}")

    def before_validate(self) -> None:
        self._open("validating")

    def after_batch(self) -> None:
        if self.training:
            self._bar.set_postfix_str(f"loss {float(self.smooth_loss):.3f}", refresh=False)
        self._bar.update(self.iter + 1 - self._bar.n)

    def after_train(self) -> None:
        self._bar.close()

    after_validate = after_train

    def _open(self, activity: str) -> None:
        self._bar = progress(f"{self.title}, {activity}", len(self.dl), "batches")

    def _log(self, values: list[Any]) -> None:
        if self.ranks.is_first:
            pairs = zip(self.recorder.metric_names[1:], values[1:], strict=True)
            figures = ", ".join(
                f"{name} {value if isinstance(value, str) else f'{value:.4f}'}" for name, value in pairs
            )
            print(f"{self.title}, epoch {self.n_epochs_done + self.epoch + 1}: {figures}", file=sys.stderr)
