"""A corpus folder: a train, a valid and perhaps a test file."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from workbench.corpus.corpus import Corpus
from workbench.corpus.tokenizer import Tokenizer
from workbench.errors import WorkbenchError
from workbench.readers.corpora import read_texts
from workbench.readers.datasets import DATASETS, fetch
from workbench.readers.sources import has_table_suffix
from workbench.text.choice import from_settings
from workbench.text.simple import Whitespace

DESCRIPTION = "corpus.json"
_NAMES = {"train": "train|training", "valid": "valid|val|validation|dev", "test": "test"}


@dataclass(frozen=True)
class Splits:
    train: Corpus
    valid: Corpus
    test: Corpus | None = None


def read_splits(corpus: str | Path, tokenizer: Tokenizer | None = None, encoding: str = "utf-8") -> Splits:
    """Read a corpus folder or a known data set, by default on whitespace or as `prepare` noted in the folder."""
    folder = Path(corpus).expanduser()
    if not folder.exists() and str(corpus) in DATASETS:
        folder = fetch(str(corpus))
    if not folder.is_dir():
        raise WorkbenchError(
            f"{corpus} is not a folder; give one with train and valid files (`workbench prepare` makes one from "
            "plain text), or one of wikitext-2, wikitext-103, ptb"
        )
    tokenizer = tokenizer or own_tokenizer(folder)
    files = {split: file for split in _NAMES if (file := _find(folder, split))}
    splits = {
        split: read_texts(file, tokenizer, encoding=encoding, format=None if has_table_suffix(file) else "lines")
        for split, file in files.items()
    }
    return Splits(**splits)


def own_tokenizer(corpus: str | Path) -> Tokenizer:
    """The tokenizer that `prepare` noted in a corpus folder, or else whitespace."""
    description = Path(corpus).expanduser() / DESCRIPTION
    return (
        from_settings(json.loads(description.read_bytes())["tokenizer"], b"") if description.is_file() else Whitespace()
    )


def _find(folder: Path, split: str) -> Path | None:
    pattern = re.compile(rf"(?!\.)(.*[._-])?({_NAMES[split]})([._-].*)?", re.IGNORECASE)
    found = sorted(path for path in folder.iterdir() if path.is_file() and pattern.fullmatch(path.name))
    if len(found) > 1:
        raise WorkbenchError(f"{folder} has several {split} files ({', '.join(path.name for path in found)}); keep one")
    if not found and split != "test":
        raise WorkbenchError(f"{folder} has no {split} file; add one named like wiki.{split}.tokens or {split}.txt")
    return found[0] if found else None
