"""The tokens that fastai's pretrained weights expect. fastai is imported only when a text is split."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from typing import Any

import pyarrow as pa

from workbench.corpus.tokenizer import Tokenizer
from workbench.corpus.tokens import SPECIALS, Tokens

OUR_NAMES = dict(zip(["xxunk", "xxpad", "xxbos"], SPECIALS, strict=True))  # the ids are the same


@dataclass(frozen=True)
class FastaiWords(Tokenizer):
    """fastai's default rules and spaCy. A document starts with `<eos>`, our name for `xxbos`, and does not end so."""

    lang: str = "en"
    name = "fastai"
    eos_first = True

    def split(self, texts: pa.LargeStringArray) -> Tokens:
        documents = _pipeline(self.lang)(texts.to_pylist())
        return Tokens.from_lists([[OUR_NAMES.get(token, token) for token in tokens[1:]] for tokens in documents])

    def join(self, tokens: Sequence[str]) -> str:
        from fastai.text.learner import decode_spec_tokens

        return " ".join(decode_spec_tokens(tokens))

    def settings(self) -> dict[str, Any]:
        return super().settings() | {library: version(library) for library in ("fastai", "spacy")}


@cache
def _pipeline(lang: str) -> Any:
    from fastai.text.core import SpacyTokenizer, TokenizeWithRules

    return TokenizeWithRules(SpacyTokenizer(lang))
