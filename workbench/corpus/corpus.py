"""A tokenized collection of documents."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import overload

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from workbench.corpus import cache
from workbench.corpus.labels import check_valid_fraction, class_names, label_lists, stratified_choice, stratified_folds
from workbench.corpus.summary import Summary
from workbench.corpus.tokenizer import Tokenizer
from workbench.corpus.tokens import UNK, Tokens
from workbench.errors import WorkbenchError, require_at_least


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Corpus:
    """Documents as tokens: `corpus[0]` is a list of strings that ends in `<eos>`, and `corpus[:10]` a corpus.

    The arrays have one entry per document. `labels`, `is_labelled` and `is_valid` are `None` if the source has none.
    With `multi_label`, a label is any number of class names with `;` between them.
    """

    tokens: Tokens
    tokenizer: Tokenizer
    name: str
    rows: np.ndarray  # where each document is in its source, counted from 1
    n_bytes: np.ndarray  # of the raw text in UTF-8, plus one for its line end
    raw_texts: pa.LargeStringArray | None = None  # left out where the tokens say the same
    labels: np.ndarray | None = None
    is_labelled: np.ndarray | None = None
    is_valid: np.ndarray | None = None
    multi_label: bool = False
    cache_key: str | None = None
    source_hash: str | None = None  # of the whole source, whichever of its documents these are

    def __len__(self) -> int:
        return len(self.tokens)

    @overload
    def __getitem__(self, index: int) -> list[str]: ...
    @overload
    def __getitem__(self, index: slice | Sequence[int] | np.ndarray) -> "Corpus": ...
    def __getitem__(self, index: int | slice | Sequence[int] | np.ndarray) -> "list[str] | Corpus":
        if isinstance(index, int | np.integer):
            return self.tokens[index]
        chosen = np.arange(len(self))[index]
        columns = {name: getattr(self, name) for name in ("rows", "n_bytes", "labels", "is_labelled", "is_valid")}
        return replace(
            self,
            tokens=Tokens(self.tokens.codes.take(chosen), self.tokens.table),
            raw_texts=None if self.raw_texts is None else self.raw_texts.take(chosen),
            cache_key=None,
            **{name: column[chosen] for name, column in columns.items() if column is not None},
        )

    def __iter__(self) -> Iterator[list[str]]:
        table = np.array(self.tokens.table.to_pylist(), dtype=object)
        return (table[codes].tolist() for codes in self.tokens.codes)

    def __repr__(self) -> str:
        return f"Corpus({self.name!r}: {len(self):,} documents, {self.n_tokens:,} tokens, {self.tokenizer})"

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()

    @property
    def n_tokens(self) -> int:
        """The number of tokens, `<eos>` included."""
        return len(self.tokens.codes.flat)

    @cached_property
    def texts(self) -> pa.LargeStringArray:
        """The raw texts. For a whitespace corpus, each document's words with one space between them."""
        if self.raw_texts is not None:
            return self.raw_texts
        codes = self.tokens.codes
        words = self.tokens.table.take(np.delete(codes.flat, codes.offsets[1:] - 1))
        documents = pa.LargeListArray.from_arrays(codes.offsets - np.arange(len(self) + 1), words)
        return pc.binary_join(documents, pa.scalar(" ", pa.large_string()))

    @cached_property
    def n_words(self) -> np.ndarray:
        """Each document's whitespace-separated words, plus one for its end, whatever the tokenizer."""
        if self.raw_texts is None:
            return self.tokens.codes.lengths
        return np.array([len(text.as_py().split()) + 1 for text in self.raw_texts], dtype=np.int64)

    @cached_property
    def keeps_text(self) -> bool:
        """Whether the tokens give every text back, apart from the amount of whitespace between words."""
        return self.raw_texts is None or all(
            self.tokenizer.join(tokens[1:] if self.tokenizer.eos_first else tokens[:-1]).split() == text.as_py().split()
            for tokens, text in zip(self, self.raw_texts, strict=True)
        )

    @cached_property
    def token_counts(self) -> np.ndarray:
        """How often each entry of `tokens.table` occurs."""
        return self.tokens.counts()

    def labelled(self) -> "Corpus":
        """The documents that have a label."""
        if self.is_labelled is None or not self.is_labelled.any():
            raise WorkbenchError(f"{self.name} has no labelled documents; read a file with a label column")
        return self if self.is_labelled.all() else self[self.is_labelled]

    def class_counts(self) -> dict[str, int]:
        """The number of documents in each class, with the classes in their natural order."""
        assert self.labels is not None
        counts = Counter(
            name for names in label_lists(self.labels[self.is_labelled], self.multi_label) for name in names
        )
        return {name: counts[name] for name in class_names(counts)}

    def folds(self, n_folds: int, seed: int = 0) -> list[tuple["Corpus", "Corpus"]]:
        """For each seeded, stratified fold: the other documents, and its own. Copies of a text share a fold."""
        require_at_least(2, folds=n_folds)
        texts = self.texts.dictionary_encode().indices.to_numpy()
        _, firsts = np.unique(texts, return_index=True)
        if len(firsts) < n_folds:
            raise WorkbenchError(f"{self.name} has {len(firsts)} different texts; ask for no more folds than that")
        folds = stratified_folds(self._strata()[firsts], n_folds, seed)[texts]
        unmarked = replace(self, is_valid=None)
        return [(unmarked[folds != fold], unmarked[folds == fold]) for fold in range(n_folds)]

    def sample(self, size: int, seed: int = 0) -> "Corpus":
        """A seeded choice of `size` documents, with the classes in proportion."""
        require_at_least(1, size=size)
        return self[stratified_choice(self._strata(), size, seed)]

    def split(self, valid_fraction: float = 0.1, seed: int = 0) -> tuple["Corpus", "Corpus"]:
        """Training and validation documents: as the source marks them, or else a seeded, stratified share."""
        check_valid_fraction(valid_fraction)
        held_out = self.is_valid
        if held_out is None or not held_out.any():
            held_out = np.ones(len(self), bool)
            n_train = len(self) - max(1, round(valid_fraction * len(self)))
            held_out[stratified_choice(self._strata(), n_train, seed)] = False
        if held_out.all():
            raise WorkbenchError(f"{self.name} has no documents left for training after the validation ones; add some")
        return self[~held_out], self[held_out]

    def summary(self, vocab: Iterable[str] | None = None, other: "Corpus | None" = None) -> Summary:
        """Counts, lengths and class balance; the share of tokens not in `vocab`; the texts also in `other`."""
        lengths = self.tokens.codes.lengths
        facts = Summary(
            name=self.name,
            tokenizer=str(self.tokenizer),
            documents=len(self),
            tokens=self.n_tokens,
            distinct_tokens=int(np.count_nonzero(self.token_counts)),
        )
        if len(self):
            facts.update(shortest=int(lengths.min()), median_length=int(np.median(lengths)), longest=int(lengths.max()))
        if self.labels is not None and self.is_labelled is not None:
            facts.update(classes=self.class_counts(), unlabelled=int((~self.is_labelled).sum()))
        if self.is_valid is not None:
            facts["marked_for_validation"] = int(self.is_valid.sum())
        if vocab is not None:
            known = set(vocab) - {UNK}
            unknown = [token not in known for token in self.tokens.table.to_pylist()]
            facts["unknown_rate"] = float(self.token_counts[unknown].sum() / max(1, self.n_tokens))
        if other is not None:
            shared = self.texts.filter(self.also_in(other)).unique()
            facts["shared_texts"] = sum(bool(text.strip()) for text in shared.to_pylist())
        return facts

    def also_in(self, other: "Corpus") -> np.ndarray:
        """For each document, whether `other` has the same text."""
        return pc.is_in(self.texts, other.texts).to_numpy(zero_copy_only=False)

    def _strata(self) -> np.ndarray:
        return np.zeros(len(self)) if self.labels is None else self.labels


