"""Letting a loop reuse the memory of its large tensors."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

# From malloc.h: the parameters of `mallopt`, and the values at which glibc's own tuning ends up.
_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4
_USUAL = {_TRIM_THRESHOLD: 2**26, _MMAP_THRESHOLD: 2**25, _MMAP_MAX: 2**16}
_REUSING = {_TRIM_THRESHOLD: 2**31 - 1, _MMAP_MAX: 0}

_glibc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_depth = 0


@contextmanager
def reusing_memory() -> Iterator[None]:
    """Keep freed memory in the process until the block ends.

    glibc hands large blocks back to the system at once, so each training step would fault the same pages in again.
    That measured 40% of a `small` step.
    """
    global _depth
    _depth += 1
    _apply(_REUSING)
    try:
        yield
    finally:
        _depth -= 1
        if not _depth:
            _apply(_USUAL)


def _apply(settings: dict[int, int]) -> None:
    if _glibc is not None:
        for parameter, value in settings.items():
            _glibc.mallopt(parameter, value)
