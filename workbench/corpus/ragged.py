"""Rows of different lengths, stored as one flat array."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

_BLOCK = 2**17


def offsets_of(lengths: ArrayLike) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


@dataclass(frozen=True, eq=False, repr=False)
class Ragged:
    """Rows of integers. Row `i` is `flat[offsets[i]:offsets[i + 1]]`."""

    flat: np.ndarray
    offsets: np.ndarray

    @staticmethod
    def from_rows(rows: Iterable[ArrayLike]) -> "Ragged":
        arrays = [np.asarray(row, dtype=np.int32) for row in rows]
        return Ragged(np.concatenate([np.empty(0, np.int32), *arrays]), offsets_of([len(row) for row in arrays]))

    @staticmethod
    def from_arrow(lists: pa.Array) -> "Ragged":
        return Ragged(
            lists.flatten().to_numpy(zero_copy_only=False), offsets_of(pc.list_value_length(lists).to_numpy())
        )

    def to_arrow(self) -> pa.LargeListArray:
        return pa.LargeListArray.from_arrays(self.offsets, self.flat)

    @property
    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, index: int) -> np.ndarray:
        index = range(len(self))[index]
        return self.flat[self.offsets[index] : self.offsets[index + 1]]

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self.flat[start:end] for start, end in pairwise(self.offsets))

    def __repr__(self) -> str:
        return f"Ragged({len(self):,} rows, {len(self.flat):,} ids)"

    def counts(self, n_values: int) -> np.ndarray:
        """How often each value occurs. It goes by blocks, because `bincount` widens its input to 64 bits."""
        size, counts = max(4 * n_values, _BLOCK), np.zeros(n_values, np.int64)
        for start in range(0, len(self.flat), size):
            counts += np.bincount(self.flat[start : start + size], minlength=n_values)
        return counts

    def take(self, rows: np.ndarray) -> "Ragged":
        """The given rows, in the given order."""
        taken = self.to_arrow().take(rows)
        return Ragged(taken.values.to_numpy(), taken.offsets.to_numpy())

    def substitute(self, parts: "Ragged") -> "Ragged":
        """Replace each value `v` by all the values in `parts[v]`."""
        lengths = parts.lengths
        if lengths.max(initial=0) > 1:
            return self._expand(parts)
        # Nothing grows, as when splitting on spaces: a lookup and a filter are three times as fast.
        lookup = np.full(len(parts), -1, np.int32)
        lookup[lengths == 1] = parts.flat
        values = pc.take(lookup, self.flat, boundscheck=False).to_numpy()  # numpy would widen the indices first
        removed = np.flatnonzero(values < 0)
        return Ragged(np.delete(values, removed), self.offsets - np.searchsorted(removed, self.offsets))

    def _expand(self, parts: "Ragged") -> "Ragged":
        """A block at a time, so that the temporary arrays stay in the processor's cache."""
        flat = np.empty(self.counts(len(parts)) @ parts.lengths, parts.flat.dtype)
        offsets, done = np.full_like(self.offsets, len(flat)), 0
        for start in range(0, len(self.flat), _BLOCK):
            block = parts.take(self.flat[start : start + _BLOCK])
            rows = slice(*np.searchsorted(self.offsets, [start, start + len(block)]))
            offsets[rows] = done + block.offsets[self.offsets[rows] - start]
            flat[done : done + len(block.flat)] = block.flat
            done += len(block.flat)
        return Ragged(flat, offsets)

    def add_to_rows(self, value: int, first: bool = False) -> "Ragged":
        """Put `value` last in each row, or first."""
        places = self.offsets[:-1] if first else self.offsets[1:]
        return Ragged(np.insert(self.flat, places, value), self.offsets + np.arange(len(self) + 1))
