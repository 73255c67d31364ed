"""Looking at what a model gets wrong, and why."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from workbench.corpus.ragged import Ragged
from workbench.corpus.tokens import EOS, Tokens
from workbench.corpus.vocab import EOS_ID
from workbench.errors import WorkbenchError, require_at_least
from workbench.evaluation.class_scores import class_targets
from workbench.evaluation.prediction import log_probabilities
from workbench.evaluation.validation import validate
from workbench.runs.plots import Plot, as_label
from workbench.saved.loaded import LoadedClassifier, LoadedLanguageModel

_RED, _BLUE = "214, 69, 51", "49, 118, 214"
_FULL_SURPRISE = 10  # nats
_MOST_NUMBERED_CLASSES, _LONGEST_EXPLAINED = 20, 2000


@dataclass(frozen=True, repr=False)
class ColouredText:
    """Tokens with a value each. A notebook shows them coloured, with the values on hover."""

    table: pd.DataFrame  # token, then the value
    caption: str
    full: float  # the value that gets the strongest colour

    def __repr__(self) -> str:
        return f"{self.caption}\n{self.table}"

    def _repr_html_(self) -> str:
        def span(token: str, value: float) -> str:
            colour = f"rgba({_RED if value > 0 else _BLUE}, {0.7 * min(1, abs(value) / self.full):.2f})"
            return f'<span title="{value:.2f}" style="background: {colour}; padding: 2px">{escape(token)}</span>'

        text = " ".join(span(*row) for row in self.table.itertuples(index=False))
        look = 'class="tex2jax_ignore mathjax_ignore" style="line-height: 2"'  # a $ in a token is not mathematics
        return f"<div {look}><small>{escape(self.caption)}</small><br>{text}</div>"


def surprise(lm: LoadedLanguageModel, text: str) -> ColouredText:
    """Each token's loss in nats, from a fresh state. An unknown word has the loss of `<unk>`."""
    tokens = [token for token in lm.read([text])[0] if token != EOS]
    direction = -1 if lm.backwards else 1
    ids = [EOS_ID, *map(lm.vocab.index, tokens[::direction])]
    losses: Any = validate(lm, ids, backwards=False, per_token=True).token_losses
    table = pd.DataFrame({"token": tokens, "loss": losses[::direction]})
    return ColouredText(table, f"Surprise: darkest at {_FULL_SURPRISE} nats or more", _FULL_SURPRISE)


def explain(classifier: LoadedClassifier, text: str) -> ColouredText:
    """For each token, how far the log-odds of the likeliest class fall when that token alone is left out."""
    corpus = classifier.read([text])
    codes, tokens = corpus.tokens.codes[0], corpus[0]
    places = [place for place, token in enumerate(tokens) if token != EOS]
    if len(places) > _LONGEST_EXPLAINED:
        raise WorkbenchError(
            f"each of the text's {len(places):,} tokens takes a pass; give at most {_LONGEST_EXPLAINED:,}"
        )
    variants = Tokens(Ragged.from_rows([codes, *(np.delete(codes, place) for place in places)]), corpus.tokens.table)
    logs = log_probabilities(classifier.model, replace(corpus, tokens=variants))
    if logs.ndim == 3:  # a yes or a no for each class
        odds = logs[:, best := logs[0, :, 1].argmax()] @ [-1, 1]
    else:
        odds = logs[:, best := logs[0].argmax()] - np.logaddexp.reduce(np.delete(logs, best, 1), axis=1)
    effects = odds[0] - odds[1:]
    table = pd.DataFrame({"token": [tokens[place] for place in places], "effect": effects})
    caption = (
        f"{classifier.classes[best]} at {1 / (1 + np.exp(-odds[0])):.1%}: red words speak for it, and blue ones against"
    )
    return ColouredText(table, caption, max(1e-6, np.abs(effects).max(initial=0)))


def mistakes(classifier: LoadedClassifier, source: Any, n: int = 10, **layout: Any) -> pd.DataFrame:
    """The `n` errors that the classifier was surest of: `row`, `text`, `label`, `predicted`, `probability`."""
    require_at_least(1, n=n)
    corpus, targets, logs = _scored(classifier, source, layout)
    classes, wrong = np.array(classifier.classes), np.flatnonzero(logs.argmax(1) != targets)
    rows = wrong[np.argsort(-logs[wrong].max(1), kind="stable")[:n]]
    columns = {"row": corpus.rows[rows], "text": corpus.texts.take(rows).to_pylist(), "label": classes[targets[rows]]}
    return pd.DataFrame(
        columns | {"predicted": classes[logs[rows].argmax(1)], "probability": np.exp(logs[rows].max(1))}
    )


def plot_confusion(classifier: LoadedClassifier, source: Any, **layout: Any) -> Plot:
    """Counts of true against predicted classes, shaded by the share of each true class."""
    _, targets, logs = _scored(classifier, source, layout)
    size, names = len(classifier.classes), [*map(as_label, classifier.classes)]
    counts = np.bincount(targets * size + logs.argmax(1), minlength=size**2).reshape(size, size)
    shares = counts / counts.sum(1, keepdims=True).clip(1)
    plot = Plot(*[2.8 + min(0.45 * size, 9 + 0.05 * size)] * 2)
    axes = plot.subplots()
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    slant: dict[str, Any] = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"}
    axes.set_xticks(range(size), names, **slant if max(map(len, names)) > 4 else {})
    axes.set_yticks(range(size), names)
    axes.set(xlabel="predicted", ylabel="true")
    for (row, column), count in np.ndenumerate(counts) if size <= _MOST_NUMBERED_CLASSES else ():
        axes.text(
            column, row, f"{count:,}", ha="center", va="center", color="white" if shares[row, column] > 0.5 else "black"
        )
    return plot


def plot_loss_by_frequency(lm: LoadedLanguageModel | Sequence[LoadedLanguageModel], source: Any, train: Any) -> Plot:
    """The mean loss on `source` of words, by how often they occur in `train`. Several models get a line each."""
    plot, models = Plot(6, 4), lm if isinstance(lm, Sequence) else [lm]
    axes = plot.subplots()
    for number, model in enumerate(models, 1):
        ids, counts = (
            model.vocab.encode(model.read(source)),
            model.vocab.encode(model.read(train)).counts(len(model.vocab)),
        )
        losses: Any = validate(model, ids, per_token=True).token_losses
        frequencies = counts[ids.flat[:: -1 if model.backwards else 1][1:]]
        _, octaves = np.frexp(frequencies)  # 0, 1, 2 to 3, 4 to 7...
        used = np.flatnonzero(sizes := np.bincount(octaves))
        label = as_label(model.folder.name if model.folder else f"model {number}")
        axes.plot(2**used // 2, np.bincount(octaves, losses)[used] / sizes[used], "o-", label=f" {label}")
    axes.set(xscale="symlog", xlabel="times in the training text, at least", ylabel="mean loss (nats)")
    axes.legend()
    return plot


def _scored(classifier: LoadedClassifier, source: Any, layout: dict[str, Any]) -> tuple[Any, np.ndarray, np.ndarray]:
    if classifier.model.head_settings.multi_label:
        raise WorkbenchError("this is for one label a text; with several, see the per_class scores of evaluate")
    corpus = classifier.read_labelled(source, **layout)
    return corpus, class_targets(corpus, classifier.classes), log_probabilities(classifier.model, corpus)
