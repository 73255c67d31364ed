"""The tokens that fastai's pretrained weights expect. fastai is imported only when a text is split."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, reduce
from importlib.metadata import version
from typing import Any

import numpy as np
import pyarrow as pa

from workbench.corpus.ragged import Ragged, offsets_of
from workbench.corpus.tokenizer import Tokenizer
from workbench.corpus.tokens import SPECIALS, Tokens, strings

OUR_NAMES = dict(zip(["xxunk", "xxpad", "xxbos"], SPECIALS, strict=True))  # the ids are the same


@dataclass(frozen=True)
class FastaiWords(Tokenizer):
    """fastai's default rules and spaCy. A document starts with `<eos>`, our name for `xxbos`, and does not end so."""

    lang: str = "en"
    name = "fastai"
    eos_first = True

    def split(self, texts: pa.LargeStringArray) -> Tokens:
        from fastai.text.core import defaults, replace_space

        def prepared(text: str) -> str:
            return reduce(lambda text, rule: rule(text), defaults.text_proc_rules, text)

        # spaCy's hashes stand for the tokens, so that each distinct one becomes a string only once.
        hashes, documents = [np.empty(0, np.uint64)], _spacy(self.lang)(map(prepared, texts.to_pylist()))
        for document in documents:
            hashes.append(document.to_array("ORTH")[1:])  # less the first xxbos
        encoded = pa.array(np.concatenate(hashes)).dictionary_encode()
        table = [replace_space(document.vocab.strings[each]) for each in encoded.dictionary.to_pylist()]
        codes = Ragged(encoded.indices.to_numpy(), offsets_of([len(each) for each in hashes[1:]]))
        return Tokens(codes, strings([OUR_NAMES.get(token, token) for token in table]))

    def join(self, tokens: Sequence[str]) -> str:
        from fastai.text.learner import decode_spec_tokens

        return " ".join(decode_spec_tokens(tokens))

    def settings(self) -> dict[str, Any]:
        return super().settings() | {library: version(library) for library in ("fastai", "spacy")}


@cache
def _spacy(lang: str) -> Any:
    from fastai.text.core import SpacyTokenizer

    return SpacyTokenizer(lang).pipe
