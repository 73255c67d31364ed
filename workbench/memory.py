"""Letting a loop reuse the memory of its large tensors."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # parameters of `mallopt`, from malloc.h
_USUAL_TRIM, _LARGEST_REUSED = 2**26, 2**25  # where glibc's own tuning ends up

_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_depth = 0


@contextmanager
def reusing_memory() -> Iterator[None]:
    """Keep freed blocks of up to 32 MB in the process until the block ends.

    glibc otherwise hands them back to the system, and each training step faults the same pages in again.
    """
    global _depth
    _depth += 1
    _set_trim_threshold(2**31 - 1)
    try:
        yield
    finally:
        _depth -= 1
        if not _depth:
            _set_trim_threshold(_USUAL_TRIM)


def release_unused() -> None:
    """Give back the holes that small, long-lived objects leave in the heap. They add up over thousands of steps."""
    if _glibc is not None:
        _glibc.malloc_trim(0)


def _set_trim_threshold(n_bytes: int) -> None:
    if _glibc is not None:
        _glibc.mallopt(_MMAP_THRESHOLD, _LARGEST_REUSED)
        _glibc.mallopt(_TRIM_THRESHOLD, n_bytes)
