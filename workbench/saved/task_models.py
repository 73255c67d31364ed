"""A task model from a pretrained one: as it is, to score, or with a new head, to train."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import torch

from workbench.corpus.examples import Examples
from workbench.corpus.tokens import Tokens
from workbench.corpus.vocab import Vocab
from workbench.errors import WorkbenchError, notify
from workbench.models.recurrent_task import BY_TOKEN, RecurrentTask
from workbench.models.settings import Dropouts
from workbench.models.student import Student
from workbench.models.task_spec import TaskSpec
from workbench.models.text_model import Reading, TextModel, model_of
from workbench.models.transformer_task import TransformerTask, load_transformer
from workbench.pretrained import backward_twin, is_hugging_face
from workbench.saved.folder import SETTINGS, load
from workbench.saved.loaded_task import LoadedTask
from workbench.settings import check_choice
from workbench.tasks.scoring import TASKS, UNLABELLED
from workbench.text.choice import for_raw_text


def load_task(
    model: str | Path, task: str, *, max_length: int | None = None, encoder: str | type | None = None
) -> LoadedTask:
    """A model that is trained for `task` already: a Hugging Face one, or a folder that we saved."""
    check_choice("task", task, list(TASKS))
    if is_hugging_face(str(model)) and not Path(model, SETTINGS).expanduser().is_file():
        classes = list("ABCD") if task == "choice" else None
        spec = TaskSpec(name=task, max_length=max_length or max(TASKS[task].max_length, 384), classes=classes)
        return LoadedTask(load_transformer(os.fspath(model), spec, must_be_trained=True).eval())
    loaded = load(model, encoder=encoder)
    if not isinstance(loaded, LoadedTask) or loaded.model.spec.name != task:
        raise WorkbenchError(f"{model} has no trained head for {task}; give a training file too")
    if max_length:
        loaded.model.spec = replace(
            loaded.model.spec, max_length=min(max_length, getattr(loaded.model, "longest", max_length))
        )
    return loaded


def new_transformer(
    name: str, spec: TaskSpec, teacher: str | None, layers: int | None, hidden: int | None
) -> TransformerTask:
    if spec.name == "distillation" and teacher is None:
        raise WorkbenchError("distillation needs a teacher (--teacher)")
    if teacher is not None and spec.name in ("pretraining", "causal"):
        raise WorkbenchError(f"a teacher does not apply to {spec.name}; use the task distillation")
    if teacher is None:
        return load_transformer(name, spec, layers=layers, hidden=hidden)
    if spec.name == "distillation":
        trained = load_transformer(teacher, spec)
    else:  # the student must number the classes as its teacher does
        trained = load_task(teacher, spec.name).model  # type: ignore[assignment]
        if not isinstance(trained, TransformerTask):
            raise WorkbenchError(f"the teacher {teacher} is not a transformer; name a Hugging Face model")
        spec = replace(spec, classes=trained.spec.classes)
    return Student(load_transformer(name, spec, layers=layers, hidden=hidden), trained)


def new_recurrent(
    model: Any, spec: TaskSpec, train: Examples, backward: Any, dropouts: Dropouts, encoder: str | type | None
) -> RecurrentTask:
    """The words of `train` that occur twice join the vocabulary."""
    if spec.name in UNLABELLED:
        raise WorkbenchError(f"{spec.name} is for Hugging Face models; name one, or use pretrain or finetune for ours")
    backward = backward or (backward_twin(os.fspath(model)) if isinstance(model, str | os.PathLike) else None)
    source = _text_model(model, encoder)
    other = None if backward is None else _text_model(backward, encoder)
    if source.reading.backwards or (other is not None and not other.reading.backwards):
        raise WorkbenchError("the model must read forwards, and backward must read backwards; swap or replace them")
    if other is not None and other.encoder.shape != source.encoder.shape:
        raise WorkbenchError(f"the backward model has {other.encoder.shape}, unlike the forward one; train them alike")
    if other is None and spec.name in BY_TOKEN:
        notify("there is no backward model, so the backward encoder starts as a copy; pretrain one with --backwards")
        other = source

    tokenizer = for_raw_text(source.reading.tokenizer)
    texts = [
        train.column(name)
        for name in ("text", "pair", "question", "context", "passage", "words", "options")
        if name in train.columns
    ]
    texts = [
        (each.flatten() if pa.types.is_nested(each.type) else each.unique()).cast(pa.large_string()) for each in texts
    ]
    tokens = Tokens.concatenate(map(tokenizer.split, texts))
    vocab = Vocab([*source.reading.vocab, *tokens.table.filter(tokens.counts() > 1).to_pylist()])
    built = RecurrentTask(Reading(vocab, tokenizer), source.encoder.shape, dropouts, spec, other is not None)
    built.take_weights(source)
    if other is not None:
        built.take_backward_weights(other)
    if spec.name == "regression" and (
        label := next((name for name in ("label", "label_ids") if name in train.columns), None)
    ):
        torch.nn.init.constant_(built.head[-1].bias, float(train[label].mean()))  # type: ignore[arg-type]
    return built


def _text_model(source: Any, encoder: str | type | None) -> TextModel:
    model = load(os.fspath(source), encoder=encoder).model if isinstance(source, str | os.PathLike) else source
    model = model_of(model)
    if not isinstance(model, TextModel):
        raise WorkbenchError(
            f"a task starts from one of our models or a Hugging Face model's name, not a {type(model).__name__}"
        )
    return model
