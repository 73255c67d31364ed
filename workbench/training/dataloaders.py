"""fastai `DataLoaders` for language models and classifiers."""

import re
import unicodedata
from dataclasses import replace
from typing import Any

from fastai.data.core import DataLoaders

from workbench.batching.stream import Ids, as_documents
from workbench.corpus.corpus import Corpus
from workbench.corpus.labels import label_lists
from workbench.corpus.tokens import SPECIALS
from workbench.corpus.vocab import EncodedCorpus, Vocab
from workbench.errors import WorkbenchError, require_at_least
from workbench.evaluation.class_scores import class_targets
from workbench.evaluation.exactness import Device
from workbench.models.text_model import Reading
from workbench.readers.corpora import tokenize_texts
from workbench.training.distributed import join
from workbench.training.text_loaders import DocumentLoader, StreamLoader


class ClassifierDataLoaders(DataLoaders):
    def test_dl(self, texts: Corpus | list[str], **ignored: Any) -> DocumentLoader:
        """A loader of unlabelled texts, for `get_preds`."""
        corpus = texts if isinstance(texts, Corpus) else tokenize_texts(texts, self.valid.reading.tokenizer)
        return self.valid.new(dataset=DocumentLoader.dataset_of(self.valid.vocab.encode(corpus), None))


def lm_dataloaders(
    train: Corpus | Ids,
    valid: Corpus | Ids,
    vocab: Vocab | None = None,
    *,
    batch_size: int = 32,
    bptt: int = 70,
    variable_bptt: bool = False,
    backwards: bool | None = None,
    seed: int = 0,
    device: Device = None,
) -> DataLoaders:
    """Streams for a language model, from corpora or from ids. Under torchrun, `batch_size` counts all ranks' rows.

    The vocabulary is built from `train` unless given. The direction is forwards, or a pretrained model's, unless set.
    `variable_bptt` draws each training window's width around `bptt`, and our learner scales its rate to match.
    """
    require_at_least(1, batch_size=batch_size, bptt=bptt)
    require_at_least(0, seed=seed)
    if vocab is None and isinstance(train, Corpus):
        vocab = Vocab.build(train)
    splits = [as_documents(part, vocab) for part in (train, valid)]
    for name, ids in zip(["training", "validation"], splits, strict=True):
        if len(ids.flat) < 2:
            raise WorkbenchError(f"the {name} text has {len(ids.flat)} tokens; a language model needs at least 2")
    n_ids = 1 + max(int(ids.flat.max()) for ids in splits)
    vocab = vocab or Vocab(map(str, range(len(SPECIALS), n_ids)))
    if n_ids > len(vocab) or min(ids.flat.min() for ids in splits) < 0:
        raise WorkbenchError(f"some ids are outside the vocabulary's {len(vocab):,} words; encode with that vocabulary")

    ranks, chosen = join(device)
    tokenizer = splits[0].corpus.tokenizer if isinstance(splits[0], EncodedCorpus) else None
    validation = StreamLoader(
        dataset=StreamLoader.dataset_of(splits[1]),
        reading=Reading(vocab, tokenizer, bool(backwards)),
        has_direction=backwards is not None,
        batch_size=batch_size,
        bptt=bptt,
        variable_bptt=variable_bptt,
        seed=seed,
        device=chosen,
    )
    training = replace(validation, dataset=StreamLoader.dataset_of(splits[0]), shuffle=True, ranks=ranks)
    return DataLoaders(training, validation, device=chosen)


def classifier_dataloaders(
    train: Corpus,
    valid: Corpus | None = None,
    vocab: Vocab | None = None,
    *,
    batch_size: int = 32,
    max_tokens: int | None = 32_768,
    backwards: bool | None = None,
    seed: int = 0,
    device: Device = None,
) -> ClassifierDataLoaders:
    """Labelled documents in batches of at most `batch_size` texts and about `max_tokens` tokens.

    Without `valid`, `train.split` holds some out. The vocabulary is built from the training rows unless given.
    """
    require_at_least(1, batch_size=batch_size, max_tokens=max_tokens)
    require_at_least(0, seed=seed)
    train, valid = train.labelled().split(seed=seed) if valid is None else (train.labelled(), valid.labelled())
    if valid.tokenizer != train.tokenizer and train.tokenizer.cacheable:
        raise WorkbenchError(f"{train.name} and {valid.name} were read with different tokenizers; use one for both")
    classes = training_classes(train)
    vocab = vocab or Vocab.build(train)

    ranks, chosen = join(device)
    datasets = [
        DocumentLoader.dataset_of(vocab.encode(part), class_targets(part, classes, train.multi_label))
        for part in (train, valid)
    ]
    validation = DocumentLoader(
        dataset=datasets[1],
        reading=Reading(vocab, train.tokenizer, bool(backwards)),
        has_direction=backwards is not None,
        classes=classes,
        multi_label=train.multi_label,
        batch_size=batch_size,
        max_tokens=max_tokens,
        seed=seed,
        device=chosen,
    )
    training = replace(validation, dataset=datasets[0], shuffle=True, ranks=ranks)
    return ClassifierDataLoaders(training, validation, device=chosen)


def training_classes(train: Corpus) -> list[str]:
    assert train.labels is not None
    classes = list(train.class_counts())
    if len(classes) < 2:
        found = f"only the class {classes[0]!r}" if classes else "no class"
        raise WorkbenchError(f"{train.name} has {found} to train on; add rows of another")
    for delimiter in "" if train.multi_label else ";|,":
        if joined := next((name for name in classes if _joins_others(name, delimiter, classes)), None):
            remedy = f"set label_delim (--label-delim '{delimiter}'), or rename the class"
            raise WorkbenchError(f"{train.name}: the label {joined!r} looks like several labels; {remedy}")
    if len(classes) == len(train) > 20 and not train.multi_label:
        raise WorkbenchError(f"{train.name} has a different label in every row; choose the column with label (--label)")
    spellings: dict[str, str] = {}
    for name in classes:
        other = spellings.setdefault(re.sub(r"\.0*$", "", unicodedata.normalize("NFKC", name).casefold()), name)
        if other != name:
            row = train.rows[[name in names for names in label_lists(train.labels, train.multi_label)].index(True)]
            problem = f"the labels {name!r} and {other!r} look like one class"
            raise WorkbenchError(f"{train.name}, row {row}: {problem}; spell them alike, or rename one")
    return classes


def _joins_others(name: str, delimiter: str, classes: list[str]) -> bool:
    parts = [part.strip() for part in name.split(delimiter)]
    return len(parts) > 1 and all(part in classes and not part.isdecimal() for part in parts)  # `1,5` may be a number
