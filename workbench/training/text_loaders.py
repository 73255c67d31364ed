"""Loaders of a corpus's ids: as one stream, or as whole documents."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from workbench.batching.padding import pad
from workbench.batching.stream import TextReader, as_stream, variable_edges, windows_between
from workbench.corpus import cache
from workbench.corpus.labels import SEPARATOR
from workbench.corpus.ragged import Ragged
from workbench.corpus.vocab import IGNORED, Vocab
from workbench.errors import WorkbenchError
from workbench.models.class_loss import ClassLoss
from workbench.models.loss import LanguageLoss
from workbench.models.text_model import Reading
from workbench.training.distributed import Ranks
from workbench.training.loaders import SHOWN_TOKENS, Batch, Loader, SortedLoader


@dataclass(eq=False)
class Dataset:
    """fastai looks here for the default loss."""

    ids: Ragged
    loss_func: Any
    targets: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.ids)

    def origin(self) -> dict[str, Any]:
        """For a run record: a hash of the source, and one of the ids that were taken from it."""
        corpus, own = getattr(self.ids, "corpus", None), self.checksum()
        name, source = ("ids", own) if corpus is None else (corpus.name, corpus.source_hash or own)
        return {"name": name, "source": source, "checksum": own, "documents": len(self)}

    def checksum(self) -> str:
        arrays = [self.ids.flat, self.ids.offsets, *([] if self.targets is None else [self.targets])]
        return "".join(f"{zlib.crc32(np.ascontiguousarray(array).data):08x}" for array in arrays)


@dataclass(eq=False, kw_only=True, repr=False)
class TextLoader(Loader):
    dataset: Dataset
    reading: Reading
    has_direction: bool  # if not, a pretrained model brings its own

    @property
    def vocab(self) -> Vocab:
        return self.reading.vocab

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"vocabulary": cache.key(self.vocab.tokens)[:12]}

    def _texts(self, rows: Any) -> list[str]:
        return [" ".join(self.vocab.decode(row[row != IGNORED][:SHOWN_TOKENS].cpu())) for row in rows]


@dataclass(eq=False, kw_only=True, repr=False)
class StreamLoader(TextLoader):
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

    def n_tokens_in(self, index: int, inputs: Batch) -> int:
        return self.n_rows * inputs[0].shape[1]

    def can_feed(self, ranks: Ranks) -> bool:
        return self.n_rows >= ranks.size

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"bptt": self.bptt, "variable_bptt": self.variable_bptt}

    def _columns(self, batch: Batch, predicted: Tensor | None) -> dict[str, list[str]]:
        columns = {"text": self._texts(batch[0]), "targets": self._texts(batch[1])}
        return columns if predicted is None else columns | {"predicted": self._texts(predicted)}


@dataclass(eq=False, kw_only=True, repr=False)
class DocumentLoader(SortedLoader, TextLoader):
    """`(ids, lengths, labels)` for documents of similar lengths. The lengths stay on the host, as in torch."""

    classes: list[str]
    multi_label: bool = False
    n_inp = 2

    @staticmethod
    def dataset_of(ids: Ragged, targets: np.ndarray | None) -> Dataset:
        return Dataset(ids, ClassLoss(multi_label=targets is not None and targets.ndim > 1), targets)

    @cached_property
    def lengths(self) -> np.ndarray:  # type: ignore[override]
        return self.dataset.ids.lengths

    @property
    def c(self) -> int:
        return len(self.classes)

    def batches(self, first: int = 0) -> Iterator[Batch]:
        for index in range(first, len(self)):
            rows = self.rows(index)
            ids, lengths = pad(self.dataset.ids, rows, self.reading.backwards)
            labels = () if self.dataset.targets is None else (torch.from_numpy(self.dataset.targets[rows]),)
            ids, *moved = (part.to(self.device, non_blocking=True) for part in (ids, *labels))
            yield ids, lengths, *moved

    def _columns(self, batch: Batch, predicted: Tensor | None) -> dict[str, list[str]]:
        columns = {"text": self._texts(ids[:length] for ids, length in zip(*batch[:2], strict=True))}
        labels = {"label": batch[2] if len(batch) > 2 else None, "predicted": predicted}
        return columns | {name: [*map(self._label, rows)] for name, rows in labels.items() if rows is not None}

    def _label(self, target: Tensor) -> str:
        return SEPARATOR.join(compress(self.classes, target)) if self.multi_label else self.classes[target]
