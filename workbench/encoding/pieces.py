"""One face for a Hugging Face tokenizer and for our own: texts to ids, and the special tokens that go around them."""

import hashlib
import os
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from workbench.corpus import cache
from workbench.corpus.ragged import Ragged, offsets_of
from workbench.corpus.tokenizer import Tokenizer
from workbench.corpus.tokens import SPECIALS, Tokens, strings
from workbench.corpus.vocab import EOS_ID, PAD_ID, UNK_ID, Vocab
from workbench.errors import WorkbenchError
from workbench.pretrained import load_pretrained
from workbench.text.choice import as_tokenizer, for_raw_text
from workbench.text.simple import WORD_OR_SYMBOL

_TEXTS_AT_ONCE = 2000


@dataclass(frozen=True, kw_only=True)
class Frame:
    """The special tokens before, between and after the texts of a sequence."""

    before: list[int]
    between: list[int]
    after: list[int]
    second_segment: int = 0

    def __len__(self) -> int:
        return len(self.before) + len(self.between) + len(self.after)


class Pieces(ABC):
    key: str | None  # for the cache
    single: Frame
    pair: Frame
    size: int
    pad_id: int
    unknown_id: int
    mask_id: int | None
    begin_id: int | None
    end_id: int | None
    special_ids: list[int]
    max_length: int | None = None

    def ids(self, texts: pa.Array) -> Ragged:
        """Each text's ids, without special tokens. A text that repeats is tokenized once."""
        distinct = texts.cast(pa.large_string()).dictionary_encode()
        ids = self._ids(distinct.dictionary)
        return ids if len(ids) == len(texts) else ids.take(distinct.indices)

    def word_ids(self, words: pa.Array) -> Ragged:
        """Each word's ids, as it has them after a space. Every word gets at least one."""
        ids = self.ids(after_a_space(words))
        empty = np.flatnonzero(ids.lengths == 0)
        return Ragged(np.insert(ids.flat, ids.offsets[empty], self.unknown_id), offsets_of(np.maximum(ids.lengths, 1)))

    @abstractmethod
    def _ids(self, texts: pa.LargeStringArray) -> Ragged: ...

    @abstractmethod
    def with_spans(self, texts: list[str]) -> tuple[Ragged, np.ndarray]:
        """Each text's ids, and for every id the characters that it covers: `[ids, start and end]`."""


class OwnPieces(Pieces):
    """`<eos>` goes before, between and after the texts, and `<unk>` is the mask."""

    single = Frame(before=[EOS_ID], between=[], after=[EOS_ID])
    pair = Frame(before=[EOS_ID], between=[EOS_ID], after=[EOS_ID], second_segment=1)
    pad_id, unknown_id, mask_id, begin_id, end_id = PAD_ID, UNK_ID, UNK_ID, EOS_ID, EOS_ID

    def __init__(self, tokenizer: Tokenizer, vocab: Vocab) -> None:
        self.tokenizer, self.vocab, self.size = tokenizer, vocab, len(vocab)
        self.special_ids = list(range(len(SPECIALS)))
        self.key = cache.key(tokenizer.settings(), vocab.tokens) if tokenizer.cacheable else None

    def _ids(self, texts: pa.LargeStringArray) -> Ragged:
        tokens = self.tokenizer.split(texts)
        return Ragged(self.vocab.ids_of(tokens.table)[tokens.codes.flat], tokens.codes.offsets)

    def with_spans(self, texts: list[str]) -> tuple[Ragged, np.ndarray]:
        """Our tokenizers keep no positions. Each word or symbol is tokenized alone, and its ids all cover it."""
        found = [[word for word in WORD_OR_SYMBOL.finditer(text) if not word[0].isspace()] for text in texts]
        ids = self.word_ids(strings([word[0] for words in found for word in words]))
        spans = np.array([word.span() for words in found for word in words], np.int64).reshape(-1, 2)
        return Ragged(ids.flat, ids.offsets[offsets_of([len(words) for words in found])]), spans.repeat(ids.lengths, 0)


