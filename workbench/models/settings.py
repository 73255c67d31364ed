"""The sizes and dropout rates of a model."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from workbench.errors import WorkbenchError, require_at_least


@dataclass(frozen=True, kw_only=True)
class Shape:
    """A model's sizes. `encoder` is `lstm`, `qrnn`, a subclass of `Layer` or `Encoder`, or one's `module:Class`."""

    embedding: int
    hidden: int
    layers: int
    encoder: str | type = "lstm"

    def __post_init__(self) -> None:
        require_at_least(1, embedding=self.embedding, hidden=self.hidden, layers=self.layers)


@dataclass(frozen=True, kw_only=True)
class Dropouts:
    """The five rates. The defaults are those of ULMFiT's language model."""

    embedding: float = 0.02  # whole words
    input: float = 0.25
    weight: float = 0.2  # the hidden-to-hidden matrices
    hidden: float = 0.15  # between layers
    output: float = 0.1

    def __post_init__(self) -> None:
        for name, rate in asdict(self).items():
            if not 0 <= rate < 1:
                raise WorkbenchError(f"{name} dropout must be at least 0 and below 1, got {rate:g}; change drop_mult")

    def scaled(self, factor: float) -> "Dropouts":
        return Dropouts(**{name: rate * factor for name, rate in asdict(self).items()})


CLASSIFIER_DROPOUTS = Dropouts(embedding=0.05, input=0.4, weight=0.5, hidden=0.3, output=0.4)

_PRESETS = {
    "tiny": Shape(embedding=32, hidden=64, layers=2),
    "small": Shape(embedding=128, hidden=256, layers=2),
    "paper": Shape(embedding=400, hidden=1152, layers=3),
}


def shape_of(preset: str | Shape, **changes: int | str | type | None) -> Shape:
    """The preset, with those of the changes that are set."""
    if not isinstance(preset, Shape) and preset not in _PRESETS:
        raise WorkbenchError(f"there is no preset {preset!r}; choose from {', '.join(_PRESETS)}")
    chosen: dict[str, Any] = {name: value for name, value in changes.items() if value is not None}
    return replace(preset if isinstance(preset, Shape) else _PRESETS[preset], **chosen)
