"""Recurrent layers: what the AWD encoder asks of one, and our own two."""

from typing import Self

import torch
from torch import Tensor, nn

from workbench.models.products import linear
from workbench.models.scan import gated_average

State = tuple[Tensor, ...]  # each [batch, ...]

_CPU_PIECE_TOKENS = 1792  # oneDNN is fastest when a call's workspace fits the processor's cache


class Layer(nn.Module):
    """Subclass this to put a recurrent layer of your own inside the AWD encoder.

    `forward(inputs, state)` maps `[batch, time, input_size]` to `[batch, time, size]`, and returns that with the next
    state. A state is a tuple with a `[batch, n]` tensor for each `n` in `state_sizes`, and starts at zero.
    """

    def __init__(self, input_size: int, size: int) -> None:
        super().__init__()
        self.state_sizes: tuple[int, ...] = (size,)

    @classmethod
    def at_depth(cls, depth: int, input_size: int, size: int) -> Self:
        """The layer with `depth` others below it."""
        return cls(input_size, size)

    def dropped_weights(self) -> list[str]:
        """The parameters that weight dropout masks: by default, those that torch calls hidden-to-hidden."""
        return [name for name, _ in self.named_parameters() if "weight_hh" in name]


class LSTM(Layer):
    def __init__(self, input_size: int, size: int) -> None:
        super().__init__(input_size, size)
        self.state_sizes = (size, size)
        self.input_weight = nn.Parameter(torch.empty(4 * size, input_size))
        self.weight = nn.Parameter(torch.empty(4 * size, size))
        self.input_bias = nn.Parameter(torch.empty(4 * size))
        self.bias = nn.Parameter(torch.empty(4 * size))
        for parameter in self.parameters():
            nn.init.uniform_(parameter, -(size**-0.5), size**-0.5)

    def dropped_weights(self) -> list[str]:
        return ["weight"]

    def forward(self, inputs: Tensor, state: State) -> tuple[Tensor, State]:
        dtype = _product_dtype(self.weight)
        weights = [part.to(dtype) for part in (self.input_weight, self.weight, self.input_bias, self.bias)]
        if inputs.is_cuda:  # cuDNN wants one buffer, in this order
            flat = torch.cat([part.flatten() for part in weights]).split([part.numel() for part in weights])
            weights = [piece.view_as(part) for piece, part in zip(flat, weights, strict=True)]
        carried = [part[None].to(dtype).contiguous() for part in state]
        n_rows, length = inputs.shape[:2]
        is_long = inputs.is_cpu and n_rows * length > 2 * _CPU_PIECE_TOKENS
        pieces = []
        with torch.autocast(inputs.device.type, enabled=False):
            for piece in inputs.to(dtype).split(-(-_CPU_PIECE_TOKENS // n_rows) if is_long else length, dim=1):
                outputs, *carried = torch.lstm(
                    piece,
                    carried,
                    weights,
                    has_biases=True,
                    num_layers=1,
                    dropout=0.0,
                    train=torch.is_grad_enabled(),  # not `self.training`: cuDNN refuses a backward pass without it
                    bidirectional=False,
                    batch_first=True,
                )
                pieces.append(outputs)
        return torch.cat(pieces, dim=1) if is_long else pieces[0], tuple(part[0] for part in carried)


class QRNN(Layer):
    """A quasi-recurrent layer with an output gate (Bradbury et al. 2016). The first one sees the previous input too."""

    def __init__(self, input_size: int, size: int, sees_previous: bool = False) -> None:
        super().__init__(input_size, size)
        self.state_sizes = (size, input_size) if sees_previous else (size,)
        self.gates = nn.Linear(input_size * len(self.state_sizes), 3 * size)

    @classmethod
    def at_depth(cls, depth: int, input_size: int, size: int) -> Self:
        return cls(input_size, size, sees_previous=depth == 0)

    def dropped_weights(self) -> list[str]:
        return ["gates.weight"]

    def forward(self, inputs: Tensor, state: State) -> tuple[Tensor, State]:
        dtype, exact = _product_dtype(self.gates.weight), self.gates.weight.dtype
        cell, *previous = state
        window = inputs = inputs.to(dtype)
        if previous:
            window = torch.cat([inputs, torch.cat([previous[0][:, None].to(dtype), inputs[:, :-1]], dim=1)], dim=2)
            previous = [inputs[:, -1]]
        rows = window.flatten(0, 1)
        # A product per gate, so that each is contiguous and no gradient has to be joined.
        candidates, updates, shown = (
            linear(rows, weight, bias).unflatten(0, inputs.shape[:2])
            for weight, bias in zip(
                self.gates.weight.to(dtype).chunk(3), self.gates.bias.to(dtype).chunk(3), strict=True
            )
        )
        cells, cell = gated_average(candidates.tanh(), updates.sigmoid(), cell.to(exact))
        return shown.sigmoid() * cells, (cell, *previous)


def _product_dtype(weight: Tensor) -> torch.dtype:
    device = weight.device.type
    return torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else weight.dtype