class HuggingFacePieces(Pieces):
    def __init__(self, tokenizer: Any) -> None:
        if not hasattr(tokenizer, "backend_tokenizer"):
            raise WorkbenchError(f"{type(tokenizer).__name__} is a slow tokenizer; load the fast one")
        self.tokenizer = tokenizer
        description = tokenizer.backend_tokenizer.to_str()
        self._core = type(tokenizer.backend_tokenizer).from_str(description)  # a copy, so the user's keeps its settings
        self._core.no_truncation(), self._core.no_padding()
        self._core.encode_special_tokens = True  # a [SEP] in a user's text stays text

        def first_of(*names: str) -> Any:
            return next(
                (found for name in names if (found := getattr(tokenizer, f"{name}_token_id")) is not None), None
            )

        self.begin_id, self.end_id, self.mask_id = (
            first_of("cls", "bos", "eos"),
            first_of("sep", "eos"),
            first_of("mask"),
        )
        self.pad_id, self.unknown_id = first_of("pad", "eos") or 0, first_of("unk", "eos") or 0
        self.size, self.special_ids = len(tokenizer), tokenizer.all_special_ids
        self.max_length = tokenizer.model_max_length if tokenizer.model_max_length < 2**20 else None
        self.single, self.pair = self._frame("a"), self._frame("a", "b")
        settings = [self.begin_id, self.end_id, self.mask_id, self.pad_id, self.unknown_id]
        self.key = cache.key(hashlib.sha256(self._core.to_str().encode()).hexdigest(), settings)
        is_bert = [type(part).__name__ for part in (self._core.normalizer, self._core.pre_tokenizer)] == [
            "BertNormalizer",
            "BertPreTokenizer",
        ]
        self._goes_by_words = is_bert and not any(" " in token for token in tokenizer.get_added_vocab())

    def _frame(self, *texts: str) -> Frame:
        probe = self._core.encode(*texts)
        places = [
            [index for index, owner in enumerate(probe.sequence_ids) if owner == number] for number in range(len(texts))
        ]
        between = probe.ids[places[0][-1] + 1 : places[-1][0]]
        if len(texts) > 1 and not between and self.end_id is not None:  # GPT-2 would run the texts together
            between = [self.end_id]
        return Frame(
            before=probe.ids[: places[0][0]],
            between=between,
            after=probe.ids[places[-1][-1] + 1 :],
            second_segment=probe.type_ids[places[-1][0]],
        )

    def _ids(self, texts: pa.LargeStringArray) -> Ragged:
        if not self._goes_by_words:
            return self._encoded(texts)
        # No token of BERT's spans a space or depends on one, so each distinct word is tokenized once.
        split = pc.split_pattern(texts, " ")
        words = Tokens.from_flat(split.flatten(), offsets_of(pc.list_value_length(split).to_numpy()))
        return words.codes.substitute(self._encoded(words.table))

    def _encoded(self, texts: pa.LargeStringArray) -> Ragged:
        groups = (texts[start : start + _TEXTS_AT_ONCE].to_pylist() for start in range(0, len(texts), _TEXTS_AT_ONCE))
        kind = pa.large_list(pa.int32())
        parts = [
            pa.array([each.ids for each in self._core.encode_batch_fast(group, add_special_tokens=False)], kind)
            for group in groups
        ]
        return Ragged.from_arrow(pa.chunked_array(parts, kind).combine_chunks())

    def with_spans(self, texts: list[str]) -> tuple[Ragged, np.ndarray]:
        ids, spans = [], [np.empty((0, 2), np.int64)]
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            for each in self._core.encode_batch(texts[start : start + _TEXTS_AT_ONCE], add_special_tokens=False):
                ids.append(np.array(each.ids, np.int32))
                spans.append(np.array(each.offsets, np.int64).reshape(-1, 2))
        return Ragged.from_rows(ids), np.concatenate(spans)


def as_pieces(tokenizer: Any, vocab: Vocab | None = None) -> Pieces:
    """From a Hugging Face tokenizer or its name, one of our loaded models, or one of our tokenizers with a `vocab`."""
    if isinstance(tokenizer, Pieces):
        return tokenizer
    if vocab is not None:
        return OwnPieces(as_tokenizer(tokenizer), vocab)
    if reading := getattr(getattr(tokenizer, "model", tokenizer), "reading", None):
        return OwnPieces(for_raw_text(reading.tokenizer), reading.vocab)
    if isinstance(tokenizer, str | os.PathLike):
        tokenizer = load_pretrained(os.fspath(tokenizer), "AutoTokenizer")
    if not hasattr(tokenizer, "all_special_ids"):
        raise WorkbenchError("this tokenizer gives no ids; pass a vocab too, or give a loaded model in its place")
    return HuggingFacePieces(tokenizer)


def after_a_space(texts: pa.Array) -> pa.Array:
    """Byte-level tokenizers spell a word differently at the start of a text."""
    texts = texts.cast(pa.large_string())
    return pc.if_else(pc.equal(texts, ""), texts, pc.utf8_replace_slice(texts, 0, 0, " "))
