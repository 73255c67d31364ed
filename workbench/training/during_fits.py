"""Callbacks that act in real fits only."""

from collections.abc import Iterator
from contextlib import contextmanager

from fastai.callback.core import Callback


class DuringFits(Callback):
    """fastai also sends fit events for `lr_find`, `validate` and `get_preds`. These callbacks sit those out."""

    _is_active = False

    @contextmanager
    def around_fit(self) -> Iterator[None]:
        self._is_active = True
        try:
            yield
        finally:
            self._is_active = False

    def __call__(self, event_name: str) -> None:
        if self._is_active:
            super().__call__(event_name)

    def by_epoch(self, figure: str) -> list[float]:
        column = list(self.recorder.metric_names[1:]).index(figure)
        return [row[column] for row in self.recorder.values]
