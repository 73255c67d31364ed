"""Encoded task examples as fastai `DataLoaders`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import torch
from fastai.data.core import DataLoaders
from fastcore.foundation import L
from torch import Tensor, nn

from workbench.corpus.examples import Examples
from workbench.errors import WorkbenchError, notify, require_at_least
from workbench.evaluation.exactness import Device
from workbench.models.task_spec import TaskSpec
from workbench.settings import check_choice
from workbench.tasks.scoring import TASKS, UNLABELLED, task_of, token_counts
from workbench.tasks.spans import has_impossible
from workbench.tasks.tagging import n_labels
from workbench.tasks.task import Task
from workbench.training.distributed import join
from workbench.training.loaders import SHOWN_TOKENS, Batch, SortedLoader


class TaskLoss(nn.Module):
    """A task's loss, as fastai calls it. Only training is smoothed."""

    def __init__(self, task: Task, smoothing: float = 0.0) -> None:
        super().__init__()
        self.task, self.smoothing, self.reduction = task, smoothing, "mean"

    def forward(self, logits: Any, *targets: Tensor) -> Tensor:
        losses = self.task.losses(logits, *targets, smoothing=self.smoothing * torch.is_grad_enabled())
        return losses.mean() if self.reduction == "mean" else losses

    def activation(self, logits: Any) -> Any:
        if isinstance(logits, L):  # fastai leaves rows of different widths in a list
            return logits.map(lambda row: self.task.activation(row[None])[0])
        return self.task.activation(logits)


@dataclass(eq=False)
class ExampleSet:
    rows: Examples
    loss_func: TaskLoss

    def __len__(self) -> int:
        return len(self.rows)

    def origin(self) -> dict[str, Any]:
        source = replace(self.rows.raw or self.rows, chosen=None).digest
        return {"name": self.rows.name, "source": source, "checksum": self.checksum(), "documents": len(self)}

    def checksum(self) -> str:
        return self.rows.digest[:16]

    @cached_property
    def lengths(self) -> np.ndarray:
        return token_counts(self.rows)


@dataclass(eq=False, kw_only=True, repr=False)
class ExampleLoader(SortedLoader):
    """The task's inputs, then its targets, without the padding that all of a batch's rows have."""

    dataset: ExampleSet
    task: Task

    @property
    def n_inp(self) -> int:  # type: ignore[override]
        return len(self.task.inputs)

    @property
    def lengths(self) -> np.ndarray:
        return self.dataset.lengths

    def columns(self, index: int) -> dict[str, Any]:
        return self.task.batch(self.dataset.rows, self.rows(index))

    def batches(self, first: int = 0) -> Iterator[Batch]:
        for batch in map(self.columns, range(first, len(self))):
            yield tuple(
                batch[name].to(self.device, non_blocking=True) for name in (*self.task.inputs, *self.task.targets)
            )

    def _columns(self, batch: Batch, predicted: Tensor | None) -> dict[str, list[str]]:
        named = zip((*self.task.inputs, *self.task.targets), batch, strict=True)
        return {
            name: [" ".join(map(str, row.flatten()[:SHOWN_TOKENS].tolist())) for row in rows] for name, rows in named
        }


def spec_for(train: Examples, task: str | None, max_length: int | None = None, classes: Any = None) -> TaskSpec:
    """What a model needs to know of its training examples. A record file's classes are its label numbers."""
    name = task or train.task
    if name is None:
        raise WorkbenchError(f"{train.name} does not say which task it is for; set task to one of {', '.join(TASKS)}")
    check_choice("task", name, list(TASKS))
    if name in ("classification", "regression") and train.task not in (None, name):
        raise WorkbenchError(f"{train.name} is data for {train.task}; for {name}, set regression in read_glue")
    classes = [*map(str, classes)] if classes else train.classes
    if name == "choice":
        classes = classes or list("ABCD")
    elif name not in ("classification", "tagging"):
        classes = None
    elif classes is None and "input_ids" in train.columns:
        if name == "tagging":
            notify(f"{train.name} does not name its tags, so f1 will be the accuracy; for entities, set classes")
        classes = [*map(str, range(max(2, int(n_labels(train)))))]
    elif len(classes or ()) < 2:
        raise WorkbenchError(f"{train.name} has fewer than two classes to train on; name the label column (--label)")
    is_pair = "pair" in train.columns if "text" in train.columns and name not in UNLABELLED else None
    no_answer = has_impossible(train) if name == "span" else None
    return TaskSpec(
        name=name,
        max_length=max_length or TASKS[name].max_length,
        classes=classes,
        is_pair=is_pair,
        no_answer=no_answer,
    )


def example_dataloaders(
    train: Examples,
    valid: Examples,
    task: str | TaskSpec | None = None,
    *,
    batch_size: int = 32,
    max_tokens: int | None = 8192,
    seed: int = 0,
    device: Device = None,
) -> DataLoaders:
    """Encoded examples for any fastai learner whose model takes `input_ids`, `input_mask` and `segment_ids`.

    The task brings the targets and the default loss. Record files do not say which task they are for.
    """
    require_at_least(1, batch_size=batch_size, max_tokens=max_tokens)
    require_at_least(0, seed=seed)
    chosen = task_of(task if isinstance(task, TaskSpec) else spec_for(train, task))
    sets = [ExampleSet(chosen.conform(rows, labels=True), TaskLoss(chosen)) for rows in (train, valid)]
    ranks, device = join(device)
    options: dict[str, Any] = {"batch_size": batch_size, "max_tokens": max_tokens, "seed": seed, "device": device}
    validation = ExampleLoader(dataset=sets[1], task=chosen, **options)
    return DataLoaders(replace(validation, dataset=sets[0], shuffle=True, ranks=ranks), validation, device=device)
