"""Encoders by name or by class, and their sizes."""

import pkgutil
import sys
from bisect import bisect_right
from dataclasses import replace
from pathlib import Path

import torch

from workbench.errors import WorkbenchError, require_at_least
from workbench.models.encoder import AWDEncoder, Encoder
from workbench.models.layers import LSTM, QRNN, Layer
from workbench.models.settings import Dropouts, Shape, shape_of

BUILT_IN: dict[str, type] = {"lstm": LSTM, "qrnn": QRNN}


def encoder_class(encoder: str | type) -> type[Layer] | type[Encoder]:
    """The class behind a name. `module:Class` is imported, from the working folder if it is not installed."""
    found = BUILT_IN.get(encoder) or _imported(encoder) if isinstance(encoder, str) else encoder
    if not (isinstance(found, type) and issubclass(found, Layer | Encoder)):
        raise WorkbenchError(f"the encoder {encoder!r:.80} must be a subclass of workbench.Layer or workbench.Encoder")
    return found


def encoder_name(encoder: str | type) -> str:
    """What a saved model calls its encoder."""
    found = encoder_class(encoder)
    return next((name for name, own in BUILT_IN.items() if own is found), f"{found.__module__}:{found.__qualname__}")


def build_encoder(vocab_size: int, shape: Shape, dropouts: Dropouts) -> Encoder:
    found = encoder_class(shape.encoder)
    return (
        AWDEncoder(vocab_size, shape, dropouts, found)
        if issubclass(found, Layer)
        else found(vocab_size, shape, dropouts)
    )


def shape_for_budget(
    n_parameters: int,
    vocab_size: int,
    preset: str | Shape = "small",
    *,
    encoder: str | type | None = None,
    multiple_of: int = 1,
) -> Shape:
    """The preset with the largest hidden size that keeps a language model within `n_parameters`, tied ones once."""
    require_at_least(1, multiple_of=multiple_of)
    shape = shape_of(preset, encoder=encoder)

    def count(hidden: int) -> int:
        with torch.device("meta"):
            built = build_encoder(vocab_size, replace(shape, hidden=hidden), Dropouts())
        return sum(parameter.numel() for parameter in built.parameters()) + vocab_size  # and the decoder's bias

    sizes = range(multiple_of, 2**17, multiple_of)
    n_fitting = bisect_right(sizes, n_parameters, key=count)
    if not n_fitting:
        raise WorkbenchError(f"the smallest such model has {count(sizes[0]):,} parameters; raise the budget")
    if count(sizes[0]) == count(sizes[-1]):
        raise WorkbenchError(f"the size of {shape} does not depend on hidden; use two layers or more")
    return replace(shape, hidden=sizes[n_fitting - 1])


def _imported(name: str) -> object:
    if ":" not in name:
        raise WorkbenchError(f"there is no encoder {name!r}; choose from {', '.join(BUILT_IN)}, or name a module:Class")
    sys.path.append(str(Path.cwd()))  # the `workbench` script, unlike `python`, does not look there
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise WorkbenchError(f"cannot import the encoder {name} ({error}); check the module and the class") from error
    finally:
        sys.path.remove(str(Path.cwd()))
