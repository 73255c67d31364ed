"""Matrix products by the fastest route that keeps their precision.

torch gives float32 products to MKL, which leaves AVX-512 unused on AMD processors. It gives convolutions to oneDNN,
which uses it. A product written as a 1x1 convolution measures twice as fast there.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.grad import conv2d_weight
from torch.overrides import TorchFunctionMode

_HAS_WIDE_KERNELS = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"
_MIN_ROWS = 64  # below this, reordering the weights costs more than it saves


def linear(rows: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`rows @ weight.T + bias`."""
    if not _suits_convolution(rows):
        return functional.linear(rows, weight, bias)
    # By name, because `conv2d` passes oneDNN over when there is one thread, as under torchrun.
    return _as_rows(
        torch.mkldnn_convolution(_as_image(rows), weight[:, :, None, None], bias, (0, 0), (1, 1), (1, 1), 1)
    )


def matmul(rows: Tensor, matrix: Tensor) -> Tensor:
    """`rows @ matrix`."""
    if not _suits_convolution(rows):
        return rows @ matrix
    return _as_rows(functional.conv_transpose2d(_as_image(rows), matrix[:, :, None, None]))


def outer_sum(left: Tensor, right: Tensor) -> Tensor:
    """`left.T @ right`."""
    if not _suits_convolution(left):
        return left.T @ right
    shape = (left.shape[1], right.shape[1])
    return conv2d_weight(_as_image(right), (*shape, 1, 1), _as_image(left)).view(shape)


class FasterProducts(TorchFunctionMode):
    """Sends a foreign model's linear layers through the products above, without changing the model."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: tuple[Any, ...] = (), kwargs: dict[str, Any] | None = None
    ) -> Any:
        if func is functional.linear and not kwargs and args[0].is_cpu:
            inputs, *parameters = args
            return linear(inputs.reshape(-1, inputs.shape[-1]), *parameters).view(*inputs.shape[:-1], -1)
        if func is torch.addmm and not kwargs and args[0].is_cpu:  # GPT-2's layers
            return matmul(args[1], args[2]).add_(args[0])
        return func(*args, **(kwargs or {}))


def _suits_convolution(rows: Tensor) -> bool:
    return _HAS_WIDE_KERNELS and rows.is_cpu and rows.dtype == torch.float32 and len(rows) >= _MIN_ROWS


def _as_image(rows: Tensor) -> Tensor:
    return rows.contiguous().view(1, len(rows), 1, -1).permute(0, 3, 1, 2)  # channels last, so nothing is copied


def _as_rows(image: Tensor) -> Tensor:
    return image.permute(0, 2, 3, 1).reshape(image.shape[2], image.shape[1])
