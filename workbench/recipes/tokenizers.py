"""Which tokenizer each stage uses."""

from collections.abc import Callable
from pathlib import Path

from workbench.corpus.corpus import Corpus
from workbench.corpus.tokenizer import Tokenizer
from workbench.readers.splits import Splits, read_splits
from workbench.recipes.settings import Subwords, Tokenizing
from workbench.text.choice import as_tokenizer
from workbench.text.simple import Characters, Whitespace
from workbench.text.subwords import SentencePiece


def read_for_pretraining(
    corpus: str | Path, choice: Tokenizing, subwords: Subwords, seed: int, encoding: str = "utf-8"
) -> Splits:
    if choice.tokenizer != SentencePiece.name:
        return read_splits(corpus, as_tokenizer(choice.tokenizer, choice.lang) if choice.tokenizer else None, encoding)
    tokenizer = _train(lambda raw: read_splits(corpus, raw, encoding).train, choice, subwords, seed)
    return read_splits(corpus, tokenizer, encoding)


def target_tokenizer(
    inherited: Tokenizer | None,
    choice: Tokenizing,
    subwords: Subwords,
    seed: int,
    read_training_text: Callable[[Tokenizer], Corpus],
) -> Tokenizer:
    """The one asked for, or else the model's. Text is raw unless said otherwise, so whitespace is not inherited."""
    if choice.tokenizer == SentencePiece.name and not isinstance(inherited, SentencePiece):
        return _train(read_training_text, choice, subwords, seed)
    if choice.tokenizer in (None, SentencePiece.name) and inherited is not None and inherited != Whitespace():
        return inherited
    return as_tokenizer(choice.tokenizer, choice.lang)


def _train(read: Callable[[Tokenizer], Corpus], choice: Tokenizing, subwords: Subwords, seed: int) -> SentencePiece:
    return SentencePiece.train(
        read(Characters() if subwords.lossless else Whitespace()),  # a whitespace corpus forgets its spacing
        subwords.pieces,
        kind=subwords.algorithm,
        after=as_tokenizer(subwords.after, choice.lang) if subwords.after else None,
        lossless=subwords.lossless,
        seed=seed,
    )
