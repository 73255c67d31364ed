"""Getting a tokenizer from a name, a user's object, or saved settings."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from workbench.corpus.tokenizer import Tokenizer
from workbench.errors import WorkbenchError
from workbench.text.fastai_words import FastaiWords
from workbench.text.moses import Moses
from workbench.text.numbers import replace_number
from workbench.text.simple import Characters, Function, Lowercased, Whitespace, Words
from workbench.text.subwords import SentencePiece

TokenizerLike = Tokenizer | str | Callable[[str], Sequence[str]] | Any  # Any: sacremoses has no types

_WITHOUT_SETTINGS: dict[str, Tokenizer] = {each.name: each for each in (Whitespace(), Words(), Characters())}


def as_tokenizer(tokenizer: TokenizerLike = None, lang: str = "en") -> Tokenizer:
    """One of our tokenizers, from its name, a `MosesTokenizer` or a function. `None` is the language's default."""
    lang = re.split("[-_]", lang)[0].lower()
    if tokenizer is None:
        return Moses(lang) if _has_moses_rules(lang) else Words()
    if isinstance(tokenizer, Tokenizer):
        return tokenizer
    if isinstance(tokenizer, str):
        named = {
            "moses": Moses(lang),
            "multifit": Moses.multifit(lang),
            "fastai": FastaiWords(lang),
            **_WITHOUT_SETTINGS,
        }
        if tokenizer not in named:
            raise WorkbenchError(f"there is no tokenizer {tokenizer!r}; choose from {', '.join(named)}")
        return named[tokenizer]
    if hasattr(tokenizer, "NONBREAKING_PREFIXES"):
        return _from_sacremoses(tokenizer)
    if callable(tokenizer):
        return Function(tokenizer)
    raise WorkbenchError(f"a tokenizer must be a name, a MosesTokenizer or a function, got {tokenizer!r:.60}")


def for_raw_text(tokenizer: Tokenizer | None, lang: str = "en") -> Tokenizer:
    """A model's tokenizer, except that text is taken to be raw: whitespace gives way to the language's default."""
    if isinstance(tokenizer, Lowercased):
        return Lowercased(for_raw_text(tokenizer.inner, lang))
    return as_tokenizer(None if tokenizer == Whitespace() else tokenizer, lang)


def from_settings(settings: dict[str, Any], subword_model: bytes) -> Tokenizer:
    """The inverse of `Tokenizer.settings`, for all but functions."""
    if settings["name"] == SentencePiece.name:
        after = settings["after"] and from_settings(settings["after"], b"")
        return SentencePiece(subword_model, after, settings["lossless"])
    if settings["name"] == Lowercased.name:
        return Lowercased(from_settings(settings["inner"], subword_model))
    if settings["name"] == FastaiWords.name:
        return FastaiWords(settings["lang"])
    if settings["name"] == Moses.name:
        flags = {name: settings[name] for name in ("escape", "split_hyphens", "drop_line_breaks")}
        prefixes = settings["prefixes"]
        return Moses(settings["lang"], prefixes=None if prefixes is None else tuple(prefixes), **flags)
    return _WITHOUT_SETTINGS[settings["name"]]


def _has_moses_rules(lang: str) -> bool:
    if lang == "en":  # spares the usual case a slow import
        return True
    from sacremoses.corpus import NonbreakingPrefixes

    return lang in {*NonbreakingPrefixes().available_langs, "ja", "ko"}


def _from_sacremoses(own: Any) -> Tokenizer:
    """The MultiFiT scripts' steps, with the user's object as their Moses."""
    from sacremoses import MosesTokenizer

    stock = vars(MosesTokenizer(own.lang))
    changed = {name for name, value in vars(own).items() if stock.get(name) != value}
    if type(own) is MosesTokenizer and not changed:
        return Moses.multifit(own.lang)
    numeric_only = [item.rpartition(" ")[0] for item in own.NONBREAKING_PREFIXES if own.has_numeric_only(item)]
    only_prefixes_changed = changed <= {"NONBREAKING_PREFIXES", "NUMERIC_ONLY_PREFIXES"}
    if type(own) is MosesTokenizer and only_prefixes_changed and numeric_only == own.NUMERIC_ONLY_PREFIXES:
        return replace(Moses.multifit(own.lang), prefixes=tuple(own.NONBREAKING_PREFIXES))
    return Function(lambda text: " ".join(map(replace_number, own.tokenize(text))).split())
