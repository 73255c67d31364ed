"""Logits that are computed only if something looks at them."""

from collections.abc import Callable
from typing import Any, TypeGuard

import torch
from torch import Tensor
from torch.nn import functional

_FACTS: set[Any] = {Tensor.size, Tensor.dim, Tensor.numel, Tensor.__len__, Tensor.is_floating_point}
_FACTS |= {torch.is_floating_point}
_FACTS |= {getattr(Tensor, name).__get__ for name in ("shape", "ndim", "dtype", "device")}


class DeferredLogits(Tensor):
    """Stands for `linear(outputs, weight, bias)`, and turns into it in any torch operation.

    Our loss reads the three parts and never needs the product. A user's metric or callback sees an ordinary tensor.
    """

    outputs: Tensor  # [batch, time, size], after output dropout
    undropped: Tensor
    weight: Tensor
    bias: Tensor
    _computed: Tensor | None

    @staticmethod
    def of(outputs: Tensor, undropped: Tensor, weight: Tensor, bias: Tensor) -> "DeferredLogits":
        shape = (*outputs.shape[:-1], len(weight))
        logits = weight.new_empty(()).expand(shape).as_subclass(DeferredLogits)  # takes no memory
        logits.outputs, logits.undropped, logits.weight, logits.bias = outputs, undropped, weight, bias
        logits._computed = None
        return logits

    def set_meta(self, source: Tensor, as_copy: bool = False) -> None:
        """fastai casts its results back to their input's class. Such a tensor has real values, and gets no parts."""

    def compute(self) -> Tensor:
        if self._computed is None:
            with torch.set_grad_enabled(self.outputs.requires_grad or torch.is_grad_enabled()):
                product = functional.linear(self.outputs.to(self.weight.dtype), self.weight)
                self._computed = product + self.bias
        return self._computed

    def keep_current_weights(self, room: Tensor) -> None:
        """Call before an optimiser step, so that a later look still shows what this batch was scored on."""
        self.weight, self.bias = room.copy_(self.weight.detach()), self.bias.detach().clone()

    @classmethod
    def __torch_function__(
        cls, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func is Tensor.float:  # fastai's mixed precision calls this on every prediction
            return args[0]
        if func in _FACTS:
            return super().__torch_function__(func, types, args, kwargs)
        return func(*_computed(args), **{name: _computed(value) for name, value in (kwargs or {}).items()})


def is_deferred(logits: Tensor) -> TypeGuard[DeferredLogits]:
    """Whether the parts describe these logits. They no longer do once someone has changed the values in place."""
    has_parts = isinstance(logits, DeferredLogits) and hasattr(logits, "outputs")
    return has_parts and getattr(vars(logits)["_computed"], "_version", 0) == 0


def _computed(value: Any) -> Any:
    if type(value) in (list, tuple):
        return type(value)(map(_computed, value))
    if not isinstance(value, DeferredLogits):
        return value
    return value.compute() if hasattr(value, "outputs") else value.as_subclass(Tensor)
