"""The learner for classifiers."""

from typing import Any

import pandas as pd
import torch
from fastai.data.core import DataLoaders
from fastai.metrics import accuracy
from torch import Tensor, nn

from workbench.evaluation.prediction import pooled_features
from workbench.models.classifier import Classifier, Head
from workbench.models.settings import CLASSIFIER_DROPOUTS, Dropouts, Shape
from workbench.saved.loaded import LoadedClassifier
from workbench.training.learner import TextLearner
from workbench.training.loaders import Batch, Dataset, DocumentLoader
from workbench.training.transfer import checksum_of, starting_point


class ClassifierLearner(TextLearner):
    def __init__(self, dls: DataLoaders, model: Classifier, *, reuse_features: bool, **options: Any) -> None:
        super().__init__(dls, model, **options)
        self.reuse_features = reuse_features
        self._features: dict[Dataset, Tensor] | None = None

    def predict(self, texts: Any, **options: Any) -> pd.DataFrame:
        """As a loaded classifier's `predict`."""
        return LoadedClassifier(self.model).predict(texts, **options)

    def _set_device(self, batch: Batch) -> Batch:
        ids, lengths, *labels = batch  # with the lengths left on the host, no step waits for the device
        ids, *labels = super()._set_device((ids, *labels))
        return ids, lengths, *labels

    def _do_fit(self) -> None:
        self._features = {} if self.reuse_features else None
        try:
            super()._do_fit()
        finally:
            self._features = None

    def _predict(self, model: nn.Module) -> Tensor:
        if any(parameter.requires_grad for parameter in self.model.encoder.parameters()):
            self._features = None
        if self._features is None or not isinstance(self.dl, DocumentLoader):
            return model(*self.xb)
        dataset = self.dl.dataset
        if dataset not in self._features:
            self._features[dataset] = pooled_features(self.model, dataset.ids, self.dls.device)
        return model(*self.xb, self._features[dataset][torch.from_numpy(self.dl.rows(self.iter))])


def classifier_learner(
    dls: DataLoaders,
    pretrained: Any = None,
    *,
    preset: str | Shape | None = None,
    drop_mult: float = 0.5,
    dropouts: Dropouts | None = None,
    head: Head | None = None,
    reuse_features: bool = True,
    clip: float | None = 1.0,
    **options: Any,
) -> ClassifierLearner:
    """A fastai learner for ULMFiT's classifier. With `pretrained` it starts with all but the head frozen.

    `pretrained` is a loaded model, a learner or a folder; its words are matched by token.

    These speed-ups change the mathematics: `reuse_features=False`, `optimizer="adam"` and `precision="float32"` turn
    them off. The first runs a frozen encoder once per fit, without dropout. Other keywords are those of fastai's
    `Learner`.
    """
    dls, source, shape = starting_point(dls, pretrained, preset)
    dropouts = dropouts or CLASSIFIER_DROPOUTS.scaled(drop_mult)
    model = Classifier(dls.train.reading, shape, dropouts, dls.train.classes, head or Head())
    if source is not None:
        model.take_weights(source)
    options.setdefault("metrics", accuracy)
    learn = ClassifierLearner(dls, model, reuse_features=reuse_features, clip=clip, **options)
    learn.settings |= {"reuse_features": reuse_features, "pretrained": checksum_of(source)}
    if source is not None:
        learn.freeze()
    return learn
