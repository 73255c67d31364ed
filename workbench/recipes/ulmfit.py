"""The whole of ULMFiT: pretrain, fine-tune, classify."""

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from workbench.corpus.corpus import Corpus, training_text
from workbench.corpus.summary import Summary
from workbench.evaluation.prediction import class_indices
from workbench.models.settings import shape_of
from workbench.readers.splits import Splits
from workbench.recipes.settings import Classifying, Finetuning, Output, Pretraining
from workbench.recipes.stage_folder import check_free, claim
from workbench.recipes.stages import Out, classify, finetune, pretrain
from workbench.saved.folder import load
from workbench.training.checkpoint import sole_writer
from workbench.training.dataloaders import training_classes
from workbench.training.distributed import join

STAGES = ("lm", "finetuned", "classifier")


def ulmfit(
    corpus: Splits,
    reviews: Corpus,
    out: Out,
    *,
    test: Corpus | None = None,
    unlabelled: Corpus | Sequence[Corpus] = (),
    pretraining: Pretraining | None = None,
    finetuning: Finetuning | None = None,
    classifying: Classifying | None = None,
) -> Summary:
    """Write `lm`, `finetuned` and `classifier` inside `out`.

    Validation rows are split from `reviews`, and no stage trains on them. `test` is for the final score: its
    texts are left out of `unlabelled`.
    """
    output = out if isinstance(out, Output) else Output(out)
    outputs = [replace(output, folder=Path(output.folder, name)) for name in STAGES]
    pretraining, classifying = pretraining or Pretraining(), classifying or Classifying()
    train, valid = reviews.labelled().split(seed=classifying.seed)
    assert reviews.is_labelled is not None
    extras = [reviews[~reviews.is_labelled], *([unlabelled] if isinstance(unlabelled, Corpus) else unlabelled)]
    lm_text = training_text(train, extras, held_out=[valid, test] if test else [valid])

    # Every mistake that can be found now is, before hours of training.
    shape_of(pretraining.preset)
    classes = training_classes(train)
    for part in filter(None, (valid, test)):
        class_indices(part.labelled(), classes)
    for each in outputs:
        check_free(each)

    ranks, _ = join(pretraining.device)
    with ExitStack() as locks:
        for each in outputs:
            locks.enter_context(sole_writer(Path(each.folder), ranks))
        for each in outputs:  # all at once, so that a resumed run cannot mistake an older run's stage for its own
            claim(each, ranks)
        lm_out, finetuned_out, classifier_out = (replace(each, resume=True) for each in outputs)
        first = pretrain(corpus.train, corpus.valid, lm_out, pretraining, test=corpus.test)
        second = finetune(load(lm_out.folder, corpus.train.tokenizer), lm_text, valid, finetuned_out, finetuning)
        third = classify(
            load(finetuned_out.folder, train.tokenizer), train, valid, classifier_out, classifying, test=test
        )

    resumed_from_step = sum(part.pop("resumed_from_step") for part in (first, second, third))
    result = Summary(
        accuracy=third["accuracy"],
        split=third["split"],
        **{name: first[name] for name in ("loss", "perplexity", "n_targets")},
        **dict(zip(STAGES, (first, second, third), strict=True)),
    )
    if test is not None:
        result["test_texts_also_in_train"] = int(test.also_in(reviews).sum())
    if output.resume:
        result["resumed_from_step"] = resumed_from_step
    return result
