"""sacremoses' exact tokens, from running it once per distinct word and context.

Its rules look past a word's edge in only these ways:

- A final dot may stay attached, depending on whether a lower-case letter or a digit comes next.
- An apostrophe or comma at the edge is treated differently at the very start or end of the text.
- An apostrophe rule consumes the space after a word, which hides that space from an apostrophe right behind it.
- Control characters are deleted, which can change what is at an edge.

The first two make a word's context. A text that has one of the last two, which is rare, is tokenized whole.
"""

import re
import secrets
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cache
from importlib.metadata import version
from itertools import count
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from workbench.corpus.ragged import Ragged
from workbench.corpus.tokenizer import Tokenizer
from workbench.corpus.tokens import Tokens, strings
from workbench.text.numbers import replace_number
from workbench.text.splitting import rewrite, split_words

# A context is what follows a word, plus _AT_START if nothing precedes it.
_OTHER, _LOWER, _DIGIT, _END, _AT_START = range(5)
_N_CONTEXTS = 8
_NEIGHBOURS = {_OTHER: "X", _LOWER: "x", _DIGIT: "0", _END: ""}
_LETTERS = re.compile("[A-Za-z]+")
_STAND_IN_LETTERS = "QJ"
_CONTROL = re.compile(r"[\x00-\x1f]")


