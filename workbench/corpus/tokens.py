"""Tokenized documents without a Python object per token."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from workbench.corpus.ragged import Ragged, offsets_of

UNK, PAD, EOS = "<unk>", "<pad>", "<eos>"


def strings(values: Iterable[str]) -> pa.LargeStringArray:
    return pa.array(values, pa.large_string())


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
        """All the pieces' documents, over one table in which each string appears once."""
        # Each piece is let go as soon as it is copied, and the codes are renumbered in place.
        buffer, tables, lengths = bytearray(), [strings([])], [np.empty(0, np.int64)]
        for piece in pieces:
            buffer += piece.codes.flat.data
            tables.append(piece.table)
            lengths.append(piece.codes.lengths)
        merged = Tokens.from_flat(pa.concat_arrays(tables), offsets_of([len(table) for table in tables]))
        flat = np.frombuffer(buffer, np.int32)
        for new_codes, codes in zip(merged.codes, np.split(flat, np.cumsum(list(map(np.sum, lengths)))), strict=False):
            codes[:] = pc.take(new_codes, codes, boundscheck=False)
        return Tokens(Ragged(flat, offsets_of(np.concatenate(lengths))), merged.table)

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, index: int) -> list[str]:
        return self.table.take(self.codes[index]).to_pylist()

    def substitute(self, parts: "Tokens") -> "Tokens":
        """Replace each occurrence of `table[i]` by the tokens of `parts[i]`."""
        return Tokens(self.codes.substitute(parts.codes), parts.table)

    def with_eos(self) -> "Tokens":
        return Tokens(self.codes.end_rows_with(len(self.table)), pa.concat_arrays([self.table, strings([EOS])]))
