"""ULMFiT's three stages. Each trains, saves a model folder, and returns its figures."""

import math
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from workbench.corpus import cache
from workbench.corpus.corpus import Corpus
from workbench.corpus.summary import Summary
from workbench.corpus.vocab import Vocab
from workbench.evaluation.prediction import class_indices, evaluate
from workbench.evaluation.validation import validate
from workbench.recipes.settings import Classifying, Finetuning, LanguageTraining, Output, Pretraining, Training
from workbench.recipes.stage_folder import Stage, stage
from workbench.saved.folder import load
from workbench.saved.loaded import Loaded
from workbench.text.simple import Characters
from workbench.training.classifier import classifier_learner
from workbench.training.dataloaders import classifier_dataloaders, lm_dataloaders
from workbench.training.language_model import lm_learner
from workbench.training.learner import TextLearner
from workbench.training.snapshot import describe_learner

Out = str | Path | Output

_MAX_LM_VALID_DOCUMENTS = 500  # enough to follow fine-tuning, at a small part of its cost
_MIN_CLASSIFIER_STEPS, _MAX_CLASSIFIER_EPOCHS = 300, 30


def pretrain(
    train: Corpus, valid: Corpus, out: Out, settings: Pretraining | None = None, *, test: Corpus | None = None
) -> Summary:
    """Train a language model from scratch. The figures are the test split's, or else the validation split's."""
    settings = settings or Pretraining()
    vocab = Vocab.build(train, settings.max_vocab, settings.min_freq)
    learn = _lm_learner(train, valid, vocab, settings, settings.backwards, preset=settings.preset)
    return _train_language_model(learn, out, settings, _peak_rate(learn, settings), valid, test)


def finetune(lm: Loaded[Any], train: Corpus, valid: Corpus, out: Out, settings: Finetuning | None = None) -> Summary:
    """Adapt a language model to the target text, with discriminative rates. Labels are ignored."""
    settings = settings or Finetuning()
    valid = valid.sample(_MAX_LM_VALID_DOCUMENTS, settings.seed)
    vocab = _target_vocab(lm.vocab, train, settings)
    learn = _lm_learner(train, valid, vocab, settings, lm.backwards, pretrained=lm)
    learn.unfreeze()
    rates = learn.discriminative(_peak_rate(learn, settings), settings.rate_factor)
    return _train_language_model(learn, out, settings, rates, valid)


def classify(
    lm: Loaded[Any],
    train: Corpus,
    valid: Corpus,
    out: Out,
    settings: Classifying | None = None,
    *,
    test: Corpus | None = None,
) -> Summary:
    """Train a classifier, unfreezing gradually: the head, then the last layer too, then everything."""
    settings = settings or Classifying()
    train = train.sample(settings.labels, settings.seed) if settings.labels else train
    vocab = Vocab([*lm.vocab, *Vocab.build(train, min_freq=2)])
    dls = classifier_dataloaders(
        train, valid, vocab, max_tokens=settings.max_tokens, backwards=lm.backwards, **_loader_options(settings)
    )
    if test is not None:
        class_indices(test.labelled(), dls.classes)  # a bad label should not wait for the end of training
    start: dict[str, Any] = {"preset": lm.model.encoder.shape} if settings.from_scratch else {"pretrained": lm}
    learn = _seeded(classifier_learner, dls, settings, reuse_features=settings.reuse_features, **start)

    with _stage(out, learn, settings) as run:
        if not run.is_finished:
            _fit_classifier(learn, settings)
            _, loss, accuracy = learn.recorder.values[-1]
            run.finish(valid={"accuracy": accuracy, "loss": loss, "n_documents": len(dls.valid_ds)})
        return _result(run, test, lambda saved, corpus: asdict(evaluate(saved, corpus, dls.device)))


