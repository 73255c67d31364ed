"""ULMFiT's stages. Each trains, saves a model folder, and returns its figures."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from workbench.corpus import cache
from workbench.corpus.corpus import Corpus
from workbench.corpus.examples import Examples
from workbench.corpus.summary import Summary
from workbench.corpus.vocab import Vocab
from workbench.evaluation.baselines import baselines
from workbench.evaluation.class_scores import class_targets
from workbench.evaluation.prediction import evaluate
from workbench.evaluation.validation import validate
from workbench.recipes.fitting import fit_classifier, fit_language_model, make_classifier_learner, make_lm_learner
from workbench.recipes.seen_texts import seen_file
from workbench.recipes.settings import Classifying, Finetuning, LanguageTraining, Output, Pretraining, Training
from workbench.recipes.stage_folder import Figures, Stage, stage
from workbench.runs.record import is_recorded, n_parameters, scores_of, write_record
from workbench.saved.folder import load, save
from workbench.saved.loaded import Loaded, ensemble
from workbench.text.simple import Characters
from workbench.training.distributed import join
from workbench.training.learner import TextLearner
from workbench.training.transfer import checksum_of

Out = str | Path | Output

MAX_LM_VALID_DOCUMENTS = 500  # of the target text: enough to follow training, at a small part of its cost


def as_output(out: Out) -> Output:
    return out if isinstance(out, Output) else Output(out)


def pretrain(
    train: Corpus, valid: Corpus, out: Out, settings: Pretraining | None = None, *, test: Corpus | None = None
) -> Summary:
    """Train a language model from scratch. The figures are the test split's, or else the validation split's."""
    settings = settings or Pretraining()
    vocab = Vocab.build(train, settings.max_vocab, settings.min_freq)
    learn = make_lm_learner(train, valid, vocab, settings, settings.backwards, preset=settings.shape)
    seen = None if train.raw_texts is None else seen_file(None, train)  # a task's texts are raw
    return _train_language_model(learn, out, settings, valid, test, seen)


def finetune(lm: Loaded[Any], train: Corpus, valid: Corpus, out: Out, settings: Finetuning | None = None) -> Summary:
    """Adapt a language model to the target text, with discriminative rates. Labels are ignored."""
    settings = settings or Finetuning()
    valid = valid.sample(MAX_LM_VALID_DOCUMENTS, settings.seed)
    learn = make_lm_learner(
        train, valid, _target_vocab(lm.vocab, train, settings), settings, lm.backwards, pretrained=lm
    )
    return _train_language_model(learn, out, settings, valid, None, seen_file(lm, train))


def classify(
    lm: Loaded[Any],
    train: Corpus,
    valid: Corpus,
    out: Out,
    settings: Classifying | None = None,
    *,
    test: Corpus | None = None,
) -> Summary:
    """Train a classifier, by default unfreezing gradually: the head, then the last layer too, then everything."""
    settings = settings or Classifying()
    train = _labelled_rows(train, settings)
    learn = make_classifier_learner(lm, train, valid, settings)
    if test is not None:  # a bad label should not wait for the end of training
        class_targets(test.labelled(), learn.model.classes, train.multi_label)
    with open_stage(out, learn, settings) as run:
        if not run.is_finished:
            fit_classifier(learn, settings)
            run.finish(seen_file(lm, train), valid_accuracy=validation_figures(learn, settings)[1])
        scored = test or valid
        headline = measure_on(
            run, scored, lambda: _class_figures(_saved(run, scored), train, scored, settings), settings.baselines
        )
        return stage_result(run, test, headline)


def combine(
    members: Sequence[Loaded[Any]],
    train: Corpus,
    valid: Corpus,
    output: Output,
    settings: Classifying,
    test: Corpus | None,
) -> Summary:
    """Save classifiers that were trained on `train` as one ensemble, and score it."""
    started, train = time.monotonic(), _labelled_rows(train, settings)
    combined = ensemble(*members)
    run = Figures(output, join(settings.device)[0], {"members": [checksum_of(member.model) for member in members]})
    save(combined, run.folder, overwrite=True)
    scored = test or valid
    headline = measure_on(
        run, scored, lambda: _class_figures(combined.model, train, scored, settings), settings.baselines
    )
    valid_accuracy = run.measure("valid_accuracy", lambda: evaluate(combined.model, valid, settings.device).accuracy)
    result = Summary(split="test" if test else "valid", **headline, valid_accuracy=valid_accuracy)
    if not is_recorded(run.folder, scores_of(result)):
        splits = {"train": train, "valid": valid, "test": test}
        write_record(
            run.folder,
            settings={"members": len(members)},
            data={role: origin_of(rows) for role, rows in splits.items() if rows},
            scores=scores_of(result),
            result=result,
            parameters=n_parameters(combined.model),
            seconds=time.monotonic() - started,
        )
    return Summary(result, model=str(run.folder))


def _train_language_model(
    learn: TextLearner,
    out: Out,
    settings: LanguageTraining,
    valid: Corpus,
    test: Corpus | None,
    more_files: dict[str, bytes] | None = None,
) -> Summary:
    def score(model: Any, corpus: Corpus) -> Summary:
        return validate(model, corpus, device=learn.dls.device).summary()

    with open_stage(out, learn, settings) as run:
        if not run.is_finished:
            run.measure("valid_perplexity_before", lambda: score(learn.model, valid)["perplexity"])
            fit_language_model(learn, settings)
            loss, perplexity = validation_figures(learn, settings)
            figures = {"loss": loss, "perplexity": perplexity, "n_targets": valid.n_tokens - 1}
            if isinstance(valid.tokenizer, Characters):
                figures["bits_per_character"] = loss / math.log(2)
            run.finish(more_files, valid=figures, valid_perplexity=perplexity)
        headline = measure_on(run, test, lambda: score(_saved(run, test), test)) if test else run.figures["valid"]
        return stage_result(run, test, headline)


def _target_vocab(known: Vocab, train: Corpus, settings: Finetuning) -> Vocab:
    """The target text's words that are frequent or already known, then the model's other words while there is room."""
    frequent = Vocab.build(train, min_freq=settings.min_freq)
    words = [word for word in Vocab.build(train) if word in frequent or word in known]
    is_open = not train.tokenizer.closed_vocabulary()
    return Vocab(Vocab([*words, *known]).tokens[: settings.max_vocab] if is_open else words)


def open_stage(out: Out, learn: TextLearner, settings: Training) -> Any:
    chosen = {name: value for name, value in asdict(settings).items() if name not in ("device", "encoder", "baselines")}
    return stage(as_output(out), learn, chosen)


def validation_figures(learn: TextLearner, settings: Training) -> list[float]:
    """The loss and the metric of the weights that the learner has now."""
    return list(learn.validate() if settings.keep_best else learn.recorder.values[-1][1:])


def _saved(run: Stage, corpus: Corpus) -> Any:
    """Final scores are those of the model as it was saved."""
    return load(run.folder, corpus.tokenizer, encoder=run.learn.model.encoder.shape.encoder).model


def _labelled_rows(train: Corpus, settings: Classifying) -> Corpus:
    return train.sample(settings.labels, settings.seed) if settings.labels else train


def _class_figures(model: Any, train: Corpus, scored: Corpus, settings: Classifying) -> dict[str, Any]:
    figures = evaluate(model, scored, settings.device).summary()
    return figures | baselines(train, scored) if settings.baselines else figures


def measure_on(run: Figures, corpus: Corpus, score: Callable[[], dict[str, Any]], *how: Any) -> dict[str, Any]:
    """Figures that are stored under the text that was scored, and under `how`."""
    identity = cache.key(
        corpus.texts.to_pylist(), corpus.tokenizer.settings(), str(corpus.labels is None or [*corpus.labels]), how
    )
    return run.measure(f"scores {identity[:12]}", score)


def stage_result(run: Stage, test: Corpus | Examples | None, headline: dict[str, Any]) -> Summary:
    result = Summary(split="test" if test else "valid", **headline)
    result.update({name: value for name, value in run.figures.items() if not isinstance(value, dict)})
    run.record_result(result, origin_of(test) if test else None)
    result["model"] = str(run.folder)
    if run.is_resuming:
        result["resumed_from_step"] = run.resumed_from_step
    return result


def origin_of(rows: Corpus | Examples) -> dict[str, Any]:
    source = rows.digest if isinstance(rows, Examples) else rows.source_hash or cache.key(rows.texts.to_pylist())
    return {"name": rows.name, "source": source, "documents": len(rows)}
