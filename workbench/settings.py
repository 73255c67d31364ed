"""What settings share: fields that carry their own help for the commands, and checks that need no torch."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import field
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

from workbench.errors import WorkbenchError

DEFAULT_SAMPLES = 3740  # words in the training softmax: 1,500 more than a default batch has targets
_BOOLEANS = {"true": True, "false": False}
_EXPECTED = {bool: "true or false", int: "a whole number", float: "a number"}


def setting(default: Any, help: str) -> Any:
    return field(default=default, metadata={"help": help})


def parse_value(kind: Any, text: str) -> Any:
    """A setting of the type `kind`, from what a user typed. Raises `ValueError` with what was expected."""
    kinds = get_args(kind) if isinstance(kind, UnionType) or get_origin(kind) is Union else (kind,)
    if NoneType in kinds and text == "none":
        return None
    if str in kinds:
        return int(text) if int in kinds and text.isdecimal() else text  # a column's position, or its name
    if get_origin(kinds[0]) is tuple:
        return tuple(parse_value(get_args(kinds[0])[0], part.strip()) for part in text.split(",") if part)
    with suppress(ValueError, KeyError):
        if kinds[0] in _EXPECTED:
            return _BOOLEANS[text.lower()] if kinds[0] is bool else kinds[0](text)
    raise ValueError(f"give {_EXPECTED.get(kinds[0], 'none, or change the settings inside it')}")


def check_choice(name: str, value: str, choices: Sequence[str]) -> None:
    if value not in choices:
        raise WorkbenchError(f"{name} must be one of {', '.join(choices)}, got {value!r}")


def check_step_choices(precision: str, optimizer: str) -> None:
    check_choice("precision", precision, ("auto", "bfloat16", "float32"))
    check_choice("optimizer", optimizer, ("muon", "adam", "sgd"))


def check_shares(**settings: float | None) -> None:
    for name, value in settings.items():
        if value is not None and not 0 <= value < 1:
            raise WorkbenchError(f"{name} must be at least 0 and below 1, got {value}")
