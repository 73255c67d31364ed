"""What every tokenizer provides. The tokenizers themselves are in `workbench.text`."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, ClassVar

import pyarrow as pa

from workbench.corpus.tokens import Tokens, strings


@dataclass(frozen=True)
class Tokenizer(ABC):
    """Turns texts into tokens. Calling it on one text gives that document's tokens, `<eos>` included."""

    name: ClassVar[str]
    cacheable: ClassVar[bool] = True
    only_splits_on_whitespace: ClassVar[bool] = False  # if so, the tokens can stand in for the text
    eos_first: ClassVar[bool] = False  # whether the boundary between documents belongs to the later one

    @abstractmethod
    def split(self, texts: pa.LargeStringArray) -> Tokens:
        """Each text's tokens, without `<eos>`."""

    def join(self, tokens: Sequence[str]) -> str:
        """Turn tokens back into text, as far as they allow."""
        return " ".join(tokens)

    def settings(self) -> dict[str, Any]:
        """Everything that decides the tokens, as JSON."""
        return {"name": self.name, **asdict(self)}

    def provenance(self) -> dict[str, Any]:
        """For a run's record: the settings, or how the tokenizer was learnt where that is known."""
        return self.settings()

    def closed_vocabulary(self) -> list[str]:
        """Tokens that a vocabulary must hold even if the training text lacks them."""
        return []

    def __call__(self, text: str) -> list[str]:
        return self.split(strings([text])).with_eos(self.eos_first)[0]
