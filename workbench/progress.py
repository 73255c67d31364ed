"""One style of progress bar for all long work."""

import sys
from typing import Any

from tqdm import tqdm

from workbench.launch import is_first_process


def progress(description: str, total: int | None = None, unit: str = "tokens") -> "tqdm[Any]":
    """A bar on standard error that appears only once the work has taken a second."""
    return tqdm(
        desc=description,
        total=total,
        unit=f" {unit}",
        unit_scale=True,
        delay=1,
        leave=False,
        mininterval=0.2 if sys.stderr.isatty() else 5,  # keeps log files short
        disable=not is_first_process(),
    )
