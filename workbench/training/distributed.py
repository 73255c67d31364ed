"""This process's place among those that torchrun started."""

import atexit
import os
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor, distributed

from workbench.evaluation.exactness import Device, choose_device

_LONGEST_WAIT = timedelta(hours=12)  # the other ranks wait while the first one scores a large test set


@dataclass(frozen=True)
class Ranks:
    rank: int = 0
    size: int = 1

    @property
    def is_first(self) -> bool:
        return self.rank == 0

    def share(self, n_items: int) -> slice:
        """This rank's part of `n_items`. The parts differ in size by one at most."""
        return slice(n_items * self.rank // self.size, n_items * (self.rank + 1) // self.size)

    def add_up(self, values: Tensor) -> Tensor:
        if self.size > 1:
            distributed.all_reduce(values)
        return values

    def collect(self, value: Any) -> list[Any]:
        """Every rank's value, on every rank. No rank goes on until all have arrived."""
        values = [value] * self.size
        if self.size > 1:
            distributed.all_gather_object(values, value)
        return values


def join(device: Device = None) -> tuple[Ranks, torch.device]:
    """Connect to the other processes, if there are any, and pick this one's device."""
    chosen = choose_device(device)
    if int(os.environ.get("WORLD_SIZE", "1")) == 1 and not distributed.is_initialized():
        return Ranks(), chosen
    if chosen.type == "cuda":
        chosen = torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0")))
        torch.cuda.set_device(chosen)
    if not distributed.is_initialized():
        distributed.init_process_group("cpu:gloo,cuda:nccl" if chosen.type == "cuda" else "gloo", timeout=_LONGEST_WAIT)
        atexit.register(_leave)
    return Ranks(distributed.get_rank(), distributed.get_world_size()), chosen


def _leave() -> None:
    if distributed.is_initialized():
        distributed.destroy_process_group()
