"""A recipe's data: by name from a data folder, from the user's files, or the built-in sample in its place."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from workbench.corpus.corpus import Corpus
from workbench.corpus.labels import typed_labels
from workbench.corpus.tokenizer import Tokenizer
from workbench.errors import WorkbenchError
from workbench.readers.corpora import read_labelled, read_texts, read_unlabelled
from workbench.readers.datasets import DATASETS, fetch, locate
from workbench.readers.records import Layout
from workbench.readers.sources import has_table_suffix
from workbench.readers.splits import Splits
from workbench.recipes.papers.recipe import LanguageRecipe, Recipe, SweepRecipe, TransferRecipe
from workbench.recipes.sample import write_sample
from workbench.recipes.tokenizers import read_for_pretraining, target_tokenizer
from workbench.saved.folder import load
from workbench.text.simple import Whitespace


@dataclass(frozen=True, kw_only=True)
class TaskData:
    corpus: Splits | None
    rows: Corpus
    test: Corpus | None
    unlabelled: list[Corpus]
    folder: Path | None  # of the data sets and pretrained models that go by name


def read_corpus(recipe: Recipe, corpus: str, data: Path | None) -> Splits:
    folder = fetch(corpus, data) if corpus in DATASETS else corpus
    return read_for_pretraining(folder, recipe.tokenizing, recipe.subwords, recipe.pretrain.seed)


def read_task(recipe: TransferRecipe, data: Path | None) -> TaskData:
    given = vars(recipe) | {"lang": recipe.tokenizing.lang}
    for name in (*recipe.required, "lang"):
        if not given[name] and not (name == "corpus" and recipe.pretrained):
            raise WorkbenchError(f"{recipe.about.name} needs {recipe.about.data}; set {name} (--{name})")
    seed = recipe.classify.seed

    def read(source: Any, tokenizer: Tokenizer, reader: Any = read_labelled) -> Corpus:
        path, layout = locate(source, recipe.layout, data)
        return reader(path, tokenizer, **asdict(layout))

    def read_rows(tokenizer: Tokenizer) -> Corpus:
        rows = read(recipe.train, tokenizer, read_texts if recipe.teacher else read_labelled)
        rows = _with_labels_of(Path(recipe.teacher), rows, recipe.layout.encoding) if recipe.teacher else rows
        return rows.sample(recipe.rows, seed) if recipe.rows else rows

    corpus = read_corpus(recipe, recipe.corpus, data) if recipe.corpus and not recipe.pretrained else None
    inherited = corpus.train.tokenizer if corpus else None
    if recipe.pretrained:
        inherited = load(recipe.pretrained, encoder=recipe.pretrain.encoder, data=data).tokenizer
    tokenizer = target_tokenizer(
        inherited, recipe.tokenizing, recipe.subwords, seed, lambda raw: read_rows(raw).labelled().split(seed=seed)[0]
    )
    return TaskData(
        corpus=corpus,
        rows=read_rows(tokenizer),
        test=read(recipe.test, tokenizer) if recipe.test else None,
        unlabelled=[read(recipe.unlabelled, tokenizer, read_unlabelled)] if recipe.unlabelled else [],
        folder=data,
    )


def shrunk(recipe: Recipe, scratch: Path) -> Recipe:
    """The same steps with a tiny model on the built-in sample, which is written to `scratch`."""
    sample = write_sample(scratch)
    changes: dict[str, Any] = {
        "embedding": 16,
        "hidden": 16,
        "epochs": 1,
        "pieces": 120,
        "batch_size": 16,
        "lang": "en",
    }
    changes["pretrain_averaging_epochs"] = min(1, recipe.pretrain.averaging_epochs)
    if isinstance(recipe, LanguageRecipe):
        return recipe.override(
            **changes, corpus=str(sample / "wiki"), dynamic_segment=200, dynamic_rate=1e-4, dynamic_decay=0.002
        )
    assert isinstance(recipe, TransferRecipe)
    files = {
        "corpus": "wiki",
        "train": "train.csv",
        "test": "test.csv",
        "unlabelled": "train.csv",
        "teacher": "teacher.txt",
    }
    labels = read_labelled(sample / "train.csv").labels
    (sample / "teacher.txt").write_text("".join(f"{label}\n" for label in np.asarray(labels)), encoding="utf-8")
    is_used = {name: getattr(recipe, name) or name in (*recipe.required, "test") for name in files}
    changes |= {name: str(sample / file) for name, file in files.items() if is_used[name]}
    if isinstance(recipe, SweepRecipe) and recipe.label_counts:
        changes |= {"label_counts": (10, 40), "low_shot_epochs": 1}
    return recipe.override(**changes, rows=120, layout=Layout())


def _with_labels_of(teacher: Path, texts: Corpus, encoding: str) -> Corpus:
    """`teacher` has a label a line, or is a table with a `label` column, as `workbench predict` writes."""
    layout = {"text": "label"} if has_table_suffix(teacher) else {"format": "lines"}
    labels = read_texts(teacher, Whitespace(), encoding=encoding, **layout).texts.to_pylist()
    while labels[-1:] == [""]:
        labels.pop()
    if len(labels) != len(texts) or "" in labels:
        found = sum(map(bool, labels))
        raise WorkbenchError(
            f"{teacher} has {found:,} labels for the {len(texts):,} texts of {texts.name}; give one each"
        )
    return replace(texts, labels=typed_labels(labels), is_labelled=np.ones(len(labels), bool), multi_label=False)