def concatenate(corpora: Sequence[Corpus]) -> Corpus:
    """The documents of several corpora as one, without labels: text for a language model."""
    first = corpora[0]
    if any(corpus.tokenizer != first.tokenizer for corpus in corpora):
        raise WorkbenchError("corpora that were read with different tokenizers cannot be joined; use one tokenizer")
    return Corpus(
        tokens=Tokens.concatenate([corpus.tokens for corpus in corpora]),
        tokenizer=first.tokenizer,
        name=" + ".join(corpus.name for corpus in corpora),
        source_hash=cache.key([corpus.source_hash for corpus in corpora]) if first.source_hash else None,
        rows=np.concatenate([corpus.rows for corpus in corpora]),
        n_bytes=np.concatenate([corpus.n_bytes for corpus in corpora]),
        raw_texts=None if first.raw_texts is None else pa.concat_arrays([corpus.texts for corpus in corpora]),
    )


def split_text(corpora: Sequence[Corpus], seed: int) -> tuple[Corpus, Corpus]:
    """Training and validation text for a language model. The latter is from the first corpus, whatever its labels."""
    train, valid = replace(corpora[0], labels=None).split(seed=seed)
    return training_text(train, corpora[1:], held_out=[valid]), valid


def training_text(train: Corpus, extras: Iterable[Corpus], held_out: Sequence[Corpus]) -> Corpus:
    """`train` with more text for a language model, less whatever of that is marked as held out or is in `held_out`."""
    parts = [train]
    for extra in extras:
        marks = [np.zeros(len(extra), bool) if extra.is_valid is None else extra.is_valid]
        parts.append(extra[~np.any(marks + [extra.also_in(other) for other in held_out], axis=0)])
    return concatenate(parts)
