"""Sliding windows, for models that have a fixed context."""

from collections.abc import Iterator
from typing import NamedTuple

from workbench.errors import WorkbenchError


class Window(NamedTuple):
    start: int
    end: int
    first_new: int  # earlier windows covered the positions before this one


def check_stride(size: int, stride: int) -> None:
    if not 0 < stride <= size:
        raise WorkbenchError(f"stride must be between 1 and the window size {size}, got {stride}")


def windows(n_positions: int, size: int, stride: int) -> Iterator[Window]:
    """Windows that start every `stride` positions, until each position has been new exactly once."""
    check_stride(size, stride)
    start = covered = 0
    while covered < n_positions:
        end = min(start + size, n_positions)
        yield Window(start, end, covered)
        start, covered = start + stride, end
