"""Streams that can be walked again, shuffled, and shared out among a `DataLoader`'s workers."""

from collections.abc import Callable, Iterable, Iterator, Sized
from itertools import islice
from typing import Any, TypeVar

import numpy as np
import torch
from torch.utils.data import IterableDataset, get_worker_info

from workbench.errors import WorkbenchError, require_at_least

Item = TypeVar("Item")


class Stream(IterableDataset[Item]):
    """The items of `transform(source)`, made anew on each pass.

    Each worker of a `DataLoader` makes the whole stream and keeps its own share, so the items and their order do not
    depend on the number of workers.
    """

    def __init__(self, source: Iterable[Any], transform: Callable[[Iterable[Any]], Iterator[Item]]) -> None:
        self.source = source
        self.transform = transform
        self._is_spent = False

    def __iter__(self) -> Iterator[Item]:
        worker = get_worker_info()
        return self.whole() if worker is None else islice(self.whole(), worker.id, None, worker.num_workers)

    def whole(self) -> Iterator[Item]:
        """Every item, in a worker too."""
        if self._is_spent:
            raise WorkbenchError("a generator can be read only once; for several passes, give a list or a file")
        self._is_spent = isinstance(self.source, Iterator)
        return self.transform(self.source.whole() if isinstance(self.source, Stream) else self.source)

    def set_epoch(self, epoch: int) -> None:
        """Choose the order of every shuffle in this stream."""
        if isinstance(self.source, Stream):
            self.source.set_epoch(epoch)


class Shuffled(Stream[Item]):
    def __init__(self, source: Iterable[Item], seed: int, buffer_size: int, epoch: int) -> None:
        super().__init__(source, self._shuffle)
        self.seed = seed
        self.buffer_size = buffer_size
        self._epoch = torch.tensor(epoch).share_memory_()  # so that persistent workers see it change

    def set_epoch(self, epoch: int) -> None:
        super().set_epoch(epoch)
        self._epoch.fill_(epoch)

    def _shuffle(self, source: Iterable[Item]) -> Iterator[Item]:
        generator = np.random.default_rng([self.seed, int(self._epoch)])
        items = iter(source)
        buffer = list(islice(items, self.buffer_size))
        for item in items:
            slot = generator.integers(len(buffer))
            yield buffer[slot]
            buffer[slot] = item
        yield from (buffer[slot] for slot in generator.permutation(len(buffer)))


class SizedShuffled(Shuffled[Item]):
    def __len__(self) -> int:
        assert isinstance(self.source, Sized)
        return len(self.source)


def shuffled(items: Iterable[Item], seed: int = 0, buffer_size: int = 10_000, epoch: int = 0) -> Shuffled[Item]:
    """Each item once, holding at most `buffer_size` at a time. The order depends on `seed` and the epoch alone.

    Call `set_epoch` on the result before each pass, as with torch's `DistributedSampler`.
    """
    require_at_least(1, buffer_size=buffer_size)
    require_at_least(0, seed=seed, epoch=epoch)
    return (SizedShuffled if isinstance(items, Sized) else Shuffled)(items, seed, buffer_size, epoch)
