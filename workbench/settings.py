"""Dataclass fields that carry their own help, from which the commands make their options."""

from dataclasses import field
from typing import Any


def setting(default: Any, help: str) -> Any:
    return field(default=default, metadata={"help": help})