def _fit_classifier(learn: TextLearner, settings: Classifying) -> None:
    n_steps = len(learn.dls.train)
    epochs = settings.epochs or min(_MAX_CLASSIFIER_EPOCHS, max(2, math.ceil(_MIN_CLASSIFIER_STEPS / n_steps)))
    lr = _peak_rate(learn, settings)
    if settings.from_scratch:  # the same number of epochs, with nothing to protect
        learn.fit_slanted(epochs + 2, lr, rising=settings.rising)
        return
    for first_unfrozen, n_epochs in [(-1, 1), (-2, 1), (0, epochs)]:
        learn.freeze_to(first_unfrozen)
        learn.fit_slanted(n_epochs, learn.discriminative(lr, settings.rate_factor), rising=settings.rising)


def _lm_learner(
    train: Corpus, valid: Corpus, vocab: Vocab, settings: LanguageTraining, backwards: bool, **start: Any
) -> TextLearner:
    dls = lm_dataloaders(train, valid, vocab, bptt=settings.bptt, backwards=backwards, **_loader_options(settings))
    options = {name: getattr(settings, name) for name in ("alpha", "beta", "samples", "unigram_bias")}
    return _seeded(lm_learner, dls, settings, **options, **start)


def _train_language_model(
    learn: TextLearner, out: Out, settings: LanguageTraining, lr: Any, valid: Corpus, test: Corpus | None = None
) -> Summary:
    def score(model: Any, corpus: Corpus) -> Summary:
        return validate(model, corpus, device=learn.dls.device).summary()

    with _stage(out, learn, settings) as run:
        if not run.is_finished:
            run.measure("valid_perplexity_before", lambda: score(learn.model, valid)["perplexity"])
            learn.fit_slanted(settings.epochs or 1, lr, rising=settings.rising)
            _, loss, perplexity = learn.recorder.values[-1]
            figures = {"loss": loss, "perplexity": perplexity, "n_targets": valid.n_tokens - 1}
            if isinstance(valid.tokenizer, Characters):
                figures["bits_per_character"] = loss / math.log(2)
            run.finish(valid=figures)
        return _result(run, test, score)


def _target_vocab(known: Vocab, train: Corpus, settings: Finetuning) -> Vocab:
    """The target text's words that are frequent or already known, then the model's other words while there is room."""
    frequent = Vocab.build(train, min_freq=settings.min_freq)
    words = [word for word in Vocab.build(train) if word in frequent or word in known]
    is_open = not train.tokenizer.closed_vocabulary()
    return Vocab(Vocab([*words, *known]).tokens[: settings.max_vocab] if is_open else words)


def _peak_rate(learn: TextLearner, settings: Training) -> float:
    return settings.peak_rate(learn.model.encoder.shape.embedding)


def _loader_options(settings: Training) -> dict[str, Any]:
    return {"batch_size": settings.batch_size, "seed": settings.seed, "device": settings.device}


def _seeded(make_learner: Callable[..., TextLearner], dls: Any, settings: Training, **options: Any) -> TextLearner:
    torch.manual_seed(settings.seed)
    shared = {name: getattr(settings, name) for name in ("drop_mult", "wd", "precision", "optimizer")}
    return make_learner(dls, **shared, **options)


def _stage(out: Out, learn: TextLearner, settings: Training) -> Any:
    chosen = {name: value for name, value in asdict(settings).items() if name != "device"}
    return stage(out if isinstance(out, Output) else Output(out), learn, chosen | describe_learner(learn))


def _result(run: Stage, test: Corpus | None, score: Callable[[Any, Corpus], dict[str, Any]]) -> Summary:
    """The stage's figures. The test split is scored last, by the model as it was saved."""
    headline = valid = run.figures["valid"]
    if test:
        identity = cache.key(
            test.texts.to_pylist(), test.tokenizer.settings(), str(test.labels is None or [*test.labels])
        )
        headline = run.measure(f"test {identity[:12]}", lambda: score(load(run.folder, test.tokenizer).model, test))
    result = Summary(split="test" if test else "valid", **headline)
    result.update({name: value for name, value in run.figures.items() if not isinstance(value, dict)})
    result.update({f"valid_{name}": valid[name] for name in ("perplexity", "accuracy") if name in valid})
    result["model"] = str(run.folder)
    if run.is_resuming:
        result["resumed_from_step"] = run.resumed_from_step
    return result
