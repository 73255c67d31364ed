"""What the loaders in our fastai `DataLoaders` share. Their order depends on the seed, the epoch and the rank alone."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch
from fastai.torch_core import display_df, to_detach
from fastcore.imports import IN_NOTEBOOK
from torch import Tensor

from workbench.batching.padding import batches_by_length
from workbench.training.distributed import Ranks

Batch = tuple[Tensor, ...]

SHOWN_TOKENS = 60


@dataclass(eq=False, kw_only=True, repr=False)
class Loader(ABC):
    dataset: Any  # fastai looks there for the default loss
    batch_size: int
    seed: int
    device: torch.device
    shuffle: bool = False
    ranks: Ranks = field(default_factory=Ranks)
    epoch: int = 0
    n_inp: ClassVar[int]

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def batches(self, first: int = 0) -> Iterator[Batch]:
        """This rank's part of each batch of the current epoch, from number `first` on."""

    @abstractmethod
    def n_rows_in(self, index: int) -> int:
        """The size of a whole batch, over all ranks."""

    @abstractmethod
    def n_tokens_in(self, index: int, inputs: Batch) -> int:
        """Likewise, without padding. `inputs` are this rank's."""

    @abstractmethod
    def _columns(self, batch: Batch, predicted: Tensor | None) -> dict[str, list[str]]: ...

    def __iter__(self) -> Iterator[Batch]:
        yield from self.batches()
        self.epoch += self.shuffle  # for a plain fastai learner; ours sets the epoch itself

    @property
    def bs(self) -> int:
        return self.batch_size

    @property
    def loss_func(self) -> Any:
        return self.dataset.loss_func

    def loss_weight(self, index: int) -> float:
        """The factor that makes the mean of the ranks' losses equal the loss of the whole batch."""
        n_rows = self.n_rows_in(index)
        own = self.ranks.share(n_rows)
        return (own.stop - own.start) * self.ranks.size / n_rows

    def can_feed(self, ranks: Ranks) -> bool:
        return True

    def settings(self) -> dict[str, Any]:
        return {"batch_size": self.batch_size, "seed": self.seed, "number of ranks": self.ranks.size}

    def new(self, drop_last: bool = False, **changes: Any) -> Self:
        """A copy that gives all the data to every rank. Only a shuffled stream ever drops a remainder."""
        return replace(self, **{"ranks": Ranks(), **changes})

    def to(self, device: torch.device) -> None:
        self.device = torch.device(device)

    def to_detach(self, values: Any, cpu: bool = True, gather: bool = True) -> Any:
        return to_detach(values, cpu, gather=False)  # gathering hangs when the ranks' shapes differ

    def one_batch(self) -> Batch:
        return next(self.batches())

    def show_batch(self, b: Batch | None = None, max_n: int = 9, show: bool = True) -> pd.DataFrame | None:
        """Show the start of a batch's rows as text, or return them as a table if `show` is off."""
        return self.show_results(b or self.one_batch(), None, max_n, show)

    def show_results(self, b: Batch, out: Tensor | None, max_n: int = 9, show: bool = True) -> pd.DataFrame | None:
        table = pd.DataFrame(self._columns(b, out)).head(max_n)
        if not show:
            return table
        display_df(table) if IN_NOTEBOOK else print(table.to_string())
        return None

    def _generator(self) -> np.random.Generator:
        return np.random.default_rng([self.seed, self.epoch])


@dataclass(eq=False, kw_only=True, repr=False)
class SortedLoader(Loader):
    """Whole examples, in batches of similar lengths."""

    max_tokens: int | None
    _plan: tuple[int, list[np.ndarray]] | None = field(default=None, init=False)

    @property
    @abstractmethod
    def lengths(self) -> np.ndarray: ...

    def plan(self) -> list[np.ndarray]:
        """The examples in each whole batch of the current epoch."""
        if self._plan is None or self._plan[0] != self.epoch:
            generator = self._generator() if self.shuffle else None
            batches = batches_by_length(self.lengths, self.batch_size, self.max_tokens, generator)
            self._plan = self.epoch, batches
        return self._plan[1]

    def rows(self, index: int) -> np.ndarray:
        """This rank's examples. Where a batch has none left for it, it repeats one, whose loss has no weight."""
        whole = self.plan()[index]
        own = whole[self.ranks.share(len(whole))]
        return own if len(own) else whole[:1]

    def __len__(self) -> int:
        return len(self.plan())

    def n_rows_in(self, index: int) -> int:
        return len(self.plan()[index])

    def n_tokens_in(self, index: int, inputs: Batch) -> int:
        return int(self.lengths[self.plan()[index]].sum())

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"max_tokens": self.max_tokens}

    def get_idxs(self) -> list[int]:
        """The order of the examples, from which fastai puts predictions back in the order of the input."""
        return np.concatenate(self.plan()).tolist()

    def new(self, drop_last: bool = False, get_idxs: Any = None, **changes: Any) -> Self:
        return super().new(**changes)  # the order cannot change, so fastai need not pin it
