"""Tokenizers that need no language rules."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import regex

from workbench.corpus.tokenizer import Tokenizer
from workbench.corpus.tokens import EOS, Tokens, strings
from workbench.errors import WorkbenchError
from workbench.text.splitting import rewrite, split_characters, split_words

# In `regex`, unlike `re`, \w includes combining marks and joiners. \X is one visible character.
WORD_OR_SYMBOL = regex.compile(r"\w+(?:['’]\w+)*|\X")
_SPACE = "▁"


@dataclass(frozen=True)
class Whitespace(Tokenizer):
    """For text that is already tokenized, such as WikiText and PTB."""

    name = "whitespace"
    only_splits_on_whitespace = True

    def split(self, texts: pa.LargeStringArray) -> Tokens:
        return split_words(texts)


@dataclass(frozen=True)
class Words(Tokenizer):
    """Words in any script, in NFC, with their combining marks, joiners and inner apostrophes; then other symbols."""

    name = "words"

    def split(self, texts: pa.LargeStringArray) -> Tokens:
        def separate(word: str) -> str:
            return " ".join(WORD_OR_SYMBOL.findall(unicodedata.normalize("NFC", word)))

        return rewrite(split_words(texts), separate)


@dataclass(frozen=True)
class Characters(Tokenizer):
    """A token per code point. A space is `▁`; other whitespace, and a real `▁`, look like `<U+0009>`."""

    name = "characters"

    def split(self, texts: pa.LargeStringArray) -> Tokens:
        characters = split_characters(texts)
        return Tokens(characters.codes, strings([_visible(item) for item in characters.table.to_pylist()]))

    def join(self, tokens: Sequence[str]) -> str:
        return "".join(map(_invisible, tokens))


def _visible(character: str) -> str:
    if character == " ":
        return _SPACE
    return f"<U+{ord(character):04X}>" if character.isspace() or character == _SPACE else character


def _invisible(token: str) -> str:
    if code := re.fullmatch(r"<U\+([0-9A-F]{4})>", token, re.IGNORECASE):
        return chr(int(code[1], 16))
    return " " if token == _SPACE else token


@dataclass(frozen=True)
class Lowercased(Tokenizer):
    """Another tokenizer's tokens in lower case."""

    inner: Tokenizer
    name = "lowercased"

    def __post_init__(self) -> None:
        if not self.inner.cacheable or self.inner.eos_first or self.inner.closed_vocabulary():
            raise WorkbenchError(f"the tokens of {self.inner.name} cannot be lower-cased afterwards; leave that out")

    def split(self, texts: pa.LargeStringArray) -> Tokens:
        tokens = self.inner.split(texts)
        return Tokens(tokens.codes, pc.utf8_lower(tokens.table))

    def join(self, tokens: Sequence[str]) -> str:
        return self.inner.join(tokens)

    def settings(self) -> dict[str, Any]:
        return {"name": self.name, "inner": self.inner.settings()}


@dataclass(frozen=True)
class Function(Tokenizer):
    """A user's function from a text to its tokens. It is never cached or saved."""

    function: Callable[[str], Sequence[str]]
    name = "function"
    cacheable = False

    def split(self, texts: pa.LargeStringArray) -> Tokens:
        return Tokens.from_lists([self._tokens(text) for text in texts.to_pylist()])

    def settings(self) -> dict[str, Any]:
        return {"name": self.name}

    def _tokens(self, text: str) -> list[str]:
        returned = self.function(text)
        tokens = None if returned is None or isinstance(returned, str) else list(returned)
        if tokens is None or not all(isinstance(token, str) for token in tokens):
            raise WorkbenchError(f"a tokenizer function must return a list of strings, but returned {returned!r:.60}")
        if tokens[-1:] == [EOS]:  # the function wraps one of our tokenizers
            tokens.pop()
        elif tokens[:1] == [EOS]:  # or one whose boundary comes first
            del tokens[0]
        return [token for token in tokens if token]
