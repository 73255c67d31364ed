"""Which tokenizer each stage uses."""

from collections.abc import Callable
from pathlib import Path

from workbench.corpus.corpus import Corpus
from workbench.corpus.tokenizer import Tokenizer
from workbench.readers.splits import Splits, own_tokenizer, read_splits
from workbench.recipes.settings import Subwords, Tokenizing
from workbench.text.choice import as_tokenizer, for_raw_text
from workbench.text.simple import Characters, Lowercased, Whitespace
from workbench.text.subwords import SentencePiece


def read_for_pretraining(
    corpus: str | Path, choice: Tokenizing, subwords: Subwords, seed: int, encoding: str = "utf-8"
) -> Splits:
    if choice.tokenizer == SentencePiece.name:
        tokenizer: Tokenizer = _train(lambda raw: read_splits(corpus, raw, encoding).train, choice, subwords, seed)
    else:
        tokenizer = _cased(as_tokenizer(choice.tokenizer or own_tokenizer(corpus), choice.lang), choice)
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
    if choice.tokenizer in (None, SentencePiece.name):
        return _cased(for_raw_text(inherited, choice.lang), choice)
    return _cased(as_tokenizer(choice.tokenizer, choice.lang), choice)


def _cased(tokenizer: Tokenizer, choice: Tokenizing) -> Tokenizer:
    is_lower = isinstance(getattr(tokenizer, "after", None) or tokenizer, Lowercased)
    return Lowercased(tokenizer) if choice.lower and not is_lower else tokenizer


def _train(read: Callable[[Tokenizer], Corpus], choice: Tokenizing, subwords: Subwords, seed: int) -> SentencePiece:
    first = subwords.after or (Whitespace() if choice.lower else None)
    return SentencePiece.train(
        read(Characters() if subwords.lossless else Whitespace()),  # a whitespace corpus forgets its spacing
        subwords.pieces,
        kind=subwords.algorithm,
        after=_cased(as_tokenizer(first, choice.lang), choice) if first else None,
        lossless=subwords.lossless,
        seed=seed,
    )
