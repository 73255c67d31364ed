"""Tokenized documents without a Python object per token."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from workbench.corpus.ragged import Ragged, offsets_of

SPECIALS = UNK, PAD, EOS = "<unk>", "<pad>", "<eos>"


def strings(values: Iterable[str]) -> pa.LargeStringArray:
    return pa.array(values, pa.large_string())


def by_frequency(table: pa.LargeStringArray, counts: np.ndarray) -> np.ndarray:
    """The table's positions, most frequent first. Ties are in alphabetical order, whatever order the text had."""
    keys = [("count", "descending"), ("token", "ascending")]
    return pc.sort_indices(pa.table({"token": table, "count": counts}), keys).to_numpy()


@dataclass(frozen=True, eq=False, repr=False)
class Tokens:
    """Documents whose tokens are `codes` into a `table` of strings."""

    codes: Ragged
    table: pa.LargeStringArray

    @staticmethod
    def from_flat(tokens: pa.LargeStringArray, offsets: np.ndarray) -> "Tokens":
        encoded = tokens.dictionary_encode()
        return Tokens(Ragged(encoded.indices.to_numpy(), offsets), encoded.dictionary)

    @staticmethod
    def from_lists(documents: Iterable[Sequence[str]]) -> "Tokens":
        lists = pa.array(documents, pa.large_list(pa.large_string()))
        return Tokens.from_flat(lists.values, lists.offsets.to_numpy())

    @staticmethod
    def concatenate(pieces: Iterable["Tokens"]) -> "Tokens":
        """All the pieces' documents over one table: the special tokens, then the rest by falling frequency.

        That is a vocabulary's order too, so the codes of a training corpus are already its ids.
        """
        # Each piece is let go as soon as it is copied, and the codes are renumbered in place.
        buffer, lengths = bytearray(), [np.empty(0, np.int64)]
        tables, counts = [strings(SPECIALS)], [np.zeros(len(SPECIALS))]
        for piece in pieces:
            buffer += piece.codes.flat.data
            lengths.append(piece.codes.lengths)
            tables.append(piece.table)
            counts.append(piece.counts())
        merged = Tokens.from_flat(pa.concat_arrays(tables), offsets_of([len(table) for table in tables]))
        totals = np.bincount(merged.codes.flat, np.concatenate(counts))
        totals[: len(SPECIALS)] = totals.max() + np.arange(len(SPECIALS), 0, -1)
        order = by_frequency(merged.table, totals)
        ranks = order.argsort().astype(np.int32)
        flat = np.frombuffer(buffer, np.int32)
        for old_codes, codes in zip(merged.codes, np.split(flat, np.cumsum(list(map(np.sum, lengths)))), strict=False):
            codes[:] = pc.take(ranks[old_codes], codes, boundscheck=False)
        return Tokens(Ragged(flat, offsets_of(np.concatenate(lengths))), merged.table.take(order))

    def counts(self) -> np.ndarray:
        """How often each entry of the table occurs."""
        return self.codes.counts(len(self.table))

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, index: int) -> list[str]:
        return self.table.take(self.codes[index]).to_pylist()

    def substitute(self, parts: "Tokens") -> "Tokens":
        """Replace each occurrence of `table[i]` by the tokens of `parts[i]`."""
        return Tokens(self.codes.substitute(parts.codes), parts.table)

    def with_eos(self, first: bool = False) -> "Tokens":
        return Tokens(self.codes.add_to_rows(len(self.table), first), pa.concat_arrays([self.table, strings([EOS])]))
