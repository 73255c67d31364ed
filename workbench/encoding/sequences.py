"""Putting slices of ids and special tokens together as sequences, with array operations."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from workbench.corpus.ragged import Ragged, offsets_of
from workbench.encoding.pieces import Frame
from workbench.errors import WorkbenchError

Columns = dict[str, pa.Array]


@dataclass(frozen=True)
class Slices:
    """A slice of `values` for each sequence."""

    values: np.ndarray
    starts: np.ndarray
    lengths: np.ndarray

    @staticmethod
    def of(ragged: Ragged, rows: np.ndarray | slice = slice(None)) -> "Slices":
        return Slices(ragged.flat, ragged.offsets[:-1][rows], ragged.lengths[rows])

    def first(self, counts: np.ndarray | int) -> "Slices":
        return replace(self, lengths=np.minimum(self.lengths, counts))

    def last(self, counts: np.ndarray) -> "Slices":
        return Slices(self.values, self.starts + self.lengths - counts, counts)


@dataclass(frozen=True, kw_only=True)
class Sequences:
    """How sequences are framed, and how long they are."""

    frame: Frame
    max_length: int
    pad_id: int
    pad: bool  # to `max_length`

    @property
    def room(self) -> int:
        """For the texts."""
        if self.max_length <= len(self.frame) + bool(self.frame.between):
            raise WorkbenchError(f"max_length {self.max_length} leaves no room beside the special tokens; raise it")
        return self.max_length - len(self.frame)

    def columns(self, first: Sequence[Slices], second: Sequence[Slices] = ()) -> Columns:
        """`input_ids`, `input_mask` and `segment_ids`."""
        n_first, n_second = (
            sum((part.lengths for part in parts), np.zeros_like(first[0].lengths)) for parts in (first, second)
        )
        n_first += len(self.frame.before) + len(self.frame.between)
        n_second += len(self.frame.after)
        sizes = np.stack([n_first, n_second, (self.max_length - n_first - n_second) * self.pad], axis=1)
        offsets = offsets_of(sizes.sum(1))

        def runs(*values: int) -> pa.Array:
            return Ragged(np.tile(np.array(values, np.int8), len(sizes)).repeat(sizes.ravel()), offsets).to_arrow()

        return {
            "input_ids": self._joined(self.frame, first, second, self.pad_id),
            "input_mask": runs(1, 1, 0),
            "segment_ids": runs(0, self.frame.second_segment, 0),
        }

    def aligned(self, first: Sequence[Slices], second: Sequence[Slices], filler: int) -> pa.Array:
        """Other values at the tokens' places, with `filler` at the special tokens and the padding."""
        blank = {name: [filler] * len(getattr(self.frame, name)) for name in ("before", "between", "after")}
        return self._joined(replace(self.frame, **blank), first, second, filler)  # type: ignore[arg-type]

    def _joined(self, frame: Frame, first: Sequence[Slices], second: Sequence[Slices], padding: int) -> pa.Array:
        zeros = np.zeros_like(first[0].starts)

        def constant(values: list[int]) -> Slices:
            return Slices(np.array(values, np.int32), zeros, zeros + len(values))

        parts = [constant(frame.before), *first, constant(frame.between), *second, constant(frame.after)]
        n_padding = (self.max_length - sum(part.lengths for part in parts)) * self.pad
        parts.append(constant([padding] * self.max_length * self.pad).first(n_padding))
        pool = np.concatenate([part.values for part in parts], dtype=np.int32)
        starts = (
            np.stack([part.starts for part in parts], axis=1) + offsets_of([len(part.values) for part in parts])[:-1]
        )
        lengths = np.stack([part.lengths for part in parts], axis=1)
        flat = pa.LargeListViewArray.from_arrays(starts.ravel(), lengths.ravel(), pool).flatten()
        return pa.LargeListArray.from_arrays(offsets_of(lengths.sum(1)), flat)


def longest_first(first: np.ndarray, second: np.ndarray, room: np.ndarray | int) -> tuple[np.ndarray, np.ndarray]:
    """What BERT's rule leaves: cut a token from the longer, or from the second if they are equal."""
    second = np.minimum(second, np.maximum(room // 2, room - first))
    return np.minimum(first, room - second), second
