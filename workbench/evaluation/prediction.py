"""A classifier's probabilities for many documents."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from torch import Tensor

from workbench.batching.padding import batches_by_length, pad
from workbench.corpus.corpus import Corpus
from workbench.corpus.labels import typed_labels
from workbench.corpus.ragged import Ragged
from workbench.errors import WorkbenchError
from workbench.evaluation.exactness import Device, scoring
from workbench.models.classifier import Classifier
from workbench.progress import progress

if TYPE_CHECKING:
    import pandas as pd

_BATCH_ROWS, _BATCH_TOKENS = 128, 16_384


@dataclass(frozen=True, kw_only=True)
class Accuracy:
    accuracy: float
    loss: float
    n_documents: int


def pooled_features(model: Classifier, documents: Ragged, device: Device = None) -> Tensor:
    """What the head sees of each document, in the documents' order."""
    with scoring(model, device) as chosen, progress("reading", len(documents), "texts") as bar:
        features = model.encoder.embedding.weight.new_empty(len(documents), 3 * model.encoder.shape.embedding)
        for rows in batches_by_length(documents.lengths, _BATCH_ROWS, _BATCH_TOKENS):
            ids, lengths = pad(documents, rows, model.reading.backwards)
            features[rows] = model.features(ids.to(chosen), lengths)
            bar.update(len(rows))
    return features


def log_probabilities(model: Classifier, corpus: Corpus, device: Device = None) -> np.ndarray:
    """`[documents, classes]`, in the corpus's order."""
    with scoring(model, device) as chosen:
        features = pooled_features(model, model.reading.vocab.encode(corpus), chosen)
        return model.head(features).double().log_softmax(1).cpu().numpy()


def predict(model: Classifier, corpus: Corpus, device: Device = None) -> "pd.DataFrame":
    import pandas as pd

    probabilities = np.exp(log_probabilities(model, corpus, device))
    columns = {f"p({name})": column for name, column in zip(model.classes, probabilities.T, strict=True)}
    return pd.DataFrame({"label": typed_labels(model.classes)[probabilities.argmax(1)], **columns})


def evaluate(model: Classifier, corpus: Corpus, device: Device = None) -> Accuracy:
    corpus = corpus.labelled()
    targets = class_indices(corpus, model.classes)
    scores = log_probabilities(model, corpus, device)
    return Accuracy(
        accuracy=float((scores.argmax(1) == targets).mean()),
        loss=float(-scores[np.arange(len(targets)), targets].mean()),
        n_documents=len(targets),
    )


def class_indices(corpus: Corpus, classes: list[str]) -> np.ndarray:
    assert corpus.labels is not None
    positions = {name: position for position, name in enumerate(classes)}
    indices = np.array([positions.get(str(label), -1) for label in corpus.labels], dtype=np.int64)
    if (indices < 0).any():
        first = indices.argmin()
        raise WorkbenchError(
            f"{corpus.name}, row {corpus.rows[first]}: the label {str(corpus.labels[first])!r} was never seen in "
            f"training; correct it to one of {', '.join(classes[:20])}, or add training rows for it"
        )
    return indices
