"""Which weights a fit ends with: an average of its steps', or those of its best epoch."""

from typing import Any

import torch
from torch import Tensor

from workbench.errors import require_at_least
from workbench.settings import check_shares
from workbench.training.during_fits import DuringFits


class WeightAveraging(DuringFits):
    """Averages the weights after each step, from the share `start` of a fit on. Each fit starts a new average.

    Validation, whatever runs after an epoch, and the end of the fit see the average. Training goes on from its own
    weights. With `decay`, the average is exponential.
    """

    order = -5  # before validation finds its start states

    def __init__(self, start: float = 0.0, decay: float | None = None) -> None:
        super().__init__()
        check_shares(start=start, decay=decay)
        self.settings: dict[str, Any] = {"start": start, "decay": decay}

    def before_fit(self) -> None:
        self._others: list[Tensor] = []  # the average, or the training weights while the model holds the average
        self.n_averaged, self._is_shown = 0, False

    def _has_started(self) -> bool:
        return self.pct_train >= self.settings["start"]

    @torch.no_grad()
    def after_step(self) -> None:
        if self._has_started():
            self.n_averaged += 1
            self._others = self._others or [weights.detach().clone() for weights in self._trainable()]
            share = max(1 / self.n_averaged, 1 - (self.settings["decay"] or 1))
            for average, weights in zip(self._others, self._trainable(), strict=True):
                average.lerp_(weights, share)

    def before_train(self) -> None:
        self._show(False)

    def before_validate(self) -> None:
        self._show(True)

    after_fit = before_validate

    def state_dict(self) -> dict[str, Any]:
        return {"others": self._others, "n_averaged": self.n_averaged, "is_shown": self._is_shown}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._others = [weights.to(self.dls.device) for weights in state["others"]]
        self.n_averaged, self._is_shown = state["n_averaged"], state["is_shown"]

    def _trainable(self) -> list[Tensor]:
        return [parameter for parameter in self.model.parameters() if parameter.requires_grad]

    @torch.no_grad()
    def _show(self, wanted: bool) -> None:
        if self._others and wanted != self._is_shown:
            held = [weights.detach().clone() for weights in self._trainable()]
            for weights, other in zip(self._trainable(), self._others, strict=True):
                weights.copy_(other)
            self._others, self._is_shown = held, wanted


class NonMonotonicAveraging(WeightAveraging):
    """With SGD, NT-ASGD: averages once the validation loss is worse than the best before the last `interval`."""

    def __init__(self, interval: int = 5) -> None:
        super().__init__()
        require_at_least(1, interval=interval)
        self.settings["interval"] = interval

    def _has_started(self) -> bool:
        if self.n_averaged:
            return True
        losses, interval = self.by_epoch("valid_loss"), self.settings["interval"]
        return len(losses) > interval + 1 and losses[-1] > min(losses[: -1 - interval])


class KeepBest(DuringFits):
    """Ends a fit with the weights of the epoch that was best by `monitor`, in this fit or an earlier one."""

    order = 61  # after the recorder, and before early stopping

    def __init__(self, monitor: str = "valid_loss") -> None:
        super().__init__()
        self.settings = {"monitor": monitor}
        self._sign = -1 if "loss" in monitor or "error" in monitor or monitor in ("perplexity", "distance") else 1
        self._best: dict[str, Any] = {"merit": -float("inf"), "weights": None}

    def after_epoch(self) -> None:
        merit = self._sign * self.by_epoch(self.settings["monitor"])[-1]
        if merit >= self._best["merit"]:
            weights = {name: value.to("cpu", copy=True) for name, value in self.model.state_dict().items()}
            self._best = {"merit": merit, "weights": weights}

    def after_fit(self) -> None:
        if self._best["weights"]:
            self.model.load_state_dict(self._best["weights"])

    def state_dict(self) -> dict[str, Any]:
        return self._best

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self._best = state
