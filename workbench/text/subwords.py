"""SentencePiece subwords, alone or after another tokenizer."""

import hashlib
import io
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import sentencepiece

from workbench.corpus.cache import key
from workbench.corpus.corpus import Corpus
from workbench.corpus.ragged import Ragged
from workbench.corpus.summary import rounded_size
from workbench.corpus.tokenizer import Tokenizer
from workbench.corpus.tokens import Tokens, strings
from workbench.errors import WorkbenchError, notify
from workbench.text.splitting import split_characters, split_words

_TRAINING_SPAN = 1000  # characters; the trainer skips longer sentences, and is quadratic in a repeat's length
_N_BYTE_PIECES = 256


@dataclass(frozen=True)
class SentencePiece(Tokenizer):
    """A trained subword model. Make one with `SentencePiece.train`."""

    model: bytes = field(repr=False)
    after: Tokenizer | None = None
    lossless: bool = False
    training: dict[str, Any] | None = field(default=None, repr=False, compare=False)  # unknown once saved
    name = "sentencepiece"

    @staticmethod
    def train(
        corpus: Corpus,
        size: int = 15_000,
        *,
        kind: str = "unigram",
        after: Tokenizer | None = None,
        lossless: bool = False,
        max_bytes: int = 20_000_000,
        seed: int = 0,
    ) -> "SentencePiece":
        """Learn `size` pieces from the corpus's raw text, or from a seeded sample of `max_bytes` of it.

        `after` is a tokenizer to run first, as MultiFiT runs Moses. `lossless` keeps all whitespace, and spells
        unseen characters as bytes.
        """
        if kind not in ("unigram", "bpe"):
            raise WorkbenchError(f"the kind of subwords must be unigram or bpe, got {kind!r}")
        if after is not None and not after.cacheable:
            raise WorkbenchError("subwords cannot follow a function, which cannot be saved with them")
        if lossless and after is not None:
            raise WorkbenchError(f"lossless subwords cannot follow {after}, which changes the text; drop one of them")
        sentences = _training_sentences(corpus, after, max_bytes, seed)
        n_characters = len(split_characters(strings(sentences)).table)
        minimum = n_characters + 2 + _N_BYTE_PIECES * lossless  # with <unk> and the word boundary
        if size < minimum:
            raise WorkbenchError(f"{corpus.name} has {n_characters} characters; ask for at least {minimum} pieces")
        model = io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(
            sentence_iterator=iter(sentences),
            model_writer=model,
            model_type=kind,
            vocab_size=size,
            hard_vocab_limit=False,
            character_coverage=1.0,
            normalization_rule_name="identity",  # the default deletes joiners
            byte_fallback=lossless,
            remove_extra_whitespaces=not lossless,
            bos_id=-1,  # special tokens belong to the Vocab
            eos_id=-1,
            num_threads=4,  # fixed, because the result depends on it
            minloglevel=2,
        )
        training = {
            "pieces": size,
            "algorithm": kind,
            "source": (corpus.source_hash or key(sentences))[:8],
            "documents": rounded_size(len(corpus)),
            "max_bytes": max_bytes,
            "seed": seed,
        }
        trained = SentencePiece(model.getvalue(), after, lossless, training)
        if (n_pieces := len(trained.closed_vocabulary())) < size:
            notify(f"{corpus.name} is too small for {size:,} subword pieces, so the model has {n_pieces:,}")
        return trained

    def split(self, texts: pa.LargeStringArray) -> Tokens:
        if self.lossless:
            return self._encode(texts)
        words = split_words(texts) if self.after is None else self.after.split(texts)
        return words.substitute(self._encode(words.table))  # no piece spans a space, so each word is encoded once

    def join(self, tokens: Sequence[str]) -> str:
        text = _processor(self.model).decode_pieces(list(tokens)) if tokens else ""
        return text if self.after is None else self.after.join(text.split())

    def settings(self) -> dict[str, Any]:
        return {
            "name": self.name,
            "model_sha256": hashlib.sha256(self.model).hexdigest(),
            "after": self.after and self.after.settings(),
            "lossless": self.lossless,
        }

    def provenance(self) -> dict[str, Any]:
        settings = self.settings()
        if self.training is not None:
            del settings["model_sha256"]  # it changes with the seed, and a report would keep the seeds apart
        return settings | (self.training or {})

    def closed_vocabulary(self) -> list[str]:
        return _pieces(self.model).to_pylist()

    def _encode(self, texts: pa.LargeStringArray) -> Tokens:
        processor = _processor(self.model)
        if not self.lossless:
            return Tokens(Ragged.from_rows(processor.encode(texts.to_pylist())), _pieces(self.model))
        # SentencePiece reads a real ▁ as a space. U+FDD0 is no character, so it comes out as three bytes: swap those.
        rows = Ragged.from_rows(processor.encode(pc.replace_substring(texts, "▁", "\ufdd0").to_pylist()))
        stand_in, real = ([processor.piece_to_id(f"<0x{byte:02X}>") for byte in c.encode()] for c in "\ufdd0▁")
        for start in np.flatnonzero(rows.flat == stand_in[0]):
            if rows.flat[start : start + 3].tolist() == stand_in:
                rows.flat[start : start + 3] = real
        return Tokens(rows, _pieces(self.model))


def _training_sentences(corpus: Corpus, after: Tokenizer | None, max_bytes: int, seed: int) -> list[str]:
    order = np.random.default_rng(seed).permutation(len(corpus))
    sizes = corpus.n_bytes[order]
    texts = corpus[np.sort(order[np.cumsum(sizes) - sizes < max_bytes])].texts
    if after is None:
        documents = texts.to_pylist()
    else:
        tokens = after.split(texts)
        documents = [" ".join(tokens[index]) for index in range(len(tokens))]
    spans = (
        text[start : start + _TRAINING_SPAN] for text in documents for start in range(0, len(text), _TRAINING_SPAN)
    )
    sentences = list(dict.fromkeys(line for span in spans for line in span.splitlines() if line.strip()))
    if not sentences:
        raise WorkbenchError(f"{corpus.name} has no text to learn subwords from")
    return sentences


@cache
def _processor(model: bytes) -> sentencepiece.SentencePieceProcessor:
    return sentencepiece.SentencePieceProcessor(model_proto=model)


@cache
def _pieces(model: bytes) -> pa.LargeStringArray:
    processor = _processor(model)
    return strings(processor.id_to_piece(list(range(len(processor)))))
