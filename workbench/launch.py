"""What torchrun tells a process, for code that must not import torch to ask."""

import os


def is_first_process() -> bool:
    """Whether this is the one process that prints and writes."""
    return os.environ.get("RANK", "0") == "0"
