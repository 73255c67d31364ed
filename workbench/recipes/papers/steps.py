"""Each kind of recipe as steps of a plan, and the figures that those steps give."""

from collections.abc import Callable
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

from workbench.corpus.summary import Summary
from workbench.evaluation.adaptation import choose_cache, choose_dynamic
from workbench.evaluation.validation import validate
from workbench.readers.splits import Splits
from workbench.recipes.papers.data import TaskData, read_corpus, read_task
from workbench.recipes.papers.recipe import LanguageRecipe, Recipe, SweepRecipe, TransferRecipe
from workbench.recipes.papers.ulmfit import ABLATIONS
from workbench.recipes.plan import Plan, Step
from workbench.recipes.settings import LanguageTraining, Output
from workbench.recipes.stage_folder import Figures
from workbench.recipes.stages import measure_on, pretrain
from workbench.recipes.transfer import Method, Task, add_transfer
from workbench.saved.folder import load
from workbench.training.distributed import join
from workbench.training.transfer import checksum_of

Collect = Callable[[], dict[str, Any]]  # call it once the plan has run

_TUNING_TOKENS = 10_000
_LOW_SHOT_BATCH = 16
_CLASS_FIGURES = ("accuracy", "valid_accuracy", "macro_f1", "majority_accuracy", "tfidf_accuracy", "tfidf_macro_f1")


def add_recipe(plan: Plan, recipe: Recipe, data: Path | None, prefix: str) -> Collect:
    if isinstance(recipe, LanguageRecipe):
        return _add_language_model(plan, recipe, data, prefix)
    assert isinstance(recipe, TransferRecipe)
    read = read_task(recipe, data)
    task = Task.of(read.rows, read.test, read.unlabelled, recipe.classify.seed)
    classifier = _add_classifier(plan, recipe, read, task, prefix)
    variants = _add_variants(plan, recipe, read, task, prefix) if isinstance(recipe, SweepRecipe) else {}

    def collect() -> dict[str, Any]:
        figures = {name: classifier.result[name] for name in _CLASS_FIGURES if name in classifier.result}
        figures |= zip(("forwards_accuracy", "backwards_accuracy"), classifier.result.get("members", ()), strict=False)
        for key in ("valid_accuracy", "accuracy"):
            figures |= {f"{name}: {key}": step.result[key] for name, step in variants.items()}
        return figures | {name: classifier.result[name] for name in ("split", "n_documents")}

    return collect


def _add_language_model(plan: Plan, recipe: LanguageRecipe, data: Path | None, prefix: str) -> Collect:
    corpus, name = read_corpus(recipe, recipe.corpus, data), f"{prefix}lm"
    lm = plan.add(name, name, lambda out: pretrain(corpus.train, corpus.valid, out, recipe.pretrain, test=corpus.test))
    name = f"{prefix}adapted"
    adapted = plan.add(name, name, lambda output: _adapted_scores(recipe, lm.folder, corpus, output))
    names = ("perplexity", "valid_perplexity", "loss", "n_targets", "split")
    return lambda: {name: lm.result[name] for name in names} | adapted.result


def _adapted_scores(recipe: LanguageRecipe, folder: Path, corpus: Splits, output: Output) -> Summary:
    """The perplexities with the cache and with dynamic evaluation, and the settings that gave them."""
    lm, device = load(folder, encoder=recipe.pretrain.encoder), recipe.pretrain.device

    def chosen(method: str) -> dict[str, Any]:
        own = {
            name.removeprefix(f"{method}_"): value
            for name, value in vars(recipe).items()
            if name.startswith(f"{method}_")
        }
        return {name: value for name, value in own.items() if value is not None}

    def scored(method: str, settings: Any, *shown: str) -> dict[str, Any]:
        perplexity = validate(lm, corpus.test or corpus.valid, device=device, **{method: settings}).perplexity
        return {f"{method}_perplexity": perplexity, method: {name: getattr(settings, name) for name in shown}}

    def with_cache() -> dict[str, Any]:
        return scored("cache", choose_cache(lm, chosen("cache"), corpus.valid, device), "window", "theta", "weight")

    def with_dynamic() -> dict[str, Any]:
        settings = choose_dynamic(lm, chosen("dynamic"), corpus.train, corpus.valid, device, n_tokens=_TUNING_TOKENS)
        return scored("dynamic", settings, "segment", "rate", "decay")

    run, result = Figures(output, join(device)[0], {"model": checksum_of(lm.model)}), Summary()
    for method, score in {"cache": with_cache, "dynamic": with_dynamic}.items():
        if getattr(recipe, method):
            result.update(measure_on(run, corpus.test or corpus.valid, score, method, chosen(method)))
    return result


def _add_classifier(plan: Plan, recipe: TransferRecipe, read: TaskData, task: Task, prefix: str) -> Step:
    divisor = len(task.train.class_counts()) if recipe.smoothing_per_class else 1
    method = Method(
        pretrain=recipe.pretrain,
        finetune=recipe.finetune,
        classify=replace(recipe.classify, label_smoothing=recipe.classify.label_smoothing / divisor),
        both_directions=recipe.both_directions,
        data=read.folder,
    )
    start = recipe.pretrained or (read.corpus if recipe.corpus else None)
    return add_transfer(plan, start, task, method, prefix)["classifier"]


def _add_variants(plan: Plan, recipe: SweepRecipe, read: TaskData, task: Task, prefix: str) -> dict[str, Step]:
    steps: dict[str, Step] = {}

    def add(name: str, own_task: Task, changes: dict[str, Any]) -> None:
        variant = recipe.override(**changes, **{"baselines": False} if changes else {})
        if "corpus" in changes and variant.finetune:  # the target text gets the training that fine-tuning would give it
            schedule = {own.name: asdict(variant.finetune)[own.name] for own in fields(LanguageTraining)}
            variant = replace(variant, pretrain=replace(variant.pretrain, **schedule), finetune=None)
        if "unfreezing" in changes and recipe.classify.epochs:  # as many in all as with gradual unfreezing
            variant = variant.override(classify_epochs=recipe.classify.epochs + 2)
        folder = f"{prefix}variants/{name.replace(',', '').replace(' ', '-')}/"
        steps[name] = _add_classifier(plan, variant, read, own_task, folder)

    for name, (changes, _) in ABLATIONS.items() if recipe.ablations else ():
        add(name, task, changes)
    for n_labels in (count for count in recipe.label_counts if count < len(task.train)):
        few = replace(task, train=task.train.sample(n_labels, recipe.classify.seed))
        enough = {"classify_epochs": recipe.low_shot_epochs, "classify_batch_size": _LOW_SHOT_BATCH}
        add(f"{n_labels} labels, from scratch", few, ABLATIONS["classifier from scratch"][0] | enough)
        add(f"{n_labels} labels, supervised", replace(few, text=few.train), enough)
        add(f"{n_labels} labels, semi-supervised", few, enough)
    return steps
