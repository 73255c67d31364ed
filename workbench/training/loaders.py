"""The loaders inside our fastai `DataLoaders`. Their order depends on the seed, the epoch and the rank alone."""

import zlib
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import compress
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch
from fastai.torch_core import display_df, to_detach
from fastcore.imports import IN_NOTEBOOK
from torch import Tensor

from workbench.batching.padding import batches_by_length, pad
from workbench.batching.stream import IGNORED, TextReader, as_stream, variable_edges, windows_between
from workbench.corpus.labels import SEPARATOR
from workbench.corpus.ragged import Ragged
from workbench.corpus.vocab import Vocab
from workbench.errors import WorkbenchError
from workbench.models.class_loss import ClassLoss
from workbench.models.loss import LanguageLoss
from workbench.models.text_model import Reading
from workbench.training.distributed import Ranks

Batch = tuple[Tensor, ...]

_SHOWN_TOKENS = 60


@dataclass(eq=False)
class Dataset:
    """fastai looks here for the default loss."""

    ids: Ragged
    loss_func: Any
    targets: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.ids)

    def checksum(self) -> str:
        arrays = [self.ids.flat, self.ids.offsets, *([] if self.targets is None else [self.targets])]
        return "".join(f"{zlib.crc32(np.ascontiguousarray(array).data):08x}" for array in arrays)


@dataclass(eq=False, kw_only=True, repr=False)
class Loader(ABC):
    dataset: Dataset
    reading: Reading
    has_direction: bool  # if not, a pretrained model brings its own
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
    def _columns(self, batch: Batch, predicted: Tensor | None) -> dict[str, list[str]]: ...

    def __iter__(self) -> Iterator[Batch]:
        yield from self.batches()
        self.epoch += self.shuffle  # for a plain fastai learner; ours sets the epoch itself

    @property
    def bs(self) -> int:
        return self.batch_size

    @property
    def vocab(self) -> Vocab:
        return self.reading.vocab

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

    def _texts(self, rows: Any) -> list[str]:
        return [" ".join(self.vocab.decode(row[row != IGNORED][:_SHOWN_TOKENS].cpu())) for row in rows]

    def _generator(self) -> np.random.Generator:
        return np.random.default_rng([self.seed, self.epoch])


@dataclass(eq=False, kw_only=True, repr=False)
class StreamLoader(Loader):
    """`(inputs, targets)` windows. To shuffle is to start each epoch after the first somewhere else in the stream."""

    bptt: int
    variable_bptt: bool = False
    n_inp = 1

    @staticmethod
    def dataset_of(ids: Ragged) -> Dataset:
        return Dataset(ids, LanguageLoss())

    @property
    def n_rows(self) -> int:
        return min(self.batch_size, len(self.dataset.ids.flat) - 1)

    def reader(self, shift: int = 0) -> TextReader:
        stream = as_stream(self.dataset.ids, self.reading.backwards)
        if self.shuffle:  # dropping the remainder keeps padding out of training
            stream = np.roll(stream, shift) if shift else stream
            stream = stream[: len(stream) - (len(stream) - 1) % self.n_rows]
        return TextReader(stream, self.bptt, self.n_rows)

    def edges(self) -> np.ndarray:
        """The columns at which the current epoch's windows start, and the one at which the last ends."""
        reader = self.reader()
        if not (self.variable_bptt and self.shuffle):
            return self.bptt * np.arange(len(reader) + 1)
        return variable_edges(reader.n_targets // self.n_rows, self.bptt, self._generator().spawn(1)[0])

    def __len__(self) -> int:
        return len(self.edges()) - 1

    def batches(self, first: int = 0) -> Iterator[Batch]:
        if not self.can_feed(self.ranks):
            raise WorkbenchError(f"{self.ranks.size} ranks cannot share {self.n_rows} rows; raise the batch size")
        shift = int(self._generator().integers(len(self.dataset.ids.flat))) if self.epoch else 0
        rows = self.ranks.share(self.n_rows)
        windows = windows_between(self.reader(shift).stream, self.n_rows, self.edges()[first:], self.device)
        return ((inputs[rows], targets[rows]) for inputs, targets in windows)

    def n_rows_in(self, index: int) -> int:
        return self.n_rows

    def can_feed(self, ranks: Ranks) -> bool:
        return self.n_rows >= ranks.size

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"bptt": self.bptt, "variable_bptt": self.variable_bptt}

    def _columns(self, batch: Batch, predicted: Tensor | None) -> dict[str, list[str]]:
        columns = {"text": self._texts(batch[0]), "targets": self._texts(batch[1])}
        return columns if predicted is None else columns | {"predicted": self._texts(predicted)}


@dataclass(eq=False, kw_only=True, repr=False)
class DocumentLoader(Loader):
    """`(ids, lengths, labels)` for documents of similar lengths. The lengths stay on the host, as in torch."""

    classes: list[str]
    multi_label: bool = False
    max_tokens: int | None
    _plan: tuple[int, list[np.ndarray]] | None = field(default=None, init=False)
    n_inp = 2

    @staticmethod
    def dataset_of(ids: Ragged, targets: np.ndarray | None) -> Dataset:
        return Dataset(ids, ClassLoss(multi_label=targets is not None and targets.ndim > 1), targets)

    @property
    def c(self) -> int:
        return len(self.classes)

    def plan(self) -> list[np.ndarray]:
        """The documents in each whole batch of the current epoch."""
        if self._plan is None or self._plan[0] != self.epoch:
            generator = self._generator() if self.shuffle else None
            batches = batches_by_length(self.dataset.ids.lengths, self.batch_size, self.max_tokens, generator)
            self._plan = self.epoch, batches
        return self._plan[1]

    def rows(self, index: int) -> np.ndarray:
        """This rank's documents. Where a batch has none left for it, it repeats one, whose loss has no weight."""
        whole = self.plan()[index]
        own = whole[self.ranks.share(len(whole))]
        return own if len(own) else whole[:1]

    def __len__(self) -> int:
        return len(self.plan())

    def batches(self, first: int = 0) -> Iterator[Batch]:
        for index in range(first, len(self)):
            rows = self.rows(index)
            ids, lengths = pad(self.dataset.ids, rows, self.reading.backwards)
            labels = () if self.dataset.targets is None else (torch.from_numpy(self.dataset.targets[rows]),)
            ids, *moved = (part.to(self.device, non_blocking=True) for part in (ids, *labels))
            yield ids, lengths, *moved

    def n_rows_in(self, index: int) -> int:
        return len(self.plan()[index])

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"max_tokens": self.max_tokens}

    def get_idxs(self) -> list[int]:
        """The order of the documents, from which fastai puts predictions back in the order of the input."""
        return np.concatenate(self.plan()).tolist()

    def new(self, drop_last: bool = False, get_idxs: Any = None, **changes: Any) -> Self:
        return super().new(**changes)  # the order cannot change, so fastai need not pin it

    def _columns(self, batch: Batch, predicted: Tensor | None) -> dict[str, list[str]]:
        columns = {"text": self._texts(ids[:length] for ids, length in zip(*batch[:2], strict=True))}
        labels = {"label": batch[2] if len(batch) > 2 else None, "predicted": predicted}
        return columns | {name: [*map(self._label, rows)] for name, rows in labels.items() if rows is not None}

    def _label(self, target: Tensor) -> str:
        return SEPARATOR.join(compress(self.classes, target)) if self.multi_label else self.classes[target]
