"""ULMFiT's stages as steps of a plan."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from workbench.corpus.corpus import Corpus, training_text
from workbench.corpus.summary import Summary
from workbench.errors import WorkbenchError
from workbench.evaluation.class_scores import class_targets
from workbench.pretrained import backward_twin
from workbench.readers.splits import Splits
from workbench.recipes.plan import Plan, Step
from workbench.recipes.settings import Classifying, Finetuning, Output, Pretraining
from workbench.recipes.stages import MAX_LM_VALID_DOCUMENTS, classify, combine, finetune, pretrain
from workbench.saved.folder import load
from workbench.training.dataloaders import training_classes

Start = Splits | str | Path | None  # a corpus to pretrain on, a pretrained model, or the task's own text


@dataclass(frozen=True, kw_only=True)
class Task:
    """Labelled splits, and the text that a language model may learn from: none of it is in `valid` or `test`."""

    train: Corpus
    valid: Corpus
    test: Corpus | None
    text: Corpus

    @staticmethod
    def of(rows: Corpus, test: Corpus | None, unlabelled: Sequence[Corpus], seed: int) -> "Task":
        """Hold validation rows out of `rows`, and find every mistake that can be found before hours of training."""
        assert rows.is_labelled is not None
        train, valid = rows.labelled().split(seed=seed)
        held_out, classes = [valid, test] if test else [valid], training_classes(train)
        for part in held_out:
            class_targets(part.labelled(), classes, train.multi_label)
        text = training_text(train, [rows[~rows.is_labelled], *unlabelled], held_out)
        return Task(train=train, valid=valid, test=test, text=text)


@dataclass(frozen=True, kw_only=True)
class Method:
    pretrain: Pretraining
    finetune: Finetuning | None
    classify: Classifying
    both_directions: bool = False
    data: Path | None = None  # where a pretrained model that goes by name is kept


def add_transfer(plan: Plan, start: Start, task: Task, method: Method, prefix: str = "") -> dict[str, Step]:
    """The steps from `start` to a classifier, by their names. Both directions end in one `classifier` of two."""
    if not method.both_directions:
        return _add_direction(plan, start, task, method, prefix, "", "classifier")
    if method.pretrain.backwards:
        raise WorkbenchError("both_directions trains a backward model already; leave backwards out")
    # The members are scored with the ensemble, so that each reads the test texts once.
    untested, members = replace(task, test=None), replace(method, classify=replace(method.classify, baselines=False))
    backwards = replace(members, pretrain=replace(method.pretrain, backwards=True))
    steps = _add_direction(plan, start, untested, members, prefix, "", "classifier-forwards")
    steps |= _add_direction(
        plan, _backward_twin(start), untested, backwards, prefix, "-backwards", "classifier-backwards"
    )
    pair = steps["classifier-forwards"], steps["classifier-backwards"]

    def work(output: Output) -> Summary:
        loaded = [_load(step, task, method) for step in pair]
        return combine(loaded, task.train, task.valid, output, method.classify, task.test)

    return steps | {"classifier": plan.add(f"{prefix}classifier", (pair, task), work)}


def _add_direction(
    plan: Plan, start: Start, task: Task, method: Method, prefix: str, suffix: str, classifier_name: str
) -> dict[str, Step]:
    steps: dict[str, Step] = {}
    lm: Any = start

    def add(name: str, key: Any, work: Any) -> Step:
        steps[name] = plan.add(prefix + name, key, work)
        return steps[name]

    if isinstance(start, Splits) or start is None:
        corpus = start or Splits(task.text, task.valid.sample(MAX_LM_VALID_DOCUMENTS, method.pretrain.seed))
        lm = add(
            f"lm{suffix}",
            (corpus.train, method.pretrain),
            lambda output: pretrain(corpus.train, corpus.valid, output, method.pretrain, test=corpus.test),
        )
    adapted = lm
    if method.finetune is not None:
        adapted = add(
            f"finetuned{suffix}",
            (lm, task.text, method.finetune),
            lambda output: finetune(_load(lm, task, method), task.text, task.valid, output, method.finetune),
        )
    add(
        classifier_name,
        (adapted, task, method.classify),
        lambda out: classify(
            _load(adapted, task, method), task.train, task.valid, out, method.classify, test=task.test
        ),
    )
    return steps


def _load(source: Step | str | Path, task: Task, method: Method) -> Any:
    folder = source.folder if isinstance(source, Step) else source
    return load(folder, task.train.tokenizer, encoder=method.pretrain.encoder, data=method.data)


def _backward_twin(start: Start) -> Start:
    if isinstance(start, Splits) or start is None:
        return start
    if (twin := backward_twin(start)) is None:
        raise WorkbenchError(f"both directions need a backward model beside {start}; put one in {start}-backwards")
    return twin
