"""Whether two models really differ: a paired bootstrap over the documents that both are scored on."""

from typing import Any

import numpy as np

from workbench.corpus.corpus import Corpus
from workbench.corpus.summary import Summary
from workbench.errors import WorkbenchError, require_at_least
from workbench.evaluation.class_scores import class_targets
from workbench.evaluation.exactness import Device
from workbench.evaluation.prediction import log_probabilities
from workbench.saved.loaded import LoadedClassifier, LoadedLanguageModel
from workbench.saved.loaded_task import LoadedTask
from workbench.tasks.scoring import encoded_for, outputs_of


def compare(
    first: Any,
    second: Any,
    source: Any,
    *,
    resamples: int = 10_000,
    seed: int = 0,
    device: Device = None,
    **layout: Any,
) -> Summary:
    """Two loaded classifiers' accuracies, or two language models' perplexities, on one file.

    `difference` is the first less the second, with a 95% interval from `low` to `high`, and a two-sided `p_value`. It
    says how far the result depends on this test set; how far it depends on the seed takes more runs.
    """
    require_at_least(100, resamples=resamples)
    require_at_least(0, seed=seed)
    if isinstance(source, Corpus) and getattr(first, "tokenizer", None) != getattr(second, "tokenizer", None):
        raise WorkbenchError(
            "the two models tokenize differently; give the file, and not a corpus that is read already"
        )
    if isinstance(first, LoadedLanguageModel) and isinstance(second, LoadedLanguageModel):
        name, totals, counts = _losses(first, second, source, device, layout)
    else:
        name, totals = "accuracy", np.stack([_hits(model, source, device, layout) for model in (first, second)])
        counts = np.ones(totals.shape[1])
    if len(counts) < 2:
        raise WorkbenchError("a bootstrap needs at least two documents; put a document on each line")

    def figures(weights: np.ndarray) -> np.ndarray:
        means = totals @ weights / (counts @ weights)
        return means if name == "accuracy" else np.exp(means)

    generator, size = np.random.default_rng(seed), len(counts)
    draws = (np.bincount(generator.integers(size, size=size), minlength=size) for _ in range(resamples))
    differences = np.array([np.subtract(*figures(weights.astype(float))) for weights in draws])
    one, other = figures(np.ones(size)).tolist()
    low, high = np.quantile(differences, [0.025, 0.975]).tolist()
    n_against = int(min((differences <= 0).sum(), (differences >= 0).sum()))
    p_value = min(1.0, 2 * (n_against + 1) / (resamples + 1))
    return Summary(
        figure=name,
        first=one,
        second=other,
        difference=one - other,
        low=low,
        high=high,
        p_value=p_value,
        differ=p_value < 0.05,
        n_documents=size,
    )


def _hits(model: Any, source: Any, device: Device, layout: dict[str, Any]) -> np.ndarray:
    if isinstance(model, LoadedClassifier):
        corpus = model.read_labelled(source, **layout)
        targets = class_targets(corpus, model.classes, model.model.head_settings.multi_label)
        is_right = log_probabilities(model.model, corpus, device).argmax(-1) == targets
        return is_right.reshape(len(corpus), -1).all(1).astype(float)
    if isinstance(model, LoadedTask) and model.model.spec.name in ("classification", "choice"):
        rows = encoded_for(model.model, model.read(source, **layout))
        return (np.stack(outputs_of(model.model, rows, device)).argmax(1) == rows["label_ids"]).astype(float)
    raise WorkbenchError("compare takes two classifiers or two language models, as load gives them")


def _losses(
    first: LoadedLanguageModel, second: LoadedLanguageModel, source: Any, device: Device, layout: dict[str, Any]
) -> tuple[str, np.ndarray, np.ndarray]:
    """Each document starts from a fresh state, so that the documents can be drawn independently."""
    scores = [
        model.validate(model.read(source, **layout), per_document=True, device=device) for model in (first, second)
    ]
    tables: list[Any] = [score.documents for score in scores]
    totals = np.stack([table.total_loss for table in tables])
    if first.tokenizer == second.tokenizer and set(first.vocab) == set(second.vocab):
        return "perplexity", totals, tables[0].n_targets.to_numpy(float)
    if not all(score.comparable for score in scores):
        raise WorkbenchError("perplexities over different words cannot be compared; use one vocabulary, or subwords")
    return "word_perplexity", totals, tables[0].n_words.to_numpy(float)
