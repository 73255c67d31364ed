"""The conditions under which every reported score is computed."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

import torch
from torch import nn

from workbench.errors import WorkbenchError
from workbench.memory import reusing_memory

Device = str | torch.device | None


def choose_device(device: Device = None) -> torch.device:
    """The named device, or else the GPU if there is one."""
    try:
        chosen = torch.device(device or ("cuda" if torch.cuda.is_available() else "cpu"))
    except RuntimeError as error:
        raise WorkbenchError(f"there is no device {device!r}; use cpu, cuda or cuda:N") from error
    if chosen.type == "cuda" and not torch.cuda.is_available():
        raise WorkbenchError("torch finds no CUDA device; set device to cpu")
    return chosen


@contextmanager
def full_precision() -> Iterator[None]:
    """Switch off autocast, TF32 and their CPU equivalents, and restore them afterwards."""
    backends: Any = torch.backends
    with ExitStack() as stack:
        switches = [backends.cuda.matmul, backends.cudnn.conv, backends.cudnn.rnn]
        switches += [backends.mkldnn.matmul, backends.mkldnn.conv, backends.mkldnn.rnn]
        for switch in switches:
            stack.callback(setattr, switch, "fp32_precision", switch.fp32_precision)
        # torch has an older set of switches too. It refuses to read them once the two sets disagree.
        with suppress(RuntimeError):
            stack.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
            torch.set_float32_matmul_precision("highest")
        with suppress(RuntimeError):
            stack.callback(setattr, backends.cudnn, "allow_tf32", backends.cudnn.allow_tf32)
            backends.cudnn.allow_tf32 = False
        for switch in switches:
            switch.fp32_precision = "ieee"
        for device in ("cpu", "cuda")[: 1 + torch.cuda.is_available()]:
            stack.enter_context(torch.autocast(device, enabled=False))
        yield


@contextmanager
def scoring(model: nn.Module, device: Device = None) -> Iterator[torch.device]:
    """Put a model in eval mode and float32 on the device. Afterwards its mode, state and weights are as before."""
    tensors = [*model.parameters(), *model.buffers()]
    on_gpu = next((tensor.device for tensor in tensors if tensor.is_cuda), None)
    chosen = choose_device(device or on_gpu)
    attributes = [(module, dict(vars(module))) for module in model.modules()]
    contents = [(tensor, tensor.data) for tensor in tensors]
    try:
        for tensor, data in contents:
            is_narrow = data.is_floating_point() and data.element_size() < 4
            tensor.data = data.to(chosen, torch.float32 if is_narrow else data.dtype)
        model.eval()
        with torch.no_grad(), full_precision(), reusing_memory():
            yield chosen
    finally:
        for tensor, data in contents:
            tensor.data = data
        for module, saved in attributes:
            vars(module).clear()
            vars(module).update(saved)
