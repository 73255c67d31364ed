"""The readers that users call. Each takes the settings of `Layout` as keywords, and caches its result."""

import os
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import numpy as np

from workbench.corpus import cache
from workbench.corpus.corpus import Corpus
from workbench.corpus.tokenizer import Tokenizer
from workbench.errors import WorkbenchError
from workbench.readers.datasets import locate
from workbench.readers.files import digest_of
from workbench.readers.records import Layout, Records
from workbench.readers.sources import Source, file_records, format_of, other_records
from workbench.readers.tokenizing import corpus_from, tokenize_records
from workbench.text.choice import TokenizerLike, as_tokenizer
from workbench.text.simple import Whitespace

_IMDB_LABELS = {"0": 0, "neg": 0, "negative": 0, "1": 1, "pos": 1, "positive": 1, "-1": -1, "unsup": -1, "": -1}


def read_whitespace_file(path: str | Path, *, encoding: str = "utf-8") -> Corpus:
    """Text that is already tokenized, such as WikiText or PTB. Every line is a document, blank ones too."""
    return _read(path, Whitespace(), Layout(format="lines", encoding=encoding), needs_labels=False)


def read_texts(source: Source, tokenizer: TokenizerLike = None, *, lang: str = "en", **layout: Any) -> Corpus:
    """Documents that need no labels: a line each from a text file, a list of strings, or any labelled source."""
    return _read(source, as_tokenizer(tokenizer, lang), Layout(**layout), needs_labels=False)


def read_labelled(source: Source, tokenizer: TokenizerLike = None, *, lang: str = "en", **layout: Any) -> Corpus:
    """Labelled documents from a table, a folder of class folders, a `DataFrame` or a Hugging Face `Dataset`."""
    return _read(source, as_tokenizer(tokenizer, lang), Layout(**layout), needs_labels=True)


def read_unlabelled(path: str | Path, tokenizer: Tokenizer, **layout: Any) -> Corpus:
    """More text for a task, given its labelled files' `layout`. That fits another table, but not plain lines."""
    plain = Layout(encoding=layout.get("encoding", Layout.encoding))
    file = Path(path).expanduser()
    is_plain = file.is_file() and format_of(file, plain) == "lines"
    return _read(path, tokenizer, plain if is_plain else replace(Layout(**layout), label=None), needs_labels=False)


def read_imdb(source: Source, tokenizer: TokenizerLike = None, **layout: Any) -> Corpus:
    """Reviews from a table or an aclImdb split folder. Labels are 0 (negative), 1 (positive) and -1 (unlabelled)."""
    corpus = read_labelled(source, tokenizer, **layout)
    assert corpus.labels is not None
    labels = corpus.labels
    if labels.dtype == object and {label.lower() for label in labels} <= _IMDB_LABELS.keys():
        labels = np.array([_IMDB_LABELS[label.lower()] for label in labels])
    return replace(corpus, labels=labels, is_labelled=(labels != -1) & (labels != "-1"))


def tokenize_texts(texts: Iterable[str], tokenizer: Tokenizer) -> Corpus:
    """A corpus of texts in memory, which leaves nothing in the cache."""
    records = other_records(texts, "texts", Layout(), needs_labels=False)
    return corpus_from(tokenize_records([records], tokenizer, "texts"), tokenizer, "texts")


def _read(source: Source, tokenizer: Tokenizer, layout: Layout, needs_labels: bool) -> Corpus:
    path, name = None, type(source).__name__
    if isinstance(source, str | os.PathLike):
        path, layout = locate(source, layout)
        name = str(path)
    batches: Iterable[Records]
    if path is not None and (layout.format or not path.is_dir()):
        batches, source_hash = file_records(path, layout, needs_labels), cache.key(digest_of(path), asdict(layout))
        how = [path.suffixes[-2:], needs_labels]  # the suffixes choose the format, so they count as a setting
    else:
        records = other_records(path or source, name, layout, needs_labels)
        batches, how = [records], []
        source_hash = cache.key([records.texts, [*records.rows], records.labels, records.is_valid, records.multi_label])
    key = cache.key(source_hash, how, tokenizer.settings()) if tokenizer.cacheable else None
    arrays = cache.cached("tokens", key, f"{name}, {tokenizer}", lambda: tokenize_records(batches, tokenizer, name))
    corpus = replace(corpus_from(arrays, tokenizer, name, key), source_hash=source_hash)
    if needs_labels and not len(corpus):
        raise WorkbenchError(f"{name} has no rows of data")
    return corpus
