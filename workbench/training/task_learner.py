"""The learner for every task, on our encoders or on a Hugging Face one."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from fastai.callback.core import Callback
from fastai.learner import Metric
from fastcore.foundation import L

from workbench.corpus.corpus import Corpus
from workbench.corpus.examples import Examples
from workbench.corpus.summary import Summary
from workbench.errors import refuse_settings
from workbench.evaluation.exactness import Device
from workbench.models.settings import CLASSIFIER_DROPOUTS, Dropouts
from workbench.models.student import Student
from workbench.models.text_model import model_of
from workbench.pretrained import is_hugging_face
from workbench.saved.loaded_task import LoadedTask
from workbench.saved.task_models import new_recurrent, new_transformer
from workbench.settings import check_shares
from workbench.tasks.scoring import TaskModel, encoded_for, task_of
from workbench.tasks.sources import whole_documents
from workbench.tasks.task import Task
from workbench.training.example_loader import ExampleLoader, TaskLoss, example_dataloaders, spec_for
from workbench.training.learner import TextLearner
from workbench.training.transfer import checksum_of

_MOST_HELD_OUT = 2000  # examples: enough to follow training


class Headline(Metric):
    """The task's main figure, over the whole validation set."""

    def __init__(self, task: Task) -> None:
        self.task = task

    @property
    def name(self) -> str:
        return self.task.headline

    def reset(self) -> None:
        self._outputs: dict[int, np.ndarray] = {}

    def accumulate(self, learn: Any) -> None:
        if isinstance(learn.dl, ExampleLoader):
            self._rows = learn.dl.dataset.rows
            outputs = self.task.reduce(learn.pred, learn.dl.columns(learn.iter)).detach().cpu().numpy()
            self._outputs |= zip(learn.dl.rows(learn.iter).tolist(), outputs, strict=True)

    @property
    def value(self) -> float | None:
        numbers = sorted(self._outputs)
        return (
            self.task.scores(self._rows[numbers], [self._outputs[n] for n in numbers])[self.name] if numbers else None
        )


class Distances(Callback):
    """Adds a student's distance from its teacher to the gradients, and never to the reported loss."""

    order = -20  # before any other callback looks at the prediction
    run_valid = False

    def after_pred(self) -> None:
        self.learn.pred, self._distances = self.pred

    def after_loss(self) -> None:
        self.learn.loss_grad = self.loss_grad + self._distances.mean()


class TaskLearner(TextLearner):
    def predict(self, source: Any, **options: Any) -> pd.DataFrame:
        """As a loaded task model's `predict`."""
        return LoadedTask(self.model).predict(source, **options)

    def evaluate(self, source: Any, **options: Any) -> Summary:
        """As a loaded task model's `evaluate`."""
        return LoadedTask(self.model).evaluate(source, **options)


def task_learner(
    model: Any,
    train: Examples | Corpus,
    valid: Examples | Corpus | None = None,
    *,
    task: str | None = None,
    max_length: int | None = None,
    classes: Sequence[str] | None = None,
    backward: Any = None,
    encoder: str | type | None = None,
    dropouts: Dropouts | None = None,
    teacher: str | None = None,
    layers: int | None = None,
    hidden: int | None = None,
    batch_size: int = 32,
    max_tokens: int | None = 8192,
    seed: int = 0,
    device: Device = None,
    label_smoothing: float = 0.0,
    clip: float | None = 1.0,
    **options: Any,
) -> TaskLearner:
    """A fastai learner for raw or encoded examples, with every layer unfrozen. Without `valid`, some are held out.

    `model` is one of ours (loaded, a learner or a folder), or a Hugging Face model's name or folder. `task` is the
    examples' own unless named: classification, regression, choice, tagging, span, pretraining, distillation or causal.

    For ours, `backward` adds a backward model. For a Hugging Face one, `layers` and `hidden` start a new model of its
    family, and `teacher` distils another into it. Other keywords are those of fastai's `Learner`.
    """
    check_shares(label_smoothing=label_smoothing)
    train = Examples.of(train)
    spec = spec_for(train, task, max_length, classes)
    if spec.name == "pretraining":
        train = whole_documents(train)
    if valid is None:
        share = max(min(0.1, _MOST_HELD_OUT / len(train)), min(0.5, 2 / len(train)))  # a sentence pair needs two
        train, valid = train.split(share, seed)
    built: TaskModel
    if isinstance(model, str | os.PathLike) and is_hugging_face(os.fspath(model)):
        refuse_settings("a Hugging Face model", backward=backward, encoder=encoder)
        built = new_transformer(os.fspath(model), spec, teacher and os.fspath(teacher), layers, hidden)
    else:
        refuse_settings("our encoders", teacher=teacher, layers=layers, hidden=hidden)
        built = new_recurrent(model, spec, train, backward, dropouts or CLASSIFIER_DROPOUTS.scaled(0.3), encoder)
    is_named = isinstance(model, str | os.PathLike)
    start = os.fspath(model) if is_named else checksum_of(model_of(model))
    splits = [encoded_for(built, rows) for rows in (train, valid)]
    dls = example_dataloaders(
        splits[0], splits[1], built.spec, batch_size=batch_size, max_tokens=max_tokens, seed=seed, device=device
    )

    if isinstance(built, Student):
        built.measure_means(*dls.train.new().one_batch()[:3])  # the whole batch, so that every rank has the same
    chosen = task_of(built.spec)
    options.setdefault("loss_func", TaskLoss(chosen, label_smoothing))
    options.setdefault("metrics", Headline(chosen))
    has_distances = isinstance(built, Student) and spec.name != "distillation"
    options["cbs"] = [*([Distances()] if has_distances else []), *L(options.get("cbs"))]
    learn = TaskLearner(dls, built, clip=clip, **options)
    learn.may_skip_parameters = spec.name != "causal"  # whose logits are deferred, and hide the graph from that search
    learn.settings |= {
        "first weights": checksum_of(built),
        "pretrained": start,
        "teacher": checksum_of(getattr(built, "teacher", None)),
    }
    return learn
