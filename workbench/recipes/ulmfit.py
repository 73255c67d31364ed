"""The whole of ULMFiT, scored on a test set or by cross-validation."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from workbench.corpus.corpus import Corpus
from workbench.corpus.summary import Summary, mean_and_deviation
from workbench.errors import WorkbenchError
from workbench.pretrained import backward_twin
from workbench.recipes.plan import Plan, Step
from workbench.recipes.seen_texts import was_seen
from workbench.recipes.settings import Classifying, Finetuning, Pretraining
from workbench.recipes.stages import Out, as_output, classify
from workbench.recipes.transfer import Method, Start, Task, add_transfer
from workbench.runs.record import scores_of
from workbench.saved.folder import load
from workbench.saved.loaded import Loaded

_HEADLINE = ("accuracy", "macro_f1", "micro_f1", "members", "majority_", "tfidf_")


def ulmfit(
    corpus: Start,
    reviews: Corpus,
    out: Out,
    *,
    test: Corpus | None = None,
    folds: int | None = None,
    unlabelled: Corpus | Sequence[Corpus] = (),
    both_directions: bool = False,
    pretraining: Pretraining | None = None,
    finetuning: Finetuning | None = None,
    classifying: Classifying | None = None,
) -> Summary:
    """Write `lm`, `finetuned` and `classifier` inside `out`. `corpus` is `Splits`, or a model's folder or name.

    Validation rows are split from `reviews`, and no stage trains on them. `test` is for the final score: its texts
    are left out of `unlabelled`. With `folds` in its place, each fold gets its own fine-tuning and classifier too.
    """
    method = Method(
        pretrain=pretraining or Pretraining(),
        finetune=finetuning or Finetuning(),
        classify=classifying or Classifying(),
        both_directions=both_directions,
    )
    if folds is not None and test is not None:
        raise WorkbenchError("folds take the place of a test set; give one or the other")
    if folds is not None and isinstance(corpus, str | Path):
        for start in filter(None, [corpus, backward_twin(corpus) if both_directions else None]):
            _refuse_seen(load(start, reviews.tokenizer, encoder=method.pretrain.encoder), reviews)
    extras, seed = [unlabelled] if isinstance(unlabelled, Corpus) else [*unlabelled], method.classify.seed

    plan = Plan(as_output(out))
    steps = add_transfer(plan, corpus, Task.of(reviews, test, extras, seed), method)
    fold_steps = [
        add_transfer(plan, corpus, task, method, prefix + "/")["classifier"]
        for prefix, task in _fold_tasks(reviews, folds, extras, seed).items()
    ]
    resumed = plan.run(method.pretrain.device)

    scores = _over_folds(fold_steps) if fold_steps else steps["classifier"].result
    result = Summary(
        {name: value for name, value in scores.items() if name.startswith((*_HEADLINE, "split", "folds", "per_class"))}
    )
    if "lm" in steps:
        result.update({name: steps["lm"].result[name] for name in ("loss", "perplexity", "n_targets")})
    result.update({name: step.result for name, step in steps.items()})
    if test is not None:
        result["test_texts_also_in_train"] = int(test.also_in(reviews).sum())
    first = scores_of(steps["lm"].result) if "lm" in steps else {}
    plan.record(steps, result, {"folds": folds}, scores=first | scores_of(scores))
    return Summary(result | resumed)


def cross_validate(
    lm: Loaded[Any], rows: Corpus, out: Out, settings: Classifying | None = None, *, folds: int
) -> Summary:
    """Score a classifier on each fold, trained on the others. `out` itself gets one that is trained on every fold."""
    settings = settings or Classifying()
    _refuse_seen(lm, rows)
    plan = Plan(as_output(out))

    def add(name: str, task: Task) -> Step:
        return plan.add(
            name, task, lambda output: classify(lm, task.train, task.valid, output, settings, test=task.test)
        )

    fold_steps = [add(name, task) for name, task in _fold_tasks(rows, folds, [], settings.seed).items()]
    whole = add(".", Task.of(rows, None, [], settings.seed))
    resumed = plan.run(settings.device)
    result = _over_folds(fold_steps)
    plan.record({"classifier": whole}, result, {"folds": folds}, scores=scores_of(result))
    return Summary(result | {"model": whole.result["model"]} | resumed)


def _fold_tasks(rows: Corpus, folds: int | None, extras: Sequence[Corpus], seed: int) -> dict[str, Task]:
    assert rows.is_labelled is not None
    pairs = [] if folds is None else rows.labelled().folds(folds, seed)
    extras = [rows[~rows.is_labelled], *extras]
    try:
        return {f"fold-{number}": Task.of(*pair, extras, seed) for number, pair in enumerate(pairs, 1)}
    except WorkbenchError as error:
        raise WorkbenchError(f"with {folds} folds, {error}; each class needs at least two different texts") from error


def _over_folds(steps: Sequence[Step]) -> Summary:
    results = [step.result for step in steps]
    figures = [
        {name: value for name, value in each.items() if name.startswith((*_HEADLINE, "loss"))} for each in results
    ]
    combined = Summary(split="folds", **mean_and_deviation(figures))
    combined["n_documents"] = sum(result["n_documents"] for result in results)
    combined["folds"] = [result["accuracy"] for result in results]
    combined["per_class"] = {}
    for name in results[0]["per_class"]:
        rows = [row for result in results if (row := result["per_class"][name])["n_documents"]]
        means = {key: fmean(row[key] for row in rows) for key in ("precision", "recall", "f1")}
        combined["per_class"][name] = means | {"n_documents": sum(row["n_documents"] for row in rows)}
    return combined


def _refuse_seen(lm: Loaded[Any], rows: Corpus) -> None:
    if n_seen := int(was_seen(lm, rows.labelled()).sum()):
        raise WorkbenchError(
            f"{lm.folder} was trained on {n_seen:,} of the texts that the folds hold out; give a model that has "
            "not read them to `ulmfit --folds`, which fine-tunes it for each fold"
        )
