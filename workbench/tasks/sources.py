"""A task's examples from a path, whether it holds raw files or record files."""

import os
from dataclasses import replace
from typing import Any

import numpy as np

from workbench.corpus.corpus import Corpus
from workbench.corpus.examples import Examples
from workbench.encoding.masked import as_documents
from workbench.errors import WorkbenchError, refuse_settings
from workbench.readers.corpora import read_texts
from workbench.readers.datasets import locate
from workbench.readers.records import Layout
from workbench.readers.sources import format_of
from workbench.readers.tasks.conll import read_conll
from workbench.readers.tasks.kinds import holds_records, read_task
from workbench.text.simple import Words

_KINDS = {"choice": "race", "span": "squad"}


def read_for_task(task: str, source: Any, schema: str | None = None, pair: Any = None, **layout: Any) -> Examples:
    """Also takes examples, a corpus, a list of texts, or a list of pairs of texts."""
    if isinstance(source, Examples | Corpus):
        return Examples.of(source)
    if not isinstance(source, str | os.PathLike):
        return _from_texts(task, source)
    path, chosen = locate(source, Layout(**layout))
    if schema or holds_records(path):
        return read_task(path, "records", schema)
    if task == "tagging":
        columns = {"word": chosen.text, "tag": chosen.label}
        places = {name: np.ravel(column).tolist() for name, column in columns.items() if column is not None}
        if pair is not None or not all(len(own) == 1 and isinstance(own[0], int) for own in places.values()):
            raise WorkbenchError("a tagging file has one column of words and one of tags; give each as a position")
        return read_conll(path, encoding=chosen.encoding, **{name: own[0] for name, own in places.items()})
    if task in _KINDS:
        refuse_settings(f"a {task} file", pair=pair is not None, **{name: name != "encoding" for name in layout})
        return read_task(path, _KINDS[task], encoding=chosen.encoding)
    is_labelled = task in ("classification", "regression")
    if is_labelled and not path.is_dir() and format_of(path, chosen) not in ("lines", "trec"):
        return read_task(source, "glue", pair=pair, regression=task == "regression", **layout)  # type: ignore[arg-type]
    rows = Examples.of(read_texts(source, Words(), **layout))
    return whole_documents(rows) if task == "pretraining" else rows


def whole_documents(rows: Examples) -> Examples:
    """Lines joined into their documents, so that no sample or split parts a sentence from the next."""
    if "text" not in rows.columns:
        return rows
    return _texts(rows.name, {"text": [text for text in as_documents(rows) if text.strip()]})


def _from_texts(task: str, texts: Any) -> Examples:
    if hasattr(texts, "columns"):
        return Examples.of(read_texts(texts, Words()))
    for number, item in enumerate(texts, 1):
        is_sequence = isinstance(item, list | tuple) and all(isinstance(part, str) for part in item)
        is_usable = is_sequence and len(item) == 2 if task != "tagging" else bool(is_sequence and item)
        if not (is_usable or (isinstance(item, str) and (task != "tagging" or item.strip()))):
            raise WorkbenchError(f"texts, row {number}: expected a text, a pair or some words, and got {item!r:.40}")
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
