"""Tokens to ids and back."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import ArrayLike

from workbench.corpus import cache
from workbench.corpus.corpus import Corpus
from workbench.corpus.ragged import Ragged
from workbench.corpus.summary import Summary
from workbench.corpus.tokens import SPECIALS, Tokens, by_frequency
from workbench.errors import WorkbenchError, require_at_least

UNK_ID, PAD_ID, EOS_ID = range(len(SPECIALS))
IGNORED = -100  # a target that losses and metrics skip, as in torch and transformers


@dataclass(frozen=True, eq=False, repr=False)
class EncodedCorpus(Ragged):
    """Ids that remember their corpus, so that scores can be given per word and per byte."""

    corpus: Corpus


class Vocab:
    """A list of distinct tokens, each with its position as its id: `<unk>` 0, `<pad>` 1, `<eos>` 2, then the rest."""

    def __init__(self, tokens: Iterable[str]) -> None:
        self.tokens = list(dict.fromkeys([*SPECIALS, *tokens]))

    @staticmethod
    def build(corpus: Corpus, max_size: int | None = None, min_freq: int = 1) -> "Vocab":
        """The tokens seen at least `min_freq` times, most frequent first. `max_size` counts the special ones too."""
        require_at_least(len(SPECIALS), max_size=max_size)
        order = by_frequency(corpus.tokens.table, corpus.token_counts)
        ranked = corpus.tokens.table.take(order[corpus.token_counts[order] >= max(1, min_freq)]).to_pylist()
        vocab = Vocab([*ranked, *corpus.tokenizer.closed_vocabulary()])
        return vocab if max_size is None else Vocab(vocab.tokens[:max_size])

    def __len__(self) -> int:
        return len(self.tokens)

    def __getitem__(self, index: int) -> str:
        return self.tokens[index]

    def __iter__(self) -> Iterator[str]:
        return iter(self.tokens)

    def __contains__(self, token: str) -> bool:
        return token in self._ids

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Vocab) and self.tokens == other.tokens

    def __repr__(self) -> str:
        return f"Vocab({len(self):,} tokens: {' '.join(self.tokens[:12])} ...)"

    def _repr_html_(self) -> str:
        facts = Summary(tokens=len(self), first=" ".join(self.tokens[:20]), last=" ".join(self.tokens[-10:]))
        return facts._repr_html_()

    @cached_property
    def _ids(self) -> dict[str, int]:
        return {token: index for index, token in enumerate(self.tokens)}

    def index(self, token: str) -> int:
        """The token's id, which is that of `<unk>` if it is unknown."""
        return self._ids.get(token, UNK_ID)

    def encode(self, documents: Corpus | Sequence[Sequence[str]]) -> Ragged:
        """The ids of a corpus, or of lists of tokens."""
        if not isinstance(documents, Corpus):
            if any(isinstance(document, str) for document in documents):
                raise WorkbenchError("encode takes a corpus or lists of tokens, not strings; tokenize them first")
            tokens = Tokens.from_lists(documents)
            return Ragged(self.ids_of(tokens.table)[tokens.codes.flat], tokens.codes.offsets)
        codes, ids = documents.tokens.codes, self.ids_of(documents.tokens.table)
        if not documents.token_counts[ids != np.arange(len(ids))].any():  # as for the corpus that built this vocabulary
            return EncodedCorpus(codes.flat, codes.offsets, documents)
        key = documents.cache_key and cache.key(documents.cache_key, self.tokens)
        entry = cache.cached("ids", key, documents.name, lambda: {"ids": pc.take(ids, codes.flat, boundscheck=False)})
        return EncodedCorpus(entry["ids"].to_numpy(), codes.offsets, documents)

    def decode(self, ids: ArrayLike) -> list[str]:
        """The tokens of one row of ids."""
        return [self.tokens[index] for index in np.asarray(ids).tolist()]

    def ids_of(self, table: pa.LargeStringArray) -> np.ndarray:
        return np.array([self._ids.get(token, UNK_ID) for token in table.to_pylist()], dtype=np.int32)
