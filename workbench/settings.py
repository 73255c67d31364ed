"""What settings share: fields that carry their own help for the commands, and checks that need no torch."""

from dataclasses import field
from typing import Any

from workbench.errors import WorkbenchError

_STEP_CHOICES = {"precision": ("auto", "bfloat16", "float32"), "optimizer": ("muon", "adam")}


def setting(default: Any, help: str) -> Any:
    return field(default=default, metadata={"help": help})


def check_step_choices(**chosen: str) -> None:
    for name, value in chosen.items():
        if value not in _STEP_CHOICES[name]:
            raise WorkbenchError(f"{name} must be one of {', '.join(_STEP_CHOICES[name])}, got {value!r}")