@dataclass(frozen=True)
class Moses(Tokenizer):
    """Moses' tokens with numbers split, by default in WikiText's conventions so that a pretrained model knows them."""

    lang: str = "en"
    _: KW_ONLY
    escape: bool = False  # write & < > ' " | [ ] as HTML entities
    split_hyphens: bool = True  # well-made becomes well @-@ made
    drop_line_breaks: bool = True  # <br /> becomes a space
    prefixes: tuple[str, ...] | None = None  # in place of the language's own non-breaking prefixes
    name = "moses"

    @staticmethod
    def multifit(lang: str = "en") -> "Moses":
        """The MultiFiT scripts' tokens: sacremoses at its defaults, escapes included, then number splitting."""
        return Moses(lang, escape=True, split_hyphens=False, drop_line_breaks=False)

    def __repr__(self) -> str:
        known = {Moses(self.lang): "Moses", Moses.multifit(self.lang): "Moses.multifit"}
        return f"{known[self]}({self.lang!r})" if self in known else f"Moses({vars(self)})"

    def settings(self) -> dict[str, Any]:
        return super().settings() | {"sacremoses": _sacremoses_version()}

    def split(self, texts: pa.LargeStringArray) -> Tokens:
        if self.drop_line_breaks:
            texts = pc.replace_substring(texts, "<br />", " ")
        words = split_words(texts)
        keys = words.codes.flat * _N_CONTEXTS + self._contexts(words)
        is_used = np.zeros(len(words.table) * _N_CONTEXTS, bool)
        is_used[keys] = True
        codes, contexts = np.divmod(np.flatnonzero(is_used), _N_CONTEXTS)
        results = self._tokenize_words(words.table.take(codes), contexts)
        units = Ragged((np.cumsum(is_used, dtype=np.int32) - 1)[keys], words.codes.offsets)

        whole = [""]
        for index in _tangled_texts(words):
            units[index][:] = len(results)
            units[index][0] = len(results) + len(whole)
            whole.append(self._tokenize(texts[index].as_py()))

        tokens = rewrite(split_words(pa.concat_arrays([results, strings(whole)])), replace_number)
        return Tokens(units.substitute(tokens.codes), tokens.table)

    def join(self, tokens: Sequence[str]) -> str:
        text = re.sub(r" @([,.])@(?: (?=[0-9]))?", r"\1", " ".join(tokens))
        return _detokenizer(self.lang).detokenize(text.split(), unescape=self.escape)

    def _tokenize(self, text: str) -> str:
        rules = _rules(self.lang, self.prefixes)
        return rules.tokenize(text, aggressive_dash_splits=self.split_hyphens, escape=self.escape, return_str=True)

    def _contexts(self, words: Tokens) -> np.ndarray:
        """Each word's context, left at `_OTHER` wherever it cannot matter."""
        codes, offsets, table = words.codes.flat, words.codes.offsets, words.table
        has_words = words.codes.lengths > 0
        first, last = offsets[:-1][has_words], offsets[1:][has_words] - 1

        initials = pc.utf8_slice_codeunits(table, 0, 1).dictionary_encode()
        islower = _rules(self.lang, self.prefixes).islower
        kinds = [_LOWER if islower(c) else _DIGIT if "0" <= c <= "9" else _OTHER for c in initials.dictionary.tolist()]
        kind_of_word = np.array(kinds, np.int8)[initials.indices.to_numpy()]

        contexts = np.roll(kind_of_word[codes], -1) * _matches(table, r"\.$")[codes]
        contexts[last] = _END * _matches(table, "[',]$")[codes[last]]
        contexts[first] += _AT_START * _matches(table, "^[',]")[codes[first]]
        return contexts

    def _tokenize_words(self, words: pa.LargeStringArray, contexts: np.ndarray, depth: int = 0) -> pa.LargeStringArray:
        """Each word's tokens in its context, joined by spaces.

        A run of letters with no dot or apostrophe before it passes through unchanged and decides nothing, unless it is
        part of a non-breaking prefix. With a stand-in for the first such run, `(film,` and `(story,` are one word.
        The same is then done for the second run, as in `well-made`.
        """
        if depth == len(_STAND_IN_LETTERS):
            return strings(self._run_in_context(words, contexts))
        special = {"", *_LETTERS.findall(" ".join(_rules(self.lang, self.prefixes).NONBREAKING_PREFIXES))}
        stand_ins = [next(run for n in count(1) if (run := letter * n) not in special) for letter in _STAND_IN_LETTERS]
        earlier = "".join(f"(?:{run}[^A-Za-z.']+)?" for run in stand_ins[:depth])
        parts = pc.extract_regex(words, f"^(?P<head>[^A-Za-z.']*{earlier})(?P<run>[A-Za-z]*)(?P<rest>.*)")
        heads, runs, rests = parts.flatten()
        is_special = pc.or_(pc.is_in(runs, strings(special)), pc.match_substring(runs, "DOT"))

        shapes = pc.binary_join_element_wise(heads, rests, strings(stand_ins)[depth])
        shapes = pc.if_else(is_special, words, shapes).dictionary_encode()
        keys, inverse = np.unique(shapes.indices.to_numpy() * _N_CONTEXTS + contexts, return_inverse=True)
        results = self._tokenize_words(shapes.dictionary.take(keys // _N_CONTEXTS), keys % _N_CONTEXTS, depth + 1)
        halves = pc.split_pattern(results, stand_ins[depth], max_splits=1).take(inverse)
        return pc.binary_join(halves, pc.if_else(is_special, strings(stand_ins)[depth], runs))

    def _run_in_context(self, words: pa.LargeStringArray, contexts: np.ndarray) -> list[str]:
        results = np.array(words.to_pylist(), dtype=object)
        for index in np.flatnonzero(contexts >= _END):
            at_start, following = divmod(contexts[index], _AT_START)
            before, after = "" if at_start else _NEIGHBOURS[_OTHER], _NEIGHBOURS[following]
            tokenized = self._tokenize(f"{before} {results[index]} {after}")
            results[index] = tokenized.removeprefix(before).removesuffix(after).strip()

        # The rest go through in one call, each followed by a marker that begins as its true successor does.
        inner = np.flatnonzero(contexts < _END)
        marker = _absent_from(_CONTROL.sub("", "".join(results[inner])))
        markers = np.array([f" {_NEIGHBOURS[context]}{marker} " for context in range(_END)], dtype=object)
        tokenized = self._tokenize(markers[_OTHER] + "".join(results[inner] + markers[contexts[inner]]))
        results[inner] = [part[:-1].strip() for part in tokenized.split(marker)[1:-1]]
        return results.tolist()


def _tangled_texts(words: Tokens) -> list[int]:
    """The texts whose words cannot be tokenized one at a time."""
    codes, table = words.codes.flat, words.table
    is_tangled = _matches(table, _CONTROL.pattern)[codes]
    is_tangled[:-1] |= _matches(table, "'$")[codes[:-1]] & _matches(table, "^'")[codes[1:]]
    return np.unique(np.searchsorted(words.codes.offsets, np.flatnonzero(is_tangled), side="right") - 1).tolist()


def _matches(words: pa.LargeStringArray, pattern: str) -> np.ndarray:
    return pc.match_substring_regex(words, pattern).to_numpy(zero_copy_only=False)


def _absent_from(text: str) -> str:
    """A short word that Moses leaves alone and that cannot overlap itself."""
    candidates = (f"{secrets.token_hex(n_bytes)}z" for n_bytes in count(2))
    return next(word for word in candidates if word not in text)


@cache
def _rules(lang: str, prefixes: tuple[str, ...] | None) -> Any:
    from sacremoses import MosesTokenizer  # takes 0.2 s, which a cached read should not pay

    rules = MosesTokenizer(lang)
    if prefixes is not None:
        rules.NONBREAKING_PREFIXES = prefixes
        rules.NUMERIC_ONLY_PREFIXES = [item.rpartition(" ")[0] for item in prefixes if rules.has_numeric_only(item)]
    # The same tests as sacremoses' own, which scans these lists and rebuilds these sets for every word.
    rules.NONBREAKING_PREFIXES = frozenset(rules.NONBREAKING_PREFIXES)
    letters = frozenset(rules.IsAlpha)
    rules.islower = frozenset(rules.IsLower).issuperset
    rules.isanyalpha = lambda text: not letters.isdisjoint(text)
    return rules


@cache
def _detokenizer(lang: str) -> Any:
    from sacremoses import MosesDetokenizer

    return MosesDetokenizer(lang)


@cache
def _sacremoses_version() -> str:
    return version("sacremoses")
