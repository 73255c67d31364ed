"""A task's examples from a path, whether it holds raw files or record files."""

import os
from dataclasses import replace
from typing import Any

from workbench.corpus.corpus import Corpus
from workbench.corpus.examples import Examples
from workbench.encoding.masked import as_documents
from workbench.readers.corpora import read_texts
from workbench.readers.datasets import locate
from workbench.readers.records import Layout
from workbench.readers.sources import format_of
from workbench.readers.tasks.kinds import kind_of, read_task
from workbench.text.simple import Words

_KINDS = {"choice": "race", "span": "squad", "tagging": "conll"}


def read_for_task(task: str, source: Any, schema: str | None = None, pair: Any = None, **layout: Any) -> Examples:
    """Also takes examples, a corpus, a list of texts, or a list of pairs of texts."""
    if isinstance(source, Examples | Corpus):
        return Examples.of(source)
    if not isinstance(source, str | os.PathLike):
        return _from_texts(task, source)
    path, chosen = locate(source, Layout(**layout))
    if schema or kind_of(path, chosen.encoding) == "records":
        return read_task(path, "records", schema)
    if task in _KINDS:
        return read_task(path, _KINDS[task], encoding=chosen.encoding)
    is_labelled = task in ("classification", "regression")
    if is_labelled and not path.is_dir() and format_of(path, chosen) not in ("lines", "trec"):
        return read_task(source, "glue", pair=pair, regression=task == "regression", **layout)  # type: ignore[arg-type]
    rows = Examples.of(read_texts(source, Words(), **layout))
    if task != "pretraining":
        return rows
    return _texts(str(path), {"text": [text for text in as_documents(rows) if text.strip()]})


def _from_texts(task: str, texts: Any) -> Examples:
    if task == "tagging":  # a sentence is a list of words, or a string to split on whitespace
        return _texts("texts", {"words": [each.split() if isinstance(each, str) else each for each in texts]}, task)
    if all(isinstance(text, str) for text in texts):
        return _texts("texts", {"text": texts})
    columns = ("question", "context") if task == "span" else ("text", "pair")
    named = dict(zip(columns, map(list, zip(*texts, strict=True)), strict=True))
    return _texts(
        "pairs", named | {"id": [*map(str, range(len(texts)))]}, "span" if task == "span" else "classification"
    )


def _texts(name: str, columns: dict[str, Any], task: str = "classification") -> Examples:
    return replace(Examples.of(columns), name=name, task=task)
